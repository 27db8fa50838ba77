"""The stages that score one run, set two arms' tables side by side, and judge a whole question."""

import json
import math
import pkgutil
from collections import defaultdict
from pathlib import Path

import pandas as pd
from pydantic import TypeAdapter

from ..pipeline.context import Context, Inputs, Params
from ..pipeline.evaluation import Evaluation, Rows, read_arms
from ..pipeline.tables import save_tables
from .checks import Outcome
from .judging import RunResults, judge
from .question import Criterion, Question, Repeat
from .skill import Score, skill_of


def score_run(params: Params, inputs: Inputs, out: Path, context: Context) -> None:
    """The test's metrics bear their own names. Either evaluation may be absent."""
    score: Score = pkgutil.resolve_name(params["score"])
    metrics: dict[str, float] = {}
    validation_skill = None

    def defined(prefix: str, rows: Rows) -> dict[str, float]:
        return {f"{prefix}_{name}": float(value) for name, value in score(rows).items() if math.isfinite(value)}

    if "test" in inputs:
        test = Evaluation.load(inputs["test"])
        metrics = {name: float(value) for name, value in score(test.rows).items()}
        if undefined := [name for name, value in metrics.items() if not math.isfinite(value)]:
            raise ArithmeticError(f"{' and '.join(undefined)} on the test data is not a finite number")
        metrics |= defined("baseline", test.baseline)
    if "validation" in inputs:
        validation = Evaluation.load(inputs["validation"])
        metrics |= defined("validation", validation.rows) | dict(validation.counts)
        validation_skill = skill_of([validation], score, Criterion(**params["validation_criterion"]))
    (out / "metrics.json").write_text(json.dumps(metrics))
    (out / "checks.json").write_text(json.dumps({"validation_skill": validation_skill}))


def read_results(test: Path, scores: Path) -> RunResults:
    """From the folders of a run's test and scoring stages. A logged run holds the files of both."""
    evaluation = Evaluation.load(test, with_tables=False)
    if (scores / "checks.json").exists():
        stated = json.loads((scores / "checks.json").read_bytes())["validation_skill"]
        return RunResults(evaluation, stated and Outcome(stated))
    # dmreg 0.1 recorded no such check.
    was_validated = any(name.startswith("validation_") for name in json.loads((scores / "metrics.json").read_bytes()))
    return RunResults(evaluation, Outcome.UNCHECKED if was_validated else None)


def judge_question(params: Params, inputs: Inputs, out: Path, context: Context) -> None:
    def read(repeat: Repeat) -> RunResults:
        return read_results(inputs[f"test {repeat.source}"], inputs[f"scores {repeat.source}"])

    question = TypeAdapter(Question).validate_python(params["question"])
    answer = judge(question, pkgutil.resolve_name(params["score"]), read)
    (out / "answer.json").write_bytes(answer.to_json())


def contrast_arms(params: Params, inputs: Inputs, out: Path, context: Context) -> None:
    save_tables(out, contrast_tables(params["contrasts"], read_arms(params["arms"], inputs)))


def contrast_tables(function: str | None, arms: dict[str, list[Evaluation]]) -> dict[str, pd.DataFrame]:
    """The tables that a kind's `contrasts` make of each arm against the first."""
    if function is None:
        return {}
    baseline, *others = arms
    parts = defaultdict(list)
    for arm in others if len(arms[baseline][0].rows["unit"]) else ():  # without truth, there are no rows
        for name, table in pkgutil.resolve_name(function)(arms[baseline], arms[arm]).items():
            parts[name].append(table.assign(arm=arm, baseline=baseline))
    return {name: pd.concat(tables, ignore_index=True) for name, tables in parts.items()}
