"""The spec of the `pikan` kind: a physics-informed network solves the collapse of cold dark matter in one dimension."""

import math
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from .base import Conflict, Spec, UserPath, unless_given
from .section import Section

USUAL_START = 0.9
MAX_JACOBIAN = 4e8  # numbers that Levenberg–Marquardt holds at once

# The resolution where a spec gives none. It reaches the fit as the values of arguments.
USUAL_INTERVALS = 104  # on the edges from hidden units, for one halo
MAX_INTERVALS = 200  # for harder problems
POINTS_PER_INTERVAL = 3.3

Time = Annotated[float, Field(ge=1e-6, le=1e4)]
Widths = Annotated[list[Annotated[int, Field(ge=1, le=256)]], Field(min_length=1, max_length=8)]


class Mode(Section):
    k: int = Field(ge=1, le=64, description="Waves in the box.")
    amplitude: float = Field(ge=-1e4, le=1e4, description="Alone, its shells cross at τ = 1 / |amplitude|.")
    phase: float = Field(default=0, description="In radians.")


class Initial(Section):
    modes: list[Mode] = Field(
        default=[Mode(k=1, amplitude=1)],
        min_length=1,
        max_length=64,
        description="The growing mode ζ = −τ Σ amplitude sin(2πkq + phase) / (2πk).",
    )
    table: UserPath | None = Field(
        default=None, description="In place of modes: a table of q, zeta and dzeta_dtau at time.start."
    )


class Background(Section):
    omega_m: float = Field(default=1, ge=0.01, le=1, description="Ω_m today, in flat ΛCDM; 1 is Einstein–de Sitter.")
    today: Time = Field(default=10, description="The τ of today, when the scale factor is 1.")


class Times(Section):
    start: Time | None = Field(
        default=None, description="τ of the known state; by default 0.9, or less if shells cross before τ = 1."
    )
    end: Time = Field(default=10, description="τ to solve to. Below time.start, the run goes backward.")


class Backward(Section):
    given: Literal["acceleration", "density"] = Field(
        default="acceleration", description="What a backward run knows at time.start, beside ζ and ζ′."
    )


class Chunks(Section):
    count: int | None = Field(
        default=None,
        ge=1,
        le=1000,
        description="Chunks of time, a network each; by default 20 to τ = 10, and 43 to τ = 25.",
    )
    spacing: Literal["geometric", "linear"] = Field(default="geometric", description="How their edges are spaced in τ.")
    edges: list[Time] | None = Field(
        default=None,
        max_length=1000,
        description="In place of count and spacing: the τ at which chunks meet. Any outside `time` are left out.",
    )


class Grid(Section):
    q: int = Field(default=16, ge=1, le=1024, description="Spline intervals on the edges from q.")
    tau: int = Field(default=3, ge=1, le=64, description="Spline intervals on the edges from τ.")
    hidden: int | None = Field(
        default=None,
        ge=4,
        le=2048,
        description=f"Intervals on the edges from hidden units; by default {USUAL_INTERVALS}, "
        f"and up to {MAX_INTERVALS} for harder problems.",
    )


class Kan(Section):
    type: Literal["kan"] = Field(default="kan", description="A Kolmogorov–Arnold network with cubic B-spline edges.")
    widths: Widths = Field(default=[3], description="Units in each hidden layer.")
    grid: Grid = Field(default=Grid(), description="The splines' resolution.")
    base: Literal["linear", "silu"] = Field(default="linear", description="The function that each spline is added to.")


class Mlp(Section):
    type: Literal["mlp"] = Field(default="mlp", description="A multilayer perceptron with tanh units.")
    widths: Widths = Field(default=[99], description="Units in each hidden layer.")


class Collocation(Section):
    points: int | None = Field(
        default=None,
        ge=8,
        le=16_384,
        description=f"Values of q in a chunk; by default {POINTS_PER_INTERVAL} for each hidden interval.",
    )
    times: int = Field(default=8, ge=2, le=32, description="Gauss–Legendre times in a chunk.")


