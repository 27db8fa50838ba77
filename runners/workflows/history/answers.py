"""A recorded answer, opened."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from ....registry.tracking.answers import AnswerFiles, AnswerOrigin, AnswerRun, download_answer, require_answer
from ....registry.tracking.reading import RunReader
from ....registry.tracking.records import RunRecord
from ....specs.errors import RunError
from ....specs.loading.layers import dotted, leaves
from ....specs.loading.reading import file_layers
from ....specs.runs import condition_label, value_label
from ...analysis.answer import Answer, Comparison

Key = TypeVar("Key")


@dataclass(frozen=True)
class LoggedAnswer:
    answer: Answer
    origin: AnswerOrigin
    files: AnswerFiles

    def spec_values(self) -> dict[str, str]:
        """Each field of its spec, as text."""
        (layer,) = file_layers(self.files.spec, [])
        return {dotted(location): value_label(value) for location, value in leaves(layer.data)}


@dataclass(frozen=True)
class VerdictChange:
    """One pair of arms under one condition. None stands for an answer that does not judge that pair."""

    condition: str
    arm: str
    baseline: str
    comparisons: list[Comparison | None]  # of each answer

    @property
    def differs(self) -> bool:
        return len({one and one.verdict for one in self.comparisons}) > 1

    def as_json(self) -> dict[str, Any]:
        comparisons = [one and one.as_json() for one in self.comparisons]
        return vars(self) | {"comparisons": comparisons, "differs": self.differs}


@dataclass(frozen=True)
class FurtherChange(VerdictChange):
    metric: str
    against_no_skill: bool


@dataclass(frozen=True)
class AnswersSideBySide:
    """What `compare` returns for answers."""

    origins: list[AnswerOrigin]
    answers: list[Answer]
    differences: dict[str, list[str | None]]  # each answer's value of each field that differs
    verdicts: list[VerdictChange]
    further_verdicts: list[FurtherChange]

    def as_json(self) -> dict[str, Any]:
        return {
            "answers": [{"answer_id": one.id, "name": one.experiment, "date": one.date} for one in self.origins],
            "differences": self.differences,
            "verdicts": [change.as_json() for change in self.verdicts],
            "further_verdicts": [change.as_json() for change in self.further_verdicts],
        }


def open_answer(reader: RunReader, reference: str) -> LoggedAnswer:
    files = download_answer(reader.store, require_answer(reader.store, reference), reader.new_folder())
    return LoggedAnswer(Answer.load(files.folder), files.origin, files)


def record_of(reader: RunReader, run: AnswerRun) -> RunRecord:
    """MLflow keeps the files of a run that was only marked as deleted."""
    record = reader.get(str(run.run_id), even_deleted=True)
    if record is None:
        raise RunError(f"The answer rests on {run.name}, which is gone from MLflow. Run its spec again.")
    return record


def verdict_changes(answers: list[Answer]) -> list[VerdictChange]:
    aligned = _aligned([{_pair(one): one for one in answer.comparisons} for answer in answers])
    return [VerdictChange(*pair, found) for pair, found in aligned.items()]


def further_changes(answers: list[Answer]) -> list[FurtherChange]:
    keyed = [{(_pair(one), one.metric, one.against_no_skill): one for one in answer.further} for answer in answers]
    return [FurtherChange(*pair, found, metric, blind) for (pair, metric, blind), found in _aligned(keyed).items()]


def _pair(comparison: Comparison) -> tuple[str, str, str]:
    return condition_label(comparison.condition), comparison.arm, comparison.baseline


def _aligned(of_answers: Sequence[Mapping[Key, Comparison]]) -> dict[Key, list[Comparison | None]]:
    return {key: [other.get(key) for other in of_answers] for one in of_answers for key in one}
