"""A trained solution at any points."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...store.formats.table import read_columns
from ...store.formats.tables.columns import frame_table
from .model import Solution

INPUTS = ("tau", "q")
COLUMNS = ("zeta", "dzeta_dtau", "d2zeta_dtau2")


def load(folder: Path) -> Callable[[pd.DataFrame, Mapping[str, Any]], dict[str, pd.DataFrame]]:
    return partial(predict, Solution.load(folder))


def predict(solution: Solution, points: pd.DataFrame, params: Mapping[str, Any]) -> dict[str, pd.DataFrame]:
    """`points` has the columns tau and q."""
    tau, q = _inputs(points)
    jet = solution(q, tau, extrapolate=params.get("allow_extrapolation", False))
    table = solution_table(tau, q, jet)
    table.index = points.index
    return {"solution": table}


def read_input(path: Path, folder: Path) -> tuple[pd.DataFrame, dict[str, Any]]:
    return pd.DataFrame(read_columns(path, *INPUTS), copy=False), {}


def solution_table(tau: np.ndarray, q: np.ndarray, jet: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame({"tau": tau, "q": q} | dict(zip(COLUMNS, jet, strict=True)), copy=False)


def _inputs(points: pd.DataFrame) -> list[np.ndarray]:
    table = frame_table(Path("The input"), points)
    return [table.numbers(table.require(name)) for name in INPUTS]
