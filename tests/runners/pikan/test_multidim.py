"""Two and three dimensions, against what shares no code with them."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import map_coordinates

from dmreg.runners.pikan import training
from dmreg.runners.pikan.model import Displacement
from dmreg.runners.pikan.multidim import crossings, nbody, single_stream, splines
from dmreg.runners.pikan.multidim import solution as solutions
from dmreg.runners.pikan.multidim.alternating import tucker
from dmreg.runners.pikan.multidim.course import SpaceCourse
from dmreg.runners.pikan.multidim.gravity import Gravity
from dmreg.runners.pikan.multidim.mesh import Mesh, density
from dmreg.runners.pikan.multidim.solution import Design, Solution, State
from dmreg.runners.pikan.multidim.waves import Waves, gaussian_field
from dmreg.runners.pikan.onedim import sheets
from dmreg.runners.pikan.universe import Background, zeldovich
from dmreg.specs import pikan as sections
from dmreg.specs.errors import InputError

LCDM = Background(0.3, 2)


def along_axes(*amplitudes, phase=0.0):
    return Waves(np.eye(len(amplitudes), dtype=int), np.array(amplitudes) * np.exp(1j * phase))


def solved(waves, end, chunks, points, background=None, model=None, optimiser=None, **options):
    background = background or Background()
    dimensions = waves.k.shape[1]
    intervals = [points // 2] * dimensions
    model = model or sections.Kan(widths=[16])
    design = Design(model, np.linspace(0.05, end, chunks + 1).tolist(), background, intervals, 3, 0.1)
    initial = splines.through(waves.state(intervals, background, 0.05), dimensions).astype(float)
    solution = Solution(design, State(initial))
    gravity = Gravity([points] * dimensions, [min(32, points // 2)] * dimensions)
    course = SpaceCourse(solution, optimiser or sections.LevenbergMarquardt(), gravity, 3, seed=0)
    training.train(course, tolerance=0.5, **options)
    return solution


def sheet_solution(k, q, tau, background):
    """ζ of one wave, from the exact force of sheets."""
    (state,) = sheets.evolve(
        zeldovich([sections.Mode(k=1, amplitude=1)], background, 0.5), background, [tau], 4096, 1e-3
    )
    k = np.array(k)
    return np.multiply.outer(k / (k @ k), state.at(np.tensordot(k, q, 1))[0])


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 7), min_size=2, max_size=3), st.integers(0, 99))
def test_splines_are_scipys_on_a_lattice_and_at_points(sizes, seed):
    rng = np.random.default_rng(seed)
    coefficients = rng.normal(size=sizes)
    grid = [rng.uniform(-2, 2, 3) for _ in sizes]
    q = splines.points_of(grid).reshape(len(sizes), -1)
    places = (q + 0.5) * np.array(sizes)[:, None]
    expected = map_coordinates(coefficients, places, order=3, mode="grid-wrap", prefilter=False)
    np.testing.assert_allclose(splines.values_on(grid, coefficients).ravel(), expected, atol=1e-12)
    at_points = splines.at_points(torch.from_numpy(coefficients).view(-1, 1), sizes, torch.from_numpy(q.T))
    np.testing.assert_allclose(at_points[:, 0, 0], expected, atol=1e-12)
    slopes = splines.gradient_on(grid, coefficients[None]).reshape(len(sizes), -1)
    np.testing.assert_allclose(at_points[:, 1:, 0].T, slopes, atol=1e-11)
    through = splines.through(coefficients, len(sizes))
    np.testing.assert_allclose(splines.values_on(splines.lattice(sizes), through), coefficients, atol=1e-11)


def test_the_first_state_is_the_second_order_formula_for_two_waves():
    a, b, tau, phase = 1.0, 0.6, 0.1, 0.7
    x, y = 2 * np.pi * splines.points_of(splines.lattice([8, 12])) + phase
    linear = -np.array([a * np.sin(x), b * np.sin(y)]) / (2 * np.pi)
    second = -3 / 14 * a * b * np.array([np.sin(x) * np.cos(y), np.cos(x) * np.sin(y)]) / (2 * np.pi)
    expected = [tau * linear + tau**2 * second, linear + 2 * tau * second]
    np.testing.assert_allclose(along_axes(a, b, phase=phase).state([8, 12], Background(), tau), expected, atol=1e-7)


@pytest.mark.parametrize("dimensions", [2, 3])
def test_a_gaussian_field_has_its_rms_and_its_spectrum_and_keeps_its_phases(dimensions):
    rough, smooth = (
        gaussian_field(sections.GaussianField(dimensions=dimensions, seed=3, smoothing=length, sigma=0.3))
        for length in (0.04, 0.1)
    )
    sizes = [48] * dimensions
    velocity = smooth.state(sizes, Background(), 1e-6)[1]
    divergence = np.trace(splines.gradient_on(splines.lattice(sizes), splines.through(velocity, dimensions)))
    assert divergence.std() == pytest.approx(0.3, rel=1e-3)
    reach = 2 * np.pi * np.linalg.norm(rough.k, axis=1)
    white = abs(rough.amplitudes) ** 2 * np.exp((0.04 * reach) ** 2)
    assert white[reach < np.median(reach)].mean() == pytest.approx(white[reach > np.median(reach)].mean(), rel=0.25)
    np.testing.assert_allclose(np.angle(rough.amplitudes[0.1 * reach < 4.5]), np.angle(smooth.amplitudes))


@pytest.mark.parametrize("sizes", [(48, 40), (32, 28, 24)])
def test_both_forces_are_the_direct_sum_over_waves(sizes):
    dimensions = len(sizes)
    zeta = along_axes(*[1, 0.7, 0.4][:dimensions], phase=1).state(sizes, Background(), 0.25)[0]
    x = splines.positions(splines.lattice(sizes), zeta).reshape(dimensions, -1)
    counts = np.arange(-9, 10)
    waves = [np.exp(-2j * np.pi * np.multiply.outer(counts, axis)) for axis in x.astype(float)]
    letters = "abc"[:dimensions]
    each = ",".join(f"{letter}n" for letter in letters)
    modes = np.einsum(f"{each}->{letters}", *waves, optimize=True) / x.shape[1]
    k = 2 * np.pi * splines.points_of([counts] * dimensions)
    pulls = 1j * k * modes / np.maximum(np.sum(k**2, axis=0), 1)
    sampled = [wave[:, ::37].conj() for wave in waves]
    expected = np.einsum(f"i{letters},{each}->in", pulls, *sampled, optimize=True).real
    in_q = single_stream.force(zeta, lambda: 0 * zeta, 0.03).reshape(dimensions, -1)
    on_mesh = Mesh(sizes).force(x, np.full(dimensions, 0.3))
    assert abs(zeta.reshape(dimensions, -1)[:, ::37] - expected).max() > 0.03 * abs(expected).max()
    assert abs(in_q[:, ::37] - expected).max() < 5e-4 * abs(expected).max()
    assert abs(on_mesh[:, ::37] - expected).max() < 0.01 * abs(expected).max()
    assert single_stream.force(5 * zeta, lambda: zeta, 0.03) is None


@pytest.mark.parametrize("cells", [(5, 1), (1, 4, 2), (6, 5, 7)])
def test_the_mesh_keeps_all_mass_wherever_particles_are(cells):
    x = np.random.default_rng(0).uniform(-3, 3, (len(cells), 500)).astype(np.float32)
    x[:, :3] = [-1e-30, 0, 1]
    assert density(x, cells, np.zeros(len(cells))).mean() == pytest.approx(1, rel=1e-5)


@pytest.mark.parametrize(("k", "background"), [([1, 1], Background()), ([1, -2], LCDM)])
def test_a_slanted_wave_gives_the_solution_of_one_dimension(k, background):
    waves = Waves(np.array([k]), np.array([1 + 0j]))
    q = splines.points_of(splines.lattice([192, 192]))
    expected = sheet_solution(k, q, 2.5, background)
    *_, (simulated, _) = nbody.evolve(waves, background, [0.05, 2.5], [192, 192], 150)
    learned = solved(waves, 2.5, 16, 192, background, sections.Kan(widths=[32])).jet(2.5)[0]
    for found in (simulated, splines.values_on(splines.lattice([192, 192]), learned)):
        assert abs(found - expected).max() < 0.01 * abs(expected).max()


# From Lagrangian perturbation theory of order 20 to 40, extrapolated.
@pytest.mark.parametrize(
    ("amplitudes", "expected"),
    [
        ((1, 1 / 6), 0.9502),
        ((2 / 3, 1), 0.816),
        ((1, 1), 0.733),
        pytest.param((1, 1 / 6, 1 / 8), 0.9154, marks=pytest.mark.long),
        pytest.param((1, 3 / 4, 1 / 2), 0.695, marks=pytest.mark.long),
        pytest.param((1, 1, 1), 0.562, marks=pytest.mark.long),
    ],
)
def test_the_first_crossing_is_where_and_when_perturbation_theory_has_it(amplitudes, expected):
    solution = solved(along_axes(*amplitudes, phase=1), 1.1 * expected, 18, 64)
    site = crossings.first_site(solution)
    times = crossings.history_times(solution.design.edges)
    history = solution.motion(np.repeat(site.q[:, None], len(times), 1), times).gradient
    assert crossings.first_zeros(times, history, site)[0] == pytest.approx(expected, rel=0.006)
    np.testing.assert_allclose(site.q, -1 / (2 * np.pi), atol=0.01)
    assert amplitudes[abs(site.directions[0]).argmax()] == 1


def test_tucker_recovers_a_product_of_low_rank():
    rng = np.random.default_rng(0)
    target = splines.along_axes([rng.normal(size=(9, rank)) for rank in (2, 3, 4)], rng.normal(size=(3, 2, 3, 4)))
    core, bases = tucker(target, (2, 3, 4))
    np.testing.assert_allclose(splines.along_axes(bases, core), target, atol=1e-10)


def random_solution(model, dimensions):
    intervals = [6, 5, 4][:dimensions]
    generator = torch.Generator().manual_seed(0)
    initial = State(0.1 * np.random.default_rng(0).normal(size=(2, dimensions, *intervals)))
    solution = Solution(Design(model, [1, 1.4, 2, 2.2, 3], LCDM, intervals, 3, 0.1), initial)
    for _ in range(4):
        weights = solution.design.network().state_dict().items()
        solution.add_chunk({name: one + 0.3 * torch.randn(one.shape, generator=generator) for name, one in weights})
    return solution


@pytest.mark.parametrize("dimensions", [2, 3])
@pytest.mark.parametrize("model", [sections.Kan(widths=[3]), sections.Mlp(widths=[5, 4])], ids=["kan", "mlp"])
def test_every_derivative_is_autograds_and_chunks_join(model, dimensions, monkeypatch):
    monkeypatch.setattr(solutions, "VALUES_PER_PASS", 4000)
    monkeypatch.setattr(solutions, "KEPT_BYTES", 1000 * dimensions**2)
    solution, rng = random_solution(model, dimensions), np.random.default_rng(1)
    q = torch.tensor(rng.uniform(-1, 1, (40, dimensions)), requires_grad=True)
    tau = torch.tensor(rng.uniform(1, 3, 40), requires_grad=True)
    motion = solution.motion(q.detach().numpy().T, tau.detach().numpy())
    zeta = Displacement(solution)(q, tau)
    for axis in range(dimensions):
        slope, velocity = torch.autograd.grad(zeta[:, axis].sum(), [q, tau], create_graph=True)
        (acceleration,) = torch.autograd.grad(velocity.sum(), tau, retain_graph=True)
        np.testing.assert_allclose(torch.stack([zeta[:, axis], velocity, acceleration]).detach(), motion.jet[:, axis])
        np.testing.assert_allclose(slope.detach().T, motion.gradient[axis])
    volumes = np.linalg.det(np.eye(dimensions) + motion.gradient.transpose(2, 0, 1))
    np.testing.assert_allclose(motion.stream_density, 1 / abs(volumes))
    for edge in (2.2, 1.4, 2):
        np.testing.assert_allclose(solution.jet(edge - 1e-10)[:2], solution.jet(edge + 1e-10)[:2], atol=1e-8)
    assert Displacement(solution)(q[:0], tau[:0]).shape == (0, dimensions)
    assert Displacement(solution)(q[:7], tau[:2, None]).shape == (2, 7, dimensions)
    with pytest.raises(InputError, match="outside the trained times"):
        Displacement(solution)(q, 3.1)
    with pytest.raises(InputError, match=f"last axis must hold {dimensions} numbers"):
        Displacement(solution)(q.T, 2)


@pytest.mark.parametrize(
    ("model", "optimiser"),
    [
        (sections.Kan(widths=[6]), sections.LevenbergMarquardt()),
        (sections.Kan(widths=[6]), sections.Adam(steps=190, learning_rate=0.03)),
        (sections.Mlp(widths=[24, 24]), sections.Lbfgs(steps=5)),
    ],
    ids=["alternating", "adam", "lbfgs"],
)
def test_each_optimiser_passes_a_crossing_and_resumes_exactly(model, optimiser, tmp_path, monkeypatch):
    def interrupt(step, metrics):
        if step > 3.4 * optimiser.steps:
            raise KeyboardInterrupt

    def solve(**options):
        return solved(along_axes(1, 0.5), 1.1, 6, 32, model=model, optimiser=optimiser, **options)

    curves = [], []
    unbroken = solve(report=lambda *point: curves[0].append(point))
    *_, (truth, _) = nbody.evolve(along_axes(1, 0.5), Background(), [0.05, 1.1], [64, 64], 100)
    found = splines.values_on(splines.lattice([64, 64]), unbroken.jet(1.1)[0])
    assert abs(found - truth).max() < 0.02 * abs(truth).max()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(training, "CHECKPOINT_SECONDS", 0)
        solve(checkpoint=tmp_path / "saved", report=interrupt)
    resumed = solve(checkpoint=tmp_path / "saved", report=lambda *point: curves[1].append(point))
    assert curves[0] == curves[1]
    torch.testing.assert_close(resumed.weights(), unbroken.weights(), rtol=0, atol=0)
