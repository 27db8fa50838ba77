"""Sets logged runs side by side, with the pipeline's own judgement, figures and report."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

from ...specs.errors import InputError
from ...store.files import digest, write_atomically
from ..analysis.answer import Answer
from ..analysis.question import Condition, Question
from ..analysis.stages import contrast_tables
from ..pipeline.evaluation import Evaluation
from ..pipeline.plan import TEMPLATE
from ..reporting.drawing import save_figures
from ..reporting.html import Section, page
from .history.logged import LoggedRun, open_archive
from .history.siblings import paired_arms


@dataclass(frozen=True)
class SideBySide:
    runs: list[dict[str, Any]]  # each one's ID, name and own metrics
    differences: dict[str, list[str | None]]  # each run's value of each field that differs
    answer: Answer | None  # None unless all were scored on test data
    report: Path | None

    def as_json(self) -> dict[str, Any]:
        return {
            "runs": self.runs,
            "differences": self.differences,
            "comparisons": [comparison.as_json() for comparison in self.answer.comparisons] if self.answer else [],
            "report": self.report,
            "notes": self.answer.notes if self.answer else [],
        }


def compare(references: Sequence[str], home: str | PathLike[str] | None = None) -> SideBySide:
    """The first run is the baseline. Each is judged together with its sibling repeats."""
    with open_archive(home) as archive:
        runs = [archive.find(reference).require_finished() for reference in references]
        if len({run.id for run in runs}) < max(2, len(runs)):
            raise InputError("Name two or more different runs.")
        if len(kinds := {run.kind_name for run in runs}) > 1:
            raise InputError(f"Runs of different kinds cannot be compared: {', '.join(sorted(kinds))}.")
        params = [run.run.data.params for run in runs]
        values = {name: [one.get(name) for one in params] for name in sorted({name for one in params for name in one})}
        differences = {name: found for name, found in values.items() if len(set(found)) > 1}
        listed = [{"run_id": run.id, "name": run.run_name, "metrics": run.run.data.metrics} for run in runs]
        if not all(run.is_tested for run in runs):
            return SideBySide(listed, differences, None, None)
        answer = archive.judge(_question(runs), runs[0].kind)
        report = archive.tracking.home.root / "reports" / f"compare-{digest([run.id for run in runs])[:8]}.html"
        notes = [f"{name}: {' | '.join(map(str, found))}" for name, found in differences.items()]
        write_atomically(report, _page(replace(answer, notes=notes + answer.notes), runs).encode())
        return SideBySide(listed, differences, answer, report)


def _question(runs: Sequence[LoggedRun]) -> Question:
    arms = paired_arms(runs)
    notes = [
        f"{arm.name} stands for the repeats {', '.join(repeat.name for repeat in arm.repeats)}."
        for arm in arms
        if len(arm.repeats) > 1 and not arm.missing
    ]
    first = runs[0]
    return Question("Runs side by side", first.criterion, [Condition(arms)], "", first.kind.metric_labels, notes)


def _page(answer: Answer, runs: Sequence[LoggedRun]) -> str:
    """The figures show the named runs themselves, and the contrasts all their repeats."""
    archive, kind = runs[0].archive, runs[0].kind
    paired = {
        arm.name: [Evaluation.load(archive.get(repeat.source).folder) for repeat in arm.repeats]
        for arm in answer.question.conditions[0].paired_arms
    }
    contrasts = contrast_tables(kind.contrasts, paired) if paired else {}
    figures = Path(tempfile.mkdtemp(dir=archive.folder))
    save_figures(kind.figures, "", figures, {run.name: [Evaluation.load(run.folder)] for run in runs}, contrasts)
    return page(answer, [Section("", figures, contrasts)], TEMPLATE)
