"""The spec of the `pikan` kind: a physics-informed network solves the collapse of cold dark matter."""

import cmath
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from typing import Annotated, ClassVar, Literal

from pydantic import Discriminator, Field, Tag

from .base import Conflict, Spec, UserPath, unless_given
from .section import Section, Seed
from .units import FIELD_CUT

USUAL_START = 0.9
MAX_JACOBIAN = 4e8  # numbers that Levenberg–Marquardt holds at once

# The resolution where a spec gives none. It reaches the fit as the values of arguments.
USUAL_INTERVALS = 104  # on the edges from hidden units, for one halo
MAX_INTERVALS = 200  # for harder problems
POINTS_PER_INTERVAL = 3.3

# Beyond one dimension.
EARLY_SHARE = 0.1  # of the time that collapse takes: the latest start at which second-order theory is accurate
INTERVALS_PER_WAVE = 4  # the fewest that the shortest wave may have
MAX_TERMS = 8
MAX_TABLE_ROWS = 5_000_000


@dataclass(frozen=True)
class Usual:
    """A default resolution, along each axis."""

    points: int
    intervals: int
    width: int
    chunks: int  # these and the N-body run's `steps` are in the time that collapse takes
    steps: int
    spacing: str  # of the chunks


# By the number of axes along which anything varies.
USUAL = {
    1: Usual(points=1024, intervals=256, width=48, chunks=12, steps=96, spacing="linear"),
    2: Usual(points=512, intervals=128, width=48, chunks=12, steps=96, spacing="linear"),
    # A halo of three dimensions is far denser, and its short orbits need short chunks.
    3: Usual(points=128, intervals=96, width=48, chunks=14, steps=76, spacing="quadratic"),
}
TABLE_POINTS = {1: 513, 2: 129, 3: 33}  # by the number of dimensions

Time = Annotated[float, Field(ge=1e-6, le=1e4)]
Widths = Annotated[list[Annotated[int, Field(ge=1, le=256)]], Field(min_length=1, max_length=8)]


Wavenumber = Annotated[int, Field(ge=1, le=64), Tag("integer")]
WaveVector = Annotated[list[Annotated[int, Field(ge=-64, le=64)]], Field(min_length=2, max_length=3), Tag("array")]


def _shape_of_k(k: object) -> str:
    return "array" if isinstance(k, list) else "integer"


class Mode(Section):
    k: Annotated[Wavenumber | WaveVector, Discriminator(_shape_of_k)] = Field(
        description="Waves in the box: a number, or one for each of two or three axes."
    )
    amplitude: float = Field(ge=-1e4, le=1e4, description="Alone, its shells cross at τ = 1 / |amplitude|.")
    phase: float = Field(default=0, description="In radians.")

    @property
    def vector(self) -> list[int]:
        return self.k if isinstance(self.k, list) else [self.k]


class GaussianField(Section):
    dimensions: Literal[2, 3] = Field(default=2, description="Of space.")
    seed: Seed = Field(default=0, description="Of its random waves. The spec's own seed does not change them.")
    smoothing: float = Field(
        default=0.05, ge=0.01, le=0.25, description="The σ of its Gaussian filter, in box lengths."
    )
    sigma: float = Field(default=0.4, ge=1e-4, le=1e4, description="The rms of its linear density contrast at τ = 1.")
    spectral_index: float = Field(default=0, ge=-4, le=4, description="Before the filter, its power is ∝ k to this.")


