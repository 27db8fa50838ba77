import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from astropy.coordinates import SkyCoord
from astropy.table import Table as FitsTable
from helpers import SHARED_DATA, dmreg, dmreg_json

from dmreg import specs
from dmreg.runners import run
from dmreg.store.formats.shear.catalogue import catalogue_of
from dmreg.store.formats.shear.settings import Settings
from dmreg.store.formats.table import read_table

WORLDS, SUBARU = SHARED_DATA / "lensing" / "dark_worlds", SHARED_DATA / "lensing" / "subaru"
TRUTH = WORLDS / "Training_halos.csv"
COLUMNS = ["ra", "dec", "g1", "g2", "weight"]


def spec_of(write, **fields):
    return write(json.dumps({"kind": "lensing", "validation": {"count": 1}} | fields, default=str))


def halos(result):
    return pd.read_parquet(result.outcomes[0].tables["halos"])


@pytest.mark.shared_data
def test_score_gives_the_competitions_numbers_and_refuses_missing_skies():
    for _, expected in pd.read_csv(WORLDS / "metric_cases" / "expected.csv").iterrows():
        found = dmreg_json("score", WORLDS / "metric_cases" / expected["file"], TRUTH)
        assert found == pytest.approx(expected.drop("file").to_dict(), abs=1e-9)
    pd.read_csv(WORLDS / "metric_cases" / "random.csv").iloc[1:].to_csv("short.csv", index=False)
    done = dmreg("score", "short.csv", TRUTH)
    assert (done.returncode, done.stderr) == (2, "short.csv is missing 1 of the 200 skies: Sky1.\n")


@pytest.mark.shared_data
@pytest.mark.long
def test_salimans_on_the_competitions_skies(write):
    skies = {"source": "dark_worlds", "path": WORLDS / "Train_Skies", "halo_counts": TRUTH, "truth": TRUTH}
    (outcome,) = run(spec_of(write, skies=skies, method={"type": "salimans"}, decision="metric"), quiet=True).outcomes
    assert outcome.metrics["F"] <= 630
    assert outcome.metrics["metric"] <= 0.70
    for table in ("submission", "halos"):
        scored = dmreg_json("score", outcome.tables[table], TRUTH)
        assert scored == pytest.approx({name: outcome.metrics[name] for name in scored})


@pytest.mark.shared_data
def test_predictions_do_not_depend_on_the_truth_even_with_fitted_priors(write):
    Path("skies").mkdir()
    for path in sorted((WORLDS / "Train_Skies").iterdir())[::20]:
        shutil.copyfile(path, Path("skies", path.name))
    pd.read_csv(TRUTH).iloc[:, :2].to_csv("counts.csv", index=False, sep=";")
    skies = {"source": "dark_worlds", "path": "skies", "halo_counts": "counts.csv"}
    spec = spec_of(write, skies=skies, method={"steps": 600}, fit={"priors": ["main_m200"]})
    blind, scored = run(spec, quiet=True), run(spec, [f"skies.truth={TRUTH}", f"skies.halo_counts={TRUTH}"], quiet=True)
    pd.testing.assert_frame_equal(halos(scored)[halos(blind).columns], halos(blind))
    assert "F" not in blind.outcomes[0].metrics
    assert "no truth" in blind.report.read_text()


@pytest.mark.long
def test_methods_beat_the_baselines(write):
    arms = {name: {"method": {"type": name}} for name in ("random", "gridded_signal", "pires", "murray")}
    result = run(spec_of(write, skies={"count": 24, "halos": [1, 2]}, arms=arms, repeats=5), quiet=True)
    assert result.comparisons["verdict"].tolist()[1:] == ["better", "better"]
    assert result.runs.groupby("arm")["F"].mean()["random"] == pytest.approx(1900, rel=0.2)


def test_the_data_may_choose_no_halo(write):
    result = run(
        spec_of(write, skies={"count": 3, "halos": [0], "counts_known": False}, method={"steps": 900}), quiet=True
    )
    assert halos(result).empty
    assert pd.read_parquet(result.outcomes[0].tables["skies"])["n_halos"].tolist() == [0] * 3


