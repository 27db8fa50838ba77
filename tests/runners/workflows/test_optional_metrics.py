"""Metrics that only some arms have, and further verdicts, through every command."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from reports import LAPTOP, PHONE, needs_chromium, opened, visible_verdicts

from dmreg.runners import compare, export, promote, run, runs, show, study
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


@pytest.mark.long
def test_a_metric_that_an_arm_lacks_is_blank(result):
    export("t", "out")
    table = pd.read_csv("out/answer.csv").set_index("arm")
    assert table["completeness"].isna().tolist() == [True, False, False]
    assert table["mass_scatter"].isna().tolist() == [True, False, True]
    assert table["no_skill_completeness"].isna().all()
    assert table["no_skill_box_chi2"].notna().all()
    assert list(table).index("mass_scatter") < list(table).index("verdict")
    assert runs().groupby("arm")["mass_scatter"].count().to_dict() == {"field": 0, "fof": 3, "cnn": 0}
    rows = [line for line in Path("out/answer.tex").read_text().splitlines() if line.startswith("{field}")]
    assert [(row.count("&"), row.count("{}")) for row in rows] == [(3, 1), (5, 3)]


@pytest.mark.long
def test_further_verdicts_are_shown_exported_and_compared(result):
    further = result.further_comparisons
    assert further["against_no_skill"].tolist() == [True] * 3 + [False] * 5
    assert len(result.comparisons) == 2
    assert show("t").as_json()["further_comparisons"] == result.as_json()["further_comparisons"]
    export("t", "out")
    columns = ["arm", "baseline", "difference", "low", "high", "verdict"]
    pd.testing.assert_frame_equal(pd.read_csv("out/further_verdicts.csv")[columns], further[columns])
    assert Path("out/further_verdicts.tex").read_text().count("{the prior}") == 3

    of_runs = compare(["t/fof", "t/cnn"]).as_json()["further_comparisons"]
    assert [one["metric"] for one in of_runs] == ["box_chi2"] * 3 + ["completeness", "purity"]
    assert of_runs[3]["difference"] == further.set_index("metric").loc["completeness", "difference"]
    other = run(SPEC | {"compare": {"metric": "completeness"}}, quiet=True)
    changes = compare([result.answer_id, other.answer_id]).as_json()["further_verdicts"]
    assert [change["metric"] for change in changes if None in change["comparisons"]] == ["completeness"]


@pytest.mark.long
@needs_chromium
@pytest.mark.parametrize("width", [PHONE, LAPTOP])
def test_every_verdict_of_the_report_is_in_sight(recorded, width):
    result = recorded[0]
    with opened(result.report, width) as page:
        assert visible_verdicts(page) == ["baseline", "better", "better"]
        assert visible_verdicts(page, "further") == [one.verdict for one in result.answer.further]


@pytest.mark.long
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
