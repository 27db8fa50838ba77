import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ....specs.units import MAX_HALOS
from ....store.formats.dark_worlds import SIDE, Truth
from ...pipeline.context import Context
from ...pipeline.evaluation import Evaluation, Rows
from ...pipeline.tables import load_tables, write_csv
from ..score import halo_rows
from .stored import Remarks, load_truths

if TYPE_CHECKING:
    from ..arguments import EvaluateHalos


def run(arguments: "EvaluateHalos[Path]", out: Path, context: Context) -> None:
    tables = load_tables(arguments.found)
    submission = tables.pop("submission", None)
    remarks = Remarks.load(arguments.found)
    notes = list(remarks.notes)
    truths = load_truths(arguments.truth)
    found = {sky: rows[["x", "y"]].to_numpy() for sky, rows in tables["halos"].groupby("sky")}
    # Where the data chose too few halos, each missing one is scored as a guess at the field's centre.
    centres = np.full((MAX_HALOS, 2), SIDE / 2)
    rows = halo_rows({sky: np.vstack([found.get(sky, centres[:0]), centres]) for sky in truths}, truths)
    rng = np.random.default_rng(0)
    baseline = halo_rows({sky: rng.uniform(0, SIDE, (MAX_HALOS, 2)) for sky in truths}, truths)
    if truths:
        halos = tables["halos"] = tables["halos"].merge(_true_halos(rows, truths), "left", ["sky", "halo"])
        tables["skies"]["n_halos_true"] = [len(truths[sky].halos) for sky in tables["skies"]["sky"]]
        if len(judged := halos.dropna(subset=["distance", "radius68"])):
            inside = (np.mean(judged["distance"] <= judged[f"radius{level}"]) for level in (68, 95))
            notes.append("The 68% and 95% regions hold {:.0%} and {:.0%} of the true halos.".format(*inside))
    Evaluation(
        rows,
        baseline,
        tables,
        notes=notes,
        has_skill=remarks.has_skill,
        measurements=remarks.measurements,
        findings=remarks.findings,
    ).save(out)
    shutil.copytree(arguments.found / "example", out / "example")
    if submission is not None:
        write_csv(submission, out / "tables" / "submission.csv")


def _true_halos(rows: Rows, truths: Mapping[str, Truth]) -> pd.DataFrame:
    """Each true halo, under the number of the prediction that it is matched with."""
    listed = [
        (sky, *place, np.nan if truth.masses is None else truth.masses[number])
        for sky, truth in truths.items()
        for number, place in enumerate(truth.halos)
    ]
    table = pd.DataFrame(listed, columns=["sky", "x_true", "y_true", "m200c_true"])
    return table.assign(halo=rows["matched"] + 1, distance=rows["distance"])
