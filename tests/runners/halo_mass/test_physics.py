import json
from dataclasses import replace

import numpy as np
import pytest
from colossus.cosmology import cosmology
from colossus.lss import mass_function
from helpers import NBODY_DATA
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import cKDTree
from writers import OMEGA_M

from dmreg.runners.halo_mass import channels
from dmreg.runners.halo_mass.bins import mass_bins
from dmreg.runners.halo_mass.boxes.flows import cross_spectra
from dmreg.runners.halo_mass.boxes.labels import label_particles
from dmreg.runners.halo_mass.boxes.pairing import Pairing, pair_halos, pair_snapshots
from dmreg.runners.halo_mass.channels import Grid
from dmreg.runners.halo_mass.fourier import wavevectors
from dmreg.runners.halo_mass.simulation import mesh, nbody, theory
from dmreg.runners.halo_mass.simulation.excursion import first_crossing
from dmreg.runners.halo_mass.simulation.fof import friends_of_friends
from dmreg.runners.halo_mass.simulation.initial_conditions import lagrangian
from dmreg.runners.halo_mass.simulation.nbody_torch import TorchMesh
from dmreg.runners.numerics import background
from dmreg.specs.units import CRITICAL_DENSITY
from dmreg.store.box import Box
from dmreg.store.formats.snapshots.particles import read_snapshot
from dmreg.store.snapshot import wrap


@pytest.fixture
def colossus():
    parameters = {"H0": 67, "Om0": OMEGA_M, "Ob0": 0.021 / 0.67**2, "sigma8": 0.818, "ns": 0.96}
    return cosmology.setCosmology("paper", flat=True, relspecies=False, persistence="", **parameters)


def colossus_count(low, high, volume, model="watson13", mdef="fof"):
    masses = np.geomspace(low, high, 200)
    density = mass_function.massFunction(masses, 0, mdef=mdef, model=model, q_out="dndlnM")
    return volume * np.trapezoid(density, np.log(masses))


def correlation(a, b):
    return np.corrcoef(a.ravel(), b.ravel())[0, 1]


def test_sigma_8(power):
    assert theory.sigma(*power, np.array([8.0]))[0] == pytest.approx(0.818, abs=0.001)


@pytest.mark.shared_data
def test_the_power_spectrum_agrees_with_class(power):
    k, _, expected = np.loadtxt(NBODY_DATA / "class_linear_power.txt").T
    np.testing.assert_allclose(np.exp(np.interp(np.log(k), *np.log(power))), expected, rtol=0.01)


@pytest.mark.parametrize("redshift", [0.5, 3, 100])
def test_growth_agrees_with_colossus(colossus, redshift):
    a, growth = 1 / (1 + redshift), colossus.growthFactor(redshift)
    rate = -(1 + redshift) * colossus.growthFactor(redshift, derivative=1) / growth
    assert background.growth_factor(a, OMEGA_M) == pytest.approx(growth, rel=1e-3)
    assert background.growth_rate(a, OMEGA_M) == pytest.approx(rate, rel=3e-3)


def test_the_theory_curve_agrees_with_colossus(power, colossus):
    edges = np.arange(11.5, 14.6, 0.5)
    fof, vir = (theory.halo_densities(*power, OMEGA_M, 0, edges, definition) for definition in ("fof", "vir"))
    cosmology.setCurrent(colossus)
    for found, model, mdef in [
        (fof["theory"], "watson13", "fof"),
        (vir["theory"], "tinker08", "vir"),
        (fof["tinker"], "tinker08", "200m"),
        (fof["sheth_tormen"], "sheth99", "fof"),
        (fof["press_schechter"], "press74", "fof"),
    ]:
        expected = [colossus_count(10**low, 10 ** (low + 0.5), 1, model, mdef) for low in edges[:-1]]
        np.testing.assert_allclose(found, expected, rtol=0.03)
    assert fof["extrapolated"].iloc[[0, -1]].tolist() == [True, False]
    for omega_m, redshift, definition in ((0.35, 2, "vir"), (0.12, 0, "500c")):
        assert theory.halo_densities(*power, omega_m, redshift, edges, definition)["extrapolated"].all()


def test_the_linear_field_has_the_asked_variance(power, initial_box):
    field, _ = initial_box(96, 400, 1)
    x = np.maximum(8 * np.sqrt(sum(k.astype(float) ** 2 for k in wavevectors(96, 400))), 1e-3)
    smooth = np.fft.irfftn(np.fft.rfftn(field) * 3 * (np.sin(x) - x * np.cos(x)) / x**3)
    assert smooth.std() == pytest.approx(0.818, rel=0.02)


