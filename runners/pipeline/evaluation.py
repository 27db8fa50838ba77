"""What a validation or test stage leaves for the pipeline: rows to score, and tables to show."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .tables import load_tables, save_tables

Rows = Mapping[str, np.ndarray]  # columns of equal length
WHOLE = -1  # the unit of rows that are no sample, such as errors over a whole grid: only seeds make them vary
SAMPLE = "sample"  # an optional column of integers. Rows of different samples have different units and metrics
OUT_OF = "{}_out_of"  # an optional column for a metric that is a share: how many things each row adds to its count


@dataclass(frozen=True)
class Example:
    """A small input with its first table of predictions, which a promoted model must reproduce."""

    input: pd.DataFrame
    params: Mapping[str, Any]
    output: pd.DataFrame

    def save(self, evaluation: Path) -> None:
        (folder := evaluation / "example").mkdir()
        (folder / "params.json").write_text(json.dumps(dict(self.params)))
        for name, table in (("input", self.input), ("output", self.output)):
            table.to_parquet(folder / f"{name}.parquet", index=False)


@dataclass(frozen=True)
class Evaluation:
    """What a validation or a test saves: rows to score, and tables to show."""

    rows: Rows  # the model's; the `unit` column says which rows are independent of which
    baseline: Rows  # the same, for a model that ignores its input
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    counts: Mapping[str, int] = field(default_factory=dict)  # a validation's counted costs, such as parameters
    notes: Sequence[str] = ()  # a test's remarks and warnings, shown with the answer
    has_skill: bool | None = None  # where there is no truth to show it
    # What a test measured, with an interval as NAME_low and NAME_high. One that is not finite is left out.
    measurements: Mapping[str, float] = field(default_factory=dict)
    findings: Sequence[str] = ()  # the sentences with which the answer opens
    upper_bounds: Sequence[str] = ()  # metrics that the test cannot resolve, so that they show no equivalence

    def save(self, folder: Path) -> None:
        for name, rows in (("rows", self.rows), ("baseline", self.baseline)):
            if "unit" not in rows:
                raise ValueError(f"an evaluation's {name} need a `unit` column")
            if SAMPLE in rows and np.asarray(rows[SAMPLE]).dtype.kind not in "iu":
                raise ValueError(f"the `{SAMPLE}` column of an evaluation's {name} must hold integers")
            pd.DataFrame(dict(rows)).to_parquet(folder / f"{name}.parquet", index=False)
        save_tables(folder, self.tables)
        more = {
            "counts": dict(self.counts),
            "notes": list(self.notes),
            "has_skill": self.has_skill,
            "measurements": {name: float(value) for name, value in self.measurements.items() if math.isfinite(value)},
            "findings": list(self.findings),
            "upper_bounds": list(self.upper_bounds),
        }
        (folder / "more.json").write_text(json.dumps(more))

    @classmethod
    def load(cls, folder: Path, with_tables: bool = True) -> "Evaluation":
        frames = (pd.read_parquet(folder / f"{name}.parquet") for name in ("rows", "baseline"))
        rows, baseline = ({name: frame[name].to_numpy() for name in frame.columns} for frame in frames)
        tables = load_tables(folder) if with_tables else {}
        return cls(rows, baseline, tables, **json.loads((folder / "more.json").read_bytes()))


def load_arms(tests: Mapping[str, Sequence[Path]]) -> dict[str, list[Evaluation]]:
    """From the folder of each repeat of each arm."""
    return {arm: [Evaluation.load(folder) for folder in folders] for arm, folders in tests.items()}
