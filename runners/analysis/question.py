"""What is to be judged: arms under conditions, each with all the repeats that it should have."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ...specs.runs import condition_label, role_of
from ..pipeline.kind import NO_SKILL_NAME, Criterion, Kind


@dataclass(frozen=True)
class Repeat:
    name: str  # of its run
    source: str = ""  # tells the reader of results which are this repeat's
    test_data: str = ""  # equal where two runs were scored on the same data
    absence: str | None = None  # why it has no results, such as "failed"


@dataclass(frozen=True)
class Arm:
    name: str
    repeats: list[Repeat]  # paired with the other arms' by their order
    seeds_vary: bool  # False if another seed gives the same fit, or if these very fits are in question
    description: str = ""
    against: list[str] | None = None  # the arms that it is judged against; None for a spec's default

    @property
    def missing(self) -> list[Repeat]:
        return [repeat for repeat in self.repeats if repeat.absence is not None]

    @property
    def test_data(self) -> list[str]:
        return [repeat.test_data for repeat in self.repeats]


@dataclass(frozen=True)
class Condition:
    arms: list[Arm]  # the first is the baseline
    values: dict[str, Any] = field(default_factory=dict)  # of the grid's fields

    @property
    def label(self) -> str:
        return condition_label(self.values)

    @property
    def pairs(self) -> list[tuple[str, str]]:
        """Each arm's name with that of each arm that it is judged against."""
        arms = {arm.name: {"against": arm.against} for arm in self.arms}
        return [(name, rival) for name in arms for rival in role_of(name, arms).against if rival != name]

    @property
    def paired_arms(self) -> list[Arm]:
        """The baseline and the arms that can be set against it, or none if it lacks a repeat."""
        baseline = self.arms[0]
        if baseline.missing:
            return []
        return [arm for arm in self.arms if not arm.missing and arm.test_data == baseline.test_data]


@dataclass(frozen=True)
class Question:
    name: str
    criterion: Criterion
    conditions: list[Condition]
    description: str = ""
    metric_labels: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    terms: dict[str, str] = field(default_factory=dict)  # what each word or symbol of its kind means
    papers: list[str] = field(default_factory=list)
    criteria: list[Criterion] = field(default_factory=list)  # of all its kind's metrics, in their order
    judged: list[str] = field(default_factory=list)  # the metrics that get further verdicts
    no_skill_name: str = NO_SKILL_NAME
    measurement_labels: dict[str, str] = field(default_factory=dict)
    measurement_legend: str = ""

    @classmethod
    def of(
        cls,
        kind: Kind,
        name: str,
        criterion: Criterion,
        conditions: list[Condition],
        description: str = "",
        notes: Sequence[str] = (),
    ) -> "Question":
        return cls(
            name=name,
            criterion=criterion,
            conditions=conditions,
            description=description,
            metric_labels=kind.metric_labels,
            notes=list(notes),
            terms=dict(kind.terms),
            papers=list(kind.cite),
            criteria=[criterion if metric == criterion.metric else kind.criterion(metric) for metric in kind.metrics],
            judged=[metric for metric, one in kind.metrics.items() if one.judged],
            no_skill_name=kind.no_skill_name,
            measurement_labels=dict(kind.measurements),
            measurement_legend=kind.measurement_legend,
        )

    @property
    def judged_criteria(self) -> list[Criterion]:
        return [criterion for criterion in self.criteria if criterion.metric in self.judged]