def test_large_scales_grow_as_linear_theory(initial_box, colossus):
    _, initial = initial_box(64, 1000, 1)
    final = replace(initial, positions=nbody.evolve(initial, 128, 40))
    early, late = (np.fft.rfftn(channels.density(snapshot, Grid(32))[0]) for snapshot in (initial, final))
    large = np.sqrt(sum(k**2 for k in wavevectors(32, 1000))) < 0.03
    growth = np.sqrt(np.sum(abs(late[large]) ** 2) / np.sum(abs(early[large]) ** 2))
    print(f"growth over linear theory {growth * colossus.growthFactor(100):.4f}")
    assert growth == pytest.approx(1 / colossus.growthFactor(100), rel=0.02)


def test_a_plane_wave_follows_its_exact_solution_until_shells_cross():
    centres = (np.arange(32) + 0.5) / 32
    field = np.broadcast_to(0.6 * np.cos(2 * np.pi * centres)[:, None, None], (32,) * 3).astype(np.float32)
    initial = lagrangian(field, Box(100, 32**3, 1, 50, OMEGA_M, 0.67))
    final = nbody.evolve(initial, 64, 20).reshape(32, -1, 3)
    amplitude = 100 * 0.6 / (2 * np.pi)
    exact = 100 * centres - amplitude * np.sin(2 * np.pi * centres)
    np.testing.assert_allclose(final[:, 0, 0], exact, atol=0.01 * amplitude)


@pytest.mark.parametrize("threads", [1, 3, 64])
def test_the_simulation_does_not_depend_on_the_threads(initial_box, monkeypatch, threads):
    _, initial = initial_box(32, 16, 1)
    threaded = nbody.evolve(initial, 50, 10)
    monkeypatch.setattr(mesh, "thread_count", lambda: threads)
    monkeypatch.setattr(mesh, "parallel_map", lambda function, items: list(map(function, list(items)[::-1])))
    np.testing.assert_array_equal(nbody.evolve(initial, 50, 10), threaded)


@pytest.mark.long
def test_halo_counts_agree_with_watson(initial_box, colossus):
    count = 0
    for seed in range(1, 5):
        _, initial = initial_box(96, 50, seed)
        count += len(friends_of_friends(nbody.evolve(initial, 192, 40), 50, 0.2 * 50 / 96, 301)[1])
    ratio = count / colossus_count(300.5 * initial.box.particle_mass, 1e16, 4 * 50**3)
    print(f"halos above 300 particles over Watson et al. {ratio:.3f}")
    assert ratio == pytest.approx(1, abs=0.15)


def test_the_density_channel_is_the_linear_field(initial_box):
    field, initial = initial_box(96, 50, 1)
    # The field's modes on the main spec's 75 voxels, moved from its cell centres to theirs.
    modes = np.r_[0:38, -37:0]
    shift = np.exp(1j * np.pi * modes * (1 / 75 - 1 / 96))
    spectrum = np.fft.fftn(field, norm="forward")[np.ix_(modes, modes, modes)]
    expected = np.fft.ifftn(spectrum * np.einsum("i,j,k->ijk", shift, shift, shift), norm="forward").real
    density = channels.density(initial, Grid(75))[0]
    print(f"correlation {correlation(density, expected):.3f}")
    assert correlation(density, expected) >= 0.95
    assert density.std() == pytest.approx(expected.std() * background.growth_factor(1 / 101, OMEGA_M), rel=0.02)


def test_voxels_finer_than_the_particles_show_no_lattice(initial_box):
    _, initial = initial_box(32, 16, 1)
    assert channels.density(initial, Grid(70)).std() == pytest.approx(
        channels.density(initial, Grid(32)).std(), rel=1e-3
    )


def test_in_the_linear_regime_poisson_velocity_is_the_velocity(initial_box):
    _, initial = initial_box(32, 50, 1, 0.1)
    true, solved = channels.velocity(initial, Grid(32)), channels.poisson_velocity(initial, Grid(32))
    assert np.std(true - solved) < 0.01 * true.std()
    assert np.std(true.reshape(3, -1).T - initial.velocities) < 0.02 * true.std()


def test_a_bulk_flow_only_shifts_the_velocity_channel(initial_box):
    _, initial = initial_box(32, 16, 1, 10.0)
    moving = channels.velocity(replace(initial, velocities=initial.velocities + 200), Grid(24))
    np.testing.assert_allclose(moving - 200, channels.velocity(initial, Grid(24)), atol=0.05)


