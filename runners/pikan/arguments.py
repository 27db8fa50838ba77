"""The arguments of the stages of `pikan`."""

from dataclasses import dataclass
from typing import ClassVar, Generic

from ...specs.pikan import Architecture, Background, Mode, OptimiserSettings
from ..pipeline.stage import Arguments, Input

STAGES = "dmreg.runners.pikan.stages"


@dataclass(frozen=True)
class StateFromModes(Arguments):
    function: ClassVar[str] = f"{STAGES}.initial:from_modes"

    modes: list[Mode]
    background: Background
    tau: float


@dataclass(frozen=True)
class StateFromTable(Arguments, Generic[Input]):
    function: ClassVar[str] = f"{STAGES}.initial:from_table"

    table: Input
    tau: float


@dataclass(frozen=True)
class RunReference(Arguments, Generic[Input]):
    function: ClassVar[str] = f"{STAGES}.reference:run"

    initial: Input
    background: Background
    early: float  # the τ that it runs between, from whichever is that of `initial`
    late: float
    times: list[float]  # the τ of the tables
    sheets: int
    step: float  # in ln τ


@dataclass(frozen=True)
class TakeLateState(Arguments, Generic[Input]):
    function: ClassVar[str] = f"{STAGES}.reference:late_state"

    reference: Input
    background: Background
    tau: float
    given: str  # what is known beside ζ and ζ′


@dataclass(frozen=True)
class DefaultResolution:
    """From which a fit chooses the intervals and points that the spec leaves open."""

    usual_intervals: int
    max_intervals: int
    points_per_interval: float
    winding: float  # the span of τ over the usual one, and at least 1


@dataclass(frozen=True)
class FitSolution(Arguments, Generic[Input]):
    function: ClassVar[str] = f"{STAGES}.fit:run"

    state: Input
    background: Background
    edges: list[float]  # of the chunks, in the order of solving
    architecture: Architecture
    exact_constraints: bool
    points: int | None  # of the collocation grid, as are `times`
    times: int
    resolution: DefaultResolution
    optimiser: OptimiserSettings
    max_residual: float
    seed: int


@dataclass(frozen=True)
class ValidateSolution(Arguments, Generic[Input]):
    function: ClassVar[str] = f"{STAGES}.evaluate:validate"

    fit: Input


@dataclass(frozen=True)
class CompareWithReference(Arguments, Generic[Input]):
    function: ClassVar[str] = f"{STAGES}.evaluate:test"

    fit: Input
    reference: Input
    times: list[float]  # the τ of the tables
    points: int  # their values of q
    max_error: float
