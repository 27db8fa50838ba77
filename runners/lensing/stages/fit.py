import json
from pathlib import Path

from ...pipeline.context import VALID_RANGE, Context, Inputs, Params
from ..inference.priors import with_defaults
from ..model import Model
from ..training import fit_priors
from .stored import Reading, load_skies, load_truths


def run(params: Params, inputs: Inputs, out: Path, context: Context) -> None:
    catalogue = params["catalogue"]
    if catalogue:
        folder = inputs["skies"]
        catalogue = catalogue | {"sky": load_skies(folder)[0].fingerprint, "used": Reading.load(folder).used}
    priors = with_defaults(params["priors"], params["method"]["type"] == "physical", catalogue is not None)
    model = Model(params["method"], params["lens"], priors, params["decision"], params["seed"], catalogue)
    if fit := params.get("fit"):
        skies, truths = load_skies(inputs["skies"]), load_truths(inputs.get("truth"))
        model = fit_priors(model, fit["priors"], skies, truths, fit["folds"], context.report, context.checkpoint)
    model.save(out)
    field = "A shear catalogue within 3° of its middle" if catalogue else "A sky of 4,200 px (3′) a side"
    (out / VALID_RANGE).write_text(
        f"{field}, with up to three halos, under these priors:\n{json.dumps(model.priors)}", "utf-8"
    )
