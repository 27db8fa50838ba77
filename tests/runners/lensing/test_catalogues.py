"""Shear catalogues as surveys write them: the right number, or a question whose line settles it."""

import gzip
import json
import re
from functools import cache
from pathlib import Path

import astropy.units as u
import h5py
import numpy as np
import pandas as pd
import pytest
from astropy.coordinates import Angle, SkyCoord
from astropy.cosmology import FlatLambdaCDM
from astropy.io import fits
from astropy.table import Table as AstropyTable
from colossus.cosmology import cosmology
from colossus.halo.profile_nfw import NFWProfile
from helpers import SHARED_DATA, dmreg, dmreg_json
from ruamel.yaml import YAML

from dmreg import specs
from dmreg.registry import load_model
from dmreg.runners import run
from dmreg.runners.lensing.inference.priors import with_defaults
from dmreg.runners.lensing.kind import geometry_of, priors_of
from dmreg.runners.lensing.kind_catalogue import options_of
from dmreg.runners.lensing.maps import checked_sky
from dmreg.runners.lensing.model import Model, OwnCatalogue
from dmreg.runners.lensing.predict import predict
from dmreg.runners.lensing.tables import result_tables
from dmreg.runners.workflows.promote import promote
from dmreg.specs import InputError
from dmreg.store.formats.shear.catalogue import catalogue_of, open_table
from dmreg.store.formats.shear.settings import Settings

MASS = 5e14
MANY = 6000  # galaxies, enough that the noise of short chains is well under 3% of the mass
LENS = {"redshift": 0.3, "source_redshift": 1, "omega_m": 0.3}
CASES = SHARED_DATA / "cases" / "shear"


