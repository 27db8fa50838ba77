"""The stage that turns a run's rows into its metrics."""

import json
import math
import pkgutil
from pathlib import Path

from .context import Context, Inputs, Params
from .evaluation import Evaluation


def score(params: Params, inputs: Inputs, out: Path, context: Context) -> None:
    score_rows = pkgutil.resolve_name(params["score"])
    test, validation = Evaluation.load(inputs["test"]), Evaluation.load(inputs["validation"])
    metrics = {name: float(value) for name, value in score_rows(test.rows).items()}
    if undefined := [name for name, value in metrics.items() if not math.isfinite(value)]:
        raise ArithmeticError(f"{' and '.join(undefined)} on the test data is not a finite number")
    for prefix, rows in (("validation", validation.rows), ("baseline", test.baseline)):
        metrics |= {
            f"{prefix}_{name}": float(value) for name, value in score_rows(rows).items() if math.isfinite(value)
        }
    (out / "metrics.json").write_text(json.dumps(metrics | dict(validation.counts)))
