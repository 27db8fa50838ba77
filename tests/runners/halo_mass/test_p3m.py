from dataclasses import replace
from types import SimpleNamespace

import h5py
import numpy as np
import pytest
from ewald import ewald_force
from helpers import NBODY_DATA
from hypothesis import given
from hypothesis import strategies as st
from writers import OMEGA_M

from dmreg.runners.halo_mass.arguments import Simulate
from dmreg.runners.halo_mass.simulation import mesh, nbody, pairs
from dmreg.runners.halo_mass.simulation.fof import friends_of_friends
from dmreg.runners.halo_mass.simulation.initial_conditions import lagrangian
from dmreg.runners.halo_mass.simulation.settings import FORCES, resolved_members
from dmreg.runners.halo_mass.simulation.tree import LEAF_PARTICLES, build_tree
from dmreg.runners.halo_mass.stages import nbody as stage
from dmreg.store.box import Box
from dmreg.store.formats.snapshots.particles import read_snapshot
from dmreg.store.snapshot import Snapshot, wrap

GADGET = NBODY_DATA / "gadget4_64"


def total_force(positions, cells):
    run = nbody.PairsAndMesh(positions, np.zeros_like(positions), cells)
    run.step(1, 0)
    return np.float64(run.state()[:, 3:])


def length(vectors):
    return np.linalg.norm(vectors, axis=-1)


def rms(values):
    return np.sqrt(np.mean(values**2))


def clustered(count, size):
    """A uniform third, and cusped halos of which the largest lies across a corner of the box."""
    rng = np.random.default_rng(count)
    centres = np.vstack([np.zeros(3), size * rng.random((5, 3))])
    directions = rng.normal(size=(count, 3))
    offsets = directions / length(directions)[:, None] * rng.uniform(0, size / 10, (count, 1))
    positions = centres[rng.choice(6, count, p=[0.6, 0.2, 0.1, 0.05, 0.03, 0.02])] + offsets
    positions[::3] = size * rng.random(positions[::3].shape)
    return wrap(positions, size)


def test_ewalds_sum_has_the_known_expansion_about_a_point():
    r = 0.02
    [force] = ewald_force(np.array([[r, 0, 0]]), np.zeros((1, 3)), 1, softening=0)
    np.testing.assert_allclose(force, [-1 / (4 * np.pi * r**2) + r / 3, 0, 0], atol=1e-4)


def test_a_pair_attracts_as_in_ewalds_sum_at_every_separation(monkeypatch):
    # Two particles are a whole box apart on average, so they are given the softening of 16³.
    softening = 2 * pairs.SOFTENING_SPACINGS
    law = pairs.PairLaw.of(32, 16**3)._replace(strength=32**3 / 2 / (4 * np.pi))
    monkeypatch.setattr(pairs.PairLaw, "of", lambda cells, count: law)
    rng = np.random.default_rng(0)
    errors = []
    for separation in np.geomspace(0.05, 15, 150):
        direction = rng.normal(size=3)
        pair = wrap(32 * rng.random(3) + np.outer([0, separation], direction / length(direction)), 32)
        exact = ewald_force(pair, pair, 32, softening)
        errors.append(length(total_force(pair, 32) - exact).max() / length(exact[0]))
    print(f"error of a pair: rms {rms(np.array(errors)):.2%}, worst {max(errors):.2%}")
    assert rms(np.array(errors)) < 0.01
    assert max(errors) < 0.05  # near the cutoff, where the mesh gives it all


# On the coarsest mesh the cutoff is over half the box, and on the finest it is set by the softening.
@pytest.mark.parametrize(("side", "cells"), [(20, 40), (20, 20), (8, 8), (8, 16), (4, 64)])
def test_a_clustered_box_attracts_as_in_ewalds_sum(side, cells):
    positions = clustered(side**3, cells)
    exact = ewald_force(positions[:500], positions, cells, pairs.SOFTENING_SPACINGS * cells / side)
    miss = length(total_force(positions, cells)[:500] - exact)
    # Where the pulls cancel, an error is measured against the typical force.
    errors = miss / np.maximum(length(exact), np.median(length(exact)))
    print(f"error of {side}³ particles on {cells}³ cells: rms {rms(errors):.2%}, worst {errors.max():.2%}")
    assert rms(errors) < 0.01
    assert errors.max() < 0.04


def test_a_list_of_sources_may_overflow_and_particles_may_coincide():
    positions = np.float32(np.repeat([[1, 1, 1], [1.5, 1, 1]], 3000, axis=0))
    exact = ewald_force(positions[[0, -1]], positions, 16, pairs.SOFTENING_SPACINGS * 16 / 6000 ** (1 / 3))
    np.testing.assert_allclose(
        total_force(positions, 16), np.repeat(exact, 3000, axis=0), atol=0.01 * length(exact).max()
    )


def test_momentum_is_conserved(monkeypatch):
    positions = clustered(20**3, 40)

    def imbalance():
        force = total_force(positions, 40)
        return length(force.sum(axis=0)) / length(force).sum()

    with_clumps = imbalance()
    monkeypatch.setattr(pairs, "CLUMP_SPACINGS", 0)
    print(f"net force over the sum of its sizes: {with_clumps:.1e}, and {imbalance():.1e} pair by pair")
    assert with_clumps < 3e-4
    assert imbalance() < 1e-6