class Initial(Section):
    modes: list[Mode] = Field(
        default=[Mode(k=1, amplitude=1)],
        min_length=1,
        max_length=64,
        description="The growing mode ζ = −τ Σ amplitude k sin(2π k·q + phase) / (2π k²).",
    )
    gaussian: GaussianField | None = Field(default=None, description="In place of modes: a Gaussian random field.")
    table: UserPath | None = Field(
        default=None,
        description="In place of modes, in one dimension: a table of q, zeta and dzeta_dtau at time.start.",
    )

    @property
    def dimensions(self) -> int:
        return self.gaussian.dimensions if self.gaussian else len(self.modes[0].vector)

    @property
    def finest(self) -> list[int]:
        """For each axis, the most waves along it that matter. It is 0 where nothing varies."""
        if self.gaussian:
            return [math.ceil(FIELD_CUT / (4 * math.pi * self.gaussian.smoothing))] * self.dimensions
        vectors = [mode.vector for mode in self.modes if mode.amplitude]
        return [max((abs(vector[axis]) for vector in vectors), default=0) for axis in range(self.dimensions)]

    @property
    def collapse_time(self) -> float:
        """A rough τ, before which no shells cross. It is infinite if the modes cancel."""
        if self.gaussian:
            return 1 / (4 * self.gaussian.sigma)
        waves: dict[tuple[int, ...], complex] = {}
        for mode in self.modes:
            opposite = [-number for number in mode.vector]
            k, phase = max((mode.vector, mode.phase), (opposite, -mode.phase))
            waves[tuple(k)] = waves.get(tuple(k), 0) + cmath.rect(mode.amplitude, phase)
        sizes = [abs(wave) for wave in waves.values()]
        peak = min(sum(sizes), 4 * math.hypot(*sizes) / math.sqrt(2))
        return 1 / peak if peak > 1e-12 else math.inf


class Background(Section):
    omega_m: float = Field(default=1, ge=0.01, le=1, description="Ω_m today, in flat ΛCDM; 1 is Einstein–de Sitter.")
    today: Time = Field(default=10, description="The τ of today, when the scale factor is 1.")


class Times(Section):
    start: Time | None = Field(
        default=None,
        description="τ of the known state; by default 0.9, or less if shells cross before τ = 1. Beyond one dimension, "
        "a run starts no later than a tenth of the time that collapse takes.",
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
        description="Chunks of time, a network each; by default 20 to τ = 10 in one dimension, and more for longer.",
    )
    spacing: Literal["geometric", "linear", "quadratic"] | None = Field(
        default=None,
        description="Their edges are even in ln τ, in τ or in τ², which are the defaults in one, two and three "
        "dimensions.",
    )
    edges: list[Time] | None = Field(
        default=None,
        max_length=1000,
        description="In place of count and spacing: the τ at which chunks meet. Any outside `time` are left out.",
    )


class Grid(Section):
    q: int | None = Field(
        default=None,
        ge=1,
        le=1024,
        description="Spline intervals on the edges from q; by default 16, 128 and 96 in one, two and three dimensions.",
    )
    tau: int = Field(
        default=3,
        ge=1,
        le=64,
        description="Spline intervals on the edges from τ. Beyond one dimension, the polynomials of τ.",
    )
    hidden: int | None = Field(
        default=None,
        ge=4,
        le=2048,
        description=f"Intervals on the edges from hidden units; by default {USUAL_INTERVALS}, "
        f"and up to {MAX_INTERVALS} for harder problems.",
    )


class Kan(Section):
    type: Literal["kan"] = Field(default="kan", description="A Kolmogorov–Arnold network with cubic B-spline edges.")
    widths: Widths | None = Field(
        default=None,
        description="Units in each hidden layer; by default [3] in one dimension, else [48].",
    )
    grid: Grid = Field(default=Grid(), description="The splines' resolution.")
    base: Literal["linear", "silu"] = Field(default="linear", description="The function that each spline is added to.")


class Mlp(Section):
    type: Literal["mlp"] = Field(default="mlp", description="A multilayer perceptron with tanh units.")
    widths: Widths | None = Field(
        default=None, description="Units in each hidden layer; by default [99] in one dimension, else [32, 32]."
    )