class LevenbergMarquardt(Section):
    type: Literal["levenberg_marquardt"] = Field(default="levenberg_marquardt", description="Damped Gauss–Newton.")
    steps: int = Field(default=10, ge=1, description="Steps in each chunk.")


class Adam(Section):
    type: Literal["adam"] = Field(default="adam", description="Adam.")
    steps: int = Field(default=200, ge=1, description="Steps in each chunk.")
    learning_rate: float = Field(default=0.01, gt=0, description="At each chunk's first step.")
    decay: bool = Field(default=True, description="Whether the learning rate falls linearly to zero in each chunk.")


class Lbfgs(Section):
    type: Literal["lbfgs"] = Field(default="lbfgs", description="L-BFGS.")
    steps: int = Field(default=15, ge=1, description="Rounds of 20 iterations in each chunk.")


Architecture = Kan | Mlp
OptimiserSettings = LevenbergMarquardt | Adam | Lbfgs


class Convergence(Section):
    max_residual: float = Field(
        default=0.02, gt=0, description="A chunk fails above this relative residual, off the collocation grid."
    )
    max_error: float = Field(
        default=0.03, gt=0, description="A run fails if its ζ is ever this far from the reference's, relatively."
    )


class Reference(Section):
    sheets: int = Field(default=8192, ge=256, le=2**18, description="Sheets in the N-body run.")
    step: float = Field(default=2.5e-4, ge=1e-6, le=0.1, description="Its largest step in ln τ.")


class Output(Section):
    times: list[Time] | None = Field(
        default=None, min_length=1, max_length=1000, description="τ of the tables; by default three, up to time.end."
    )
    points: int = Field(default=513, ge=2, le=16_385, description="Values of q, evenly from −0.5 to 0.5.")


@cache
def first_crossing(modes: tuple[Mode, ...]) -> float:
    """The τ at which shells first cross. Under ΛCDM it is a little later."""
    count = 64 * max(mode.k for mode in modes)
    angles = (2 * math.pi * step / count for step in range(count))
    peak = max(sum(mode.amplitude * math.cos(mode.k * angle + mode.phase) for mode in modes) for angle in angles)
    return 1 / peak if peak > 1e-12 else math.inf


