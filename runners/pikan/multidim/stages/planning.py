"""How a spec of two or three dimensions becomes stages."""

import math

from .....specs.pikan import Adam, Lbfgs, PikanSpec
from ....pipeline.kind import RunStages
from ....pipeline.stage import Cost, Stage
from ...times import chunk_edges, output_times
from .arguments import CompareWithReference, FitSolution, Lattices, RunReference, ValidateSolution

LEAST_STEPS, MOST_STEPS = 32, 2000  # of the N-body run, by default
LEAST_SMOOTH_POINTS = 32
SMOOTH_POINTS_PER_WAVE = 12
FORCE_SECONDS = 4e-8  # for a point
POINT_BYTES = 110
USUAL_FORCES = 20  # what a chunk costs, with its fits and its check
TORCH = ("torch",)


def plan(spec: PikanSpec, seed: int) -> RunStages:
    edges = chunk_edges(spec)
    times = output_times(spec)
    name = f"{spec.model.type} {spec.architecture.widths}, {len(edges) - 1} chunks, seed {seed}"
    fit = _fit(spec, seed, name, edges)
    checked = _lattices(spec, spec.usual.points, spec.usual.intervals)
    check_cost = Cost(1 + 3 * len(edges) * FORCE_SECONDS * math.prod(checked.points), _memory(spec, checked, edges))
    validation = Stage.of(f"validation {name}", ValidateSolution(fit, checked), check_cost, TORCH)
    reference = _reference(spec, times)
    test = CompareWithReference(fit, validation, reference, times, spec.table_points, spec.convergence.max_error)
    test_cost = Cost(3 * spec.dimensions, 6e8 + _memory(spec, checked, edges))
    problem = [spec.initial.model_dump(), spec.background.model_dump(), spec.start, spec.time.end]
    return RunStages(
        fit,
        validation,
        Stage.of(f"test {name}", test, test_cost, TORCH),
        test_data=[*problem, reference.params["particles"], reference.params["steps"]],
        validation_data=problem,
        notes=(f"Errors are over max|reference| at τ = {spec.time.end:g}, and never less than the N-body run's own.",),
    )


def _each_axis(spec: PikanSpec, size: int) -> list[int]:
    """An axis along which nothing varies needs one point."""
    return [size if waves else 1 for waves in spec.initial.finest]


def _lattices(spec: PikanSpec, points: int, intervals: int) -> Lattices:
    smooth = min(intervals, max(LEAST_SMOOTH_POINTS, SMOOTH_POINTS_PER_WAVE * max(spec.initial.finest)))
    return Lattices(_each_axis(spec, points), _each_axis(spec, smooth))


def _memory(spec: PikanSpec, lattices: Lattices, edges: list[float]) -> float:
    """Of the force, of the splines, and of each chunk's weights with their copies in a checkpoint."""
    intervals = _each_axis(spec, spec.intervals_per_side)
    width = max(spec.architecture.widths or ())
    splines = spec.dimensions * math.prod(intervals) * 100 * spec.terms
    weights = spec.dimensions * spec.terms * math.prod(min(width, size) for size in intervals) * 24 * len(edges)
    return 5e8 + POINT_BYTES * math.prod(lattices.points) + splines + weights


def _fit(spec: PikanSpec, seed: int, name: str, edges: list[float]) -> Stage:
    lattices = _lattices(spec, spec.points_per_side, spec.intervals_per_side)
    arguments = FitSolution(
        initial=spec.initial,
        background=spec.background,
        edges=edges,
        architecture=spec.architecture,
        intervals=_each_axis(spec, spec.intervals_per_side),
        terms=spec.terms,
        collapse_time=spec.initial.collapse_time,
        lattices=lattices,
        times=spec.collocation_times,
        optimiser=spec.optimiser,
        max_residual=spec.max_residual,
        seed=seed,
    )
    chunk_seconds = USUAL_FORCES * FORCE_SECONDS * math.prod(lattices.points)
    if isinstance(spec.optimiser, Adam | Lbfgs):
        rounds = spec.optimiser.steps / (20 if isinstance(spec.optimiser, Adam) else 1)
        chunk_seconds = rounds * (chunk_seconds / 5 + 0.02 + 3e-6 * math.prod(arguments.intervals))
    chunks = len(edges) - 1
    cost = Cost(2 + chunks * chunk_seconds, _memory(spec, lattices, edges), steps=chunks * spec.optimiser.steps)
    return Stage.of(f"train {name}", arguments, cost, TORCH)


def _reference(spec: PikanSpec, times: list[float]) -> Stage:
    particles = _each_axis(spec, spec.reference.particles or 2 * max(spec.usual.points, spec.points_per_side))
    usual_steps = round(spec.usual.steps * spec.time.end / spec.initial.collapse_time)
    steps = spec.reference.steps or min(max(LEAST_STEPS, usual_steps), MOST_STEPS)
    arguments = RunReference(spec.initial, spec.background, spec.start, spec.time.end, times, particles, steps)
    count = math.prod(particles)
    cost = Cost(2 + steps * FORCE_SECONDS * count, 5e8 + POINT_BYTES * count, 7e6 * (13 + len(times)))
    return Stage.of("N-body run", arguments, cost, TORCH)
