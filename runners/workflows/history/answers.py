"""A recorded answer, opened."""

from dataclasses import dataclass
from typing import Any

from ....registry.tracking.answers import AnswerFiles, AnswerOrigin, AnswerRun, download_answer, require_answer
from ....registry.tracking.reading import RunReader
from ....registry.tracking.records import RunRecord
from ....specs.errors import RunError
from ....specs.loading.layers import dotted, leaves
from ....specs.loading.reading import file_layers
from ....specs.runs import condition_label, value_label
from ...analysis.answer import Answer, Comparison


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


@dataclass(frozen=True)
class AnswersSideBySide:
    """What `compare` returns for answers."""

    origins: list[AnswerOrigin]
    answers: list[Answer]
    differences: dict[str, list[str | None]]  # each answer's value of each field that differs
    verdicts: list[VerdictChange]

    def as_json(self) -> dict[str, Any]:
        return {
            "answers": [{"answer_id": one.id, "name": one.experiment, "date": one.date} for one in self.origins],
            "differences": self.differences,
            "verdicts": [
                vars(change)
                | {"comparisons": [one and one.as_json() for one in change.comparisons], "differs": change.differs}
                for change in self.verdicts
            ],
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
    by_pair = [
        {(condition_label(one.condition), one.arm, one.baseline): one for one in answer.comparisons}
        for answer in answers
    ]
    pairs = dict.fromkeys(pair for judged in by_pair for pair in judged)
    return [VerdictChange(*pair, [judged.get(pair) for judged in by_pair]) for pair in pairs]
