import tracemalloc

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import SHARED_DATA
from hypothesis import example, given
from hypothesis import strategies as st
from scipy.integrate import solve_ivp
from scipy.interpolate import BSpline

from dmreg.runners.pikan import training
from dmreg.runners.pikan.model import Displacement
from dmreg.runners.pikan.onedim import frozen, gravity, sheets
from dmreg.runners.pikan.onedim import solution as solutions
from dmreg.runners.pikan.onedim.course import LineCourse
from dmreg.runners.pikan.onedim.levenberg import LevenbergMarquardt
from dmreg.runners.pikan.onedim.networks import SplineLayer, build_network
from dmreg.runners.pikan.onedim.residual import LeastSquares
from dmreg.runners.pikan.onedim.solution import Chunk, Design, Solution
from dmreg.runners.pikan.optimisers import Adam, Lbfgs
from dmreg.runners.pikan.universe import Background, midpoints, zeldovich
from dmreg.specs import pikan as sections

ONE = [sections.Mode(k=1, amplitude=1)]
GRID = sections.Grid(q=6, tau=2, hidden=24)
KAN = sections.Kan(widths=[3], grid=GRID, base="linear")
MODELS = [KAN, sections.Kan(widths=[3, 2], grid=GRID, base="silu"), sections.Mlp(widths=[8, 4])]


@pytest.mark.shared_data
@pytest.mark.parametrize(("name", "tolerance"), [("reference_collapse.csv", 2e-4), ("authors_nbody.csv", 7e-4)])
def test_the_sheet_solver_agrees_with_other_codes(name, tolerance):
    table = pd.read_csv(SHARED_DATA / "collapse" / name)
    for state in sheets.evolve(zeldovich(ONE, Background(), 0.9), Background(), [3, 10, 25], 8192, 2.5e-4):
        rows = table[table["tau"] == state.tau]
        assert abs(state.at(rows["q"])[0] - rows["zeta"]).max() < tolerance * abs(rows["zeta"]).max()


def test_under_lcdm_sheets_follow_the_linear_growth_equation():
    def growth(a, y):
        omega = 0.3 / (0.3 + 0.7 * (a / 10) ** 3)
        return y[1], (1.5 * omega * y[0] - (3 - 1.5 * omega) * a * y[1]) / a**2

    expected = solve_ivp(growth, (1e-3, 20), (1e-3, 1), rtol=1e-10, atol=1e-12).y[:, -1]
    background = Background(0.3, 10)
    assert background.growing_mode(20) == pytest.approx(expected, rel=1e-6)
    (state,) = sheets.evolve(
        zeldovich([sections.Mode(k=1, amplitude=0.05)], background, 2), background, [20], 512, 1e-3
    )
    assert state.at(np.array([-0.25]))[:, 0] * 2 * np.pi / 0.05 == pytest.approx(expected, rel=1e-4)


@given(st.floats(0.1, 6), st.floats(-3, 3), st.floats(0, 6), st.floats(-2, 2))
@example(0.25, -1, 0, 0)
@example(1, 0, 0, 0)
def test_the_segment_force_is_that_of_many_sheets(first, second, phase, shift):
    def place(q):
        return q + shift - (first * np.sin(2 * np.pi * q) + second * np.sin(4 * np.pi * q + phase) / 2) / (2 * np.pi)

    many = midpoints(9 * 1024)
    expected = sheets.sheet_force(place(many))[4::9]
    assert np.std(gravity.force(many[4::9], place(many[4::9])) - expected) < 3e-4
    x, cells = place(many[4::9]), 4096
    contrast = gravity.density_contrast(x, cells)
    error = gravity.force_of_density(contrast, x) - expected
    # A grid does not say where in a cell its mass lies. That matters at a cusp, where one cell holds much of it.
    cell_mass = (contrast[((x + 0.5) % 1 * cells).astype(int) % cells] + 1) / cells
    at_cusp = cell_mass > 0.02
    assert np.std(error[~at_cusp]) < 2e-3
    assert np.all(abs(error[at_cusp] - np.median(error)) < cell_mass[at_cusp])


