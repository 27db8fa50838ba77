"""What an evaluation does in any number of dimensions."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from ...pipeline.evaluation import WHOLE, Example, Rows
from ..columns import names_of
from ..model import ChunkedSolution
from ..predict import Predictor
from ..training import NotConverged

EXAMPLE_ROWS = 2000


def one_row(**values: float) -> Rows:
    return {name: np.array([value]) for name, value in ({"unit": WHOLE} | values).items()}


def require_close(edges: list[float], errors: Mapping[float, float], limit: float) -> None:
    forward = np.sign(edges[-1] - edges[0])
    for tau in sorted(errors, key=lambda tau: forward * tau):
        if (error := errors[tau]) > limit:
            number = int(np.searchsorted(forward * np.array(edges[1:-1]), forward * tau))
            finding = f"by τ = {tau:.4g}, ζ is {error:.1%} from the N-body run, over convergence.max_error"
            if np.isinf(error):
                finding = f"by τ = {tau:.4g}, its ζ or the N-body run's is not a finite number"
            raise NotConverged(edges, number, finding)


def save_example(solution: ChunkedSolution, table: pd.DataFrame, out: Path) -> None:
    """At some of a table's points."""
    points = table[["tau", *names_of("q{}", solution.dimensions)]].iloc[:: len(table) // EXAMPLE_ROWS + 1]
    predicted = Predictor(solution)(points, {})["solution"]
    Example(points, {}, predicted.drop(columns=list(points))).save(out)
