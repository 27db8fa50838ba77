from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ....specs.units import MAX_HALOS
from ....store.formats.shear.clusters import Cluster
from ...pipeline.context import Context
from ...pipeline.evaluation import Example
from ...pipeline.tables import save_tables
from ..clusters.found import Search, weighed_tables
from ..clusters.weigher import Weigher
from ..inference.priors import quantiles
from ..maps import SIGNIFICANT, peak_significance
from ..model import SECURE, Finding, Model
from ..sky import Sky
from ..tables import figure_tables, result_tables
from . import notes
from .example import catalogue_example
from .stored import Reading, Remarks, load_galaxies, load_skies

if TYPE_CHECKING:
    from ..arguments import LocateHalos


def run(arguments: "LocateHalos[Path]", out: Path, context: Context) -> None:
    model = Model.load(arguments.fit)
    skies = load_skies(arguments.skies)
    if model.catalogue:
        _in_catalogue(model, skies[0], arguments, out, context)
        return
    findings = model.locate(skies, lambda done: context.report(done, {}), context.checkpoint)
    tables = result_tables(model, findings) | figure_tables(model, findings)
    if model.fold_of:
        tables["priors"] = _fitted_priors(model)
    save_tables(out, tables)

    remarks = []
    if skies[0].halos is None:
        counts = tables["skies"]["n_halos"]
        chosen = ", ".join(f"{np.sum(counts == number)} with {number}" for number in range(MAX_HALOS + 1))
        remarks.append(f"The data chose the number of halos. Skies: {chosen}.")
    if model.has_posterior:
        remarks += notes.mixing_notes(tables["skies"])
    Remarks(remarks, has_skill=None).save(out)
    _example(model, findings[0]).save(out)


def _in_catalogue(model: Model, sky: Sky, arguments: "LocateHalos[Path]", out: Path, context: Context) -> None:
    own = model.catalogue
    assert own and sky.centre
    reading = Reading.load(arguments.skies)
    galaxies = load_galaxies(arguments.skies / "catalogue.parquet", reading)
    weigher = Weigher.load(arguments.fit)
    remarks = []
    if weigher and not model.hides_masses:
        cluster = Cluster(sky.name, *sky.centre, model.geometry.lens_redshift)
        field = weigher.field(cluster, galaxies, own.options.convention)
        search = Search.of(model, weigher, field, sky.halos)
        findings = search.model.locate([search.sky], checkpoint=context.checkpoint)
        tables = figure_tables(search.model, findings) | weighed_tables(search.model, weigher, field, findings[0])
        remarks += notes.weighing_notes(weigher, tables)
    else:
        findings = model.locate([sky], checkpoint=context.checkpoint)
        tables = result_tables(model, findings) | figure_tables(model, findings)
    context.report(1, {})
    save_tables(out, tables)

    halos = tables["halos"]
    peak = peak_significance(sky)
    has_skill = _has_skill(model.method.type, len(halos), peak)
    # Priors may hold the halo away from the peak.
    is_held = len(halos) and {"main_x", "main_y"} & model.priors.distributions.keys()
    if is_held and (undetected := list(notes.undetected_notes(sky.name, halos["signal_to_noise"].iloc[0]))):
        remarks += undetected
        has_skill = False if has_skill is False else None
    remarks += [*notes.edge_notes(tables), *_catalogue_notes(sky, halos, peak), reading.summary]
    if model.has_posterior:
        remarks += notes.mixing_notes(tables["skies"])
    opening = list(notes.findings(tables)) or [f"No halo is there with {SECURE:.0%} probability."]
    Remarks(remarks, has_skill, notes.measurements(tables), opening).save(out)
    catalogue_example(own, galaxies, halos).save(out)


def _fitted_priors(model: Model) -> pd.DataFrame:
    """Those that differ between folds, with their 68% intervals."""
    rows = [
        (name, *quantiles(prior, np.array([0.16, 0.5, 0.84])))
        for name, prior in model.priors.distributions.items()
        if prior != model.fold_priors[0].distributions[name]
    ]
    return pd.DataFrame(rows, columns=["prior", "low", "median", "high"])


def _example(model: Model, finding: Finding) -> Example:
    sky = finding.sky
    params = {} if sky.halos is None else {"halos": sky.halos}
    if model.decision == "metric":
        # It weighs all skies together, so one sky alone gets another answer.
        (finding,) = model.locate([sky])
    galaxies = pd.DataFrame(sky.galaxies[:4].T, columns=["x", "y", "e1", "e2"])
    return Example(galaxies, params, pd.DataFrame(finding.places, columns=["x", "y"]))


def _catalogue_notes(sky: Sky, halos: pd.DataFrame, peak: float) -> Iterator[str]:
    assert sky.centre
    ra, dec = sky.centre
    yield f"x and y, and their priors, are in arcsec west and north of the field's middle: RA {ra:.5f}, Dec {dec:.5f}."
    if peak > SIGNIFICANT:
        yield f"The peak S/N is {peak:.1f}, anywhere in the field."
    else:
        yield f"The peak S/N is {peak:.1f}: no halo is detected securely."
        yield f"Not checked for {sky.name}: its sign convention, which only a detection can show."
    if len(halos) and "mass" not in halos:
        yield f"The S/N at the main halo's place is {halos['signal_to_noise'].iloc[0]:.1f}."


def _has_skill(method: str, halos_found: int, peak: float) -> bool | None:
    """On a real catalogue, where a significant peak stands in for the truth. None where nothing can show it."""
    if method == "random":
        return False
    if peak <= SIGNIFICANT:
        return None
    if halos_found == 0:
        return False
    # A peak shows that the galaxies hold a halo, and not that this baseline's cell is near it.
    return None if method == "gridded_signal" else True
