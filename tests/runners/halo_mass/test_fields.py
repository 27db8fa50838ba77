"""From particles to fields, and the one pass over a large file."""

from dataclasses import replace

import finufft
import numpy as np
import pandas as pd
import pytest
from writers import write_gadget

from dmreg.runners.halo_mass import channels
from dmreg.runners.halo_mass.boxes import new_box
from dmreg.runners.halo_mass.boxes.load_noise import Corner, measure_load_noise
from dmreg.runners.halo_mass.channels import Grid, band_limited, channel_fields, mass, mass_and_momentum
from dmreg.runners.halo_mass.fields import passes, spreading
from dmreg.runners.halo_mass.fields.passes import Observed, ahead
from dmreg.runners.halo_mass.fields.sites import PackedSites, voxel_collector
from dmreg.specs.errors import InputError
from dmreg.store.box import Box
from dmreg.store.formats.snapshots.particles import open_snapshot
from dmreg.store.snapshot import Snapshot

SIZE = 20.0


def lattice(side, seed=0):
    """Moved so little that δ is about 0.01, as at z = 100."""
    rng = np.random.default_rng(seed)
    shift = 0.005 * rng.normal(size=(side**3, 3))
    positions = (np.indices((side,) * 3).reshape(3, -1).T + 0.5 + shift) * (SIZE / side)
    return Snapshot.from_rows(Box(SIZE, side**3, 1e10, 100, 0.3, 0.7), np.arange(side**3), positions, 6000 * shift + 30)


