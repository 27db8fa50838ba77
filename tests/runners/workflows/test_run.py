import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from helpers import SUPPORT, dmreg, mlflow_runs

from dmreg import specs
from dmreg.runners import run

ARMS = "kind: toy\nrepeats: 3\narms: {full: {}, same: {shrink: 0.999}, half: {shrink: 0.5}, louder: {noise: 1}}\n"


def test_the_toy_kind_is_small():
    assert len((SUPPORT / "toy_kind.py").read_text().splitlines()) < 60


def test_a_kind_gets_verdicts_from_its_rows_alone(write):
    result = run(specs.load(write(ARMS)), quiet=True)
    comparisons = result.comparisons.set_index("arm")
    assert comparisons["verdict"].dropna().to_dict() == {"same": "equivalent", "half": "worse"}
    assert "test data differ" in comparisons.loc["louder", "note"]
    mse = result.runs.groupby("arm")["mse"].mean()
    assert mse["full"] == pytest.approx(0.25, rel=0.25)
    assert comparisons.loc["half", "difference"] == pytest.approx(mse["half"] - mse["full"])
    # Half the slope of 2 leaves an error of x, whose variance is 1.
    assert comparisons.loc["half", "low"] < 1 < comparisons.loc["half", "high"]


def test_one_seed_gives_no_verdict_but_no_skill(write):
    spec = write("kind: toy\narms: {none: {shrink: 0}, full: {}, blind: {shrink: 0, seed: 5}}")
    comparisons = run(spec, quiet=True).comparisons
    assert comparisons["verdict"].tolist() == ["inconclusive", "no_skill"]
    assert comparisons["low"].isna().all()


def test_a_repeat_computes_and_records_nothing_and_a_lost_entry_is_recomputed(write, home):
    spec = write("kind: toy\nrepeats: 2\ngrid: {noise: [0.1, 0.2]}")
    first, entries = run(spec, quiet=True).runs, {path: path.stat().st_ctime_ns for path in home.glob("cache/*")}
    second = run(spec, quiet=True).runs
    assert not first["cached"].any()
    assert second["cached"].all()
    assert {path: path.stat().st_ctime_ns for path in home.glob("cache/*")} == entries

    Path(first["tables"][0]["line"]).write_bytes(b"damaged")
    shutil.rmtree(home / "records")
    third = run(spec, quiet=True).runs
    assert third["cached"].tolist() == [False, True, True, True]
    assert len(pd.read_parquet(third["tables"][0]["line"])) == 300
    for again in (second, third):
        pd.testing.assert_frame_equal(again.drop(columns="cached"), first.drop(columns="cached"))
    assert len(mlflow_runs()) == 4


def test_one_arms_failure_is_recorded_and_does_not_stop_the_others(write):
    spec = write("kind: toy\nrepeats: 2\narms: {full: {}, broken: {shrink: -1}, half: {shrink: 0.5}}")
    for _ in range(2):
        done = dmreg("run", spec, "--json")
        assert done.returncode == 1
        assert "ZeroDivisionError" in done.stderr
        assert "Traceback" not in done.stderr
        assert [comparison["arm"] for comparison in json.loads(done.stdout)["comparisons"]] == ["half"]
        assert sorted(record.info.status for record in mlflow_runs()) == ["FAILED"] * 2 + ["FINISHED"] * 4
    failed = next(record for record in mlflow_runs() if record.info.status == "FAILED")
    assert failed.data.tags["dmreg.error"] == "ZeroDivisionError: division by zero"
    assert "toy_kind.py" in Path(failed.info.artifact_uri.removeprefix("file://"), "traceback.txt").read_text()


def test_users_text_stays_text(write, home):
    name, arm = "../../it's <script>alert(1)</script>", "[red]$\\frac$<b>"
    spec = {"kind": "toy", "name": name, "description": "{{ 7 * 7 }}", "repeats": 2, "arms": {"_a": {}, arm: {}}}
    done = dmreg("run", write(json.dumps(spec)))
    assert done.returncode == 0, done.stderr
    assert arm in done.stdout
    page = next(home.glob("reports/*.html")).read_text()
    assert "<script>" not in page
    assert "<b>" not in page
    assert "{{ 7 * 7 }}" in page
