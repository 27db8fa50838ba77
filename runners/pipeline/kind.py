"""What a kind of experiment gives the pipeline. docs/architecture.md describes each part."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from .stage import Stage

VALID_RANGE = "valid_range.txt"  # a fit may leave it, for the model's card

Direction = Literal["minimize", "maximize"]


@dataclass(frozen=True)
class Metric:
    direction: Direction
    margin: float  # a smaller difference is of no practical interest
    label: str = ""  # with its unit
    validated: bool = True  # whether a validation gives it too, so that it can be searched on


@dataclass(frozen=True)
class RunStages:
    fit: Stage  # its folder is the model
    validation: Stage | None  # this and `test` save an Evaluation
    test: Stage
    test_data: Any  # JSON values and stages that say what is scored; arms are paired only where it is equal
    stochastic: bool = True  # whether another seed gives another fit
    validation_data: Any = None  # likewise; a search may change neither
    checks: tuple[Stage, ...] = ()  # these read users' files, and run before any other work
    notes: tuple[str, ...] = ()  # shown with the answer
    search_checks: tuple[Stage, ...] = ()  # a study also runs these, before any trial


@dataclass(frozen=True)
class Kind:
    """Functions other than `plan` are named as "module:name", so that a cached run imports none of them."""

    plan: Callable[[Any, int], RunStages]  # (spec, seed)
    metrics: Mapping[str, Metric]  # the first is the primary one
    score: str  # rows -> {metric: value}
    predictor: str  # load(folder) -> predict(table, params) -> {name: table}
    predict_params: Mapping[str, type] = field(default_factory=dict)
    read_input: str = "dmreg.store.formats.table:read_numbers"  # (a user's file, the fit's folder) -> (table, params)
    figures: str | None = None  # ({arm: [evaluation of each repeat]}, contrasts) -> {name: Chart}
    overview: str | None = None  # as `figures`, with both arguments by condition; drawn where there are several
    contrasts: str | None = None  # (baseline's evaluations, arm's evaluations) -> {name: table}
    counts: tuple[str, ...] = ()  # the costs that a validation counts
    curve: str | None = None  # a metric that a fit reports, lower being better, by which a trial can be pruned
    cite: tuple[str, ...] = ()  # papers, for a model's card

    @property
    def metric_labels(self) -> dict[str, str]:
        return {name: metric.label or name for name, metric in self.metrics.items()}