@pytest.mark.shared_data
def test_a_subaru_cluster_is_found_blind(write):
    known = pd.read_csv(SUBARU / "centres.csv").set_index("name").loc["sdss0851"]
    skies = {"source": "catalogue", "path": SUBARU / "shear_sdss0851.dat", "columns": COLUMNS, "halos": 1}
    spec = spec_of(write, skies=skies, method={"steps": 3000}, lens={"redshift": known["z"], "source_redshift": 1})
    result = run(spec, quiet=True)
    halo, profile = halos(result).iloc[0], pd.read_parquet(result.outcomes[0].tables["profile"])
    assert SkyCoord(halo["ra"], halo["dec"], unit="deg").separation(SkyCoord(*known[1:], unit="deg")).arcsec < 30
    assert 1e14 < halo["m200c_low"] < halo["m200c"] < halo["m200c_high"] < 2e15
    for residual in (profile["g_tangential"] - profile["g_model"], profile["g_cross"]):
        assert np.mean((residual / profile["error"]) ** 2) < 2.5
    with pytest.raises(specs.InputError, match="another sign convention"):
        run(spec, ["skies.convention=east_north"], quiet=True)


FRAME = pd.DataFrame(np.random.default_rng(0).random((30, 5)), columns=COLUMNS)


@pytest.mark.parametrize(
    ("save", "columns"),
    [
        (lambda: FRAME.to_csv("a", sep=" ", header=False, index=False), COLUMNS),
        (
            lambda: Path("a").write_text(
                "My catalogue of five words\n" + FRAME.to_csv(sep=" ", header=False, index=False)
            ),
            COLUMNS,
        ),
        (lambda: FRAME.to_csv("a", header=False), ["id", *COLUMNS]),
        (lambda: FRAME[COLUMNS[::-1]].rename(columns=str.upper).to_csv("a", sep=";", decimal=","), COLUMNS),
        (lambda: FRAME.rename(columns={"g1": "s1", "weight": "ivar"}).to_parquet("a"), {"g1": "S1", "weight": "ivar"}),
        (lambda: FitsTable.from_pandas(FRAME).write("a", format="fits"), None),
    ],
)
def test_a_catalogue_reads_the_same_however_it_is_saved(save, columns):
    save()
    catalogue = catalogue_of(read_table(Path("a")), Settings(columns=columns, shapes="shear"))
    pd.testing.assert_frame_equal(pd.DataFrame(catalogue.galaxies), FRAME, check_exact=True)


def test_inspect_counts_galaxies():
    FRAME.to_csv("a", index=False)
    assert dmreg_json("inspect", "a")["n_galaxies"] == 30


@pytest.mark.parametrize(
    ("column", "value", "expected"), [("dec", 91, "dec is beyond"), ("weight", -1, "negative"), ("g2", 99, "above 5")]
)
def test_bad_rows_are_named(column, value, expected):
    FRAME.assign(**{column: FRAME[column].mask(FRAME.index == 3, value)}).to_csv("a", index=False)
    with pytest.raises(specs.InputError, match=f"{expected}.* in line 5"):
        catalogue_of(read_table(Path("a")), Settings())


def test_a_distribution_replaces_the_one_before_it(write):
    spec = spec_of(
        write,
        method={"type": "salimans"},
        arms={"a": {"priors.main_mass": {"fixed": 9}}},
        priors={"main_mass": {"uniform": [1, 2]}},
    )
    assert specs.expand(specs.load(spec))[0].spec.priors.main_mass.model_dump() == {"fixed": 9}


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"priors": {"noise": {"fixed": 1, "uniform": [1, 2]}}}, "exactly one of"),
        ({"priors": {"main_m200": {"log_uniform": [40, 180]}}}, "must lie within"),
        ({"priors": {"noise": {"normal": [0.2, 0.1]}}}, "must lie within"),
        ({"lens": {"redshift": 2}}, "beyond lens.redshift"),
        ({"method": {"type": "pires"}, "skies": {"counts_known": False}}, "cannot choose"),
        ({"fit": {"priors": ["main_mass"]}}, "no prior main_mass"),
        ({"arms": {"a": {"priors.sub_mass": {"fixed": 3}}}}, "changes nothing"),
    ],
)
def test_refusals_name_the_cause(write, fields, expected):
    with pytest.raises(specs.SpecError, match=expected):
        specs.load(spec_of(write, **fields))


def test_planning_imports_nothing_heavy(write):
    Path("a").touch()
    for fields in ({"fit": {"priors": ["noise"]}}, {"skies": {"source": "catalogue", "path": "a"}}):
        script = (
            "import sys; from dmreg import specs; from dmreg.runners.lensing.kind import plan\n"
            "plan(specs.load(sys.argv[1]), 0); print('numpy' in sys.modules)"
        )
        assert subprocess.check_output([sys.executable, "-c", script, spec_of(write, **fields)], text=True) == "False\n"
