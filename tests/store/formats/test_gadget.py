import json
import tempfile
from pathlib import Path
from unittest import mock

import h5py
import numpy as np
import pytest
from helpers import NBODY_DATA, dmreg_json
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from writers import write_gadget, write_hdf5

from dmreg.specs import InputError
from dmreg.store.formats.snapshots.header import Units
from dmreg.store.formats.snapshots.particles import open_snapshot, read_snapshot

RNG = np.random.default_rng(0)
POSITIONS, VELOCITIES, ORDER = RNG.uniform(0, 20, (64, 3)), RNG.normal(0, 30, (64, 3)), RNG.permutation(64)


def write(name="snap", positions=POSITIONS, redshift=3, **options):
    return write_gadget(name, positions[ORDER], VELOCITIES[ORDER], 20, redshift, **{"ids": ORDER} | options)


def assert_is_the_box(snapshot):
    assert (snapshot.box.size, snapshot.box.redshift, snapshot.box.h) == pytest.approx((20, 3, 0.67))
    assert (snapshot.box.particle_mass, snapshot.box.omega_m) == pytest.approx((1.1051e13, 0.31856), rel=1e-4)
    np.testing.assert_allclose(snapshot.positions, POSITIONS, rtol=1e-6)
    np.testing.assert_allclose(snapshot.velocities, VELOCITIES, rtol=1e-6)


@given(
    st.fixed_dictionaries(
        {
            "order": st.sampled_from("<>"),
            "real": st.sampled_from(["f4", "f8"]),
            "id_type": st.sampled_from(["u4", "u8"]),
        }
        | {"labelled": st.booleans(), "mass_block": st.booleans(), "gas": st.sampled_from([0, 3])}
        | {"unit": st.sampled_from([1, 1000]), "cuts": st.sampled_from([(), (5, 5), (50,), (0,)])}
    ),
    st.sampled_from([1, 1000]),
)
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_particles_come_in_id_order_and_in_dmregs_units(options, id_step):
    with tempfile.TemporaryDirectory() as folder, mock.patch("dmreg.store.snapshot.CHUNK", 7):
        write(f"{folder}/snap", ids=7 + id_step * ORDER, **options)
        for name in ("snap", "snap.1", "")[: 3 if options["cuts"] else 1]:
            assert_is_the_box(read_snapshot(Path(folder, name)))


@pytest.mark.parametrize("code", ["quijote", "arepo", "gadget4", "swift"])
@pytest.mark.parametrize("cuts", [(), (0, 40)])
def test_hdf5_comes_in_dmregs_units(code, cuts):
    write_hdf5("snap", POSITIONS[ORDER], VELOCITIES[ORDER], 20, 3, ORDER, cuts, code)
    for name in ("snap", "snap.hdf5", *["snap.2.hdf5"] * bool(cuts)):
        assert_is_the_box(read_snapshot(Path(name)))


def test_a_zoom_simulation_is_refused():
    write_hdf5("snap", POSITIONS, VELOCITIES, 20, 3, code="swift")
    with h5py.File("snap.hdf5", "r+") as file:
        file["PartType1/Masses"][40] *= 8
    with pytest.raises(InputError, match="differ in mass"):
        read_snapshot(Path("snap"))


@pytest.mark.parametrize("length", [0, 100, 264, 500, 1040, 2000, -1])
def test_a_truncated_file_is_named(length):
    path = write()
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(InputError, match=r"^snap is truncated"):
        read_snapshot(path)


@pytest.mark.parametrize("part", ["snap.0", "snap.1"])
def test_a_missing_part_is_named(part):
    write(cuts=[30])
    Path(part).unlink()
    with pytest.raises(InputError, match=f"^{part} is missing"):
        read_snapshot(Path("snap"))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"redshift": 0}, "snap.1 does not match snap.0: their headers differ in redshift"),
        ({"cuts": [31]}, "holds 63 particles, but its header says 64"),
        ({"ids": ORDER[::-1]}, "duplicate particle IDs"),
        ({"positions": POSITIONS * np.nan}, "snap.1: 102 of the 102 numbers in its positions are NaN"),
    ],
)
def test_a_wrong_part_is_named(options, expected):
    write(cuts=[30])
    write("other", **{"cuts": [30]} | options)
    Path("other.1").replace("snap.1")
    with pytest.raises(InputError, match=expected):
        read_snapshot(Path("snap"))


