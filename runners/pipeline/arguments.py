"""The arguments of the two stages that every run has beside its kind's own."""

from dataclasses import dataclass
from typing import ClassVar, Generic

from .kind import Criterion
from .stage import Arguments, Input


@dataclass(frozen=True)
class ScoreRun(Arguments, Generic[Input]):
    function: ClassVar[str] = "dmreg.runners.analysis.scoring:score_run"

    score: str  # the kind's function
    test: Input | None
    validation: Input | None
    validation_criterion: Criterion


@dataclass(frozen=True)
class DrawFigures(Arguments, Generic[Input]):
    function: ClassVar[str] = "dmreg.runners.reporting.drawing:draw"

    figures: str | None  # the kind's function
    title: str
    tests: dict[str, list[Input]]  # of each arm's repeats
    contrasts: Input | None = None
    pages: str | None = None  # the kind's function
