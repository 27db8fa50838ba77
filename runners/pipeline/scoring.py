"""The stage that turns a run's rows into its metrics."""

import json
import math
import pkgutil
from pathlib import Path

from .context import Context, Inputs, Params
from .evaluation import Evaluation, Rows


def score(params: Params, inputs: Inputs, out: Path, context: Context) -> None:
    """The test's metrics bear their own names. Either evaluation may be absent."""
    score_rows, metrics = pkgutil.resolve_name(params["score"]), {}

    def defined(prefix: str, rows: Rows) -> dict[str, float]:
        return {f"{prefix}_{name}": float(value) for name, value in score_rows(rows).items() if math.isfinite(value)}

    if "test" in inputs:
        test = Evaluation.load(inputs["test"])
        metrics = {name: float(value) for name, value in score_rows(test.rows).items()}
        if undefined := [name for name, value in metrics.items() if not math.isfinite(value)]:
            raise ArithmeticError(f"{' and '.join(undefined)} on the test data is not a finite number")
        metrics |= defined("baseline", test.baseline)
    if "validation" in inputs:
        validation = Evaluation.load(inputs["validation"])
        metrics |= defined("validation", validation.rows) | dict(validation.counts)
    (out / "metrics.json").write_text(json.dumps(metrics))
