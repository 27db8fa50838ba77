import json
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ....specs.errors import InputError
from ....specs.lensing import POSITION_PRIORS, Physical
from ....store.formats.shear.redshifts import read_distribution
from ...pipeline.context import VALID_RANGE, Context
from ..assumptions import Priors
from ..clusters.weigher import Known, Sources, Weigher
from ..inference.priors import with_defaults
from ..model import Model, OwnCatalogue
from ..sky import Sky
from ..training import fit_priors
from .cuts import Cuts
from .stored import Reading, load_skies, load_truths

if TYPE_CHECKING:
    from ..arguments import FitModel, MassModel, RealCatalogue

LEAST_ANGLE = 1  # a smaller number is an offset, even in a field near RA or Dec 0


def run(arguments: "FitModel[Path]", out: Path, context: Context) -> None:
    catalogue = None
    hides_masses = False
    if real := arguments.catalogue:
        catalogue = _own_catalogue(real, arguments.priors)
        hides_masses = not real.has_redshifts
        if real.masses:
            _weigher(arguments, real, real.masses).save(out)
    is_physical = isinstance(arguments.method, Physical)
    priors = with_defaults(arguments.priors, is_physical, is_real=catalogue is not None)
    model = Model(
        arguments.method, arguments.geometry, priors, arguments.decision, arguments.seed, catalogue, hides_masses
    )
    if training := arguments.training:
        skies = load_skies(training.skies)
        truths = load_truths(training.truth)
        model = fit_priors(model, training.priors, skies, truths, training.folds, context.report, context.checkpoint)
    model.save(out)
    (out / VALID_RANGE).write_text(_valid_range(model, Weigher.load(out)), "utf-8")


def _own_catalogue(real: "RealCatalogue[Path]", priors: Priors) -> OwnCatalogue:
    if real.has_centres:
        readings = [cut.reading for cut in Cuts.load(real.sky).cuts if cut.reading]
        return OwnCatalogue(real.options, fingerprint="", used=readings[0].used if readings else {})
    (sky,) = load_skies(real.sky)
    _check_positions(priors, sky)
    return OwnCatalogue(real.options, sky.fingerprint, Reading.load(real.sky).used)


def _check_positions(priors: Priors, sky: Sky) -> None:
    assert sky.centre
    extents = sky.bounds / sky.unit
    reach = abs(extents).max() / 3600
    for name in POSITION_PRIORS:
        if name not in priors.distributions:
            continue
        axis = "xy".index(name[-1])
        value = float(np.mean(priors.distributions[name].bounds))
        least, most = extents[axis]
        apart = abs((value - sky.centre[axis] + 180) % 360 - 180)
        if axis == 0:
            apart *= np.cos(np.radians(sky.centre[1]))
        if LEAST_ANGLE < abs(value) <= 360 and apart < reach:
            fault = f"looks like {('an RA', 'a Dec')[axis]}"
        elif not least <= value <= most:
            fault = f"lies outside the field, which spans {least:.0f} to {most:.0f}"
        else:
            continue
        raise InputError(
            f"priors.{name} is centred on {value:g}, which {fault}. It is in arcsec {('west', 'north')[axis]} of the "
            f"field's middle, RA {sky.centre[0]:.5f}, Dec {sky.centre[1]:.5f}. To place the main halo on the sky, "
            "give `centre: {ra: RA, dec: DEC}` under `skies`."
        )


def _weigher(arguments: "FitModel[Path]", real: "RealCatalogue[Path]", masses: "MassModel[Path]") -> Weigher:
    sources = None
    if masses.source_distribution:
        distribution = read_distribution(masses.source_distribution)
        sources = Sources(distribution.redshifts.tolist(), distribution.shares.tolist())
    elif masses.source_redshift:
        sources = Sources.at(masses.source_redshift)
    power = np.load(masses.power / "power.npy").tolist() if masses.power else None
    known = [Known(cut.cluster, cut.fingerprint) for cut in Cuts.load(real.sky).cuts] if real.has_centres else []
    omega_m = arguments.geometry.omega_m
    return Weigher(masses.weighing, arguments.priors, omega_m, arguments.seed, sources, power, known, masses.is_sample)


def _valid_range(model: Model, weigher: Weigher | None) -> str:
    if weigher and weigher.known:
        halo = {name: prior.model_dump() for name, prior in vars(weigher.priors()).items()}
        return f"A shear catalogue round a given centre, with an NFW halo under these priors:\n{json.dumps(halo)}"
    field = "A shear catalogue within 3° of its middle" if model.catalogue else "A sky of 4,200 px (3′) a side"
    priors: dict[str, object] = {name: prior.model_dump() for name, prior in model.priors.distributions.items()}
    if model.priors.nfw_share is not None:
        priors["nfw_share"] = model.priors.nfw_share
    return f"{field}, with up to three halos, under these priors:\n{json.dumps(priors)}"
