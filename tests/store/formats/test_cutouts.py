import gzip
import re
from functools import cache
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from astropy import units as u
from astropy.coordinates import Angle, angular_separation
from astropy.io import fits
from astropy.table import MaskedColumn
from astropy.table import Table as AstropyTable
from ruamel.yaml import YAML

from dmreg.specs import InputError
from dmreg.store.formats.shear import nearby
from dmreg.store.formats.shear.catalogue import catalogue_of, open_table
from dmreg.store.formats.shear.circles import Circle, SkyIndex
from dmreg.store.formats.shear.cutouts import cut_table, read_cutouts
from dmreg.store.formats.shear.settings import Settings
from dmreg.store.formats.tables import containers, pieces, text_pieces
from dmreg.store.formats.tables.columns import frame_table
from dmreg.store.formats.tables.counting import count_rows

ROWS = 1500
CIRCLES = [
    Circle("across 0", 0.1, -1, 0.5),
    Circle("overlapping", 359.8, -1.2, 0.4),
    Circle("outside", 40, 3, 0.5),
    Circle("sparse", 0.5, -0.5, 0.06),
]
SETTINGS = {"columns": {"z": "zb", "m": "m"}, "where": ["flags == 0", "kind == galaxy"]}


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(nearby, "LEAST_JOINED", 100)
    monkeypatch.setattr(pieces, "PIECE_ROWS", 400)
    monkeypatch.setattr(pieces, "PIECE_BYTES", 40_000)
    monkeypatch.setattr(pieces, "FIRST_CHARACTERS", 3000)
    monkeypatch.setattr(text_pieces, "PIECE_CHARACTERS", 50_000)


@cache
def survey():
    rng = np.random.default_rng(0)
    z = rng.uniform(0, 2, ROWS)
    return pd.DataFrame(
        {
            "size": rng.uniform(1, 2, ROWS),
            "ra": rng.uniform(-1, 1, ROWS) % 360,
            "dec": rng.uniform(-2, 0, ROWS),
            "g1": rng.normal(0, 0.2, ROWS),
            "g2": rng.normal(0, 0.2, ROWS),
            "weight": rng.choice([0, 1, 2.5], ROWS),
            "zb": z,
            "m": -0.1 * z,
            "flags": rng.choice([0, 0, 0, 4], ROWS),
            "kind": rng.choice(["galaxy", "galaxy", "galaxy", "a star"], ROWS),
        }
    )


def distances(ra, dec, circle):
    return np.degrees(angular_separation(*np.radians([ra, dec]), *np.radians([circle.ra, circle.dec])))


def inside(frame, circle):
    return distances(frame["ra"], frame["dec"], circle) <= circle.radius


def good(frame):
    return (frame["flags"] == 0) & (frame["kind"] == "galaxy") & (frame["weight"] > 0)


def cut(circles=CIRCLES, **changes):
    return list(read_cutouts(Path("a"), Settings(**SETTINGS | changes), circles))


def in_radians(frame):
    """With a unit that only the metadata states, and with a column that astropy masks."""
    table = AstropyTable.from_pandas(frame)
    for name in ("ra", "dec"):
        table[name] = np.radians(frame[name].to_numpy()) * u.rad
    table["flags"] = MaskedColumn(np.zeros(len(frame), int), mask=frame["flags"] != 0)
    return table


def write_ldac(frame):
    extensions = [fits.table_to_hdu(table) for table in (AstropyTable({"count": [1]}), in_radians(frame))]
    fits.HDUList([fits.PrimaryHDU(), *extensions]).writeto("a")


def write_group(frame):
    with h5py.File("a", "w") as file:
        for name, cells in frame.items():
            file[f"survey/shear/{name}"] = cells.tolist()


def write_commented(frame):
    lines = frame.to_csv(index=False).splitlines()
    lines[900:900] = ["#" + lines[900], "", ",,,,,,,,,"]
    Path("a").write_text("My survey\n" + "\n".join(lines), newline="\r\n")


def write_sexagesimal(frame):
    ra = Angle(frame["ra"], "deg").to_string("hourangle", sep=":", precision=7)
    frame.assign(ra=ra, dec=Angle(frame["dec"], "deg").to_string(sep=":", precision=6)).to_csv("a", index=False)


def gzipped(write):
    def write_gzipped(frame):
        write(frame)
        Path("a").write_bytes(gzip.compress(Path("a").read_bytes(), 1))

    return write_gzipped


