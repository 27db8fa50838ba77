"""Each particle's halo, and each halo's position."""

import json

import numpy as np
import pytest
from helpers import NBODY_DATA
from hypothesis import given, settings
from hypothesis import strategies as st
from writers import OMEGA_M, particle_mass, write_group_tab, write_hdf5, write_rockstar, write_subfind

from dmreg import specs
from dmreg.runners.execution.backend import Backend, Executor
from dmreg.runners.execution.progress import Progress
from dmreg.runners.halo_mass.boxes.labels import Targets
from dmreg.runners.halo_mass.simulation.centres import periodic_centres
from dmreg.runners.pipeline.plan import Plan
from dmreg.store.formats.snapshots.particles import read_snapshot
from dmreg.store.home import Home


def distances(first, second, size):
    return np.linalg.norm((first - second + size / 2) % size - size / 2, axis=1)


@settings(deadline=None, max_examples=25)
@given(st.integers(0, 1000))
def test_a_centre_is_the_plain_mean_before_wrapping(seed):
    rng = np.random.default_rng(seed)
    groups = rng.permutation(np.arange(60) % 6 - 1).astype(np.int32)
    positions = rng.uniform(0, 10, (6, 3))[groups] + rng.uniform(-2.4, 2.4, (60, 3))
    centres = periodic_centres(np.float32(positions % 10), groups, 6, 10)
    expected = np.array([positions[groups == group].mean(axis=0) for group in range(5)])
    assert distances(centres[:5], expected, 10).max() < 1e-5
    assert 0 <= centres[:5].min() <= centres[:5].max() < 10
    assert np.isnan(centres[5]).all()


def targets_of(write, train, test, **fields):
    simulation = {"source": "files", "train": [train], "test": [test]}
    spec = {"kind": "halo_mass", "simulation": simulation, "image": {"size": 5, "resolution": 1}} | fields
    plan = Plan(specs.load(write(json.dumps(spec))), Home())
    stage = plan.runs[0].stages.test.arguments.boxes[0].halos
    return Targets.load(Executor(plan.graph, Backend(Home(), Progress(quiet=True))).ensure(stage).folder)


@pytest.mark.parametrize("halos", [None, "halos_0.0.bin", "subfind", "listed", "kpc", "mpc"])
def test_every_finder_gives_the_same_rows_and_positions(write, halos):
    """The second group is too small to count, and the third lies across a face."""
    size, count = 8, 16**3
    lengths = np.array([100, 3, 50])
    centres = np.array([[1, 2, 3], [4, 4, 4], [7.99, 6, 0.01]])
    groups = np.repeat(np.arange(3), lengths)
    for seed, name in enumerate("ab"):
        positions = np.random.default_rng(seed).uniform(0, size, (count, 3))
        write_hdf5(f"{name}0", positions, 0 * positions, size, 100)
        positions[len(groups) :] = np.indices((16, 16, 16)).reshape(3, -1).T[len(groups) :] / 2 + 0.25
        positions[: len(groups)] = (centres[groups] + 0.02 * (-1) ** np.arange(len(groups))[:, None]) % size
        write_hdf5(f"{name}1", positions, 0 * positions, size, 0)
    mass = 1e10 * particle_mass(size, count)
    ids = np.arange(len(groups))
    radii = (lengths * mass / (4 / 3 * np.pi * 325 * OMEGA_M * 2.775e11)) ** (1 / 3)
    write_rockstar("halos_0.0.bin", centres, radii, lengths * mass, lengths, [ids], size, mass)
    write_subfind("subfind", lengths, lengths * mass, size, cuts=[1], centres=centres)
    write_subfind("listed", lengths, lengths * mass, size, centres=centres, ids=ids)
    write_group_tab("kpc", lengths, lengths * mass, ids, centres=centres)
    write_group_tab("mpc", lengths, lengths * mass, ids, centres=centres, unit=1)
    targets = targets_of(write, {"initial": "a0", "final": "a1"}, {"initial": "b0", "final": "b1", "halos": halos})
    assert targets.halo.dtype == np.int32
    assert targets.halo.tolist() == [0] * 100 + [-1] * 3 + [1] * 50 + [-1] * (count - 153)
    np.testing.assert_allclose(targets.halo_position, centres[[0, 2]], atol=1e-5)


def gadget_box(seed, halos):
    folder = NBODY_DATA / "gadget4_64" / f"seed{seed}"
    files = {"initial": "snapshot_000.hdf5", "final": "snapshot_001.hdf5", "halos": halos}
    return {name: str(folder / file) for name, file in files.items() if file}


def gevolution_box(seed, halos):
    folder = NBODY_DATA / "gevolution" / f"seed{seed}"
    files = {"initial": "lcdm_snap000_cdm", "final": "lcdm_snap001_cdm", "halos": halos}
    return {name: str(folder / file) for name, file in files.items()}


@pytest.mark.shared_data
@pytest.mark.parametrize(
    ("box", "train", "halos", "typical_offset"),
    [
        (gadget_box, 2, None, 1e-5),
        (gadget_box, 2, "fof_subhalo_tab_001.hdf5", 0.1),
        (gevolution_box, 3, "rockstar", 0.2),
        (gevolution_box, 3, "rockstar/out_0.list", 0.2),
    ],
)
def test_real_halos_lie_amid_their_members(write, box, train, halos, typical_offset):
    targets = targets_of(write, box(train, halos), box(1, halos))
    final = read_snapshot(NBODY_DATA / box(1, halos)["final"])
    size = final.box.size
    member = targets.halo >= 0
    np.testing.assert_array_equal(member, targets.log_mass > 0)
    np.testing.assert_array_equal(np.bincount(targets.halo[member]), targets.halo_members)
    np.testing.assert_allclose(targets.log_mass[member], np.log10(targets.halo_mass)[targets.halo[member]], rtol=1e-6)
    offsets = (final.positions[member] - targets.halo_position[targets.halo[member]] + size / 2) % size - size / 2
    means = np.stack([np.bincount(targets.halo[member], axis) / targets.halo_members for axis in offsets.T], axis=1)
    assert np.median(np.linalg.norm(means, axis=1)) < typical_offset
    assert np.linalg.norm(means, axis=1).max() < 15 * typical_offset
