import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from astropy.table import Table as AstropyTable
from ruamel.yaml import YAML

from dmreg.runners.cli.shear_facts import shear_facts
from dmreg.specs import InputError
from dmreg.store.formats.shear.catalogue import catalogue_of
from dmreg.store.formats.shear.clusters import read_clusters
from dmreg.store.formats.shear.redshifts import read_distribution
from dmreg.store.formats.shear.settings import Settings
from dmreg.store.formats.table import read_table
from dmreg.store.formats.tables.columns import frame_table


def galaxies():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal([50, 10, 0, 0], 0.1, (200, 4)), columns=["ra", "dec", "g1", "g2"])
    return frame.assign(z=np.tile([0, 1.5], 100))


def read(frame, needs_redshifts=False, **settings):
    return catalogue_of(frame_table(Path("a"), frame), Settings(**settings), needs_redshifts=needs_redshifts).galaxies


def written(text):
    Path("a").write_text(text)
    return Path("a")


def test_redshifts_are_used_only_if_they_are_named():
    frame = galaxies()
    assert read(frame, columns={"z": "z"})["z"].tolist() == frame["z"].tolist()
    assert read(frame, True, columns=list(frame))["z"].tolist() == frame["z"].tolist()
    assert "z" not in read(frame.assign(z=-99))
    assert "z" not in read(frame.assign(z=-99), columns=list(frame))
    with pytest.raises(InputError, match=r"`columns: \{z: NAME\}`"):
        read(frame, True)


@pytest.mark.parametrize("sentinel", [-99, -1, 9.99, 99, np.nan, np.inf])
def test_a_failed_redshift_raises_a_question_that_its_line_settles(sentinel):
    frame = galaxies()
    frame.loc[6, "z"] = sentinel
    with pytest.raises(InputError, match=r"z is no redshift .* in row 7,") as asked:
        read(frame, columns={"z": "z"})
    line = YAML(typ="safe").load(re.search(r"`(where: .*?)`", str(asked.value))[1])
    assert read(frame, columns={"z": "z"}, **line)["z"].tolist() == frame["z"].drop(6).tolist()


def test_each_galaxys_calibration_gives_the_mean_under_other_weights():
    frame = galaxies().assign(m=np.tile([0, -0.2], 100), R=np.tile([0.8, 0.6], 100))
    frame["g1"] = frame["R"] * (1 + frame["m"]) * (0.05 + np.linspace(-1e-6, 1e-6, 200))
    found = read(frame, columns={"z": "z", "m": "m"}, response="R")
    behind = found["z"] > 1
    assert found["g1"][behind].mean() / found["calibration"][behind].mean() == pytest.approx(0.05, rel=1e-4)
    assert "calibration" not in read(galaxies(), response=0.7)


@pytest.mark.parametrize("columns", ["z=z,m=m", "ra,dec,g1,g2,z,m"])
def test_inspect_shows_redshifts(columns):
    galaxies().assign(m=-0.5).to_csv("a", index=False)
    facts = shear_facts(Path("a"), {"columns": columns})
    assert [facts[name][0] for name in ("z", "mean_z", "calibration")] == [[0, 1.5], 0.75, 0.5]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("name,z,ra_deg,dec_deg\na,0.2,15,-0.5\nb,0.4,30,20\n", ["a", "b"]),
        ("ID RA DEC Z_LAMBDA\n007 15 -0.5 0.2\n1.50 30 20 0.4\n", ["007", "1.50"]),
        ("Cluster\tRA\tDec\tredshift\nAbell 209\t15\t-0.5\t0.2\nAbell 1\t30\t20\t0.4\n", ["Abell 209", "Abell 1"]),
        ("name\tra\tdec\tz\na\t01 00 00.0\t-00 30 00\t0.2\nb\t02 00 00.0\t+20 00 00\t0.4\n", ["a", "b"]),
        ("name;ra [h];dec [arcmin];z_cl\nA 1;1;-30;0,2\nA 2;2;1200;0,4\n", ["A 1", "A 2"]),
        ("id,name,ra,dec,z,redshift\n1,a,1h00m00s,-0d30m00s,19,0.2\n2,b,2h00m00s,20d00m00s,20,0.4\n", ["a", "b"]),
        ("name,ra,dec,z,survey,ref,note\na,15,-0.5,0.2,x,y,merger\nb,30,20,0.4,x,y,relaxed\n", ["a", "b"]),
    ],
)
def test_clusters_as_people_list_them(text, names):
    clusters = read_clusters(written(text))
    assert [cluster.name for cluster in clusters] == names
    np.testing.assert_allclose([[c.ra, c.dec, c.redshift] for c in clusters], [[15, -0.5, 0.2], [30, 20, 0.4]])