WRITERS = {
    "fits": write_ldac,
    "fits.gz": gzipped(write_ldac),
    "parquet": lambda frame: frame.to_parquet("a", row_group_size=700),
    "astropy parquet": lambda frame: in_radians(frame).write("a", format="parquet"),
    "astropy parquet, no mask": lambda frame: in_radians(frame).filled(4).write("a", format="parquet"),
    "hdf5 records": lambda frame: in_radians(frame).write("a", format="hdf5", path="x/y", serialize_meta=True),
    "hdf5 group": write_group,
    "csv": write_commented,
    "csv.gz": gzipped(write_commented),
    "decimal commas": lambda frame: frame.to_csv("a", sep=";", decimal=","),
    "aligned": lambda frame: Path("a").write_text(
        frame.replace("a star", "star").to_string(index=False, float_format="%.12f")
    ),
    "quotes after spaces": lambda frame: Path("a").write_text(frame.to_csv(index=False, quoting=2).replace(",", ", ")),
    "sexagesimal": write_sexagesimal,
    "ecsv": lambda frame: in_radians(frame).write("a", format="ascii.ecsv"),
}


@pytest.mark.parametrize("style", WRITERS)
def test_every_format_gives_each_circles_own_galaxies(style, monkeypatch):
    frame = survey()
    WRITERS[style](frame)
    if style != "ecsv":
        monkeypatch.delattr(containers, "tables_in")  # which reads a file whole
    found = cut()
    assert [cutout.n_galaxies for cutout in found] == [sum(inside(frame, circle) & good(frame)) for circle in CIRCLES]
    assert [cutout.catalogue is None for cutout in found] == [False, False, True, True]
    for cutout in found[:2]:
        rows = frame[inside(frame, cutout.circle) & good(frame)]
        calibration = 1 + np.average(rows["m"], weights=rows["weight"])
        expected = rows[["ra", "dec", "g1", "g2", "weight"]].assign(z=rows["zb"], calibration=1 + rows["m"])
        expected[["g1", "g2", "calibration"]] /= calibration
        np.testing.assert_allclose(pd.DataFrame(cutout.catalogue.galaxies)[expected.columns], expected, atol=1e-8)
        assert cutout.catalogue.rows == sum(inside(frame, cutout.circle))
        assert "size" in cutout.catalogue.unused
    is_exact = style.startswith(("fits", "hdf5")) or "parquet" in style
    assert count_rows(Path("a")) == pytest.approx(ROWS, rel=0 if is_exact else 0.03)


@pytest.mark.parametrize("style", ["fits", "parquet", "hdf5", "no header"])
def test_pieces_have_the_columns_of_the_whole(style):
    frame = survey()
    if style == "no header":
        np.savetxt("a", frame[["ra", "dec", "g1", "g2", "zb"]])
        settings = Settings(columns=["ra", "dec", "g1", "g2", "z"], where=["z > 0.5"])
    else:
        table = AstropyTable({"ra": frame["ra"], "dec": frame["dec"], "g": frame[["g1", "g2"]].to_numpy()})
        table["pdf"], table["z"], table["use"] = np.ones((ROWS, 9)), frame["zb"], frame["zb"] > 0.5
        table.write("a", format=style, **({"path": "data"} if style == "hdf5" else {}))
        settings = Settings(columns={"z": "z"}, where=["use == true"])
    (cutout,) = read_cutouts(Path("a"), settings, [Circle("all", 0, -1, 3)], needs_redshifts=True)
    whole = catalogue_of(open_table(Path("a"), settings), settings, needs_redshifts=True)
    assert whole.galaxies["g2"].tolist() == frame["g2"][frame["zb"] > 0.5].tolist()
    np.testing.assert_equal(vars(cutout.catalogue), vars(whole))


@pytest.mark.parametrize("seed", range(5))
def test_circles_are_right_at_the_poles_and_where_ra_wraps(seed):
    rng = np.random.default_rng(seed)
    ra, dec = rng.uniform(-360, 360, 4000), 90 * np.cbrt(rng.uniform(-1, 1, 4000))
    index = SkyIndex(ra, dec)
    for centre in [(0, 90), (10, -90), (200, 88), (359.9, 0), (-0.1, 70), *rng.uniform([0, -90], [360, 90], (10, 2))]:
        circle = Circle("", *centre, rng.uniform(1, 30))
        assert index.within(circle).tolist() == np.flatnonzero(distances(ra, dec, circle) <= circle.radius).tolist()


def test_a_dense_field_on_the_pole_raises_no_question():
    rng = np.random.default_rng(0)
    ra, dec = rng.uniform(0, 360, 12_000), 90 - 0.1 * np.sqrt(rng.uniform(0, 1, 12_000))
    pd.DataFrame({"ra": ra, "dec": dec, "g1": np.sin(ra) / 4, "g2": np.cos(ra) / 4}).to_parquet("a")
    circles = [Circle("on", 0, 90, 0.11), Circle("beside", 30, 89.97, 0.05)]
    counts = [cutout.n_galaxies for cutout in read_cutouts(Path("a"), Settings(), circles)]
    assert counts == [12_000, sum(distances(ra, dec, circles[1]) <= 0.05)]