@pytest.mark.parametrize(("side", "cells", "redshift"), [(24, 48, 0), (24, 8, 0), (24, 31, 2), (21, 63, 0.5)])
def test_a_wave_on_a_lattice_grows_as_linear_theory_on_any_mesh(side, cells, redshift):
    # Along an axis, a lattice of points is nearest to a fluid. Along a diagonal this wave truly grows 4% less.
    wave = 0.1 * np.cos(2 * np.pi * (np.indices((side,) * 3)[0] + 0.5) / side)
    box = Box(100, side**3, 1, 100, OMEGA_M, 0.67)
    found = nbody.snapshot_at(redshift, lagrangian(np.float32(wave), box), cells, 40, force="p3m")
    expected, at_rest = (lagrangian(np.float32(field), replace(box, redshift=redshift)) for field in (wave, 0 * wave))
    shift = expected.positions - at_rest.positions
    errors = (
        rms(found.positions - expected.positions) / rms(shift),
        rms(found.velocities - expected.velocities) / rms(expected.velocities),
    )
    print(f"error of displacement {errors[0]:.2%}, of velocity {errors[1]:.2%}")
    assert found.box.redshift == redshift
    assert max(errors) < 0.02


def test_p3m_does_not_depend_on_the_threads(initial_box, monkeypatch):
    _, initial = initial_box(32, 16, 1)
    threaded = nbody.evolve(initial, 64, 10, force="p3m")
    for module in (mesh, pairs):
        monkeypatch.setattr(module, "parallel_map", lambda function, items: list(map(function, list(items)[::-1])))
    monkeypatch.setattr(mesh, "thread_count", lambda: 5)
    monkeypatch.setattr(pairs, "GROUPS_PER_TASK", 7)
    np.testing.assert_array_equal(nbody.evolve(initial, 64, 10, force="p3m"), threaded)


def test_the_stage_uses_its_force_and_keeps_p3m_off_the_gpu(initial_box, tmp_path):
    _, initial = initial_box(16, 8, 1)
    for name in ("initial", "early", "final"):
        (tmp_path / name).mkdir()
    initial.save(tmp_path / "initial")
    context = SimpleNamespace(device="cuda", report=lambda step, metrics: None)
    for redshift, name in ((1, "early"), (0, "final")):
        stage.run(Simulate(tmp_path / "initial", "p3m", 32, 5, redshift), tmp_path / name, context)
    early = nbody.snapshot_at(1, initial, 32, 5, force="p3m")
    np.testing.assert_array_equal(Snapshot.load(tmp_path / "early").velocities, early.velocities)
    final = np.load(tmp_path / "final" / "positions.npy")
    np.testing.assert_array_equal(final, nbody.evolve(initial, 32, 5, force="p3m"))
    assert not np.allclose(final, nbody.evolve(initial, 32, 5), atol=0.01)


def test_an_unknown_force_and_a_box_within_the_cutoff_are_refused(initial_box):
    _, initial = initial_box(4, 8, 1)
    with pytest.raises(ValueError, match="mesh or p3m, not 'tree'"):
        nbody.evolve(initial, 8, 1, force="tree")
    with pytest.raises(ValueError, match=r"more than 4\.5 cells"):
        nbody.evolve(initial, 4, 1, force="p3m")


@given(st.integers(0, 10**6), st.integers(1, 300), st.sampled_from([0, 1e-6, 0.01, 1]))
def test_every_node_of_the_tree_bounds_and_centres_its_points(seed, count, spread):
    positions = wrap(spread * np.random.default_rng(seed).normal(size=(count, 3)), 1.0)
    tree = build_tree(positions, 1.0)
    np.testing.assert_array_equal(np.sort(tree.rows), np.arange(count))
    np.testing.assert_array_equal(tree.points.T, positions[tree.rows])
    assert tree.first[tree.after[0]] == count
    for node, after in enumerate(tree.after):
        points = tree.points[:, tree.first[node] : tree.first[after]]
        assert (after == node + 1) == (points.shape[1] <= LEAF_PARTICLES)
        assert (tree.low[node] == points.min(axis=1)).all()
        assert (tree.high[node] == points.max(axis=1)).all()
        assert abs(tree.centre[node] - points.mean(axis=1)).max() < 1e-5


def test_a_finer_mesh_resolves_smaller_halos_and_too_few_steps_none():
    assert [resolved_members("mesh", mesh, 64) for mesh in (64, 128, 256, 2048)] == [1440, 180, 45, 20]
    assert resolved_members("mesh", 192, 96, steps=40) == 180
    assert resolved_members("p3m", 8, 64) == resolved_members("p3m", 128, 64, steps=40) == 20
    assert resolved_members("p3m", 128, 64, steps=20) == 64**3


def counts_over_gadgets(force, seeds, edges):
    settings = FORCES[force]
    ours, theirs = [], []
    for seed in seeds:
        initial = read_snapshot(GADGET / f"seed{seed}" / "snapshot_000.hdf5")
        final = nbody.evolve(initial, round(64 * settings.cells_per_particle), settings.steps, force=force)
        ours.extend(friends_of_friends(final, 32, 0.1, 20)[1])
        with h5py.File(GADGET / f"seed{seed}" / "fof_subhalo_tab_001.hdf5") as catalogue:
            theirs.extend(catalogue["Group/GroupLen"][:])
    ratios = np.histogram(ours, edges)[0] / np.histogram(theirs, edges)[0]
    print(f"{force} over Gadget-4, between {edges} particles: {ratios.round(3)}")
    return ratios


@pytest.mark.long
@pytest.mark.shared_data
def test_p3m_counts_the_halos_of_gadget_4():
    np.testing.assert_allclose(counts_over_gadgets("p3m", (1, 2, 3), [20, 50, 200, 1000]), 1, atol=0.07)


@pytest.mark.long
@pytest.mark.shared_data
def test_the_mesh_counts_the_halos_of_gadget_4_only_above_its_resolved_size():
    resolved = resolved_members("mesh", 128, 64)
    below, above = counts_over_gadgets("mesh", (1, 2), [resolved // 3, resolved, 3 * resolved])
    assert below < 0.9 < above < 1.1