@pytest.mark.shared_data
def test_on_gevolution_density_and_velocity_obey_continuity():
    initial = read_snapshot(NBODY_DATA / "gevolution" / "seed1" / "lcdm_snap000_cdm")
    true, solved = channels.velocity(initial, Grid(48)), channels.poisson_velocity(initial, Grid(48))
    assert correlation(true, solved) > 0.99


@given(st.integers(0, 10**6), st.floats(0.02, 0.34), st.integers(1, 600))
def test_fof_finds_scipys_groups(seed, link, count):
    rng = np.random.default_rng(seed)
    centres = np.vstack([np.zeros(3), rng.random((7, 3))])
    positions = wrap(centres[rng.integers(8, size=count)] + 2 * link * rng.normal(size=(count, 3)), 1.0)
    pairs = cKDTree(positions, boxsize=1).query_pairs(link, output_type="ndarray")
    n_groups, expected = connected_components(coo_array((np.ones(len(pairs)), pairs.T), (count, count)), directed=False)
    groups, members = friends_of_friends(positions, 1.0, link, 1)
    assert len(members) == n_groups == len(set(zip(groups, expected, strict=True)))
    np.testing.assert_array_equal(members, np.sort(np.bincount(expected))[::-1])


@pytest.mark.shared_data
@pytest.mark.parametrize("seed", ["seed1", "seed3"])
def test_fof_finds_gevolutions_groups(seed):
    folder = NBODY_DATA / "gevolution" / seed
    expected = json.loads((folder / "expected.json").read_text())["scipy_periodic_fof_z0"]
    final = read_snapshot(folder / "lcdm_snap001_cdm")
    groups, members = friends_of_friends(final.positions, final.box.size, 0.2 * final.box.spacing, 20)
    assert (len(members), members[:5].tolist()) == (expected["n_groups"], expected["largest"])
    assert np.mean(groups >= 0) == expected["fraction_in_groups"]


def test_no_halo_is_split_between_units_or_held_out_in_part(initial_box):
    _, initial = initial_box(32, 16, 1)
    groups, members = friends_of_friends(nbody.evolve(initial, 64, 20), 16, 0.1, 20)
    targets = label_particles(initial, groups, members, members * 1e10, np.zeros((len(members), 3)))
    assert len(set(zip(groups, targets.block, targets.in_slab, strict=True))) == len(members) + 8 + 4
    assert targets.in_slab[groups < 0].mean() == pytest.approx(1 / 8, abs=0.06)


@pytest.mark.parametrize(("size", "amplitude", "can_tell"), [(16, 1, 1), (16, 3, 1), (100, 1, 1), (16, 40, 0)])
def test_snapshots_of_different_seeds_are_told_apart_and_of_one_never(initial_box, size, amplitude, can_tell):
    initials = [initial_box(32, size, seed, amplitude)[1] for seed in range(4)]
    finals = [
        replace(initial, box=replace(initial.box, redshift=0), positions=nbody.evolve(initial, 64, 20))
        for initial in initials
    ]
    expected = np.where(np.eye(4), Pairing.RELATED, Pairing.UNRELATED)
    found = [[pair_snapshots(a, b) for b in finals] for a in initials]
    np.testing.assert_array_equal(found, np.where(can_tell, expected, Pairing.TOO_EVOLVED))
    in_halo = [friends_of_friends(final.positions, size, size / 160, 20)[0] + 1 for final in finals]
    found = [[pair_halos(a, labels, 0) for labels in in_halo] for a in initials]
    has_enough = [np.mean(labels > 0) > 0.1 for labels in in_halo]
    expected = np.where(has_enough, expected, Pairing.ONE_SIDED)
    np.testing.assert_array_equal(found, np.where(can_tell, expected, Pairing.TOO_EVOLVED))


@given(st.floats(1e8, 1e12), st.integers(2, 100), st.floats(0, 2), st.floats(0.3, 2), st.floats(0.02, 2))
def test_mass_bins_keep_exactly_the_asked_halos(particle_mass, min_members, start, span, width):
    low = np.log10(particle_mass * min_members) + start - 0.5
    bins = mass_bins(particle_mass, min_members, 20_000, low, low + span, width)
    log_mass = np.log10(np.arange(min_members, 20_001) * particle_mass)
    clear = np.minimum(abs(log_mass - low), abs(log_mass - low - span)) > 1e-12
    asked, kept = (
        (low <= log_mass) & (log_mass < low + span),
        (bins.sample_low < log_mass) & (log_mass < bins.sample_high),
    )
    np.testing.assert_array_equal(asked[clear], kept[clear])
    assert np.histogram(log_mass, bins.edges)[0].sum() == len(log_mass)
    assert np.histogram(log_mass, bins.edges)[0].all()
    assert bins.sample_classes.start >= 1


