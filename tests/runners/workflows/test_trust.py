"""Nothing passes unchecked: `compare`, `promote` and `reproduce` where a judgement could go wrong."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import SUPPORT, client, dmreg, mlflow_runs

from dmreg.runners import compare, promote, reproduce, roll_back, run, study
from dmreg.specs.errors import RunError

PIKAN = "kind: pikan\ntime: {end: 2}\nchunks: {count: 2}\nreference: {sheets: 512}\n"
SIX = "kind: uneven\nname: t\nrepeats: 6\narms: {base: {}, cand: {shrink: 0.95}}\n"


@pytest.fixture(autouse=True)
def models_load_in_new_processes(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(SUPPORT))


def unpassed(promotion):
    return {gate.name: gate.finding for gate in promotion.gates if not gate.passed}


def holder():
    return int(client().get_model_version_by_alias("m", "champion").version)


def run_id(name):
    return next(record.info.run_id for record in mlflow_runs() if record.info.run_name == name)


def test_a_bad_seed_cannot_hide_behind_its_siblings(write):
    result = run(
        write("kind: uneven\nname: t\nrepeats: 3\narms: {base: {}, cand: {shrink: 0.99, by_seed: {'1': 0.3}}}"),
        quiet=True,
    )
    assert result.comparisons["verdict"].tolist() == ["inconclusive"]
    assert promote("t/base", "m").version == 1
    assert list(unpassed(promote("t/cand/1", "m"))) == ["not worse"]
    assert promote("t/cand/2", "m").version == 2


@pytest.mark.long
def test_errors_on_other_test_data_pass_no_gate(write):
    run(write(PIKAN), ["name=full"], quiet=True)
    run(write(PIKAN), ["name=easy", "time.end=1.1"], quiet=True)
    assert promote("full", "m").version == 1
    assert "test data differ" in unpassed(promote("easy", "m"))["not worse"]
    assert holder() == 1
    assert promote("easy", "m", force=True).forced


@pytest.mark.parametrize("fate", ["failed", "was deleted"])
def test_a_missing_repeat_is_named_and_gives_no_verdict(write, fate):
    if fate == "failed":
        with pytest.raises(RunError) as failure:
            run(write(SIX), ["arms.cand.by_seed={'3': -1, '5': -1}"], quiet=True)
        assert "t/cand/3 failed, t/cand/5 failed" in " ".join(failure.value.result.as_json()["notes"])
    else:
        run(write(SIX), quiet=True)
        for name in ("t/cand/3", "t/cand/5"):
            client().delete_run(run_id(name))
    named = f"t/cand/3 {fate}, t/cand/5 {fate}"
    for names in (["t/base", "t/cand"], ["t/cand", "t/base"]):
        (comparison,) = compare(names).as_json()["comparisons"]
        assert (comparison["verdict"], comparison["difference"], named in comparison["note"]) == (None, None, True)
    assert promote("t/base", "m").version == 1
    assert named in unpassed(promote("t/cand", "m"))["repeats"]


def test_a_repeat_that_never_began_is_missing(write, monkeypatch):
    run(write(SIX), ["repeats=3"], quiet=True)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("toy_kind.fit", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        run(write(SIX), quiet=True)
    (comparison,) = compare(["t/base", "t/cand"]).as_json()["comparisons"]
    assert "t/base/3 was stopped, seed 4 of t/base has no run" in comparison["note"]
    run(write(SIX), ["repeats=3"], quiet=True)
    assert compare(["t/base", "t/cand"]).as_json()["comparisons"][0]["verdict"] is not None


def test_compare_scores_the_run_that_was_named(write):
    base = run(write("kind: uneven\nname: base"), quiet=True).runs["mse"]
    cand = run(write("kind: uneven\nname: cand\nrepeats: 3\nshrink: 0.9\nby_seed: {'2': 0.5}"), quiet=True).runs["mse"]
    (comparison,) = compare(["base", "cand/2"]).as_json()["comparisons"]
    assert comparison["difference"] == pytest.approx(cand[2] - base[0])


def test_one_test_sky_cannot_show_skill(write):
    spec = write(
        "kind: lensing\nname: sky\nrepeats: 6\nskies: {count: 1, seed: 1}\nvalidation.count: 2\nmethod.type: random"
    )
    runs = run(spec, quiet=True).runs
    lucky = runs[runs["F"] < runs["no_skill_F"]]
    assert list(unpassed(promote(lucky["run_id"].iloc[0], "m"))) == ["skill"]


def test_reproduce_compares_a_real_clusters_tables(write):
    rng = np.random.default_rng(0)
    x, y = rng.uniform(-0.05, 0.05, (2, 600))
    shear = -0.004 * np.exp(2j * np.arctan2(y, x)) / np.maximum(np.hypot(x, y), 0.01) + rng.normal(0, 0.05, 600)
    galaxies = pd.DataFrame({"ra": 150 - x, "dec": y, "g1": shear.real, "g2": shear.imag})
    for name in ("cluster.csv", "renamed.csv"):
        galaxies.to_csv(name, index=False)
    skies = "skies: {source: catalogue, path: cluster.csv, halos: 1}\nlens: {redshift: 0.3, source_redshift: 1}"
    run(write(f"kind: lensing\nname: c\n{skies}\nmethod: {{steps: 500, extension: 1}}"), quiet=True)
    assert reproduce("c", ["skies.path=renamed.csv"], quiet=True).agrees
    galaxies.assign(g1=galaxies["g1"] / 2, g2=galaxies["g2"] / 2).to_csv("cluster.csv", index=False)
    result = reproduce("c", quiet=True)
    assert not result.agrees
    assert "m200c" in result.as_json()["tables"]["halos"]["finding"]


def test_reproduce_notices_a_table_that_changed_under_equal_metrics(write, monkeypatch):
    run(write("kind: toy\nname: t"), quiet=True)
    assign = pd.DataFrame.assign
    monkeypatch.setattr(pd.DataFrame, "assign", lambda self, **new: assign(self, **new | {"tiny": 1.359e-12}))
    result = reproduce("t", quiet=True)
    assert all(metric.agrees for metric in result.metrics.values())
    assert not result.agrees


def test_an_answer_says_that_its_intervals_hold_together(write):
    spec = write("kind: toy\nrepeats: 3\narms: {a: {}, b: {shrink: 0.9}, c: {shrink: 0.8}}")
    done = dmreg("run", spec, "--json")
    assert "The 2 intervals of Δ hold together at 95%" in done.stderr
    together = json.loads(done.stdout)["comparisons"][0]
    alone = run(spec, ["arms.c=null"], quiet=True).comparisons.iloc[0]
    assert together["low"] < alone["low"] < alone["high"] < together["high"]


def test_a_collapsed_repeat_is_named(write):
    spec = write("kind: uneven\nname: t\nrepeats: 3\narms: {a: {}, b: {by_seed: {'1': 0}}}")
    expected = ["The validation data do not show skill: t/b/1."]
    assert run(spec, quiet=True).as_json()["notes"] == expected
    assert expected[0] in compare(["t/a", "t/b"]).as_json()["notes"]


def test_a_colleagues_run_takes_your_thresholds(write, home, monkeypatch):
    client()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{home}/mlflow/mlflow.db")
    run(write("kind: toy\nname: t"), home="theirs", quiet=True)
    run(write("kind: toy\nname: t\nthresholds: {mse: 0.01}"), home="mine", quiet=True)
    assert list(unpassed(promote("t", "m", home="mine"))) == ["threshold"]


def test_a_trial_too_large_for_memory_fails_at_once(write):
    space = "search: {trials: 2, space: {memory: {choices: [0, 1.0e+18]}}}"
    trials = study(write(f"kind: uneven\n{space}"), quiet=True).trials.set_index("memory")
    assert trials["state"].to_dict() == {0: "COMPLETE", 1e18: "FAIL"}
    assert "of memory" in trials.loc[1e18, "error"]


@pytest.mark.long
def test_each_rollback_goes_further_back(write):
    run_ids = run(write("kind: toy\nrepeats: 3"), quiet=True).runs["run_id"]
    for number in (0, 1, 2, 1):
        promote(run_ids[number], "m")
    assert [roll_back("m").version for _ in range(3)] == [3, 2, 1]
    with pytest.raises(RunError, match="no version before"):
        roll_back("m")
    assert holder() == 1
    assert not Path("mlruns").exists()
