"""What a kind of experiment gives the pipeline. docs/architecture.md describes each part."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from .stage import Stage


@dataclass(frozen=True)
class Metric:
    direction: Literal["minimize", "maximize"]
    margin: float  # a smaller difference is of no practical interest
    label: str = ""  # with its unit


@dataclass(frozen=True)
class RunStages:
    fit: Stage  # its folder is the model
    validation: Stage | None  # this and `test` save an Evaluation
    test: Stage
    test_data: Any  # JSON values and stages that say what is scored; arms are paired only where it is equal
    stochastic: bool = True  # whether another seed gives another fit
    checks: tuple[Stage, ...] = ()  # these read users' files, and run before any other work
    notes: tuple[str, ...] = ()  # shown with the answer


@dataclass(frozen=True)
class Kind:
    """Functions other than `plan` are named as "module:name", so that a cached run imports none of them."""

    plan: Callable[[Any, int], RunStages]  # (spec, seed)
    metrics: Mapping[str, Metric]  # the first is the primary one
    score: str  # rows -> {metric: value}
    predictor: str  # load(folder) -> predict(table, params) -> {name: table}
    predict_params: Mapping[str, type] = field(default_factory=dict)
    read_input: str | None = (
        None  # (a user's file, the fit's folder) -> (table, params); by default any table of numbers
    )
    figures: str | None = None  # ({arm: [evaluation of each repeat]}, contrasts) -> {name: Chart}
    contrasts: str | None = None  # (baseline's evaluations, arm's evaluations) -> {name: table}
