"""The stages that judge a whole question, and that set two arms' tables side by side."""

import pkgutil
from collections import defaultdict
from pathlib import Path

import pandas as pd

from ..pipeline.context import Context
from ..pipeline.evaluation import Evaluation, load_arms
from ..pipeline.tables import save_tables
from .arguments import ContrastArms, JudgeQuestion
from .arms import RunResults
from .judging import judge
from .question import Repeat


def judge_question(arguments: JudgeQuestion[Path], out: Path, context: Context) -> None:
    def read(repeat: Repeat) -> RunResults:
        run = arguments.runs[repeat.source]
        return RunResults.load(run.test, run.scores)

    judge(arguments.question, pkgutil.resolve_name(arguments.score), read).save(out)


def contrast_arms(arguments: ContrastArms[Path], out: Path, context: Context) -> None:
    save_tables(out, contrast_tables(arguments.contrasts, load_arms(arguments.tests)))


def contrast_tables(function: str | None, arms: dict[str, list[Evaluation]]) -> dict[str, pd.DataFrame]:
    """The tables that a kind's `contrasts` make of each arm against the first."""
    if function is None or not arms:
        return {}
    baseline, *others = arms
    has_truth = len(arms[baseline][0].rows["unit"]) > 0
    parts = defaultdict(list)
    for arm in others if has_truth else ():
        for name, table in pkgutil.resolve_name(function)(arms[baseline], arms[arm]).items():
            parts[name].append(table.assign(arm=arm, baseline=baseline))
    return {name: pd.concat(tables, ignore_index=True) for name, tables in parts.items()}
