import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from ....store.formats.shear.settings import SETTING_NAMES
from ...listing import some_of
from ...pipeline.context import Context, Inputs, Params
from ...pipeline.evaluation import Example
from ...pipeline.tables import save_tables
from ..inference.priors import quantiles
from ..maps import SIGNIFICANT, peak_significance
from ..model import MAX_R_HAT, Model
from ..tables import figure_tables, result_tables
from .stored import Reading, load_skies


def run(params: Params, inputs: Inputs, out: Path, context: Context) -> None:
    model, skies = Model.load(inputs["fit"]), load_skies(inputs["skies"])
    findings = model.locate(skies, lambda done: context.report(done, {}), context.checkpoint)
    tables = result_tables(model, findings) | figure_tables(model, findings)
    notes, has_skill = [], None
    if model.catalogue:
        notes += [_describe(halo) for _, halo in tables["halos"].iterrows()] or [
            "No halo is there with 99% probability."
        ]
        peak = peak_significance(skies[0])
        has_skill = _has_skill(model.method["type"], len(tables["halos"]), peak)
        if peak > SIGNIFICANT:
            notes.append(f"The peak S/N is {peak:.1f}.")
        else:
            notes.append(f"The peak S/N is {peak:.1f}: no halo is detected securely.")
            notes.append(f"Not checked for {skies[0].name}: its sign convention, which only a detection can show.")
        notes.append(Reading.load(inputs["skies"]).summary)
    elif skies[0].halos is None:
        counts = tables["skies"]["n_halos"]
        chosen = ", ".join(f"{np.sum(counts == number)} with {number}" for number in range(4))
        notes.append(f"The data chose the number of halos. Skies: {chosen}.")
    if "chains" in model.method:
        notes += _mixing_notes(tables["skies"])
    if model.fold_of:
        fitted = {name: prior for name, prior in model.priors.items() if prior != model.fold_priors[0][name]}
        rows = [(name, *quantiles(prior, np.array([0.16, 0.5, 0.84]))) for name, prior in fitted.items()]
        tables["priors"] = pd.DataFrame(rows, columns=["prior", "low", "median", "high"])
    save_tables(out, tables)
    (out / "more.json").write_text(json.dumps({"notes": notes, "has_skill": has_skill}))
    first = skies[0]
    example_params: dict[str, object] = {} if first.halos is None else {"halos": first.halos}
    if model.catalogue:
        # These galaxies are chosen and calibrated already, so the model's own settings must not act on them again.
        if (
            any(model.catalogue[name] for name in ("units", "shapes", "response", "where"))
            or "m" in model.catalogue["used"]
        ):
            example_params |= dict.fromkeys(SETTING_NAMES, "")
        galaxies = pd.read_parquet(inputs["skies"] / "catalogue.parquet")
    else:
        galaxies = pd.DataFrame(first.galaxies[:4].T, columns=["x", "y", "e1", "e2"])
    # The metric decision weighs all skies together, so one sky alone gets another answer.
    places = (model.locate([first]) if model.decision == "metric" else findings)[0].places / first.unit
    Example(galaxies, example_params, pd.DataFrame(places, columns=["x", "y"])).save(out)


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


def _mixing_notes(skies: pd.DataFrame) -> Iterator[str]:
    if unmixed := int(np.sum(skies["r_hat"] > MAX_R_HAT)):
        yield f"R-hat is above {MAX_R_HAT} in {unmixed} of {len(skies)} skies, so their error radii are not reliable."
    if unknown := skies["sky"][skies["r_hat"].isna() & (skies["n_halos"] > 0)].tolist():
        yield f"Not checked for {some_of(unknown)}: whether the chains agree, since R-hat is not defined there."


def _describe(halo: pd.Series) -> str:
    text = f"Halo {halo['halo']}: RA {halo['ra']:.5f}, Dec {halo['dec']:.5f}"
    if np.isfinite(halo["radius68"]):
        text += f", within {halo['radius68']:.0f}″"
        for name, label, unit in (("m200c", "M200c", " Msun/h"), ("concentration", "c", "")):
            if np.isfinite(halo.get(name, np.nan)):
                text += f"; {label} = {halo[name]:.3g} [{halo[f'{name}_low']:.3g}, {halo[f'{name}_high']:.3g}]{unit}"
        text += " (68%)"
    return text + "."
