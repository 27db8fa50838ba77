"""How a `pikan` spec becomes stages."""

import math
from pathlib import Path

from ...specs.pikan import PikanSpec
from ..pipeline.kind import Kind, Metric, RunStages
from ..pipeline.stage import Cost, Stage

STAGES = f"{__package__}.stages"
CHUNKS_PER_DECADE, MIN_CHUNKS, MAX_CHUNKS = 19, 16, 200
USUAL_SPAN = 10 / 0.9  # of τ, which the default resolution suits
STEP_SECONDS = {"levenberg_marquardt": 0.025, "adam": 0.008, "lbfgs": 0.06}


def plan(spec: PikanSpec, seed: int) -> RunStages:
    start, end, background = spec.start, spec.time.end, spec.background.model_dump()
    if spec.initial.table is None:
        modes = spec.initial.model_dump()["modes"]
        params = {"modes": modes, "background": background, "tau": min(start, end)}
        initial, checks = Stage("initial conditions", f"{STAGES}.initial:from_modes", params), ()
    else:
        table = {"table": Path(spec.initial.table)}
        initial = Stage("read initial conditions", f"{STAGES}.initial:from_table", {"tau": start}, table)
        checks = (initial,)
    times = sorted(set(spec.output.times or [*(float(f"{tau:.3g}") for tau in _geometric(start, end, 3)[1:-1]), end]))
    times = [min(max(tau, min(start, end)), max(start, end)) for tau in times]
    steps = abs(math.log(end / start)) / spec.reference.step
    reference = Stage(
        "sheet N-body run",
        f"{STAGES}.reference:run",
        spec.reference.model_dump() | {"background": background, "span": sorted([start, end]), "times": times},
        {"initial": initial},
        Cost(1.3e-8 * steps * spec.reference.sheets, disk=16 * spec.reference.sheets * (33 + len(times))),
    )
    # The fit sees one state and nothing else, so nothing of the answer can leak in.
    known = initial
    if spec.is_backward:
        params = {"tau": start, "given": spec.backward.given, "background": background}
        known = Stage("late state", f"{STAGES}.reference:late_state", params, {"reference": reference})
    edges = _edges(spec)
    steps = (len(edges) - 1) * spec.optimiser.steps
    fit = Stage(
        f"train {spec.model.type} {spec.model.widths}, {len(edges) - 1} chunks, seed {seed}",
        f"{STAGES}.fit:run",
        spec.model_dump(include={"model", "background", "collocation", "constraints", "optimiser"})
        | {
            "edges": edges,
            "tolerance": spec.convergence.max_residual,
            "seed": seed,
            "winding": max(1, max(edges) / min(edges) / USUAL_SPAN),
        },
        {"state": known},
        Cost(2 + steps * STEP_SECONDS[spec.optimiser.type], 5e8, steps=steps),
        libraries=("torch",),
    )
    name = fit.name.removeprefix("train ")
    test = Stage(
        f"test {name}",
        f"{STAGES}.evaluate:test",
        {"times": times, "points": spec.output.points, "max_error": spec.convergence.max_error},
        {"fit": fit, "reference": reference},
        Cost(1.5),
    )
    return RunStages(
        fit,
        Stage(f"validation {name}", f"{STAGES}.evaluate:validate", {}, {"fit": fit}, Cost(0.5)),
        test,
        test_data=[initial, background, start, end, spec.reference.model_dump()],
        validation_data=[initial, background, start, end],
        checks=checks,
        notes=(f"Errors are max|Δ| / max|reference| at τ = {end:g}, against a sheet N-body run.",),
    )


def _geometric(start: float, end: float, count: int) -> list[float]:
    return [start * (end / start) ** (step / count) for step in range(count)] + [end]


def _edges(spec: PikanSpec) -> list[float]:
    """In the order of solving."""
    start, end, chunks = spec.start, spec.time.end, spec.chunks
    if chunks.edges is not None:
        inside = [tau for tau in chunks.edges if min(start, end) * 1.0001 < tau < max(start, end) / 1.0001]
        return [start, *sorted(inside, reverse=spec.is_backward), end]
    # Late in a long run, matter falls through the halo ever faster, and chunks must be shorter.
    span = max(start, end) / min(start, end)
    usual = CHUNKS_PER_DECADE * math.log10(span) * max(1, span / USUAL_SPAN) ** 0.5
    count = chunks.count or min(max(MIN_CHUNKS, round(usual)), MAX_CHUNKS)
    if chunks.spacing == "linear":
        return [start + (end - start) * step / count for step in range(count)] + [end]
    return _geometric(start, end, count)


KIND = Kind(
    plan=plan,
    metrics={
        "zeta_error": Metric("minimize", 2e-4, "relative error of ζ", validated=False),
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
    cite=("The method: Cerardi, Tolley and Mishra, MNRAS, 2025", "Kolmogorov–Arnold networks: Liu et al. 2025"),
)
