from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ....specs.units import MAX_HALOS
from ....store.formats.shear.settings import SETTING_NAMES
from ...listing import some_of
from ...pipeline.context import Context
from ...pipeline.evaluation import Example
from ...pipeline.tables import save_tables
from ..inference.priors import quantiles
from ..maps import SIGNIFICANT, peak_significance
from ..model import MAX_R_HAT, SECURE, Finding, Model
from ..sky import Sky
from ..tables import figure_tables, result_tables
from .stored import Reading, Remarks, load_skies

if TYPE_CHECKING:
    from ..arguments import LocateHalos


def run(arguments: "LocateHalos[Path]", out: Path, context: Context) -> None:
    model = Model.load(arguments.fit)
    skies = load_skies(arguments.skies)
    findings = model.locate(skies, lambda done: context.report(done, {}), context.checkpoint)
    tables = result_tables(model, findings) | figure_tables(model, findings)
    if model.fold_of:
        tables["priors"] = _fitted_priors(model)
    save_tables(out, tables)

    notes = []
    has_skill = None
    if model.catalogue:
        peak = peak_significance(skies[0])
        has_skill = _has_skill(model.method.type, len(tables["halos"]), peak)
        notes += _catalogue_notes(skies[0], tables["halos"], peak)
        notes.append(Reading.load(arguments.skies).summary)
    elif skies[0].halos is None:
        counts = tables["skies"]["n_halos"]
        chosen = ", ".join(f"{np.sum(counts == number)} with {number}" for number in range(MAX_HALOS + 1))
        notes.append(f"The data chose the number of halos. Skies: {chosen}.")
    if model.has_posterior:
        notes += _mixing_notes(tables["skies"])
    Remarks(notes, has_skill).save(out)
    _example(model, findings[0], arguments.skies).save(out)


def _fitted_priors(model: Model) -> pd.DataFrame:
    """Those that differ between folds, with their 68% intervals."""
    rows = [
        (name, *quantiles(prior, np.array([0.16, 0.5, 0.84])))
        for name, prior in model.priors.distributions.items()
        if prior != model.fold_priors[0].distributions[name]
    ]
    return pd.DataFrame(rows, columns=["prior", "low", "median", "high"])


def _example(model: Model, finding: Finding, skies_folder: Path) -> Example:
    sky = finding.sky
    params: dict[str, object] = {} if sky.halos is None else {"halos": sky.halos}
    if model.catalogue:
        # These galaxies are chosen and calibrated already, so the model's own settings must not act on them again.
        options = model.catalogue.options
        if options.units or options.shapes or options.response or options.where or "m" in model.catalogue.used:
            params |= dict.fromkeys(SETTING_NAMES, "")
        galaxies = pd.read_parquet(skies_folder / "catalogue.parquet")
    else:
        galaxies = pd.DataFrame(sky.galaxies[:4].T, columns=["x", "y", "e1", "e2"])
    if model.decision == "metric":
        # It weighs all skies together, so one sky alone gets another answer.
        (finding,) = model.locate([sky])
    return Example(galaxies, params, pd.DataFrame(finding.places / sky.unit, columns=["x", "y"]))


def _catalogue_notes(sky: Sky, halos: pd.DataFrame, peak: float) -> Iterator[str]:
    for _, halo in halos.iterrows():
        yield _describe(halo)
    if halos.empty:
        yield f"No halo is there with {SECURE:.0%} probability."
    if peak > SIGNIFICANT:
        yield f"The peak S/N is {peak:.1f}."
    else:
        yield f"The peak S/N is {peak:.1f}: no halo is detected securely."
        yield f"Not checked for {sky.name}: its sign convention, which only a detection can show."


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