def test_an_edge_is_a_cubic_b_spline():
    layer, x = SplineLayer([5], 1, hidden=False, base="linear"), torch.linspace(-1, 1, 41)
    coefficients = torch.randn(8, generator=torch.Generator().manual_seed(0))
    found = layer.features(torch.stack([x, x**0, 0 * x])[..., None])[..., 1:] @ coefficients
    spline = BSpline(np.linspace(-2.2, 2.2, 12), coefficients.numpy(), 3)
    np.testing.assert_allclose(found, [spline(x, order) for order in range(3)], atol=1e-4)


def random_chunk(model, odd=True, exact=True):
    network = build_network(model)
    for weight in network.parameters():
        weight.data += 0.05 * torch.randn(weight.shape, generator=torch.Generator().manual_seed(0))
    return Chunk(Design(model, [1, 2], Background(), odd, exact, [0.0]), 1, 2, network)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("odd", [True, False])
def test_velocity_and_acceleration_are_derivatives_of_zeta(model, odd):
    chunk, q, step = random_chunk(model, odd), np.linspace(0.01, 0.5, 50), 1e-6
    chunk.network.double()
    below, at, above = (chunk.advance(np.stack([q, -q]), q, np.full(50, 1.37 + k * step)) for k in (-1, 0, 1))
    np.testing.assert_allclose((above - below)[:2] / (2 * step), at[1:], atol=1e-6)


def random_solution(model, odd=True, exact=True, edges=(1, 1.4, 2, 3)):
    design = Design(model, list(edges), Background(0.3, 10), odd, exact, [0.0, 0.3])
    solution = Solution(design, zeldovich([sections.Mode(k=1, amplitude=1, phase=0 if odd else 1)], Background(), 1))
    generator = torch.Generator().manual_seed(0)
    for _ in edges[1:]:
        weights = build_network(model).state_dict().items()
        solution.add_chunk({name: one + 0.3 * torch.randn(one.shape, generator=generator) for name, one in weights})
    return solution


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(("odd", "exact"), [(True, True), (False, True), (True, False)])
@pytest.mark.parametrize("edges", [(1, 1.4, 2, 3), (3, 2, 1.4, 1)])
def test_a_query_gives_what_the_networks_of_training_give(model, odd, exact, edges, monkeypatch):
    monkeypatch.setattr(solutions, "POINTS_PER_BLOCK", 150)
    monkeypatch.setattr(frozen, "VALUES_PER_PASS", 128)
    solution, rng = random_solution(model, odd, exact, edges), np.random.default_rng(0)
    q = rng.choice(np.linspace(*solution.design.q_range, 120)[1:], 200)
    tau = np.r_[edges, rng.uniform(0.8, 3.3, 196)]
    each = [chunk.advance(state, q, tau) for chunk, state in zip(solution.chunks, solution.states(q), strict=False)]
    passed = sum((tau - edge) * (edges[-1] - edges[0]) > 0 for edge in edges[1:-1])
    expected = np.choose(passed, each)
    errors = abs(solution(q, tau, extrapolate=True) - expected).max(axis=1)
    assert np.all(errors < 1e-11 * abs(expected).max(axis=1))


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(("odd", "exact"), [(True, True), (False, True), (True, False)])
def test_the_torch_module_and_its_autograd_give_what_a_query_gives(model, odd, exact):
    solution, rng = random_solution(model, odd, exact), np.random.default_rng(0)
    q = torch.tensor(np.r_[0.49, -0.48, rng.uniform(-1, 1, 60)], requires_grad=True)
    tau = torch.tensor(rng.uniform(1, 3, 62), requires_grad=True)
    zeta = Displacement(solution)(q, tau)
    slope, velocity = torch.autograd.grad(zeta.sum(), [q, tau], create_graph=True)
    (acceleration,) = torch.autograd.grad(velocity.sum(), tau)
    motion = solution.motion(q.detach().numpy()[None], tau.detach().numpy())
    for found, expected in zip(
        (zeta, velocity, acceleration, slope), (*motion.jet[:, 0], motion.gradient[0, 0]), strict=True
    ):
        np.testing.assert_allclose(found.detach(), expected, rtol=0, atol=1e-6 * abs(expected).max())


