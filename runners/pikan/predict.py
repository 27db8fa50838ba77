"""A trained solution at any points."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from ...store.formats.table import read_columns
from ...store.formats.tables.columns import frame_table
from .columns import jet_columns, names_of, stream_columns
from .model import ChunkedSolution, Displacement
from .multidim import solution as multidim
from .onedim import solution as onedim


@dataclass(frozen=True)
class Predictor:
    solution: ChunkedSolution

    def __call__(self, points: pd.DataFrame, params: Mapping[str, Any]) -> dict[str, pd.DataFrame]:
        """`points` has the columns tau and q, or q1, q2 and q3."""
        given = frame_table(Path("The input"), points)
        inputs = {name: given.numbers(given.require(name)) for name in _input_names(self.solution.dimensions)}
        tau, *q = inputs.values()
        motion = self.solution.motion(np.array(q), tau, params.get("allow_extrapolation", False))
        outputs = jet_columns(motion.jet) | stream_columns(motion)
        table = pd.DataFrame(inputs | outputs, copy=False)
        table.index = points.index
        return {"solution": table}

    def torch_module(self) -> torch.nn.Module:
        return Displacement(self.solution)


def load(folder: Path) -> Predictor:
    kind = multidim.Solution if _is_multidim(folder) else onedim.Solution
    return Predictor(kind.load(folder))


def read_input(path: Path, folder: Path) -> tuple[pd.DataFrame, dict[str, Any]]:
    dimensions = multidim.Solution.load_design(folder).dimensions if _is_multidim(folder) else 1
    return pd.DataFrame(read_columns(path, *_input_names(dimensions)), copy=False), {}


def _is_multidim(folder: Path) -> bool:
    return (folder / multidim.Solution.design_file).exists()


def _input_names(dimensions: int) -> list[str]:
    return ["tau", *names_of("q{}", dimensions)]
