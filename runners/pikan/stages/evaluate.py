from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ...listing import some_of
from ...pipeline.context import Context
from ...pipeline.evaluation import Evaluation
from ..columns import jet_columns, stream_columns
from ..onedim.crossings import CORE, crossing_times
from ..onedim.gravity import density_contrast
from ..onedim.networks import build_network
from ..onedim.residual import defect
from ..onedim.solution import Chunk, Solution
from ..universe import midpoints, periodic_spline
from .reference import Reference
from .scoring import one_row, require_close, save_example

if TYPE_CHECKING:
    from ..arguments import CompareWithReference, ValidateSolution

CHECK_POINTS = 307  # the same for every run, so that residuals can be compared
WATCHED_SHEETS = 512  # at the times that are not in the tables
DENSITY_CELLS = 1024
ERRORS = ("zeta_error", "velocity_error", "acceleration_error")


def validate(arguments: "ValidateSolution[Path]", out: Path, context: Context) -> None:
    solution = Solution.load(arguments.fit)
    trained, untrained = _residuals(solution)
    Evaluation(one_row(residual=trained), one_row(residual=untrained), counts=solution.counts()).save(out)


def test(arguments: "CompareWithReference[Path]", out: Path, context: Context) -> None:
    solution = Solution.load(arguments.fit)
    reference = Reference.load(arguments.reference)
    background = solution.design.background
    end = solution.design.edges[-1]
    sheets = reference.state(end).q

    def truth(tau: float) -> np.ndarray:
        state = reference.state(tau)
        return np.stack([state.zeta, state.velocity, reference.acceleration(tau, background)])

    every = slice(None, None, max(1, len(sheets) // WATCHED_SHEETS))
    watched = solution(sheets[every], reference.times[:, None]).swapaxes(0, 1)
    found = {
        tau: _errors(jet, truth(tau)[:, every]) for tau, jet in zip(reference.times.tolist(), watched, strict=True)
    }
    times = np.union1d(arguments.times, [end])
    jets = dict(zip(times.tolist(), solution(sheets, times[:, None]).swapaxes(0, 1), strict=True))
    found |= {tau: _errors(jet, truth(tau)) for tau, jet in jets.items()}
    require_close(solution.design.edges, {tau: one["zeta_error"] for tau, one in found.items()}, arguments.max_error)

    q = np.linspace(-0.5, 0.5, arguments.points)
    tau_column, q_column = (values.ravel() for values in np.meshgrid(arguments.times, q, indexing="ij"))
    expected = np.concatenate([periodic_spline(sheets, truth(tau))(q) for tau in arguments.times], axis=1)
    motion = solution.motion(q_column[None], tau_column)
    tables = {
        "solution": pd.DataFrame(
            {"tau": tau_column, "q": q_column}
            | jet_columns(motion.jet)
            | jet_columns(expected[:, None], "_reference")
            | stream_columns(motion)
        ),
        "errors": pd.DataFrame([{"tau": tau} | errors for tau, errors in found.items()]),
        "density": pd.concat([_density(tau, sheets + jets[tau][0], sheets + truth(tau)[0]) for tau in arguments.times]),
        "crossings": _crossings(solution, reference),
    }
    # Untrained networks add nothing, and leave the first state to coast.
    coasting = solution.chunks[0].coasting(solution.initial.at(sheets), np.full(len(sheets), end))
    residual, untrained = _residuals(solution)
    baseline = one_row(**_errors(coasting, truth(end)), residual=untrained)
    Evaluation(one_row(**found[end], residual=residual), baseline, tables, notes=_unchecked(found)).save(out)
    save_example(solution, tables["solution"], out)


def _residuals(solution: Solution) -> tuple[float, float]:
    """The sum over chunks, in quadrature, and the same for one untrained chunk over the whole time."""
    design = solution.design
    start, *_, end = design.edges
    q = design.grid(CHECK_POINTS, 0.5)
    states = solution.states(q)
    each = [defect(chunk, q, state) for chunk, state in zip(solution.chunks, states, strict=False)]
    untrained = Chunk(design, start, end, build_network(design.architecture))
    return float(np.linalg.norm(each)), defect(untrained, q, states[0])


def _errors(jet: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """A quantity that is zero everywhere, as the growing mode's acceleration is, has no relative error: it gets NaN.

    One that is not a finite number, in the solution or in the reference, gets infinity.
    """
    miss = abs(jet - truth).max(axis=1)
    size = abs(truth).max(axis=1)
    scale = np.where(size > 1e-3 * size.max(), size, np.nan)
    relative = miss / scale
    errors = dict(zip(ERRORS, np.where(np.isfinite(miss), relative, np.inf), strict=True))
    zeta_miss, _, acceleration_miss = abs(jet - truth)
    return errors | {
        "zeta_rms_error": np.sqrt(np.mean(zeta_miss**2)) / scale[0],
        # ζ″ jumps at caustics, where its largest error is the jump's height however near the place is.
        "acceleration_mean_error": acceleration_miss.mean()
        / np.where(np.isnan(scale[2]), np.nan, abs(truth[2]).mean()),
    }


def _unchecked(found: dict[float, dict[str, float]]) -> list[str]:
    times = [f"{tau:.4g}" for tau in sorted(found) if np.isnan(found[tau]["zeta_error"])]
    if not times:
        return []
    return [
        f"Not checked at τ = {some_of(times)}: convergence.max_error, since the N-body run's ζ is about zero there."
    ]


def _density(tau: float, x: np.ndarray, reference_x: np.ndarray) -> pd.DataFrame:
    density, expected = (1 + density_contrast(places, DENSITY_CELLS) for places in (x, reference_x))
    return pd.DataFrame({"tau": tau, "x": midpoints(DENSITY_CELLS), "density": density, "density_reference": expected})


def _crossings(solution: Solution, reference: Reference) -> pd.DataFrame:
    rows = []
    times = reference.core_times
    for number, centre in enumerate(reference.centres):
        ours = crossing_times(times, solution(centre + CORE, times[:, None])[0])
        theirs = crossing_times(times, reference.cores[:, number])
        pairs = zip_longest(ours, theirs, fillvalue=np.nan)
        rows += [(centre, count, *pair) for count, pair in enumerate(pairs, 1)]
    return pd.DataFrame(rows, columns=["centre", "n", "tau", "tau_reference"])
