import json
import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from helpers import NBODY_DATA, dmreg_json
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from writers import write_hdf5, write_rockstar, write_subfind

from dmreg.runners.halo_mass.simulation.fof import friends_of_friends
from dmreg.specs import InputError
from dmreg.store.formats.halos.opening import open_catalogue
from dmreg.store.formats.snapshots.particles import open_snapshot, read_snapshot


def members(hosts):
    return [np.concatenate(column) for column in zip(*hosts.members(), strict=True)]


def nested_halos():
    """A host across the box's face, its subhalo, that one's own subhalo beyond the host's radius, and a loner."""
    centres, radii = np.array([[9.9, 5, 5], [0.8, 5, 5], [1.2, 5, 5], [5, 5, 5]]), np.array([1, 0.5, 0.1, 0.3])
    return write_rockstar("halos_0.0.bin", centres, radii, 1e12 * radii, [4, 3, 2, 1], [np.arange(10)], 10, 1e10)


def test_subhalos_fold_into_their_outermost_host(monkeypatch):
    monkeypatch.setattr("dmreg.store.snapshot.CHUNK", 3)
    hosts = open_catalogue(nested_halos()).hosts(None)
    assert hosts.masses["vir"] == pytest.approx([1e12, 3e11])
    assert [column.tolist() for column in members(hosts)] == [list(range(10)), [0] * 9 + [1]]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from(["halos_0.0.bin", "groups.hdf5", "snap.hdf5"]), st.integers(0, 10**6), st.binary(max_size=8))
def test_a_cut_or_corrupted_file_gives_halos_or_a_message(name, place, junk):
    nested_halos()
    write_subfind("groups", np.array([4, 3]), np.array([4e12, 3e12]), 10)
    write_hdf5("snap", np.ones((8, 3)), np.ones((8, 3)), 10, 0)
    content = Path(name).read_bytes()
    place %= len(content)
    Path(name).write_bytes(content[:place] + (junk and junk + content[place + len(junk) :]))
    with suppress(InputError):
        read_snapshot(Path("snap"))
        hosts = open_catalogue(Path("groups" if "hdf5" in name else name)).hosts(open_snapshot(Path("snap")))
        assert junk, "a cut file was read"
        assert all(0 <= host.min() <= host.max() < len(hosts) for _, host in hosts.members())


@pytest.mark.shared_data
@pytest.mark.parametrize("name", ["seed1/rockstar", "seed3/rockstar", "seed1/rockstar_galaxies"])
def test_rockstar_agrees_with_an_independent_reader_and_find_parents(name):
    path = NBODY_DATA / "gevolution" / name
    expected = json.loads((path.parent / "expected.json").read_text())["catalogues"][path.name]
    catalogue = open_catalogue(path)
    ids, host = members(hosts := catalogue.hosts(None))
    assert (catalogue.n_halos, len(set(ids))) == (expected["n_halos"], expected["n_unique_particle_ids"])
    largest, facts = hosts.masses["vir"].argmax(), expected["most_massive"]
    assert [hosts.masses[mass][largest] for mass in ("vir", "vir_all")] == [
        facts[f"mvir_{mass}_Msun_h"] for mass in ("bound", "all")
    ]
    if "n_hosts_PID" in expected:
        assert len(hosts) == expected["n_hosts_PID"]
        assert np.log10(hosts.masses["vir"][host]).mean() == pytest.approx(expected["mean_log10M_label_top_host"])
        assert np.sum(host == largest) == facts["num_p_including_listed_subs"]
        listed = np.loadtxt(path / "out_0.parents")
        for mass, column in (("200m", 20), ("200c", 21), ("500c", 22)):
            np.testing.assert_allclose(
                np.sort(hosts.masses[mass]), np.sort(listed[listed[:, -1] < 0, column]), rtol=1e-4
            )


@pytest.mark.shared_data
def test_an_incomplete_rockstar_catalogue_is_refused():
    for name in ("halos_14.0.bin", "out_14.list"):
        with pytest.raises(InputError, match="one chunk of a larger set"):
            open_catalogue(NBODY_DATA / "public" / "tangos_rockstar" / name)
    shutil.copytree(NBODY_DATA / "gevolution" / "seed1" / "rockstar", "copy", ignore=lambda *_: ["halos_0.7.bin"])
    with pytest.raises(InputError, match="7 chunks of a larger set"):
        open_catalogue(Path("copy"))


@pytest.mark.shared_data
def test_fof_gives_gadget_4s_53_groups_exactly():
    folder = NBODY_DATA / "gadget4"
    final, catalogue = read_snapshot(folder / "snapshot_001.hdf5"), open_catalogue(folder / "fof_subhalo_tab_001.hdf5")
    ids, host = members(hosts := catalogue.hosts(open_snapshot(folder / "snapshot_001.hdf5")))
    groups, sizes = friends_of_friends(final.positions, 32, 0.2, 32)
    assert len(sizes) == len(hosts) == len(set(zip(groups[ids - 1], host, strict=True))) == 53
    assert sizes.tolist() == np.bincount(host).tolist()
    assert np.flatnonzero(groups >= 0).tolist() == sorted(ids - 1)
    assert hosts.masses["200c"][0] == pytest.approx(180848724803584)
    assert [dmreg_json("inspect", path)["n_halos"] for path in sorted(folder.glob("fof_*"))] == [0, 53]
