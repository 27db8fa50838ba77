import json
from pathlib import Path

import numpy as np
import pytest
from helpers import NBODY_DATA, dmreg_json, write_gadget
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from dmreg.specs import InputError
from dmreg.store.formats.gadget import read_snapshot

RNG = np.random.default_rng(0)
POSITIONS, VELOCITIES, ORDER = RNG.uniform(0, 20, (64, 3)), RNG.normal(0, 30, (64, 3)), RNG.permutation(64)


def write(name="snap", positions=POSITIONS, redshift=3, **options):
    return write_gadget(name, positions[ORDER], VELOCITIES[ORDER], 20, redshift, **{"ids": ORDER} | options)


@pytest.mark.parametrize(
    ("options", "name"),
    [({}, "snap"), ({"unit": 1, "id_type": "<u4"}, "snap"), ({"cuts": [5, 5]}, "snap"), ({"cuts": [50]}, "snap.1")],
)
def test_particles_come_in_id_order_and_in_dmregs_units(options, name):
    write(**options)
    snapshot = read_snapshot(Path(name))
    assert (snapshot.box.size, snapshot.box.redshift) == (20, 3)
    assert snapshot.box.particle_mass == pytest.approx(1.1051e13, rel=1e-4)
    np.testing.assert_allclose(snapshot.positions, POSITIONS, rtol=1e-6)
    np.testing.assert_allclose(snapshot.velocities, VELOCITIES, rtol=1e-6)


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
        ({"redshift": 0}, "snap.1 does not match snap.0: their headers differ in a, redshift"),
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
        read_snapshot(write(mass=5.0))


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=400)
@given(st.integers(0, 300) | st.integers(0, 2330), st.binary(min_size=1, max_size=8))
def test_a_corrupted_file_gives_sane_particles_or_a_message(place, junk):
    content = write().read_bytes()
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