def test_a_longer_query_needs_memory_only_for_its_answer(monkeypatch):
    monkeypatch.setattr(solutions, "POINTS_PER_BLOCK", 4096)
    solution, rng = random_solution(KAN), np.random.default_rng(0)
    q, tau = rng.uniform(-0.5, 0.5, 200_000), rng.uniform(1, 3, 200_000)
    assert solution(q[:0], tau[:0]).shape == (3, 0)
    solution(q[:100], tau[:100])  # makes its tables

    def peak(count):
        tracemalloc.start()
        try:
            solution(q[:count], tau[:count])
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(200_000) - peak(20_000) < 1.2 * 180_000 * 3 * 8


@pytest.mark.parametrize("model", MODELS)
def test_the_jacobian_is_autograds(model):
    chunk = random_chunk(model, exact=False)
    q = chunk.design.grid(8, 0.5)
    problem = LeastSquares(chunk, q, zeldovich(ONE, Background(), 1).at(q), 3, np.sin)
    fitter = LevenbergMarquardt(chunk.network, problem)
    fitter.trace = chunk.network.trace(problem.features)
    rows = problem.residuals(problem.outputs())
    gradients = (torch.autograd.grad(row, fitter.weights, retain_graph=True) for row in rows)
    expected = torch.stack([torch.cat([part.ravel() for part in gradient]) for gradient in gradients])
    torch.testing.assert_close(fitter.jacobian(), expected, rtol=1e-4, atol=1e-5 * expected.abs().max())


def solved(optimiser, exact=True, **options):
    design = Design(KAN, [0.9, 1.2, 1.5, 1.9], Background(), True, exact, [0.0])
    solution = Solution(design, zeldovich(ONE, Background(), 0.9))
    training.train(LineCourse(solution, optimiser, 64, 6, seed=0), tolerance=0.02, **options)
    return solution


@pytest.mark.parametrize(
    ("fitter", "optimiser", "exact"),
    [
        (LevenbergMarquardt, sections.LevenbergMarquardt(steps=8), True),
        (Adam, sections.Adam(steps=150, learning_rate=0.01, decay=True), True),
        (Lbfgs, sections.Lbfgs(steps=6), True),
        (LevenbergMarquardt, sections.LevenbergMarquardt(steps=30), False),
    ],
)
def test_each_optimiser_solves_a_first_crossing_and_resumes_exactly(fitter, optimiser, exact, tmp_path, monkeypatch):
    def interrupt(step, metrics):
        if step > 1.4 * optimiser.steps:
            raise KeyboardInterrupt

    curves = [], []
    unbroken = solved(optimiser, exact, report=lambda *point: curves[0].append(point))
    (truth,) = sheets.evolve(unbroken.initial, Background(), [1.9], 2048, 1e-3)
    assert abs(unbroken(truth.q, 1.9)[0] - truth.zeta).max() < 0.005 * abs(truth.zeta).max()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(training, "CHECKPOINT_SECONDS", 0)
        solved(optimiser, exact, checkpoint=tmp_path / "saved", report=interrupt)
    taken = []
    monkeypatch.setattr(fitter, "step", lambda self, n, step=fitter.step: taken.append(n) or step(self, n))
    resumed = solved(optimiser, exact, checkpoint=tmp_path / "saved", report=lambda *point: curves[1].append(point))
    assert len(taken) < 1.7 * optimiser.steps
    assert curves[0] == curves[1]
    torch.testing.assert_close(resumed.weights(), unbroken.weights(), rtol=0, atol=0)