class Collocation(Section):
    points: int | None = Field(
        default=None,
        ge=8,
        le=16_384,
        description=f"Values of q in a chunk, along each axis; by default {POINTS_PER_INTERVAL} for each hidden "
        "interval in one dimension, 512 in two and 128 in three.",
    )
    times: int | None = Field(
        default=None,
        ge=2,
        le=32,
        description="Gauss–Legendre times in a chunk; by default 8 in one dimension, else one for each polynomial.",
    )


class LevenbergMarquardt(Section):
    type: Literal["levenberg_marquardt"] = Field(
        default="levenberg_marquardt",
        description="Damped Gauss–Newton. Beyond one dimension it takes one layer at a time, which needs no damping.",
    )
    steps: int = Field(default=10, ge=1, description="Steps in each chunk. Beyond one dimension it may stop sooner.")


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
    max_residual: float | None = Field(
        default=None,
        gt=0,
        description="A chunk fails above this relative residual, off the collocation grid; by default 0.02 in one "
        "dimension, else 0.5.",
    )
    max_error: float = Field(
        default=0.03,
        gt=0,
        description="A run fails if its zeta_error, or beyond one dimension its zeta_rms_error, is ever above this.",
    )


class Reference(Section):
    sheets: int = Field(default=8192, ge=256, le=2**18, description="Sheets in the N-body run of one dimension.")
    step: float = Field(default=2.5e-4, ge=1e-6, le=0.1, description="Its largest step in ln τ.")
    particles: int | None = Field(
        default=None,
        ge=16,
        le=32_768,
        multiple_of=2,
        description="Beyond one dimension: the run's particles along each axis; by default twice the default "
        "collocation.points.",
    )
    steps: int | None = Field(
        default=None,
        ge=8,
        le=100_000,
        description="Beyond one dimension: its steps; by default more for a longer time.",
    )


class Output(Section):
    times: list[Time] | None = Field(
        default=None, min_length=1, max_length=1000, description="τ of the tables; by default three, up to time.end."
    )
    points: int | None = Field(
        default=None,
        ge=2,
        le=16_385,
        description="Values of q along each axis, evenly from −0.5 to 0.5; by default 513, 129 and 33 in one, two and "
        "three dimensions.",
    )


def _least_points(intervals: int) -> int:
    """With fewer, least squares would not fix a spline between its points."""
    return 2 * math.ceil(2 * intervals / 3)


