from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from astropy.table import Table as FitsTable
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from dmreg.specs import InputError
from dmreg.store.formats.dark_worlds import galaxies_of, read_predictions, read_truth
from dmreg.store.formats.shear.catalogue import catalogue_of
from dmreg.store.formats.shear.settings import Settings
from dmreg.store.formats.sheet import read_sheet
from dmreg.store.formats.table import read_numbers, read_table

FRAME = pd.DataFrame({"ra": [1.5, -2.25, 3e-9], "g1": [10.0, 0.5, 7.0], "weight": [1.0, 2.0, 0.125]})
shares_a_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=300)


def read(name="table"):
    table = read_table(Path(name))
    return pd.DataFrame({name: table.numbers(table.require(name), "deg" if name == "ra" else "") for name in FRAME})


@shares_a_folder
@given(
    st.sampled_from([(",", "."), (";", "."), (";", ","), ("\t", "."), ("\t", ","), (" ", "."), (" ", ","), ("|", ".")]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["", "\ufeff", "My shear catalogue\n", "Run 5, by Ann\n\n", "# a b c\n", "Title,,\n", "#"]),
    st.sampled_from([["ra", "g1", "weight"], ["RA[deg]", "G_1", "Weight"]]),
    st.sampled_from([0, 1, 2]),
    st.sampled_from(["", "\n\n", ",,\n"]),
)
def test_text_as_people_save_it(marks, newline, top, names, quoting, bottom):
    text = FRAME.to_csv(sep=marks[0], decimal=marks[1], header=names, index=False, quoting=quoting)
    Path("table").write_text(top + text + bottom, newline=newline)
    pd.testing.assert_frame_equal(read(), FRAME)


@pytest.mark.parametrize("row", ["-,-,-", ",-,", '"---","--","--"', "deg,,", "[deg],-,-\n---,---,---"])
def test_a_row_of_units_or_dashes_is_no_data(row):
    Path("table").write_text(f"ra,g1,weight\n{row}\n" + FRAME.to_csv(header=False, index=False))
    pd.testing.assert_frame_equal(read(), FRAME)


def test_parquet_fits_and_an_index_column():
    FRAME.to_parquet("a")
    FitsTable.from_pandas(FRAME).write("b", format="fits")
    FRAME.to_csv("c")
    for name in "abc":
        pd.testing.assert_frame_equal(read(name), FRAME)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ra,g1,weight\n1,2,3\n\n1,x,3\n1,,3\n", "g1 is not a finite number in lines 4, 5"),
        ("ra,g1,weight\n1,nan,3\n1,2,3\n", "g1 is not a finite number in line 2"),
        ("ra,g1,weight\n-,-,3\n1,2,3\n1,2,3\n", "ra is not a finite number in line 2"),
        ("ra,g1,weight\n1,2,3\n1,2,3\n1,2", "there are not 3 cells in line 4"),
        ("ra,g1,weight\n1,2,3\n1,2", "there are not 3 cells in line 3"),
        ("ra,g1,weight\n#DIV/0!,2,3\n1,2,3\n#N/A,2,3\n", "ra is not a finite number in lines 2, 4"),
        ("ra;g1;weight\n1,086;0.5;3\n", "ra is not a finite number in line 2"),
        ("ra,g1,weight\n-,deg,-\n1,2,3\n", "g1 is in deg, which cannot be converted to a pure number"),
        ("1 2\n1 2 3\n1 2 3\n", "there are not 3 cells in line 1"),
        ("Ra,RA,weight\n1,2,3\n", "two columns named ra"),
        ("ra,g2,weight\n1,2,3\n", "no column g1. Its columns are ra, g2, weight"),
        ("ra,g1,weight\n", "no rows"),
        ("", "no rows"),
    ],
)
def test_bad_rows_are_named(text, expected):
    Path("table").write_text(text)
    with pytest.raises(InputError, match=expected):
        read()


