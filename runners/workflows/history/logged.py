"""Judging runs that were logged earlier, from MLflow alone."""

import pkgutil
from collections.abc import Sequence

from ....registry.tracking.reading import RunReader
from ....registry.tracking.records import RunRecord
from ....specs.errors import InputError
from ....specs.kinds import kind_names, spec_class
from ...analysis.answer import Answer
from ...analysis.arms import RunResults
from ...analysis.judging import judge
from ...analysis.question import Arm, Condition, Question, Repeat
from ...pipeline.kind import Criterion, Kind


def kind_of(run: RunRecord) -> Kind:
    name = run.labels.kind
    if name not in kind_names():
        raise InputError(f"{run.title} is of the kind {name}. Install that, or give its file with --plugin.")
    return pkgutil.resolve_name(spec_class(name).implementation)


def criterion_of(run: RunRecord) -> Criterion:
    """By the spec that last ran it."""
    judging = run.labels.judging
    return kind_of(run).criterion(judging.metric, judging.margin)


def arm_of(run: RunRecord, repeats: Sequence[RunRecord], seeds_vary: bool, missing: Sequence[Repeat] = ()) -> Arm:
    """An arm that bears the name of `run`."""
    present = [Repeat(repeat.name, repeat.id, repeat.labels.test_data) for repeat in repeats]
    return Arm(run.title, [*present, *missing], seeds_vary)


def judge_logged(reader: RunReader, name: str, arms: list[Arm], lead: RunRecord, notes: Sequence[str] = ()) -> Answer:
    """By the kind and the criterion of `lead`. The `source` of each repeat is its run's ID."""

    def read(repeat: Repeat) -> RunResults:
        folder = reader.files(reader.find(repeat.source)).results
        return RunResults.load(folder, folder)

    kind = kind_of(lead)
    question = Question.of(kind, name, criterion_of(lead), [Condition(arms)], notes=notes)
    return judge(question, pkgutil.resolve_name(kind.score), read)