def by_finufft(snapshot, weight, voxels):
    kept = np.arange(-((voxels - 1) // 2), (voxels - 1) // 2 + 1)
    angles = np.ascontiguousarray(snapshot.positions.T, float) * (2 * np.pi / SIZE) - np.pi / voxels
    spectrum = np.zeros((voxels,) * 3, complex)
    spectrum[np.ix_(kept, kept, kept)] = finufft.nufft3d1(
        *angles, weight.astype(complex), (len(kept),) * 3, isign=-1, eps=1e-10, upsampfac=2.0, nthreads=1
    )
    return np.fft.ifftn(spectrum, norm="forward").real / len(weight)


def use_threads(monkeypatch, count):
    for module in (passes, spreading):
        monkeypatch.setattr(module, "thread_count", lambda: count)


@pytest.mark.parametrize("voxels", [1, 2, 5, 8])
def test_fields_are_the_direct_sum_over_particles_and_modes(voxels):
    rng = np.random.default_rng(voxels)
    positions = np.float32(SIZE * rng.random((1000, 3)))
    positions[:3] = [[0, 0, 0], [SIZE, SIZE, SIZE], [0, np.nextafter(np.float32(SIZE), 0), SIZE / 2]]
    velocities = np.float32(rng.normal(size=(1000, 3)))
    snapshot = Snapshot(Box(SIZE, 1000, 1e10, 0, 0.3, 0.7), np.arange(1000), positions, velocities)
    k = np.arange(-((voxels - 1) // 2), (voxels - 1) // 2 + 1) * (2 * np.pi / SIZE)
    centres = (np.arange(voxels) + 0.5) * (SIZE / voxels)
    along = np.cos((positions.T[..., None] - centres)[..., None] * k).sum(axis=-1)
    expected = np.einsum("pw,pi,pj,pk->wijk", np.c_[np.ones(1000), velocities], *along) / 1000
    np.testing.assert_allclose(band_limited(snapshot, mass_and_momentum, Grid(voxels)), expected, atol=1e-6)


@pytest.mark.parametrize(("side", "voxels"), [(32, 25), (32, 32), (33, 31), (40, 19), (48, 11), (48, 37)])
def test_a_lattices_aliases_are_under_a_ten_thousandth_of_its_early_density(side, voxels):
    snapshot = lattice(side)
    found = band_limited(snapshot, mass_and_momentum, Grid(voxels))
    for field, weight, mean in ((found[0], np.ones(side**3), 1), (found[2], snapshot.velocities[:, 1], 30)):
        assert np.sqrt(np.mean((field - by_finufft(snapshot, weight, voxels)) ** 2)) < 1e-6 * mean


def test_many_particles_in_one_cell_lose_no_digits():
    one = Snapshot(Box(SIZE, 4**3, 1e10, 0, 0.3, 0.7), np.arange(1), np.float32([[3, 7, 19]]), np.zeros((1, 3)))
    many = replace(one, ids=np.arange(10**5), positions=one.positions.repeat(10**5, axis=0))
    np.testing.assert_allclose(
        band_limited(many, mass, Grid(4)) / 10**5, band_limited(one, mass, Grid(4)), rtol=0, atol=1e-7
    )


def test_threads_change_no_digit_and_chunks_and_order_only_the_last(monkeypatch):
    snapshot = lattice(40)
    fields = []
    for count in (1, 2, 5):
        use_threads(monkeypatch, count)
        fields.append(band_limited(snapshot, mass_and_momentum, Grid(40)))
        np.testing.assert_array_equal(fields[-1], fields[0])
    order = np.random.default_rng(0).permutation(40**3)
    shuffled = replace(snapshot, positions=snapshot.positions[order], velocities=snapshot.velocities[order])
    monkeypatch.setattr("dmreg.store.snapshot.CHUNK", 7001)
    np.testing.assert_allclose(band_limited(shuffled, mass_and_momentum, Grid(40)), fields[0], rtol=1e-6, atol=1e-6)


def test_pillars_of_one_colour_reach_no_cell_in_common():
    """So threads that spread them at once cannot lose each other's sums."""
    positions = np.float32(np.random.default_rng(0).random((5000, 3)))
    particles = spreading.FineGrid(1.0, 20, 1).sort(positions, [np.ones(5000)])
    for edges in particles.edges:
        reached = []
        for pillar in np.split(particles.rows, edges)[1:-1]:
            grid = spreading.FineGrid(1.0, 20, 1)
            grid.add_all([grid.sort(pillar[:, :3], [pillar[:, 3]])])
            reached.append(grid._sums.any(axis=(2, 3)))
        assert np.sum(reached, axis=0).max() == 1
    assert np.diff(particles.edges).sum() == 5000


def test_channels_that_share_a_pass_are_those_made_alone():
    snapshot = lattice(16)
    names = ["density", "poisson_velocity", "log_density", "velocity"]
    made = []

    class Counted:
        box = snapshot.box

        def chunks(self):
            made.append(1)
            return snapshot.chunks()

    together = channel_fields([f"{channels.__name__}:{name}" for name in names], Counted(), Grid(12))
    assert len(made) == 1
    for name, field in zip(names, together, strict=True):
        np.testing.assert_allclose(field, getattr(channels, name)(snapshot, Grid(12)), rtol=1e-6, atol=1e-7)


def test_the_velocity_is_the_same_from_a_density_that_is_at_hand():
    snapshot = lattice(16)
    sharing = channels.SharingDensity(snapshot, Grid(12), channels.density(snapshot, Grid(12)))
    np.testing.assert_allclose(channels.velocity(sharing, Grid(12)), channels.velocity(snapshot, Grid(12)), rtol=1e-6)


def test_a_shared_density_is_safe_from_a_channel_that_edits_it_or_wants_another_grid():
    snapshot = lattice(16)
    sharing = channels.SharingDensity(snapshot, Grid(12))
    for grid in (Grid(12), Grid(12), Grid(12, "cube"), Grid(9), Grid(12)):
        found = channels.density(sharing, grid)
        np.testing.assert_array_equal(found, channels.density(snapshot, grid))
        found += 1


def test_observers_see_each_chunk_once_however_the_passes_go(monkeypatch):
    monkeypatch.setattr("dmreg.store.snapshot.CHUNK", 20)
    seen = []
    observed = Observed(lattice(4), [lambda chunk: seen.extend(chunk.ids)])
    next(observed.chunks())
    observed.finish()
    assert seen == list(range(64))
    assert len(list(observed.chunks())) == 4
    assert seen == list(range(64))


def test_a_fault_in_reading_ahead_reaches_the_caller(monkeypatch):
    use_threads(monkeypatch, 2)
    items = ahead(1 / number for number in (1, 2, 0))
    assert (next(items), next(items)) == (1, 0.5)
    with pytest.raises(ZeroDivisionError):
        next(items)


def test_a_corner_stands_for_its_box(initial_box, monkeypatch):
    monkeypatch.setattr("dmreg.store.snapshot.CHUNK", 5000)
    _, initial = initial_box(32, 16, 1)
    corner = Corner(initial.box, 16)
    Observed(initial, [corner.add]).finish()
    assert sum(len(chunk.ids) for chunk in corner.chunks()) == 16**3
    assert measure_load_noise(corner, 16) == measure_load_noise(initial, 16)


def located_in_file(snapshot, ids):
    file = open_snapshot(write_gadget("snap", snapshot.positions, snapshot.velocities, SIZE, 100, ids, cuts=[70]))
    voxels = voxel_collector(file, 6)
    Observed(file, [voxels.add]).finish()
    return voxels.in_id_order()


@pytest.mark.parametrize(
    ("first", "step", "is_packed"),
    [(1, 1, True), (-500, 7, True), (2**55 - 216, 1, True), (2**55 - 215, 1, False), (-(2**62), 2**50, False)],
)
def test_a_files_voxels_come_in_order_of_id(monkeypatch, first, step, is_packed):
    monkeypatch.setattr("dmreg.store.snapshot.CHUNK", 50)
    rank = np.random.default_rng(0).permutation(216)
    located = located_in_file(lattice(6), first + step * rank)
    assert isinstance(located, PackedSites) == is_packed
    np.testing.assert_array_equal(located.ids(slice(None)), first + step * np.arange(216))
    np.testing.assert_array_equal(located.sites(rank), np.arange(216))  # the lattice has a particle in each voxel


@pytest.mark.parametrize("repeated", [0, 49, 214])
def test_an_id_that_a_file_repeats_is_found_across_chunks(monkeypatch, repeated):
    monkeypatch.setattr("dmreg.store.snapshot.CHUNK", 50)
    ids = np.arange(216)
    ids[repeated + 1] = repeated
    with pytest.raises(InputError, match="has 1 duplicate particle IDs"):
        located_in_file(lattice(6), ids)


@pytest.mark.parametrize("order", [np.arange(216), np.random.default_rng(0).permutation(216)])
def test_a_table_is_sorted_and_knows_the_way_back(monkeypatch, order):
    monkeypatch.setattr("dmreg.store.snapshot.CHUNK", 50)
    snapshot = lattice(6)
    monkeypatch.setattr(new_box, "_box", lambda *_: snapshot.box)
    values = np.c_[snapshot.positions.astype(float) - SIZE, snapshot.velocities]
    table = pd.DataFrame(values, columns=new_box.POSITIONS + new_box.VELOCITIES).assign(id=snapshot.ids).iloc[order]
    found = new_box.from_table(None, table, {})
    for name in ("ids", "positions", "velocities"):
        np.testing.assert_array_equal(getattr(found.snapshot, name), getattr(snapshot, name))
    np.testing.assert_array_equal(found.snapshot.ids[found.rows], order)
    with pytest.raises(InputError, match="share an ID"):
        new_box.from_table(None, table.assign(id=table["id"].clip(upper=214)), {})
