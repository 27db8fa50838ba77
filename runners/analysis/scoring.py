"""The stage that turns a run's rows into its metrics, and checks its skill on validation data."""

import math
import pkgutil
from pathlib import Path

from ..pipeline.arguments import ScoreRun
from ..pipeline.context import Context
from ..pipeline.evaluation import Evaluation, Rows
from .samples import Score, metrics_of
from .scores import Scores
from .skill import skill_of


def score_run(arguments: ScoreRun[Path], out: Path, context: Context) -> None:
    """The test's metrics and measurements bear their own names."""
    score: Score = pkgutil.resolve_name(arguments.score)
    metrics: dict[str, float] = {}
    validation_skill = None

    def defined(prefix: str, rows: Rows) -> dict[str, float]:
        return {f"{prefix}_{name}": value for name, value in metrics_of(rows, score).items() if math.isfinite(value)}

    if arguments.test:
        test = Evaluation.load(arguments.test, with_tables=False)
        metrics = metrics_of(test.rows, score)
        if undefined := [name for name, value in metrics.items() if not math.isfinite(value)]:
            raise ArithmeticError(f"{' and '.join(undefined)} on the test data is not a finite number")
        metrics |= defined("no_skill", test.baseline)
        if shared := [name for name in test.measurements if name in metrics]:
            raise ValueError(f"a measurement may not have the name of a metric: {', '.join(shared)}")
        metrics |= test.measurements
    if arguments.validation:
        validation = Evaluation.load(arguments.validation, with_tables=False)
        metrics |= defined("validation", validation.rows) | dict(validation.counts)
        validation_skill = skill_of([validation], score, arguments.validation_criterion)
    Scores(metrics, validation_skill).save(out)
