"""What a kind of experiment gives the pipeline. docs/extending.md describes each part."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from .stage import Stage

Direction = Literal["minimize", "maximize"]
NO_SKILL_NAME = "a model that ignores its input"


@dataclass(frozen=True)
class Metric:
    """A number that a kind scores its runs by."""

    direction: Direction
    margin: float  # a smaller difference is of no practical interest
    label: str = ""  # with its unit
    validated: bool = True  # whether a validation gives it too, so that it can be searched on
    judged: bool = False  # whether it gets further verdicts, beside those of the metric that decides


@dataclass(frozen=True)
class Criterion:
    """What decides a verdict."""

    metric: str
    direction: Direction
    margin: float = 0  # a smaller difference is of no practical interest

    @property
    def better(self) -> str:
        return "higher" if self.direction == "maximize" else "lower"

    def gain(self, difference: float) -> float:
        """A difference in the metric, turned so that higher is better."""
        return difference if self.direction == "maximize" else -difference


@dataclass(frozen=True)
class RunStages:
    """The stages of one run, as a kind's `plan` returns them."""

    fit: Stage  # its folder is the model
    validation: Stage | None  # this and `test` save an Evaluation
    test: Stage
    test_data: Any  # JSON values and stages that say what is scored; arms are paired only where it is equal
    stochastic: bool = True  # whether another seed gives another fit
    validation_data: Any = None  # as `test_data`, for the validation; a search may change neither
    checks: tuple[Stage, ...] = ()  # these read users' files, and run before any other work
    notes: tuple[str, ...] = ()  # shown with the answer
    search_checks: tuple[Stage, ...] = ()  # a study also runs these, before any trial
    lacks: tuple[str, ...] = ()  # the metrics that this model never gives, so that a study on one is refused at once


@dataclass(frozen=True)
class Kind:
    """A type of experiment: how its runs are planned, scored, drawn and served.

    Functions other than `plan` are named as "module:name", so that a cached run imports none of them.
    """

    plan: Callable[[Any, int], RunStages]  # (spec, seed)
    metrics: Mapping[str, Metric]  # the first is the primary one
    score: str  # one sample's rows -> {metric: value}, for the metrics that they define
    predictor: str  # load(folder) -> predict(table, params) -> {name: table}
    predict_params: Mapping[str, type] = field(default_factory=dict)
    read_input: str = "dmreg.store.formats.table:read_numbers"  # (a user's file, the fit's folder) -> (table, params)
    figures: str | None = None  # ({arm: [evaluation of each repeat]}, contrasts) -> {name: Chart}
    overview: str | None = None  # as `figures`, with both arguments by condition; drawn where there are several
    contrasts: str | None = None  # (baseline's evaluations, arm's evaluations) -> {name: table}
    counts: tuple[str, ...] = ()  # the costs that a validation counts
    curve: str | None = None  # a metric that a fit reports, lower being better, by which a trial can be pruned
    cite: tuple[str, ...] = ()  # papers, for a report and a model's card
    terms: Mapping[str, str] = field(default_factory=dict)  # what its words and symbols mean, for a report
    # For each dotted field that a run rounds, spec -> the value that it uses. A study tries and reports those values.
    rounded: Mapping[str, str] = field(default_factory=dict)
    no_skill_name: str = NO_SKILL_NAME  # what further verdicts call that model, such as "the prior"
    # The label, with its unit, of each measurement that tables show. A test may give others too.
    measurements: Mapping[str, str] = field(default_factory=dict)
    measurement_legend: str = ""  # what their values and intervals are, such as "Medians, with 68% intervals."
    pages: str | None = None  # ({arm: [evaluation of each repeat]}) -> Pages or None; drawn for the answer alone

    @property
    def metric_labels(self) -> dict[str, str]:
        return {name: metric.label or name for name, metric in self.metrics.items()}

    @property
    def validation_criterion(self) -> Criterion:
        """The first metric that a validation gives."""
        validated = [name for name, metric in self.metrics.items() if metric.validated]
        return self.criterion(next(iter(validated), None))

    def criterion(self, name: str | None = None, margin: float | None = None) -> Criterion:
        """By default the primary metric, and its own margin."""
        name = name or next(iter(self.metrics))
        metric = self.metrics[name]
        return Criterion(name, metric.direction, metric.margin if margin is None else margin)
