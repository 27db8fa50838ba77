"""A trained solution at any points."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...store.formats.table import read_table
from ...store.formats.tables.columns import Table, frame_table
from .model import Solution

COLUMNS = ("zeta", "dzeta_dtau", "d2zeta_dtau2")


def load(folder: Path) -> Callable[[pd.DataFrame, Mapping[str, Any]], dict[str, pd.DataFrame]]:
    return partial(predict, Solution.load(folder))


def predict(solution: Solution, points: pd.DataFrame, params: Mapping[str, Any]) -> dict[str, pd.DataFrame]:
    """`points` has the columns tau and q."""
    tau, q = _points(frame_table(Path("The input"), points)).values()
    jet = solution(q, tau, extrapolate=params.get("allow_extrapolation", False))
    return {"solution": solution_table(tau, q, jet).set_axis(points.index)}


def read_input(path: Path, folder: Path) -> tuple[pd.DataFrame, dict[str, Any]]:
    return pd.DataFrame(_points(read_table(path, "tau"))), {}


def solution_table(tau: np.ndarray, q: np.ndarray, jet: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame({"tau": tau, "q": q} | dict(zip(COLUMNS, jet, strict=True)))


def _points(table: Table) -> dict[str, np.ndarray]:
    return {name: table.numbers(table.require(name)) for name in ("tau", "q")}
