import json
from pathlib import Path
from typing import TYPE_CHECKING

from ....specs.lensing import Physical
from ...pipeline.context import VALID_RANGE, Context
from ..inference.priors import with_defaults
from ..model import Model, OwnCatalogue
from ..training import fit_priors
from .stored import Reading, load_skies, load_truths

if TYPE_CHECKING:
    from ..arguments import FitModel


def run(arguments: "FitModel[Path]", out: Path, context: Context) -> None:
    catalogue = None
    hides_masses = False
    if real := arguments.catalogue:
        (sky,) = load_skies(real.sky)
        catalogue = OwnCatalogue(real.options, sky.fingerprint, Reading.load(real.sky).used)
        hides_masses = not real.has_redshifts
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
    (out / VALID_RANGE).write_text(_valid_range(model), "utf-8")


def _valid_range(model: Model) -> str:
    field = "A shear catalogue within 3° of its middle" if model.catalogue else "A sky of 4,200 px (3′) a side"
    priors: dict[str, object] = {name: prior.model_dump() for name, prior in model.priors.distributions.items()}
    if model.priors.nfw_share is not None:
        priors["nfw_share"] = model.priors.nfw_share
    return f"{field}, with up to three halos, under these priors:\n{json.dumps(priors)}"
