"""How a `pikan` spec becomes stages."""

import math
from pathlib import Path

from ...specs.pikan import MAX_INTERVALS, POINTS_PER_INTERVAL, USUAL_INTERVALS, PikanSpec
from ..pipeline.kind import Kind, Metric, RunStages
from ..pipeline.stage import Cost, Stage
from .arguments import (
    CompareWithReference,
    DefaultResolution,
    FitSolution,
    RunReference,
    StateFromModes,
    StateFromTable,
    TakeLateState,
    ValidateSolution,
)
from .multidim.stages import planning
from .times import USUAL_SPAN, chunk_edges, output_times

STEP_SECONDS = {"levenberg_marquardt": 0.025, "adam": 0.008, "lbfgs": 0.06}


def plan(spec: PikanSpec, seed: int) -> RunStages:
    if spec.dimensions > 1:
        return planning.plan(spec, seed)
    start, end = spec.start, spec.time.end
    initial = _initial(spec)
    times = output_times(spec)
    reference = _reference(spec, initial, times)
    # The fit sees one state and nothing else, so nothing of the answer can leak in.
    known = initial
    if spec.is_backward:
        known = Stage.of("late state", TakeLateState(reference, spec.background, start, spec.backward.given))
    edges = chunk_edges(spec)
    name = f"{spec.model.type} {spec.architecture.widths}, {len(edges) - 1} chunks, seed {seed}"
    fit = _fit(spec, seed, name, known, edges)
    comparison = CompareWithReference(fit, reference, times, spec.table_points, spec.convergence.max_error)
    problem = [initial, spec.background.model_dump(), start, end]
    return RunStages(
        fit,
        Stage.of(f"validation {name}", ValidateSolution(fit), Cost(0.5)),
        Stage.of(f"test {name}", comparison, Cost(1.5)),
        test_data=[*problem, spec.reference.model_dump(include={"sheets", "step"})],
        validation_data=problem,
        checks=() if spec.initial.table is None else (initial,),
        notes=(f"Errors are over max|reference| at τ = {end:g}, against a sheet N-body run.",),
    )


def _initial(spec: PikanSpec) -> Stage:
    if spec.initial.table is not None:
        return Stage.of("read initial conditions", StateFromTable(Path(spec.initial.table), spec.start))
    early = min(spec.start, spec.time.end)
    return Stage.of("initial conditions", StateFromModes(spec.initial.modes, spec.background, early))


def _reference(spec: PikanSpec, initial: Stage, times: list[float]) -> Stage:
    early, late = sorted([spec.start, spec.time.end])
    sheets = spec.reference.sheets
    steps = math.log(late / early) / spec.reference.step
    arguments = RunReference(initial, spec.background, early, late, times, sheets, spec.reference.step)
    return Stage.of("sheet N-body run", arguments, Cost(1.3e-8 * steps * sheets, disk=16 * sheets * (33 + len(times))))


def _fit(spec: PikanSpec, seed: int, name: str, known: Stage, edges: list[float]) -> Stage:
    winding = max(1, max(edges) / min(edges) / USUAL_SPAN)
    arguments = FitSolution(
        state=known,
        background=spec.background,
        edges=edges,
        architecture=spec.architecture,
        exact_constraints=spec.constraints == "exact",
        points=spec.collocation.points,
        times=spec.collocation_times,
        resolution=DefaultResolution(USUAL_INTERVALS, MAX_INTERVALS, POINTS_PER_INTERVAL, winding),
        optimiser=spec.optimiser,
        max_residual=spec.max_residual,
        seed=seed,
    )
    steps = (len(edges) - 1) * spec.optimiser.steps
    cost = Cost(2 + steps * STEP_SECONDS[spec.optimiser.type], memory=5e8, steps=steps)
    return Stage.of(f"train {name}", arguments, cost, libraries=("torch",))


# A report defines those that it uses. A key lists the spellings of one term.
TERMS = {
    "zeta_error": (
        "The largest error of ζ at the end time, over the largest |ζ| of the N-body run. 0.01 is 1%, and lower is "
        "better."
    ),
    "zeta_rms_error": "The root mean square of that error, over the same largest |ζ|.",
    "velocity_error": (
        "The largest error of ζ′ at the end time, over the largest |ζ′| of the N-body run. Lower is better."
    ),
    "residual": (
        "How far the solution is from obeying the equation of motion, at points where it was not trained. Zero is "
        "exact."
    ),
    "τ": "Time, measured by the scale factor: the universe has doubled in size when τ has doubled.",
    "ζ": (
        "The displacement: how far matter has moved from q, in box lengths. ζ′ and ζ″ are its first and second "
        "derivatives by τ, so its velocity and acceleration."
    ),
    "q": "Where matter would be in a uniform universe, from −½ to ½ of the box. Its position is x = q + ζ.",
    "δ": "The density contrast: 1 + δ is the density over its mean.",
    "sheet": "In one dimension, matter moves as parallel planes, or sheets, that can pass through each other.",
    "N-body, reference": (
        "A direct simulation of many sheets or particles under their own gravity. It is the reference that a network's "
        "solution is scored against."
    ),
    "shell crossing, crossing": "A moment at which streams of matter pass through each other.",
    "caustic": "A fold of the matter's flow, where the density of a stream is infinite.",
    "halo": "The dense clump into which matter falls.",
    "KAN": "A Kolmogorov–Arnold network: a neural network that learns a curve on each of its connections.",
    "MLP": "A multilayer perceptron: the usual neural network, which learns one number on each of its connections.",
    "physics-informed": "Trained to obey an equation, and not to match examples.",
    "chunk": "A span of time that has a network of its own.",
}

KIND = Kind(
    plan=plan,
    metrics={
        "zeta_error": Metric("minimize", 2e-4, "relative error of ζ", validated=False),
        "zeta_rms_error": Metric("minimize", 1e-4, "relative rms error of ζ", validated=False),
        "velocity_error": Metric("minimize", 1e-3, "relative error of ζ′", validated=False),
        "residual": Metric("minimize", 1e-4, "residual off the grid"),
    },
    score=f"{__package__}.score:score",
    predictor=f"{__package__}.predict:load",
    read_input=f"{__package__}.predict:read_input",
    figures=f"{__package__}.figures:figures",
    predict_params={"allow_extrapolation": bool},
    counts=("parameters",),
    curve="residual_so_far",
    terms=TERMS,
    cite=("The method: Cerardi, Tolley and Mishra, MNRAS, 2025", "Kolmogorov–Arnold networks: Liu et al. 2025"),
)