@cache
def mock(count=1500):
    """Ellipticities of galaxies behind an NFW halo, in pairs at right angles so that little shape noise is left."""
    rng, centre = np.random.default_rng(0), SkyCoord(150, -0.05, unit="deg")
    galaxies = centre.directional_offset_by(
        np.repeat(rng.uniform(0, 2 * np.pi, count // 2), 2) * u.rad + np.tile([0, np.pi], count // 2) * u.rad,
        np.repeat(rng.uniform(1, 144, count // 2), 2) ** 0.5 * u.arcmin,
    )
    cosmology.setCosmology("mock", flat=True, H0=100, Om0=0.3, Ob0=0.05, sigma8=0.8, ns=0.96, relspecies=False)
    universe = FlatLambdaCDM(100, 0.3)
    lens, source = (universe.angular_diameter_distance(z).to_value("kpc") for z in (0.3, 1))
    between = (universe.comoving_distance(1) - universe.comoving_distance(0.3)).to_value("kpc") / 2
    critical = 1.6625e15 * source / (lens * between)  # c²/4πG in Msun/kpc
    profile, radii = NFWProfile(M=MASS, c=4, z=0.3, mdef="200c"), galaxies.separation(centre).rad * lens
    g = profile.deltaSigma(radii) / (critical - profile.surfaceDensity(radii))
    g = -g * np.exp(2j * (galaxies.position_angle(centre).rad + np.pi / 2))
    intrinsic = np.repeat(rng.normal(0, 0.18, (count // 2, 2)) @ [1, 1j], 2) * np.tile([1, -1], count // 2)
    shape = (intrinsic + g) / (1 + g.conj() * intrinsic)
    return pd.DataFrame({"ra": galaxies.ra.deg, "dec": galaxies.dec.deg, "g1": shape.real, "g2": shape.imag})


def read(path="a", **settings):
    settings = Settings(**settings)
    return catalogue_of(open_table(Path(path), settings), settings)


def save(frame):
    AstropyTable.from_pandas(frame).write("a", format="fits", overwrite=True)


def mass_of(catalogue):
    method = {"type": "physical", "steps": 6000, "chains": 4, "extension": 1}
    spec = specs.load(
        {"kind": "lensing", "skies": {"source": "catalogue", "path": "a"}, "lens": LENS, "method": method}
    )
    own = OwnCatalogue(options_of(spec.skies), fingerprint="", used=catalogue.used)
    model = Model(spec.method, geometry_of(spec), with_defaults(priors_of(spec), True, True), "distance", 0, own)
    sky = checked_sky("mock", catalogue.galaxies, "west_north", 1)
    return result_tables(model, model.locate([sky]))["halos"]["m200c"].item()


def in_shapes(frame, convention, rng):
    """The frame with other shapes, and the settings that say so."""
    shape, places = frame["g1"] + 1j * frame["g2"], frame[["ra", "dec"]]
    if convention == "shear":
        return frame, {}
    if convention == "ellipticity":
        more, settings = {}, {"shapes": "ellipticity"}
    elif convention == "distortion":
        shape, more, settings = 2 * shape / (1 + abs(shape) ** 2), {}, {"shapes": "distortion"}
    elif convention == "response":
        shape, more, settings = 0.7 * shape, {}, {"shapes": "ellipticity", "response": 0.7}
    else:
        more = {"R": rng.normal(0.7, 0.05, len(frame)), "m_bias": rng.normal(-0.1, 0.02, len(frame))}
        shape = 0.7 * 0.9 * shape
        settings = {"shapes": "ellipticity", "response": "R", "columns": {"m": "m_bias"}}
    return places.assign(e1=np.real(shape), e2=np.imag(shape), **more), settings


def in_units(frame, unit):
    table = AstropyTable.from_pandas(frame)
    for name in ("ra", "dec"):
        angle = Angle(frame[name].to_numpy(), "deg")
        if unit == "h:m:s":
            table[name] = angle.to_string("hourangle" if name == "ra" else "deg", sep=":", precision=5)
        else:
            table[name] = angle.to_value(unit) * u.Unit(unit)
    return table


def units_of(table):
    return [str(column.unit or "") for column in table.itercols()]


def write_brackets(table):
    names = [f"{name} [{unit}]" if unit else name for name, unit in zip(table.colnames, units_of(table), strict=True)]
    table.to_pandas().to_csv("a", header=names, index=False)


def write_vizier(table):
    top = [table.colnames, units_of(table), ["-----"] * len(table.colnames)]
    rows = table.to_pandas().to_csv(sep="\t", header=False, index=False)
    Path("a").write_text("#Table\tshapes\n\n" + "".join("\t".join(row) + "\n" for row in top) + rows)


def write_sextractor(table):
    columns = enumerate(zip(table.colnames, units_of(table), strict=True), 1)
    top = "".join(f"# {n:3} {name:12} A column {f'[{unit}]' if unit else ''}\n" for n, (name, unit) in columns)
    Path("a").write_text(top + table.to_pandas().to_csv(sep=" ", header=False, index=False))


def write_ldac(table):
    fields = fits.table_to_hdu(AstropyTable({"OBJECT_COUNT": [len(table)]}))
    fits.HDUList([fits.PrimaryHDU(), fields, fits.table_to_hdu(table)]).writeto("a", overwrite=True)


def write_hdf5_group(table):
    with h5py.File("a", "w") as file:
        for (name, column), unit in zip(table.columns.items(), units_of(table), strict=True):
            cells = column.data.astype("S") if column.dtype.kind == "U" else column.data
            file.create_dataset(f"catalog/shear/{name}", data=cells).attrs["unit"] = unit


def astropy_writer(style, **options):
    return lambda table: table.write("a", format=style, overwrite=True, **options)


CONTAINERS = {
    **{style: astropy_writer(style) for style in ("fits", "votable", "parquet", "ascii.ecsv", "ascii.ipac")},
    "hdf5": astropy_writer("hdf5", path="data/galaxies", serialize_meta=True),
    "brackets": write_brackets,
    "vizier": write_vizier,
    "sextractor": write_sextractor,
    "ldac": write_ldac,
    "hdf5 group": write_hdf5_group,
}
UNITS = ["deg", "rad", "arcmin", "arcsec", "h:m:s"]
CONVENTIONS = ["shear", "ellipticity", "distortion", "response", "response and m"]


@pytest.mark.parametrize("container", CONTAINERS)
def test_every_container_and_unit_gives_the_same_galaxies(container):
    frame = mock().iloc[:60]
    for number, unit in enumerate(UNITS):
        CONTAINERS[container](in_units(frame, unit))
        if number % 2:
            Path("a").write_bytes(gzip.compress(Path("a").read_bytes()))
        pd.testing.assert_frame_equal(pd.DataFrame(read().galaxies), frame.assign(weight=1.0), rtol=0, atol=1e-7)


@cache
def plain_mass():
    save(mock(MANY))
    return mass_of(read())


@pytest.mark.long
@pytest.mark.parametrize(("seed", "container"), list(enumerate(CONTAINERS)))
def test_one_cluster_has_one_mass_however_it_is_written(seed, container):
    expected, rng = plain_mass(), np.random.default_rng(seed)
    assert expected == pytest.approx(MASS, rel=0.1)
    frame, settings = in_shapes(mock(MANY), CONVENTIONS[seed % len(CONVENTIONS)], rng)
    Path("a").unlink(missing_ok=True)
    CONTAINERS[container](in_units(frame.iloc[rng.permutation(len(frame))], rng.choice(UNITS)))
    if rng.random() < 0.5:
        Path("a").write_bytes(gzip.compress(Path("a").read_bytes()))
    assert mass_of(read(**settings)) == pytest.approx(expected, rel=0.03)


def with_rows(frame, **values):
    """With 40 more galaxies that hold these values."""
    return pd.concat([frame, frame.iloc[:40].assign(dec=lambda rows: rows["dec"] + 0.003, **values)])


def five_times(frame):
    rng = np.random.default_rng(0)
    moved = [frame + rng.normal(0, 1e-5, frame.shape) for _ in range(4)]
    steps = ["1p", "1m", "2p", "2m", "noshear"]
    return pd.concat([rows.assign(step=step) for rows, step in zip([*moved, frame], steps, strict=True)])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda f: with_rows(f, g1=-9.99).astype({"g1": "f4"}), "g1 is exactly -9.99 in 40 rows"),
        (lambda f: with_rows(f, g2=0.0), "g2 is exactly 0 in 40 rows"),
        (lambda f: with_rows(f, g1=np.linspace(6, 9, 40)), "g1 is impossible"),
        (lambda f: with_rows(f, g1=np.nan), "g1 is not a finite number"),
        (lambda f: with_rows(f.assign(IMAFLAGS_ISO=0), IMAFLAGS_ISO=4), "looks like a flag"),
        (lambda f: with_rows(f.assign(is_good=True), is_good=False), "looks like a flag"),
        (lambda f: with_rows(f.assign(lensWeight=2.0), lensWeight=0.0), "looks like a weight"),
        (lambda f: f.assign(g1=f["g1"] * 0.9, g2=f["g2"] * 0.9, m=-0.1), "multiplicative bias"),
        (lambda f: f.assign(g1=f["g1"] * 0.7, g2=f["g2"] * 0.7, R11=0.7), "shear response"),
        (lambda f: f.assign(ra=np.radians(f["ra"]), dec=np.radians(f["dec"])), "″ high"),
        (lambda f: f.assign(ra=f["ra"] / 15), "times as high"),
        (five_times, "repeated"),
    ],
)
def test_a_question_names_the_cause_and_its_first_line_settles_it(change, cause):
    save(change(mock()))
    with pytest.raises(InputError, match=cause) as asked:
        read()
    line = re.search(r"`(\w+: .*?)`", str(asked.value))[1]
    found = pd.DataFrame(read(**YAML(typ="safe").load(line)).galaxies)
    pd.testing.assert_frame_equal(found[["ra", "dec", "g1", "g2"]], mock(), atol=1e-6)


@pytest.mark.parametrize("digits", [1, 2, 3])
def test_rounding_and_harmless_columns_raise_no_question(digits):
    frame = mock().round({"ra": 3, "dec": 3, "g1": digits, "g2": digits})
    save(frame.assign(flags=0, z=np.linspace(0.5, 2, len(frame)), MAG_AUTO=24.0))
    assert read().summary == "Kept 1,500 of 1,500 rows. Columns used: ra, dec, g1, g2. Left unused: flags, z, MAG_AUTO."


def test_a_row_of_weight_0_may_hold_anything_and_a_column_may_be_ignored():
    save(with_rows(mock().assign(w=1.0, m=24.0), w=0.0, g1=np.nan, g2=99.0, ra=np.nan))
    assert read(ignore=["m"]).summary.startswith("Kept 1,500 of 1,540 rows")
    with pytest.raises(InputError, match="m is impossible"):
        read(columns={"m": "m"})


def test_a_machine_readable_table_of_a_journal():
    in_units(mock().iloc[:60].round(6), "arcmin").write("a", format="ascii.mrt")
    np.testing.assert_allclose(read().galaxies["ra"], mock()["ra"][:60], atol=1e-6)


def test_the_means_of_the_calibration_are_weighted():
    heavy = np.arange(len(mock())) % 2 == 0
    save(mock().assign(w=np.where(heavy, 3, 1), R=np.where(heavy, 0.8, 0.4), m=np.where(heavy, 0.0, -0.2)))
    assert read(response="R", columns={"m": "m"}).calibration == pytest.approx(0.7 * 0.95)


def test_the_spec_beats_a_guess_and_an_exact_name_beats_a_loose_one():
    save(mock().assign(e1=mock()["g2"], e2=mock()["g1"], RA=mock()["ra"] + 1))
    assert read().used["ra"] == "ra"
    assert read(columns=["RA", "dec", "e1", "e2"], shapes="shear").used == {
        "ra": "RA",
        "dec": "dec",
        "g1": "e1",
        "g2": "e2",
    }
    with pytest.raises(InputError, match="`shapes: distortion`"):
        read(columns=["ra", "dec", "e1", "e2"])


def test_a_vector_holds_both_components_and_several_tables_need_a_choice():
    table = AstropyTable({"ra": mock()["ra"], "dec": mock()["dec"], "g": mock()[["g1", "g2"]].to_numpy()})
    parts = [fits.BinTableHDU(table[:500], name="NORTH"), fits.BinTableHDU(table[500:], name="SOUTH")]
    fits.HDUList([fits.PrimaryHDU(), *parts]).writeto("a")
    with pytest.raises(InputError, match="`table: NORTH`"):
        read()
    for label in ("south", 2):
        np.testing.assert_array_equal(read(table=label).galaxies["g2"], mock()["g2"][500:])


@pytest.mark.parametrize("condition", ["__import__('os')", "z > 1 and z < 2", "z = 1", "1 < z < 2", "z > f(1)"])
def test_a_condition_is_a_column_a_comparison_and_a_value(write, condition):
    skies = {"source": "catalogue", "path": "a", "where": [condition]}
    with pytest.raises(specs.SpecError, match="flags == 0"):
        specs.load(write(json.dumps({"kind": "lensing", "skies": skies})))


def test_inspect_takes_the_settings_as_options():
    save(with_rows(mock().assign(flags=0), flags=1).rename(columns={"g1": "a", "g2": "b"}))
    options = ["--columns", "g1=a,g2=b", "--shapes", "shear"]
    asked = dmreg("inspect", "a", *options)
    assert asked.returncode == 2
    assert "`where: [flags == 0]`" in asked.stderr
    facts = dmreg_json("inspect", "a", *options, "--where", "flags == 0", "--response", "0.5")
    assert (facts["n_galaxies"], facts["n_rows"], facts["calibration"]) == (1500, 1540, 0.5)


@pytest.mark.long
def test_a_loaded_model_reads_a_file_or_a_frame_as_its_run_did(write):
    frame = with_rows(in_shapes(mock(), "distortion", None)[0].assign(flags=0), flags=1, e1=-10.0)
    save(frame)
    skies = {"source": "catalogue", "path": "a", "halos": 1, "shapes": "distortion", "where": ["flags == 0"]}
    spec = {"kind": "lensing", "skies": skies, "lens": LENS, "method": {"steps": 1500}}
    result = run(write(json.dumps(spec)), quiet=True)
    assert any("Kept 1,500 of 1,540 rows" in note for note in result.answer.notes)
    assert promote(result.outcomes[0].run_id, "mock", "champion").version is not None
    model, mass = load_model("mock@champion"), pd.read_parquet(result.outcomes[0].tables["halos"])["m200c"].item()
    for data in ("a", frame):
        assert model.predict(data)["m200c"].item() == mass
    # Columns named as shear are not halved as the model's distortions were. Nor are they taken to saturate.
    shears = pd.DataFrame(read(shapes="distortion", where=["flags == 0"]).galaxies)
    assert model.predict(shears, {"where": ""})["m200c"].item() == pytest.approx(mass, rel=0.02)
    with pytest.raises(InputError, match="exactly -10"):
        model.predict(frame, {"where": ""})
    with pytest.raises(InputError, match="convention: east_north"):
        model.predict(frame.assign(e2=-frame["e2"]))


def test_predict_checks_the_unit_and_the_signs_of_a_sky_in_px():
    rng = np.random.default_rng(0)
    x, y = rng.uniform(0, 4200, (2, 600))
    offset = x - 1500 + 1j * (y - 2500)
    shape = -120 / np.maximum(abs(offset), 240) * np.exp(2j * np.angle(offset)) + rng.normal(0, 0.1, (600, 2)) @ [1, 1j]
    sky = pd.DataFrame({"x": x, "y": y, "e1": shape.real, "e2": shape.imag})
    spec = specs.load({"kind": "lensing", "method": {"type": "salimans", "steps": 600, "chains": 2, "extension": 1}})
    model = Model(spec.method, geometry_of(spec), with_defaults(priors_of(spec), False, False), "distance", 0)
    arcsec, flipped = sky.assign(x=x * 180 / 4200, y=y * 180 / 4200), sky.assign(e2=-sky["e2"])
    for frame, line in ((arcsec, "units: {x: arcsec, y: arcsec}"), (flipped, "convention: east_north")):
        with pytest.raises(InputError, match=line):
            predict(model, frame, {})
    for frame, params in (
        (sky, {}),
        (arcsec, {"units": "x=arcsec,y=arcsec"}),
        (arcsec.rename(columns={"x": "x [arcsec]", "y": "y (arcsec)"}), {}),
        (flipped, {"convention": "east_north"}),
    ):
        halos = predict(model, frame, params | {"halos": 1})["halos"]
        assert halos[["x", "y"]].to_numpy()[0] == pytest.approx([1500, 2500], abs=50)


@pytest.mark.shared_data
@pytest.mark.parametrize(
    ("name", "question", "settings", "kept"),
    [
        ("radians.fits", None, {}, 4000),
        ("distortion.fits", "shapes", {"shapes": "distortion"}, 4000),
        ("flag_minus10.fits", "exactly -10", {"where": ["flags == 0"]}, 3920),
        ("other_weight_name.fits", "recal_weight", {"columns": {"weight": "recal_weight"}}, 2404),
        ("metadetect.fits", "mdet_step == noshear", {"where": ["mdet_step == noshear"]}, 4000),
        ("two_tables.fits", "table: CHIP1", {"table": "CHIP2"}, 2459),
        ("ldac.fits", None, {}, 4000),
        ("nan_weight0.fits", None, {}, 3920),
        ("ra_and_RA.fits", None, {"columns": ["RA", "DEC", "g1", "g2"]}, 4000),
        *((name, None, {}, 300) for name in ("sexagesimal.csv", "small.csv.gz", "small.hdf5", "small.vot")),
        ("vector_column.fits", "shapes", {"shapes": "ellipticity"}, 300),
        ("hsc_names.csv", "shapes", {"shapes": "distortion"}, 300),
        ("vizier_units.tsv", "shapes", {"shapes": "shear"}, 40),
    ],
)
def test_the_shared_cases(name, question, settings, kept):
    if question:
        with pytest.raises(InputError, match=question):
            read(CASES / name)
    galaxies = read(CASES / name, **settings).galaxies
    assert len(galaxies["ra"]) == kept
    assert np.median(galaxies["ra"]) == pytest.approx(198.8 if "vizier" in name else 150, abs=0.4)


@pytest.mark.shared_data
def test_real_catalogues_are_asked_about_only_where_they_are_uncut():
    with pytest.raises(InputError, match="e2 is exactly 1 in 1,134 rows"):
        read(CASES / "abell2744_raw.fits")
    cuts = ["FLAGS == 0", "e2 != 1", "e1 >= -2", "e1 <= 2", "e2 >= -2", "e2 <= 2"]
    assert len(read(CASES / "abell2744_raw.fits", shapes="distortion", where=cuts).galaxies["ra"]) > 4000
    for path in (SHARED_DATA / "lensing" / "subaru").glob("shear_*.dat"):
        found = read(path, columns=["ra", "dec", "g1", "g2", "weight"])
        np.testing.assert_array_equal(pd.DataFrame(found.galaxies), np.loadtxt(path))