@pytest.mark.parametrize(("style", "place"), [("fits", "row {}"), ("parquet", "row {}"), ("csv", "line {}")])
@pytest.mark.parametrize("column", ["g1", "dec", "zb"])
def test_a_fault_is_named_by_the_files_own_row(style, place, column):
    frame = survey().copy()
    row = frame.index[inside(frame, CIRCLES[0]) & good(frame)][-1]
    frame.loc[row, column] = np.nan
    frame.loc[~good(frame), "ra"] = np.nan
    frame.loc[survey()["dec"] > -0.3, ["g1", "zb"]] = -99  # in no circle
    WRITERS[style](frame)
    number = row + (6 if style == "csv" else 1)  # after a title, a header and three other lines
    with pytest.raises(InputError, match=f"{column} is no.* in {place.format(number)}[.,]"):
        cut()


def test_a_short_line_or_a_short_file_is_refused():
    Path("a").write_text(survey().to_csv(index=False) + "1,2,3\n")
    with pytest.raises(InputError, match=f"not 10 cells in line {ROWS + 2}"):
        cut()
    in_radians(survey()).write("a", format="fits", overwrite=True)
    Path("a").write_bytes(Path("a").read_bytes()[:-20_000])
    with pytest.raises(InputError, match="cut short"):
        cut()


def with_copies(frame):
    return pd.concat([frame.assign(step="1p", g1=frame["g1"] + 0.01), frame.assign(step="noshear")])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda f: f.assign(ra=np.radians(f["ra"]), dec=np.radians(f["dec"])), "ra: rad"),
        (lambda f: f.assign(ra=f["ra"] / 15), "ra: hourangle"),
        (with_copies, "step == noshear"),
        (lambda f: pd.concat([f.assign(bad=0), f.assign(bad=1, ra=(f["ra"] + 40) % 360, dec=f["dec"] + 4)]), "a flag"),
    ],
)
def test_a_questions_first_line_settles_it(change, cause):
    change(survey()).to_parquet("a")
    circles = [Circle("first", 0.5, -1, 0.4), Circle("second", 359.5, -1, 0.4), CIRCLES[2]]
    with pytest.raises(InputError, match=cause) as asked:
        cut(circles)
    line = re.search(r"`(\w+: .*?)`", str(asked.value))[1]
    counts = [cutout.n_galaxies for cutout in cut(circles, **YAML(typ="safe").load(line))]
    assert counts == [sum(inside(survey(), circle) & good(survey())) for circle in circles]


def test_a_pile_in_one_field_is_found_among_many_galaxies():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal([50, 10, 0, 0], [1, 1, 0.2, 0.2], (8000, 4)), columns=["ra", "dec", "g1", "g2"])
    small = Circle("the small one", 50, 10, 0.2)
    frame.loc[frame.index[inside(frame, small)][:12], "g1"] = 0
    frame.to_parquet("a")
    assert catalogue_of(open_table(Path("a"), Settings()), Settings()).rows == 8000
    with pytest.raises(InputError, match=r"(?s)near the small one.*g1 is exactly 0 in 12 rows"):
        next(read_cutouts(Path("a"), Settings(), [Circle("all", 50, 10, 9), small]))


def test_no_centre_need_have_galaxies():
    survey().to_csv("a")
    assert [cutout.n_galaxies for cutout in cut(CIRCLES[2:3])] == [0]
    assert [cutout.n_galaxies for cutout in cut(CIRCLES[3:], where=["zb > 5", "flags < 1"])] == [0]
    with pytest.raises(InputError, match="no row left that meets `kind == galxy`"):
        cut(where=["kind == galxy"])


def test_a_table_in_memory_is_cut_as_its_file_is_and_is_left_whole():
    survey().to_parquet("a")
    table = frame_table(Path("a"), survey())
    for _ in range(2):
        first, *_ = cut_table(table, Settings(**SETTINGS), CIRCLES)
        np.testing.assert_equal(first.catalogue.galaxies, cut()[0].catalogue.galaxies)


def test_rows_are_counted_in_the_named_table_or_estimated_from_the_first_lines():
    write_ldac(survey())
    assert [count_rows(Path("a"), table) for table in (None, 1, "2", "none")] == [ROWS, 1, ROWS, None]
    text = pd.DataFrame(np.random.default_rng(0).normal(size=(20_000, 3))).to_csv(index=False).encode()
    for content in (text, gzip.compress(text, 1)):
        Path("a").write_bytes(content)
        assert count_rows(Path("a")) == pytest.approx(20_000, rel=0.02)
    for damaged in (b"PAR1", b"\x89HDF", b"SIMPLE  ", b"\x1f\x8b?"):
        Path("a").write_bytes(damaged)
        assert count_rows(Path("a")) is None
    assert count_rows(Path("missing")) is None
