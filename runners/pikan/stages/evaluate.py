from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ...listing import some_of
from ...pipeline.context import Context
from ...pipeline.evaluation import WHOLE, Evaluation, Example, Rows
from ..crossings import CORE, crossing_times
from ..gravity import density_contrast
from ..model import Chunk, Solution
from ..networks import build_network
from ..predict import COLUMNS, solution_table
from ..residual import defect
from ..training import NotConverged
from ..universe import midpoints, periodic_spline
from .reference import Reference

if TYPE_CHECKING:
    from ..arguments import CompareWithReference, ValidateSolution

CHECK_POINTS = 307  # the same for every run, so that residuals can be compared
WATCHED_SHEETS = 512  # at the times that are not in the tables
DENSITY_CELLS = 1024
ERRORS = ("zeta_error", "velocity_error", "acceleration_error")


def validate(arguments: "ValidateSolution[Path]", out: Path, context: Context) -> None:
    solution = Solution.load(arguments.fit)
    counts = {"parameters": sum(weights.numel() for weights in solution.weights().values())}
    trained, untrained = _residuals(solution)
    Evaluation(_rows(residual=trained), _rows(residual=untrained), counts=counts).save(out)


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
    _require_close(solution.design.edges, found, arguments.max_error)

    q = np.linspace(-0.5, 0.5, arguments.points)
    tau_column, q_column = (values.ravel() for values in np.meshgrid(arguments.times, q, indexing="ij"))
    expected = np.concatenate([periodic_spline(sheets, truth(tau))(q) for tau in arguments.times], axis=1)
    tables = {
        "solution": solution_table(tau_column, q_column, solution(q_column, tau_column)).assign(
            **{f"{name}_reference": values for name, values in zip(COLUMNS, expected, strict=True)}
        ),
        "errors": pd.DataFrame([{"tau": tau} | errors for tau, errors in found.items()]),
        "density": pd.concat([_density(tau, sheets + jets[tau][0], sheets + truth(tau)[0]) for tau in arguments.times]),
        "crossings": _crossings(solution, reference),
    }
    # Untrained networks add nothing, and leave the first state to coast.
    coasting = solution.chunks[0].coasting(solution.initial.at(sheets), np.full(len(sheets), end))
    residual, untrained = _residuals(solution)
    baseline = _rows(**_errors(coasting, truth(end)), residual=untrained)
    Evaluation(_rows(**found[end], residual=residual), baseline, tables, notes=_unchecked(found)).save(out)
    some = tables["solution"].iloc[:: len(tau_column) // 2000 + 1]
    Example(some[["tau", "q"]], {}, some[list(COLUMNS)]).save(out)


def _rows(**values: float) -> Rows:
    return {name: np.array([value]) for name, value in ({"unit": WHOLE} | values).items()}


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
    relative = miss / np.where(size > 1e-3 * size.max(), size, np.nan)
    return dict(zip(ERRORS, np.where(np.isfinite(miss), relative, np.inf), strict=True))


def _require_close(edges: list[float], found: dict[float, dict[str, float]], limit: float) -> None:
    forward = np.sign(edges[-1] - edges[0])
    for tau in sorted(found, key=lambda tau: forward * tau):
        if (error := found[tau]["zeta_error"]) > limit:
            number = int(np.searchsorted(forward * np.array(edges[1:-1]), forward * tau))
            finding = f"by τ = {tau:.4g}, ζ is {error:.1%} from the N-body run, over convergence.max_error"
            if np.isinf(error):
                finding = f"by τ = {tau:.4g}, its ζ or the N-body run's is not a finite number"
            raise NotConverged(edges, number, finding)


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