def test_clusters_in_fits_and_parquet():
    frame = pd.DataFrame({"MEM_MATCH_ID": [2**60 + 1, 7], "RA": [15.0, 30], "DEC": [-0.5, 20], "Z": [0.2, 0.4]})
    AstropyTable.from_pandas(frame).write("a", format="fits")
    assert [cluster.name for cluster in read_clusters(Path("a"))] == [str(2**60 + 1), "7"]
    frame.assign(name=["a", None]).to_parquet("a")
    with pytest.raises(InputError, match="name is empty in row 2"):
        read_clusters(Path("a"))


@pytest.mark.parametrize(
    ("row", "fault"),
    [
        ("A,1,2,0.3", "its own name, but A is in lines 2, 3"),
        (",1,2,0.3", "name is empty in line 3"),
        ("b,1,2,0", "no cluster's redshift.* line 3"),
        ("b,1,2,83000", "no cluster's redshift.* line 3"),
        ("b,1,2,", "z is not a finite number in line 3"),
        ("b,1,200,0.3", "dec is beyond"),
    ],
)
def test_a_faulty_cluster_is_named_by_its_line(row, fault):
    with pytest.raises(InputError, match=fault):
        read_clusters(written(f"name,ra,dec,z\na,15,-0.5,0.2\n{row}\n"))


def test_tabs_and_spaces_may_both_part_numbers():
    table = read_table(written("id ra\tdec z\na 1.5\t2 3\nb 4.5\t5 6\n"))
    assert table.names == ["id", "ra", "dec", "z"]


EDGES, UNEVEN = np.linspace(0, 6, 121), np.linspace(0, 6**0.5, 121) ** 2


def density(z):
    """A gamma distribution with mean 0.9 and variance 0.27."""
    return z**2 * np.exp(-z / 0.3)


def binned(edges):
    middle = (edges[:-1] + edges[1:]) / 2
    return {"low": edges[:-1], "high": edges[1:], "z": middle, "n": density(middle) * np.diff(edges)}


@pytest.mark.parametrize(
    ("header", "columns"),
    [
        ("", [EDGES, density(EDGES)]),
        ("# z n(z)", [UNEVEN, 7 * density(UNEVEN)]),
        ("nz redshift error", [density(EDGES)[::-1], EDGES[::-1], EDGES]),
        ("", [binned(EDGES)[name] for name in ("low", "high", "n")]),
        ("Z_LOW Z_MID Z_HIGH BIN1", [binned(EDGES)[name] for name in ("low", "z", "high", "n")]),
        ("# binstart density", [binned(EDGES)[name] for name in ("low", "n")]),
        ("z_min z_max count", [binned(UNEVEN)[name] for name in ("low", "high", "n")]),
        ("z_min z_max n(z)", [UNEVEN[:-1], UNEVEN[1:], density(binned(UNEVEN)["z"])]),
        ("z weight", [binned(UNEVEN)[name] for name in ("z", "n")]),
    ],
)
def test_every_form_of_a_distribution_has_its_mean_and_variance(header, columns):
    np.savetxt("a", np.transpose(columns), header=header, comments="")
    found = read_distribution(Path("a"))
    assert found.shares.sum() == pytest.approx(1)
    assert found.shares @ found.redshifts == pytest.approx(0.9, abs=1e-3)
    assert found.shares @ (found.redshifts - 0.9) ** 2 == pytest.approx(0.27, abs=1e-3)


def test_a_wide_bin_is_spread_over_its_width():
    found = read_distribution(written("z_low,z_high,n,remark\n0,1,5,checked\n"))
    assert found.shares @ (found.redshifts > 0.4) == pytest.approx(0.6)


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("z,bin1,bin2\n0.5,1,2\n1,2,1\n", "several columns that may be n.z.: bin1, bin2"),
        ("0.5,1,2\n1,2,1\n1.5,2.2,1\n", "several columns"),
        ("0,0.5,2\n0.5,2,1\n", "bins of several widths"),
        ("z_low,z_high,n\n0,1,2\n0.5,1.5,1\n", "overlaps the one before in line 3"),
        ("z\n0.5\n0.7\n", "no distribution of redshifts"),
        ("0.5,1\n1,-1\n", "negative in line 2"),
        ("0.5,0\n1,0\n", "0 at every redshift"),
        ("1,0.5\n3,1\n2,1.5\n", "out of order in line 3"),
        ("-99,5\n1,1\n", "no redshift between 0 and 20 in line 1"),
    ],
)
def test_a_distribution_that_is_faulty_or_ambiguous_is_refused(text, fault):
    with pytest.raises(InputError, match=fault):
        read_distribution(written(text))