def test_the_gpus_step_is_the_cpus(initial_box):
    _, initial = initial_box(16, 16, 1, 1000.0)
    start = initial.positions * 2, initial.velocities / 1000
    meshes = mesh.ParticleMesh(*start, 32), TorchMesh(*start, 32, "cpu")
    for each in (*meshes, *meshes):
        each.step(0.3, 0.5)
    ours, theirs = (each.state() for each in meshes)
    np.testing.assert_allclose(ours[:, 3:], theirs[:, 3:], atol=1e-4)
    assert abs((ours - theirs + 16) % 32 - 16).max() < 1e-4 < 0.1 < abs(ours[:, 3:] - start[1]).max()


def test_a_later_snapshot_is_nearer_2lpt_than_zeldovich():
    x, y, _ = (np.indices((32,) * 3, dtype=np.float32) + 0.5) * (2 * np.pi / 32)
    field, box = 0.8 * (np.cos(x) + np.cos(y)), Box(100, 32**3, 1, 100, OMEGA_M, 0.67)
    evolved = nbody.snapshot_at(2, lagrangian(field, box, 2), 64, 30)
    first, second = (lagrangian(field, replace(box, redshift=2), order) for order in (1, 2))
    for name in ("positions", "velocities"):
        found, one, two = (getattr(snapshot, name) for snapshot in (evolved, first, second))
        assert np.std(found - two) < 0.3 * np.std(found - one)
    # For crossed waves, the second order is −(3/14) (D A)² sin kx cos ky / k.
    expected = (
        -3 / 14 * (0.8 * background.growth_factor(1 / 3, OMEGA_M)) ** 2 * np.sin(x) * np.cos(y) * 100 / (2 * np.pi)
    )
    np.testing.assert_allclose((second.positions - first.positions)[:, 0], expected.ravel(), atol=1e-3 * expected.max())


@pytest.mark.parametrize(
    ("window", "width"), [("cube", 1 / 12), ("top_hat", 0.6204**2 / 5), ("gaussian", 1 / (2 * np.pi))]
)
def test_a_window_damps_a_long_wave_by_its_second_moment(window, width):
    k = 2 * np.pi / 8
    field = np.broadcast_to(np.cos((np.arange(32) + 0.5) * k / 4)[:, None, None], (32,) * 3).astype(np.float32)
    wave = lagrangian(field, Box(100, 32**3, 1, 50, OMEGA_M, 0.67))
    ratio = channels.density(wave, Grid(8, window)).std() / channels.density(wave, Grid(8)).std()
    assert 1 - ratio == pytest.approx(k**2 * width / 2, rel=0.04)


def test_voxel_channels_are_plain_means(initial_box):
    _, initial = initial_box(32, 16, 1, 10.0)
    bins = {"bins": 5, "range": [(0, 16)] * 3}
    counts = np.histogramdd(initial.positions, **bins)[0]
    flow = np.histogramdd(initial.positions, weights=initial.velocities[:, 1], **bins)[0] / counts
    np.testing.assert_allclose(channels.voxel_counts(initial, Grid(5))[0], counts / counts.mean() - 1, atol=1e-6)
    np.testing.assert_allclose(channels.voxel_velocity(initial, Grid(5))[1], flow, atol=1e-3)


def test_ncp_is_1_for_linear_flow_and_0_for_anothers(initial_box):
    own, other = (initial_box(32, 100, seed)[1] for seed in (1, 2))
    for snapshot, expected, slack in ((own, 1, 0.002), (replace(own, velocities=other.velocities), 0, 0.15)):
        shells = cross_spectra(snapshot)[4:]
        np.testing.assert_allclose(
            shells["cross"] / np.sqrt(shells["density"] * shells["inflow"]), expected, atol=slack
        )


def test_press_schechter_gives_a_top_hat_the_mass_at_which_it_is_diluted_to_the_barrier():
    inside = ((np.indices((64,) * 3) - 32) ** 2).sum(axis=0) <= 8**2
    log_mass = first_crossing(np.float32(4 * inside), Box(32, 1, 1, 0, OMEGA_M, 0.67), 11, "spherical")
    expected = np.log10(inside.sum() * 0.5**3 * OMEGA_M * CRITICAL_DENSITY * 4 / 1.686)
    assert (log_mass[32, 32, 32], log_mass[0, 0, 0]) == (pytest.approx(expected, abs=0.055), 0)
