"""Snapshots and catalogues with the traits that simulators and finders really give them."""

import struct
from pathlib import Path

import h5py
import numpy as np
import pytest
from helpers import SHARED_DATA
from writers import OMEGA_M, particle_mass, write_gadget, write_group_tab, write_hdf5, write_rockstar, write_subfind

from dmreg.specs import InputError
from dmreg.store.formats.halos.opening import open_catalogue
from dmreg.store.formats.snapshots.header import Units
from dmreg.store.formats.snapshots.particles import read_snapshot

SIZE, COUNT = 20, 512
POSITIONS, VELOCITIES = np.random.default_rng(0).uniform(0, SIZE, (2, COUNT, 3))
MASS = 1e10 * particle_mass(SIZE, COUNT)
SNAP = Path("snap")


def hdf5(code="arepo"):
    write_hdf5("snap", POSITIONS, VELOCITIES, SIZE, 3, code=code)
    return h5py.File("snap.hdf5", "r+")


def assert_is_the_box(snapshot, share=1):
    box = snapshot.box
    assert (box.size, box.redshift, box.particle_mass) == pytest.approx((SIZE, 3, share * MASS), rel=1e-5)
    np.testing.assert_allclose(snapshot.positions, POSITIONS, rtol=1e-5)
    np.testing.assert_allclose(snapshot.velocities, VELOCITIES, rtol=1e-5)


def add_type(file, kind, mass_share, count=COUNT):
    """It takes its share of the mass from the dark matter."""
    header = file["Header"].attrs
    counts, masses = np.zeros(6, int), np.zeros(6)
    counts[[1, kind]] = COUNT, count
    masses[[1, kind]] = header["MassTable"][1] * np.array([1 - mass_share, mass_share * COUNT / count])
    header.update({"NumPart_ThisFile": counts, "NumPart_Total": counts, "MassTable": masses})


@pytest.mark.parametrize("has_table", [True, False])
def test_a_swift_snapshot_without_masses_leaves_the_gas_its_share(has_table):
    share = 1 - 0.05 / OMEGA_M
    with hdf5("swift") as file:
        add_type(file, 0, 0)
        if has_table:
            share = 0.7
            file["Header"].attrs["InitialMassTable"] = np.array([0.3, 0.7]) * file["PartType1/Masses"][0]
        del file["PartType1/Masses"]
    assert_is_the_box(read_snapshot(SNAP), share)


def test_a_mass_that_nothing_settles_is_not_guessed():
    with hdf5() as file:
        add_type(file, 0, 0.16)
        del file["Header"].attrs["MassTable"]
    with pytest.raises(InputError, match="holds no masses"):
        read_snapshot(SNAP)


@pytest.mark.parametrize(("kind", "share"), [(0, 0.6), (2, 0.3)], ids=["gas", "neutrinos"])
@pytest.mark.parametrize("in_block", [False, True])
def test_other_particles_count_towards_omega_m(kind, share, in_block):
    with hdf5("quijote") as file:
        add_type(file, kind, share)
        if in_block:
            table = file["Header"].attrs["MassTable"]
            file[f"PartType{kind}/Masses"] = np.full(COUNT, table[kind])
            file["Header"].attrs["MassTable"] = table * (np.arange(6) == 1)
    assert_is_the_box(read_snapshot(SNAP), 1 - share)


def test_a_zooms_heavy_particles_do_not():
    with hdf5("quijote") as file:
        add_type(file, 2, 0.9, count=100)
    with pytest.raises(InputError, match="zoom simulation"):
        read_snapshot(SNAP)


@pytest.mark.parametrize("width", [3, 5, 6])
def test_ids_of_any_width_and_eagles_names(width):
    ids = 2 ** (8 * width - 1) + np.arange(COUNT, dtype=np.uint64)
    with hdf5() as file:
        file.move("PartType1/Velocities", "PartType1/Velocity")
        del file["PartType1/ParticleIDs"]
        narrow = h5py.h5t.STD_U64LE.copy()
        narrow.set_size(width)
        stored = h5py.h5d.create(file["PartType1"].id, b"ParticleIDs", narrow, h5py.h5s.create_simple((COUNT,)))
        stored.write(h5py.h5s.ALL, h5py.h5s.ALL, ids)
    assert_is_the_box(snapshot := read_snapshot(SNAP))
    assert snapshot.ids.tolist() == ids.tolist()


@pytest.mark.parametrize("name", ["NumPart_ThisFile", "NumPart_Total", "NumFilesPerSnapshot", "Redshift", "Time"])
@pytest.mark.parametrize("code", ["arepo", "swift"])
def test_a_header_needs_no_field_that_another_implies(code, name):
    with hdf5(code) as file:
        del file["Header"].attrs[name]
    assert_is_the_box(read_snapshot(SNAP))


@pytest.mark.parametrize(
    ("names", "field", "value"), [(["BoxSize"], "box_size", SIZE), (["Redshift", "Scale-factor"], "redshift", 3)]
)
def test_what_a_header_lacks_is_asked_for(names, field, value):
    with hdf5("swift") as file:
        for name in names:
            del file["Header"].attrs[name]
    with pytest.raises(InputError, match=f"simulation.units.{field}: "):
        read_snapshot(SNAP)
    assert_is_the_box(read_snapshot(SNAP, Units(**{field: value})))


