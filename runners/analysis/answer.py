"""The Answer: the one value that everything a person reads is drawn from. `judging.judge` makes it."""

from dataclasses import asdict, dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from ...specs.runs import condition_label
from .checks import Outcome
from .question import Question


class Verdict(StrEnum):
    """What the data say of an arm against its baseline."""

    NO_SKILL = "no_skill"
    EQUIVALENT = "equivalent"
    BETTER = "better"
    WORSE = "worse"
    INCONCLUSIVE = "inconclusive"


class Limit(StrEnum):
    SEEDS = "seeds"
    TEST_DATA = "test data"


@dataclass(frozen=True)
class Advice:
    """For an inconclusive verdict. Each width is the half of an interval."""

    limited_by: Limit
    repeats: int  # in all
    test_data_factor: float  # times the present test data
    half_width: float  # to expect with both of these
    settles: bool  # whether that gives a verdict, if the difference stays as it is
    least_with_repeats_alone: float | None  # None where seeds change nothing
    least_with_test_data_alone: float | None  # None where the test is no sample


@dataclass(frozen=True)
class MetricSummary:
    """The mean over an arm's repeats, with its own 95% interval. None is a number that cannot be known."""

    value: float | None
    low: float | None
    high: float | None
    no_skill: float | None  # of a model that ignores its input


@dataclass(frozen=True)
class Measurement:
    """A number that an arm's first repeat measured, with the interval that its test gave."""

    value: float
    low: float | None = None
    high: float | None = None
    spread: float = 0  # the greatest value of any repeat, less the least


@dataclass(frozen=True)
class ArmSummary:
    """One arm under one condition."""

    name: str
    repeats: int
    skill: Outcome  # whether it beats a model that ignores its input
    metrics: dict[str, MetricSummary] = field(default_factory=dict)  # none without truth, or with a repeat missing
    skill_metric: str | None = None  # by which its skill is judged
    measurements: dict[str, Measurement] = field(default_factory=dict)


@dataclass(frozen=True)
class Comparison:
    """An arm against another, its baseline. If they cannot be compared it has no difference, and `note` says why."""

    arm: str
    baseline: str
    condition: dict[str, Any]
    metric: str
    difference: float | None = None  # arm − baseline
    low: float | None = None
    high: float | None = None
    verdict: Verdict | None = None
    note: str | None = None
    missing: list[str] = field(default_factory=list)  # the names of the two arms' repeats that have no results
    advice: Advice | None = None

    def as_json(self) -> dict[str, Any]:
        return asdict(self) | {"verdict": self.verdict and self.verdict.value}


@dataclass(frozen=True)
class FurtherComparison(Comparison):
    """On a metric that its kind marks as `judged`. It has no say in the main comparisons, nor in a promotion."""

    against_no_skill: bool = False  # whether its baseline is no arm, but the model that ignores its input


@dataclass(frozen=True)
class ConditionAnswer:
    """The arms and their comparisons at one point of the grid."""

    values: dict[str, Any]
    arms: list[ArmSummary]
    comparisons: list[Comparison]
    further: list[FurtherComparison] = field(default_factory=list)

    @property
    def label(self) -> str:
        return condition_label(self.values)

    def arm(self, name: str) -> ArmSummary:
        return next(arm for arm in self.arms if arm.name == name)

    def comparisons_of(self, arm: str) -> list[Comparison]:
        return [comparison for comparison in self.comparisons if comparison.arm == arm]


@dataclass(frozen=True)
class Answer:
    """The question, the metrics of each arm, each comparison with its verdict, and the notes."""

    question: Question  # with the runs that it rests on, the failed ones too
    conditions: list[ConditionAnswer]
    notes: list[str]
    findings: list[str] = field(default_factory=list)  # the tests' own sentences, with which it opens

    @property
    def arms(self) -> list[ArmSummary]:
        return [arm for condition in self.conditions for arm in condition.arms]

    @property
    def compares_measurements(self) -> bool:
        """Whether several arms or conditions measured something."""
        return sum(bool(arm.measurements) for arm in self.arms) > 1

    @property
    def only_measures(self) -> bool:
        """Whether it has results of its own, and no truth by which to give a verdict."""
        has_results = bool(self.findings) or any(arm.measurements for arm in self.arms)
        return has_results and not any(arm.metrics for arm in self.arms)

    @property
    def comparisons(self) -> list[Comparison]:
        return [comparison for condition in self.conditions for comparison in condition.comparisons]

    @property
    def further(self) -> list[FurtherComparison]:
        return [comparison for condition in self.conditions for comparison in condition.further]

    def save(self, folder: Path) -> None:
        (folder / "answer.json").write_bytes(TypeAdapter(Answer).dump_json(self, indent=1))

    @staticmethod
    def load(folder: Path) -> "Answer":
        return TypeAdapter(Answer).validate_json((folder / "answer.json").read_bytes())