@cache
def first_crossing(modes: tuple[Mode, ...]) -> float:
    """The τ at which shells first cross in one dimension. Under ΛCDM it is a little later."""
    waves = [(mode.vector[0], mode.amplitude, mode.phase) for mode in modes]
    count = 64 * max(k for k, _, _ in waves)
    angles = (2 * math.pi * step / count for step in range(count))
    peak = max(sum(amplitude * math.cos(k * angle + phase) for k, amplitude, phase in waves) for angle in angles)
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
    reference: Reference = Field(default=Reference(), description="The N-body run that errors are measured against.")
    output: Output = Field(default=Output(), description="Where the tables sample the solution.")

    @property
    def dimensions(self) -> int:
        return self.initial.dimensions

    @property
    def start(self) -> float:
        if self.dimensions == 1:
            return self.time.start or round(USUAL_START * min(1, first_crossing(tuple(self.initial.modes))), 9)
        early = EARLY_SHARE * min(self.initial.collapse_time, self.time.end)
        return min(self.time.start or math.inf, float(f"{early:.2g}"))

    @property
    def usual(self) -> Usual:
        """Beyond one dimension. Short waves get more than the usual resolution."""
        usual = USUAL[sum(map(bool, self.initial.finest))]
        intervals = max(usual.intervals, 8 * math.ceil(INTERVALS_PER_WAVE * max(self.initial.finest) / 8))
        return replace(usual, points=max(usual.points, _least_points(intervals)), intervals=intervals)

    @property
    def points_per_side(self) -> int:
        """Of the collocation grid, beyond one dimension."""
        asked = self.model.grid.q if isinstance(self.model, Kan) else None
        return self.collocation.points or max(self.usual.points, _least_points(asked or 0))

    @property
    def intervals_per_side(self) -> int:
        """Of the splines, beyond one dimension."""
        if isinstance(self.model, Kan) and self.model.grid.q:
            return self.model.grid.q
        usual = self.usual
        points = self.points_per_side
        return max(min(points // 2, usual.intervals), points * usual.intervals // usual.points)

    @property
    def architecture(self) -> Architecture:
        """`model`, with the defaults for this number of dimensions."""
        model = self.model
        is_line = self.dimensions == 1
        if isinstance(model, Mlp):
            return model.model_copy(update={"widths": model.widths or ([99] if is_line else [32, 32])})
        grid = model.grid.model_copy(update={"q": model.grid.q or (16 if is_line else self.intervals_per_side)})
        return model.model_copy(update={"widths": model.widths or [3 if is_line else self.usual.width], "grid": grid})

    @property
    def terms(self) -> int:
        """The polynomials of τ in a chunk, beyond one dimension."""
        return (self.model.grid if isinstance(self.model, Kan) else Grid()).tau

    @property
    def collocation_times(self) -> int:
        return self.collocation.times or (8 if self.dimensions == 1 else self.terms)

    @property
    def max_residual(self) -> float:
        """In a halo of three dimensions, the force changes by much of itself from one lattice of q to another."""
        return self.convergence.max_residual or (0.02 if self.dimensions == 1 else 0.5)

    @property
    def table_points(self) -> int:
        return self.output.points or TABLE_POINTS[self.dimensions]

    @property
    def is_backward(self) -> bool:
        return self.time.end < self.start

    def conflicts(self) -> Iterator[Conflict]:
        yield from super().conflicts()
        if unclear := list(self._initial_conflicts()):
            yield from unclear
            return
        yield from self._line_conflicts() if self.dimensions == 1 else self._space_conflicts()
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

    def _initial_conflicts(self) -> Iterator[Conflict]:
        initial = self.initial
        sources = {"table": initial.table, "gaussian": initial.gaussian, "modes": initial.modes != Initial().modes}
        given = tuple(f"initial.{name}" for name, value in sources.items() if value)
        if len(given) > 1:
            yield Conflict(f"Give {given[0]} or {given[1]}, not both.", given)
        elif len({len(mode.vector) for mode in initial.modes}) > 1:
            yield Conflict("Every k of initial.modes must have the same number of axes.", ("initial.modes",))
        elif not all(any(mode.vector) for mode in initial.modes):
            yield Conflict("initial.modes has a k of zeros, which is no wave.", ("initial.modes",))
        elif math.isinf(initial.collapse_time):
            yield Conflict("initial.modes add up to nothing.", ("initial.modes",))

    def _space_conflicts(self) -> Iterator[Conflict]:
        """Beyond one dimension."""
        is_kan = isinstance(self.model, Kan)
        for field, is_given in self._only_on_a_line().items():
            if is_given:
                yield Conflict(f"This {field} works only in one dimension.", (field, "initial"))
        if self.time.start and self.time.end < self.time.start:
            yield Conflict("A run goes backward only in one dimension.", ("time.end", "time.start", "initial"))
        if is_kan and len(self.model.widths or ()) > 1:
            yield Conflict("Beyond one dimension a KAN has one hidden layer: give one width.", ("model.widths",))
        if not is_kan and isinstance(self.optimiser, LevenbergMarquardt):
            message = "Beyond one dimension, levenberg_marquardt fits only a KAN. Set optimiser.type to lbfgs or adam."
            yield Conflict(message, ("model.type", "optimiser"))
        if self.terms > min(MAX_TERMS, self.collocation_times):
            message = f"Beyond one dimension, model.grid.tau may be at most {MAX_TERMS}, and collocation.times no less."
            yield Conflict(message, ("model.grid.tau", "collocation.times"))
        least = INTERVALS_PER_WAVE * max(self.initial.finest)
        grids = ("model.grid.q", "collocation.points", "initial")
        if self.intervals_per_side < least or self.points_per_side < _least_points(self.intervals_per_side):
            message = (
                f"These waves need a model.grid.q of at least {least}, and a third more collocation.points than that."
            )
            yield Conflict(message, grids)
        if self.reference.particles and self.reference.particles < 4 * least:
            message = f"These waves need at least {4 * least} reference.particles."
            yield Conflict(message, ("reference.particles", "initial"))
        if (rows := self.table_points**self.dimensions * len(self.output.times or range(3))) > MAX_TABLE_ROWS:
            message = f"output asks for a table of {rows:,} rows, over the limit of {MAX_TABLE_ROWS:,}."
            yield Conflict(message, ("output.points", "output.times"))

    def _only_on_a_line(self) -> dict[str, bool]:
        """Whether each such field differs from its default."""
        kan = self.model if isinstance(self.model, Kan) else Kan()
        return {
            "constraints": self.constraints != "exact",
            "model.base": kan.base != Kan().base,
            "model.grid.hidden": kan.grid.hidden is not None,
            "reference.sheets": self.reference.sheets != Reference().sheets,
            "reference.step": self.reference.step != Reference().step,
        }

    def _line_conflicts(self) -> Iterator[Conflict]:
        """In one dimension."""
        for name in ("particles", "steps"):
            if getattr(self.reference, name):
                message = (
                    f"reference.{name} is for two or three dimensions. One has reference.sheets and reference.step."
                )
                yield Conflict(message, (f"reference.{name}",))
        if isinstance(self.optimiser, LevenbergMarquardt) and self._jacobian_size() > MAX_JACOBIAN:
            message = "This network is too large for levenberg_marquardt. Make it smaller, or use adam or lbfgs."
            if isinstance(self.model, Kan) and self.model.grid.hidden is None:
                message += f" Without model.grid.hidden, it may get up to {MAX_INTERVALS} intervals."
            yield Conflict(message, ("model", "collocation", "optimiser"))
        if self.initial.table is not None:
            if self.time.start is None:
                yield Conflict("initial.table needs time.start, the τ of its state.", ("initial.table", "time.start"))
            return
        crossing = first_crossing(tuple(self.initial.modes))
        early = "time.end" if self.is_backward else "time.start"
        if min(self.start, self.time.end) > crossing * (1 + 1e-9):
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
        """Of one chunk's network, in one dimension."""
        model = self.architecture
        widths = model.widths or []
        if isinstance(model, Mlp):
            return sum((inputs + 1) * outputs for inputs, outputs in pairwise([2, *widths, 1]))
        # An edge has a base function and a spline. A cubic spline that is not periodic has 3 more coefficients.
        first_layer = sum(1 + (intervals or 0) + 3 for intervals in (model.grid.q, model.grid.tau)) * widths[0]
        hidden_edges = sum(inputs * outputs for inputs, outputs in pairwise([*widths, 1]))
        return first_layer + hidden_edges * (1 + self.most_intervals)

    def _jacobian_size(self) -> float:
        """Two copies of the Jacobian, and five square matrices of the parameters."""
        parameters = self.most_parameters
        residuals = self.most_points * (self.collocation_times + 2)
        return 2 * residuals * parameters + 5 * parameters**2

    def unused_fields(self) -> dict[str, str]:
        unused = {}
        if not self.is_backward:
            unused["backward"] = "this run goes forward."
        if self.chunks.edges is not None:
            unused["chunks.spacing"] = "chunks.edges is given."
        if self.dimensions > 1 and self.time.start and self.start < self.time.start:
            unused["time.start"] = f"beyond one dimension, this run starts no later than τ = {self.start:g}."
        return unused