@shares_a_folder
@given(st.sampled_from(["csv", "parquet", "fits"]), st.data())
@pytest.mark.filterwarnings("ignore")
def test_a_damaged_table_reads_or_gives_a_message(kind, data):
    if kind == "fits":
        FitsTable.from_pandas(FRAME).write("table", format="fits", overwrite=True)
    else:
        getattr(FRAME, f"to_{kind}")("table", index=False)
    content = Path("table").read_bytes()
    cut, junk = data.draw(st.integers(0, len(content))), data.draw(st.binary(max_size=4))
    Path("table").write_bytes(content[:cut] + junk + data.draw(st.sampled_from([b"", content[cut + len(junk) :]])))
    try:
        assert np.isfinite(read()).all(axis=None)
    except InputError as error:
        assert "table" in str(error)


READERS = {
    "q,zeta,dzeta_dtau\n" + "".join(f"{n / 16},{n % 2}e-4,0\n" for n in range(16)): lambda path: read_sheet(path, 1),
    "SkyId,numberHalos,x_ref,y_ref,halo_x1,halo_y1,halo_x2,halo_y2,halo_x3,halo_y3\n"
    "Sky1,1,5,6,5,6,0,0,0,0\n": read_truth,
    "SkyId,x1,y1,x2,y2,x3,y3\nSky1,5,6,0,0,0,0\nSky2,5,6,7,8,0,0\n": read_predictions,
    "x,y,e1,e2\n" + "".join(f"{n}00,{n}00,0.1,0.2\n" for n in range(30)): lambda path: galaxies_of(read_table(path)),
    "ra,dec,g1,g2\n" + "".join(f"10.{n},2.{n},0.1{n},0.2{n}\n" for n in range(10, 40)): lambda path: catalogue_of(
        read_table(path), Settings()
    ),
}


@settings(shares_a_folder, max_examples=500)
@given(
    st.sampled_from(list(READERS)), st.integers(0, 10**4), st.text('0123456789,;.-e"\n #x', max_size=5), st.booleans()
)
def test_every_reader_of_tables_reads_a_damaged_one_or_gives_a_message(text, place, junk, is_cut):
    path, place = Path("table"), place % len(text)
    path.write_text(text)
    READERS[text](path)
    path.write_text(text[:place] + junk + text[place + len(junk) :] * (not is_cut))
    try:
        READERS[text](path)
    except InputError as error:
        assert "table" in str(error)


@pytest.mark.parametrize(
    ("stated", "wanted", "expected"),
    [
        ("kpc/h", "Mpc/h", 2e-3),
        ("ckpc/h", "Mpc/h", 2e-3),
        ("h^-1 kpc", "Mpc/h", 2e-3),
        ("comoving Mpc/h", "Mpc/h", 2),
        ("m/s", "km/s", 2e-3),
        ("km s-1", "km/s", 2),
        ("arcmin", "px", 2800),
        ("pixels", "px", 2),
        ("Degrees", "deg", 2),
        ("%", "", 0.02),
        ("Mpc", "Mpc/h", None),
        ("Mpc", "", None),
        ("km/s", "deg", None),
    ],
)
@pytest.mark.parametrize("form", ["n,x [{}]\n1,2\n", "n,x ({})\n1,2\n", "n,x\n-,{}\n1,2\n", "#n,x\n#-,[{}]\n1,2\n"])
def test_a_stated_unit_is_converted_or_refused(form, stated, wanted, expected):
    Path("table").write_text(form.format(stated))
    if expected is None:
        with pytest.raises(InputError, match=f"is in {stated}, which cannot be converted"):
            read_numbers(Path("table"), units={"x": wanted})
    else:
        assert read_numbers(Path("table"), units={"x": wanted})[0]["x"].item() == pytest.approx(expected)


def test_a_sheet_in_physical_units_is_refused():
    Path("table").write_text("q [Mpc],zeta(q),dzeta_dtau\n0,1,2\n")
    with pytest.raises(InputError, match="is in Mpc"):
        read_sheet(Path("table"), 1)