def test_units_are_never_guessed():
    with pytest.raises(InputError, match="units cannot be told"):
        read_snapshot(write(unit=0.72 ** (-2 / 3)))  # the density that lengths and masses without h would give
    with pytest.raises(InputError, match="units cannot be told"):
        read_snapshot(write(unit=100))
    assert_is_the_box(read_snapshot(Path("snap"), Units(length_unit=0.01)))


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=400)
@given(st.integers(0, 300) | st.integers(0, 2330), st.binary(min_size=1, max_size=8), st.booleans())
def test_a_corrupted_file_gives_sane_particles_or_a_message(place, junk, labelled):
    content = write(labelled=labelled, mass_block=labelled).read_bytes()
    Path("snap").write_bytes(content[:place] + junk + content[place + len(junk) :])
    try:
        snapshot = read_snapshot(Path("snap"))
    except InputError as error:
        assert "snap" in str(error)
    else:
        assert snapshot.positions.shape == (64, 3)
        assert ((snapshot.positions >= 0) & (snapshot.positions < snapshot.box.size)).all()
        assert np.isfinite(snapshot.velocities).all()


@pytest.mark.shared_data
@pytest.mark.parametrize("seed", ["seed1", "seed3"])
def test_inspect_agrees_with_an_independent_reader(seed):
    folder = NBODY_DATA / "gevolution" / seed
    for name, expected in json.loads((folder / "expected.json").read_text())["snapshots"].items():
        found = dmreg_json("inspect", folder / name)
        assert found["n_particles"] == expected["N"]
        assert found["box_size"] == expected["box_Mpc_h"]
        assert found["redshift"] == expected["redshift"]
        assert found["particle_mass"] == pytest.approx(expected["particle_mass_Msun_h"], rel=1e-12)
        assert found["velocity_rms"] == pytest.approx(expected["vrms3d_peculiar_kms"], rel=1e-6)


@pytest.mark.shared_data
def test_gadget_4_agrees_with_an_independent_reader_in_both_formats():
    folder = NBODY_DATA / "gadget4"
    expected = json.loads((folder / "expected.json").read_text())["snapshots"]
    for name, binary in (("snapshot_000.hdf5", None), ("snapshot_001.hdf5", "binary_format2/snapshot_converted_001")):
        snapshot, facts = read_snapshot(folder / name), expected[name]
        assert (snapshot.box.size, snapshot.ids[[0, -1]].tolist()) == (32, [1, facts["N"]])
        assert snapshot.box.particle_mass == facts["particle_mass_Msun_h"]
        assert snapshot.positions[0].tolist() == facts["id1_pos_stored"]
        assert np.sqrt(3 * np.mean(snapshot.velocities**2)) == pytest.approx(facts["vrms3d_peculiar_kms"], rel=1e-6)
        if binary:
            converted = read_snapshot(folder / binary)
            np.testing.assert_array_equal(converted.positions, snapshot.positions)
            np.testing.assert_array_equal(converted.velocities, snapshot.velocities)
            assert (converted.box.redshift, converted.box.h) == (0, None)
            assert converted.box.omega_m == pytest.approx(0.318556, rel=1e-3)


@pytest.mark.shared_data
def test_other_projects_samples():
    folder = NBODY_DATA / "public"
    junk_high_words = read_snapshot(folder / "gadget_format2_multifile")
    assert (len(junk_high_words.ids), junk_high_words.box.size) == (4096, 3)
    with pytest.raises(InputError, match="holds no dark matter"):
        open_snapshot(folder / "arepo_hdf5" / "reduced_snap_247.hdf5")
    path = folder / "monofonic_swift_hdf5" / "test_3lpt_bcc_swift.hdf5"
    with pytest.raises(InputError, match="states no h and no omega_m"):
        open_snapshot(path)
    # The same initial conditions, written for two codes with different units.
    gadget = read_snapshot(folder / "monofonic_gadget_hdf5" / "test_2lpt_sc_gadget.hdf5")
    swift = read_snapshot(path, Units(h=0.67742, omega_m=0.3099))
    assert (swift.box.size, 2 * swift.box.particle_mass) == pytest.approx((100, gadget.box.particle_mass), rel=1e-3)
    # They differ by the third order.
    assert np.std(swift.velocities[: 32**3] - gadget.velocities) < 0.002 * gadget.velocities.std()