class PikanSpec(Spec):
    implementation: ClassVar[str] = "dmreg.runners.pikan.kind:KIND"

    initial: Initial = Field(default=Initial(), description="The initial conditions.")
    background: Background = Field(default=Background(), description="The expansion. τ is its scale factor.")
    time: Times = Field(default=Times(), description="The times to solve between.")
    backward: Backward = Field(default=Backward(), description="For a run whose time.end is below its time.start.")
    chunks: Chunks = Field(default=Chunks(), description="How time is divided.")
    model: Annotated[Architecture, Field(discriminator="type"), unless_given(type="kan")] = Field(
        default=Kan(), description="Each chunk's network."
    )
    collocation: Collocation = Field(default=Collocation(), description="Where the equation of motion is imposed.")
    constraints: Literal["exact", "soft"] = Field(
        default="exact", description="Whether initial and boundary conditions are built in, or are terms of the loss."
    )
    optimiser: Annotated[OptimiserSettings, Field(discriminator="type"), unless_given(type="levenberg_marquardt")] = (
        Field(default=LevenbergMarquardt(), description="How each chunk is fitted.")
    )
    convergence: Convergence = Field(default=Convergence(), description="What counts as a solution.")
    reference: Reference = Field(default=Reference(), description="The sheet solver that errors are measured against.")
    output: Output = Field(default=Output(), description="Where the tables sample the solution.")

    @property
    def start(self) -> float:
        return self.time.start or round(USUAL_START * min(1, first_crossing(tuple(self.initial.modes))), 9)

    @property
    def is_backward(self) -> bool:
        return self.time.end < self.start

    def conflicts(self) -> Iterator[Conflict]:
        yield from super().conflicts()
        yield from self._initial_conflicts()
        early, late = sorted((self.start, self.time.end))
        if late / early < 1.001:
            yield Conflict(f"time.end must differ from time.start, {self.start:g}.", ("time.end", "time.start"))
        if outside := [tau for tau in self.output.times or () if not early <= tau <= late]:
            message = f"output.times has {outside[0]:g}, outside the solved times, {early:g} to {late:g}."
            yield Conflict(message, ("output.times", "time.end", "time.start"))
        if self.chunks.edges is not None:
            if self.chunks.count is not None:
                message = "Give chunks.edges or chunks.count, not both. `count: null` drops an inherited one."
                yield Conflict(message, ("chunks.edges", "chunks.count"))
            if any(b / a < 1.0001 for a, b in pairwise(sorted(self.chunks.edges))):
                yield Conflict("chunks.edges has the same time twice.", ("chunks.edges",))
        if isinstance(self.optimiser, LevenbergMarquardt) and self._jacobian_size() > MAX_JACOBIAN:
            message = "This network is too large for levenberg_marquardt. Make it smaller, or use adam or lbfgs."
            if isinstance(self.model, Kan) and self.model.grid.hidden is None:
                message += f" Without model.grid.hidden, it may get up to {MAX_INTERVALS} intervals."
            yield Conflict(message, ("model", "collocation", "optimiser"))

    def _initial_conflicts(self) -> Iterator[Conflict]:
        if self.initial.table is not None:
            if self.initial.modes != Initial().modes:
                yield Conflict("Give initial.table or initial.modes, not both.", ("initial.table", "initial.modes"))
            if self.time.start is None:
                yield Conflict("initial.table needs time.start, the τ of its state.", ("initial.table", "time.start"))
            return
        crossing = first_crossing(tuple(self.initial.modes))
        early = "time.end" if self.is_backward else "time.start"
        if math.isinf(crossing):
            yield Conflict("initial.modes add up to nothing.", ("initial.modes",))
        elif min(self.start, self.time.end) > crossing * (1 + 1e-9):
            message = (
                f"These modes' shells cross at τ = {crossing:.4g}, and their formula fails after it. Lower {early}."
            )
            yield Conflict(message, (early, "initial.modes"))

    @property
    def most_intervals(self) -> int:
        """On the edges from hidden units. How many the fit takes depends on its first state."""
        if isinstance(self.model, Kan) and self.model.grid.hidden:
            return self.model.grid.hidden
        return MAX_INTERVALS

    @property
    def most_points(self) -> int:
        return self.collocation.points or round(POINTS_PER_INTERVAL * max(self.most_intervals, USUAL_INTERVALS))

    @property
    def most_parameters(self) -> int:
        """Of one chunk's network."""
        widths = self.model.widths
        if isinstance(self.model, Mlp):
            return sum((inputs + 1) * outputs for inputs, outputs in pairwise([2, *widths, 1]))
        # An edge has a base function and a spline. A cubic spline that is not periodic has 3 more coefficients.
        first_layer = sum(1 + intervals + 3 for intervals in (self.model.grid.q, self.model.grid.tau)) * widths[0]
        hidden_edges = sum(inputs * outputs for inputs, outputs in pairwise([*widths, 1]))
        return first_layer + hidden_edges * (1 + self.most_intervals)

    def _jacobian_size(self) -> float:
        """Two copies of the Jacobian, and five square matrices of the parameters."""
        parameters = self.most_parameters
        residuals = self.most_points * (self.collocation.times + 2)
        return 2 * residuals * parameters + 5 * parameters**2

    def unused_fields(self) -> dict[str, str]:
        unused = {}
        if not self.is_backward:
            unused["backward"] = "this run goes forward."
        if self.chunks.edges is not None:
            unused["chunks.spacing"] = "chunks.edges is given."
        return unused
