from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.interpolate import CubicHermiteSpline

from ....pipeline.context import Context
from ....pipeline.evaluation import Evaluation, Rows
from ...columns import jet_columns, stream_columns, vector_columns
from ...model import Motion
from ...stages.scoring import one_row, require_close, save_example
from .. import pictures
from ..blas import one_blas_thread
from ..crossings import Site, first_site, first_zeros, history_times
from ..gravity import Gravity
from ..residual import defect
from ..solution import Chunk, Solution
from ..splines import gradient_on, lattice, points_of, values_on
from .reference import Reference, errors_of

if TYPE_CHECKING:
    from .arguments import CompareWithReference, ValidateSolution

CHECK_STREAM = 2**32  # no fit has this seed, so none has trained on the check's lattices


def validate(arguments: "ValidateSolution[Path]", out: Path, context: Context) -> None:
    """The residual is the sum over chunks, in quadrature. Without skill, one untrained chunk spans the whole time."""
    solution = Solution.load(arguments.fit)
    gravity = Gravity(arguments.lattices.points, arguments.lattices.smooth_points)
    rng = np.random.default_rng(CHECK_STREAM)
    with one_blas_thread():
        each = [defect(chunk, solution.state(number), gravity, rng) for number, chunk in enumerate(solution.chunks)]
        untrained = defect(_untrained(solution), solution.initial, gravity, rng)
    rows = one_row(residual=float(np.linalg.norm(each)))
    Evaluation(rows, one_row(residual=untrained), counts=solution.counts()).save(out)


def test(arguments: "CompareWithReference[Path]", out: Path, context: Context) -> None:
    solution = Solution.load(arguments.fit)
    reference = Reference.load(arguments.reference)
    edges = solution.design.edges
    end = edges[-1]
    grid = lattice(reference.states.shape[3:])

    def errors(jet: np.ndarray, tau: float) -> dict[str, float]:
        return errors_of(values_on(grid, jet[:2]), reference.state(tau))

    measured = pd.DataFrame([errors(solution.jet(tau), tau) for tau in reference.times], index=reference.times)
    claimed = measured.clip(lower=reference.own_errors)
    _require_converged(reference, arguments.max_error)
    require_close(edges, dict(zip(reference.times, measured["zeta_rms_error"], strict=True)), arguments.max_error)

    site = first_site(solution)
    every_error = [claimed, measured.add_prefix("measured_"), reference.own_errors.add_prefix("reference_")]
    tables = {"errors": pd.concat(every_error, axis=1).reset_index(names="tau")}
    tables["crossings"] = _crossings(solution, reference, site)
    by_time = [_tables_at(solution, reference, site, tau, arguments.points) for tau in arguments.times]
    tables |= {name: pd.concat([one[name] for one in by_time], ignore_index=True) for name in by_time[0]}

    validation = Evaluation.load(arguments.validation)
    untrained = _untrained(solution)
    coasting = errors(untrained.jet(untrained.polynomial(solution.initial), end), end)
    own_errors = reference.own_errors.iloc[-1]
    rows = _rows(measured.iloc[-1], own_errors, validation.rows)
    baseline = _rows(pd.Series(coasting), own_errors, validation.baseline)
    bounded = [name for name in measured.columns if measured[name].iloc[-1] < own_errors[name]]
    Evaluation(rows, baseline, tables, notes=_notes(own_errors, bounded), upper_bounds=bounded).save(out)
    save_example(solution, tables["solution"], out)


def _rows(measured: pd.Series, own_errors: pd.Series, validation: Rows) -> Rows:
    """No error is claimed below the reference's own."""
    errors = {str(name): max(error, own_errors[str(name)]) for name, error in measured.items()}
    return one_row(**errors, residual=validation["residual"][0])


def _untrained(solution: Solution) -> Chunk:
    """It adds nothing, and leaves the first state to coast."""
    design = solution.design
    return Chunk(design, design.edges[0], design.edges[-1], design.network())


def _require_converged(reference: Reference, limit: float) -> None:
    own = reference.own_errors["zeta_rms_error"]
    if not own.max() <= limit:
        raise ArithmeticError(
            f"the N-body run cannot check convergence.max_error: at τ = {own.idxmax():.4g}, its ζ is {own.max():.1%} "
            "from a run of half its resolution. Raise reference.particles and reference.steps, or lower time.end"
        )


def _notes(own: pd.Series, bounded: list[str]) -> list[str]:
    notes = [
        f"The N-body run's own error, against a run of half its resolution, is {own['zeta_rms_error']:.3%} rms and "
        f"{own['zeta_error']:.2%} at most."
    ]
    if bounded:
        notes.append(
            f"The N-body run's own error is given for {', '.join(bounded)}, where a network is nearer than that."
        )
    return notes


def _crossings(solution: Solution, reference: Reference, site: Site) -> pd.DataFrame:
    times = history_times(solution.design.edges)
    ours = solution.motion(np.repeat(site.q[:, None], len(times), axis=1), times).gradient
    at_site = [np.array([q]) for q in site.q]
    kept = np.array([[gradient_on(at_site, one) for one in reference.splines(tau)] for tau in reference.times])
    strain, rate = kept.reshape(kept.shape[:4]).transpose(1, 2, 3, 0)
    theirs = CubicHermiteSpline(reference.times, strain, rate, axis=2)(times)
    table = pd.DataFrame(
        {
            "axis": abs(site.directions).argmax(axis=1) + 1,
            "tau": first_zeros(times, ours, site),
            "tau_reference": first_zeros(times, theirs, site),
        }
    )
    table = table.dropna(how="all", subset=["tau", "tau_reference"]).sort_values("tau", ignore_index=True)
    table.insert(0, "n", np.arange(1, len(table) + 1))
    return table.assign(**vector_columns("q{}", site.q))


def _tables_at(
    solution: Solution, reference: Reference, site: Site, tau: float, points: int
) -> dict[str, pd.DataFrame]:
    dimensions = solution.dimensions
    jet = solution.jet(tau)
    truth = reference.splines(tau).astype(float)
    grid = [np.linspace(-0.5, 0.5, points)] * dimensions
    sampled = vector_columns("q{}", points_of(grid).reshape(dimensions, -1))
    gradient = gradient_on(grid, jet[0]).reshape(dimensions, dimensions, -1)
    motion = Motion(values_on(grid, jet).reshape(3, dimensions, -1), gradient)
    sampled |= jet_columns(motion.jet) | stream_columns(motion)
    sampled |= jet_columns(values_on(grid, truth).reshape(2, dimensions, -1), "_reference")

    height = site.q[-1] + values_on([np.array([q]) for q in site.q], jet[0, -1]).item()
    density = vector_columns("x{}", pictures.plane_nodes(dimensions).reshape(2, -1))
    density["density"] = pictures.plane_density(jet[0], height).ravel()
    density["density_reference"] = pictures.plane_density(truth[0], height).ravel()

    lines = []
    for axis in range(dimensions):
        q, x, velocity = pictures.line(jet, site.q.tolist(), axis)
        _, true_x, true_velocity = pictures.line(truth, site.q.tolist(), axis)
        own = {"axis": axis + 1, "q": q, "x": x, "dzeta_dtau": velocity}
        lines.append(pd.DataFrame(own | {"x_reference": true_x, "dzeta_dtau_reference": true_velocity}))

    tables = {
        "solution": pd.DataFrame(sampled),
        "density": pd.DataFrame(density),
        "caustics": pictures.caustics(jet[0], height),
        "phase_space": pd.concat(lines),
    }
    for table in tables.values():
        table.insert(0, "tau", tau)
    return tables
