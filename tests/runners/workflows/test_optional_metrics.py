"""Metrics that only some arms have, and further verdicts, through every command."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from dmreg.runners import export, promote, run, runs, study
from dmreg.specs import InputError

ARMS = {"field": {"shrink": 0.8}, "fof": {"finds": 0.6}, "cnn": {"finds": 0.95, "large": False}}
SPEC = {"kind": "sampled", "name": "t", "repeats": 3, "arms": ARMS}


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    home = tmp_path_factory.mktemp("recorded") / "home"
    return run(SPEC, home=home, quiet=True), home


@pytest.fixture
def result(recorded, home):
    shutil.copytree(recorded[1], home)
    return recorded[0]


def test_a_metric_that_an_arm_lacks_is_blank(result):
    export("t", "out")
    table = pd.read_csv("out/answer.csv").set_index("arm")
    assert table["completeness"].isna().tolist() == [True, False, False]
    assert table["mass_scatter"].isna().tolist() == [True, False, True]
    assert table["no_skill_completeness"].isna().all()
    assert table["no_skill_box_chi2"].notna().all()
    assert list(table).index("mass_scatter") < list(table).index("verdict")
    assert runs().groupby("arm")["mass_scatter"].count().to_dict() == {"field": 0, "fof": 3, "cnn": 0}
    assert Path("out/answer.tex").exists()


def test_a_model_is_promoted_by_a_metric_that_the_prior_lacks(result, monkeypatch):
    monkeypatch.setattr("dmreg.runners.workflows.promote.soundness", lambda reader, run: [])
    assert promote("t/field", "m").version == 1
    run(SPEC | {"compare": {"metric": "completeness"}}, quiet=True)
    (stopped,) = [gate for gate in promote("t/fof", "m").gates if not gate.passed]
    assert stopped.outcome == "unchecked"
    assert "no completeness for t/field" in stopped.finding
    assert [promote(name, "catalogue").version for name in ("t/fof", "t/cnn", "t/fof/1")] == [1, 2, None]


def test_a_study_on_a_metric_that_the_model_does_not_give_is_refused_at_once(home):
    search = {"objective": ["purity"], "trials": 2, "space": {"shrink": {"low": 0.5, "high": 1}}}
    with pytest.raises(InputError, match=r"purity, which this model does not give.*mse, r2, box_chi2\.$"):
        study({"kind": "sampled", "search": search}, quiet=True)
    assert not list(home.glob("cache/*/slope.npy"))
    search["space"] = {"finds": {"choices": [0, 0.5]}}
    trials = study({"kind": "sampled", "search": search}, quiet=True).trials.set_index("finds")
    assert trials.loc[0, "error"] == "Its model gives no purity."
    assert trials.loc[0.5, "state"] == "COMPLETE"
