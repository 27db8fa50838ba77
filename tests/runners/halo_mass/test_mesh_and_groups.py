"""The compiled mesh and halo finder, against plain numpy and scipy."""

from itertools import product

import numpy as np
import pytest
import scipy.fft
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import cKDTree

from dmreg.runners.halo_mass.simulation import fof
from dmreg.runners.halo_mass.simulation.hartley import COLUMNS, Plan, transform_columns
from dmreg.runners.halo_mass.simulation.mesh import ParticleMesh
from dmreg.store.snapshot import wrap


@pytest.mark.parametrize("is_transposed", [False, True])
def test_the_hartley_transform_is_the_real_less_the_imaginary_part_of_scipys_fft(is_transposed):
    for length in [*range(1, 70), 97, 128, 175, 192, 242, 360]:
        width = -(-length // COLUMNS) * COLUMNS
        source, target = np.zeros((2, width, width), np.float32)
        source[:length, :length] = np.random.default_rng(length).normal(size=(length, length))
        strides = (1, width) if is_transposed else (width, 1)
        work = np.empty(2 * length * COLUMNS, np.float32)
        transform_columns(Plan.of(length), source.ravel(), *strides, target.ravel(), width, work)
        modes = scipy.fft.fft(np.float64(source.T if is_transposed else source)[:length], axis=0)
        np.testing.assert_allclose(target[:length], modes.real - modes.imag, atol=3e-6 * np.sqrt(length))


def plain_force(positions, cells):
    """Cloud in cell, ∇⁻² by FFT and a four-point difference, in float64."""
    below, beyond = np.divmod(np.float64(positions), 1)
    corners = [
        (tuple((below.astype(int) + corner).T % cells), np.where(corner, beyond, 1 - beyond).prod(axis=1))
        for corner in product((0, 1), repeat=3)
    ]
    density = np.zeros((cells,) * 3)
    for index, weight in corners:
        np.add.at(density, index, weight * cells**3 / len(positions))
    k = np.array(np.meshgrid(*[2 * np.pi * np.fft.fftfreq(cells)] * 3, indexing="ij"))
    k_squared = (k**2).sum(axis=0)
    k_squared[0, 0, 0] = np.inf
    slope = 1j * (8 * np.sin(k) - np.sin(2 * k)) / 6
    force = [np.fft.ifftn(along * np.fft.fftn(density) / k_squared).real for along in slope]
    return np.transpose([sum(along[index] * weight for index, weight in corners) for along in force])


@pytest.mark.parametrize("cells", [3, 4, 5, 8, 13, 31, 32, 33, 48, 64, 70])
def test_a_step_is_the_plain_particle_mesh_step_on_any_mesh(cells):
    rng = np.random.default_rng(cells)
    # A clump lies across the box's corner, and some particles are on its faces.
    positions = np.vstack([cells * rng.random((1500, 3)), rng.normal(size=(500, 3))])
    positions[:8] = list(product((0, np.nextafter(np.float32(cells), 0)), repeat=3))
    positions, momenta = wrap(positions, cells), rng.normal(size=positions.shape)
    mesh = ParticleMesh(positions, momenta, cells)
    mesh.step(0, 0)  # which leaves its buffers used
    mesh.step(0.5, 0.01)
    force = plain_force(positions, cells)
    state = mesh.state()
    np.testing.assert_allclose(state[:, 3:], momenta + 0.5 * force, atol=1e-5 * abs(force).max())
    missed = (state[:, :3] - positions - 0.01 * state[:, 3:] + cells / 2) % cells - cells / 2
    assert abs(missed).max() < 1e-6 * cells
    assert 0 <= state[:, :3].min() <= state[:, :3].max() < cells


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("link", [0.002, 0.008, 0.02])
def test_fof_finds_scipys_groups_in_cusped_halos_on_any_threads(link, dtype, monkeypatch):
    rng = np.random.default_rng(1)
    directions = rng.normal(size=(12_000, 3))
    offsets = directions / np.linalg.norm(directions, axis=1)[:, None] * 0.2 * rng.random((12_000, 1)) ** 1.5
    centres = np.vstack([np.zeros(3), rng.random((9, 3))])
    positions = wrap(centres[rng.integers(10, size=12_000)] + offsets, 1).astype(dtype)
    pairs = cKDTree(positions, boxsize=1).query_pairs(link, output_type="ndarray")
    count, expected = connected_components(coo_array((np.ones(len(pairs)), pairs.T), (12_000,) * 2), directed=False)
    groups, members = fof.friends_of_friends(positions, 1, link, 1)
    assert len(members) == count == len(set(zip(groups, expected, strict=True)))
    for threads in (1, 3, 200):
        monkeypatch.setattr(fof, "thread_count", lambda threads=threads: threads)
        np.testing.assert_array_equal(fof.friends_of_friends(positions, 1, link, 1)[0], groups)


def test_fof_of_no_particles_has_no_groups():
    groups, members = fof.friends_of_friends(np.empty((0, 3), np.float32), 1, 0.1, 1)
    assert len(groups) == len(members) == 0