@pytest.mark.parametrize("unit", [1, 1000])
def test_a_given_box_size_must_be_the_one_that_the_particles_span(unit):
    content = bytearray(write_gadget(SNAP, POSITIONS, VELOCITIES, SIZE, 3, unit=unit).read_bytes())
    content[132:164] = bytes(32)  # the size and the cosmology
    SNAP.write_bytes(content)
    assert_is_the_box(read_snapshot(SNAP, Units(box_size=SIZE)))
    with pytest.raises(InputError, match="does not fill a box of 30 Mpc/h"):
        read_snapshot(SNAP, Units(box_size=30))


@pytest.mark.parametrize("form", ["format 1", "format 2", "hdf5"])
def test_missing_velocities_are_called_that(form):
    if form == "hdf5":
        with hdf5() as file:
            del file["PartType1/Velocities"]
    else:
        label = 16 if form == "format 2" else 0
        content = write_gadget(SNAP, POSITIONS, VELOCITIES, SIZE, 3, labelled=bool(label)).read_bytes()
        block = label + 8 + 12 * COUNT
        start = label + 264 + block
        SNAP.write_bytes(content[:start] + content[start + block :])
    with pytest.raises(InputError, match="holds no velocities"):
        read_snapshot(SNAP)


def test_a_missing_column_of_groups_is_called_that():
    write_subfind("groups", np.array([4]), np.array([4e12]), 10)
    with h5py.File("groups.hdf5", "r+") as file:
        del file["Group/GroupMass"]
    with pytest.raises(InputError, match="has no Group/GroupMass"):
        open_catalogue(Path("groups"))


def rockstar(name="halos_0.0.bin", **options):
    centres, radii = np.array([[1, 1, 1], [5, 5, 5]]), np.array([1, 0.5])
    return write_rockstar(name, centres, radii, 1e12 * radii, [2, 1], [np.array([7, 8, 9])], 10, 1e10, **options)


def members(hosts):
    return [np.concatenate(column).tolist() for column in zip(*hosts.members(), strict=True)]


@pytest.mark.parametrize("record_bytes", [264, 288, 312, 336])
def test_every_build_of_rockstar(record_bytes):
    hosts = open_catalogue(rockstar(record_bytes=record_bytes)).hosts(None)
    assert hosts.masses["vir"] == pytest.approx([1e12, 5e11])
    assert members(hosts) == [[7, 8, 9], [0, 0, 1]]


def test_a_rockstar_binary_without_ids_is_called_that():
    content = rockstar().read_bytes()[:-24]
    Path("halos_0.0.bin").write_bytes(content[:72] + struct.pack("<q", 0) + content[80:])
    with pytest.raises(InputError, match=r"^halos_0.0.bin holds no particle IDs"):
        open_catalogue(Path("halos_0.0.bin"))


@pytest.mark.parametrize("name", ["out_1.list", "out_1.parents", "renamed.txt"])
def test_a_rockstar_list_stands_for_the_binary_of_its_own_time(write, name):
    text = write("#ID DescID Mvir\n#a = 0.666667\n#Rockstar Version: 0.99.9\n0 -1 1e12\n", name)
    rockstar(text.with_name("halos_1.0.bin"), a=0.5)
    with pytest.raises(InputError, match=r"lists no particles, so it cannot say which halo.* none at a = 0.666667"):
        open_catalogue(text)
    rockstar(text.with_name("halos_002.0.bin"), a=2 / 3)
    assert open_catalogue(text).redshift == pytest.approx(0.5)
    rockstar(text.with_name("halos_other.0.bin"), a=2 / 3)
    with pytest.raises(InputError, match="several binary catalogues"):
        open_catalogue(text)


@pytest.mark.parametrize("id_type", ["<u4", "<u8"])
@pytest.mark.parametrize("name", ["", "group_tab_004", "group_tab_004.1", "group_ids_004.0"])
def test_gadget_3s_binary_groups(name, id_type):
    lengths = np.array([4, 3, 2])
    hosts = open_catalogue(write_group_tab("g", lengths, 1e12 * lengths, np.arange(9, 0, -1), id_type) / name).hosts(
        None
    )
    assert hosts.masses["fof"].tolist() == [4e12, 3e12, 2e12]
    assert members(hosts) == [list(range(9, 0, -1)), [0, 0, 0, 0, 1, 1, 1, 2, 2]]


def test_binary_groups_without_members_say_why_they_cannot_serve():
    with pytest.raises(InputError, match=r"lists no particles.*group_ids_004.0, which is missing"):
        open_catalogue(write_group_tab("g", np.array([4, 3]), np.array([4e12, 3e12])))


@pytest.mark.shared_data
def test_the_example_files():
    folder = SHARED_DATA / "cases" / "nbody"
    assert read_snapshot(folder / "swift_snipshot.hdf5").box.particle_mass == pytest.approx(8.525e10, rel=1e-4)
    assert read_snapshot(folder / "swift_minimal_ics.hdf5").box.redshift == 127
    assert [read_snapshot(folder / name).box.size for name in ("camels_sb28_ics", "quijote_nwLH_ics")] == [25, 1000]
    clean = read_snapshot(folder / "clean.hdf5")
    for name in ("ids48.hdf5", "eagle_names.hdf5", "box_size_0"):
        found = read_snapshot(folder / name, Units(box_size=32))
        np.testing.assert_array_equal(found.ids, clean.ids)
        np.testing.assert_allclose(found.positions, clean.positions, rtol=1e-6)
    assert open_catalogue(folder / "names_1_2" / "out_1.list").redshift == 0
    assert open_catalogue(folder / "padded" / "out_0.list").n_halos == 465
