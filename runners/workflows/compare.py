"""`dmreg compare`: set logged runs side by side, with the judgement, figures and report of `dmreg run`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

from ...registry.tracking.answers import find_answer
from ...registry.tracking.reading import RunReader, open_reader, require_finished
from ...registry.tracking.records import RunRecord
from ...specs.errors import InputError
from ...store.files import digest, write_atomically
from ..analysis.answer import Answer
from ..analysis.stages import contrast_tables
from ..pipeline.evaluation import load_arms
from ..pipeline.tables import save_tables
from ..reporting.arguments import Section
from ..reporting.drawing import draw_arms, draw_pages
from ..reporting.html import PageParts, page
from .history.answers import AnswersSideBySide, further_changes, open_answer, verdict_changes
from .history.logged import judge_logged, kind_of
from .history.siblings import paired_arms


@dataclass(frozen=True)
class SideBySide:
    """What `compare` returns."""

    runs: list[RunRecord]
    differences: dict[str, list[str | None]]  # each run's value of each field that differs
    answer: Answer | None  # None unless all were scored on test data
    report: Path | None

    def as_json(self) -> dict[str, Any]:
        return {
            "runs": [{"run_id": run.id, "name": run.name, "metrics": run.metrics} for run in self.runs],
            "differences": self.differences,
            "comparisons": [comparison.as_json() for comparison in self.answer.comparisons] if self.answer else [],
            "further_comparisons": [one.as_json() for one in self.answer.further] if self.answer else [],
            "report": self.report,
            "notes": self.answer.notes if self.answer else [],
        }


def compare(references: Sequence[str], home: str | PathLike[str] | None = None) -> SideBySide | AnswersSideBySide:
    """Judges logged runs against the first, each together with its sibling repeats.

    Given answers instead, by their IDs or their experiments' names, it says what differs in their specs and verdicts.
    """
    with open_reader(home) as reader:
        are_runs = all(map(reader.has, references))
        if not are_runs and all(find_answer(reader.store, reference) for reference in references):
            return _compare_answers(reader, references)
        runs = [require_finished(reader.find(reference)) for reference in references]
        if len({run.id for run in runs}) < max(2, len(runs)):
            raise InputError("Name two or more different runs.")
        if len(kinds := {run.labels.kind for run in runs}) > 1:
            raise InputError(f"Runs of different kinds cannot be compared: {', '.join(sorted(kinds))}.")
        differences = _differences([run.params for run in runs])
        if not all(run.is_tested for run in runs):
            return SideBySide(runs, differences, None, None)
        answer = _judge(reader, runs)
        report = reader.store.home.root / "reports" / f"compare-{digest([run.id for run in runs])[:8]}.html"
        notes = [f"{name}: {' | '.join(map(str, found))}" for name, found in differences.items()]
        write_atomically(report, _page(reader, replace(answer, notes=notes + answer.notes), runs).encode())
        return SideBySide(runs, differences, answer, report)


def _compare_answers(reader: RunReader, references: Sequence[str]) -> AnswersSideBySide:
    logged = [open_answer(reader, reference) for reference in references]
    if len({one.origin.id for one in logged}) < max(2, len(logged)):
        raise InputError("Name two or more different answers. `dmreg answers` lists them.")
    answers = [one.answer for one in logged]
    differences = _differences([one.spec_values() for one in logged])
    origins = [one.origin for one in logged]
    return AnswersSideBySide(origins, answers, differences, verdict_changes(answers), further_changes(answers))


def _differences(specs: Sequence[Mapping[str, str]]) -> dict[str, list[str | None]]:
    fields = sorted({name for spec in specs for name in spec})
    values = {name: [spec.get(name) for spec in specs] for name in fields}
    return {name: found for name, found in values.items() if len(set(found)) > 1}


def _judge(reader: RunReader, runs: Sequence[RunRecord]) -> Answer:
    arms = paired_arms(reader, runs)
    notes = [
        f"{arm.name} stands for the repeats {', '.join(repeat.name for repeat in arm.repeats)}."
        for arm in arms
        if len(arm.repeats) > 1 and not arm.missing
    ]
    return judge_logged(reader, "Runs side by side", arms, runs[0], notes)


def _page(reader: RunReader, answer: Answer, runs: Sequence[RunRecord]) -> str:
    """The figures show the named runs themselves, and the contrasts all their repeats."""
    kind = kind_of(runs[0])
    paired = {
        arm.name: [reader.files(reader.find(repeat.source)).results for repeat in arm.repeats]
        for arm in answer.question.conditions[0].paired_arms
    }
    contrasts = contrast_tables(kind.contrasts, load_arms(paired))
    section = Section("", figures=reader.new_folder(), contrasts=reader.new_folder())
    save_tables(section.contrasts, contrasts)
    named = load_arms({run.title: [reader.files(run).results] for run in runs})
    draw_arms(kind.figures, named, contrasts, section.figures)
    draw_pages(kind.pages, named, section.figures)
    return page(answer, PageParts([section]))
