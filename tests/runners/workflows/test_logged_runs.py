import json
import shutil
from pathlib import Path

import matplotlib
import pandas as pd
import pytest
from helpers import SUPPORT, client, dmreg, dmreg_json, mlflow_runs

from dmreg.registry import load_model
from dmreg.runners import answers, compare, export, promote, reproduce, roll_back, run
from dmreg.runners.pipeline.tables import write_csv
from dmreg.runners.workflows.gc import collect_garbage
from dmreg.runners.workflows.run import RunFailed
from dmreg.specs import InputError
from dmreg.specs.errors import RunError
from dmreg.store.home import Home

ARMS = "kind: toy\nname: t\nrepeats: 3\narms: {good: {}, poor: {shrink: 0.5}, blind: {shrink: 0}, loud: {noise: 1}}\n"
X = pd.DataFrame({"x": [1.0]})


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recorded")
    (folder / "spec.yaml").write_text(ARMS)
    run(folder / "spec.yaml", home=folder / "home", quiet=True)
    return folder


@pytest.fixture(autouse=True)
def copied(recorded, tmp_path, monkeypatch):
    shutil.copytree(recorded, tmp_path, dirs_exist_ok=True)
    monkeypatch.setenv("PYTHONPATH", str(SUPPORT))


def failed(promotion):
    return [gate.name for gate in promotion.gates if not gate.passed]


def slope(reference="m@champion"):
    return round(load_model(reference).predict(X)["y"][0])


def test_runs_are_listed_filtered_and_sorted():
    listed = dmreg_json("runs", "t", "--sort", "mse", "--descending", "--filter", "metrics.mse < 3", "--limit", 4)[
        "runs"
    ]
    assert [row["arm"] for row in listed][:3] == ["poor"] * 3
    assert [row["metrics"]["mse"] for row in listed] == sorted((row["metrics"]["mse"] for row in listed), reverse=True)
    assert dmreg("runs", "--arm", "it's", "--kind", "toy").stdout == "There are no such runs.\n"
    assert dmreg("runs", "--filter", "nonsense").returncode == 2


def test_compare_names_the_differences_and_judges_with_siblings():
    good = next(record.info.run_id for record in mlflow_runs() if record.info.run_name == "t/good")
    result = compare([good[:12], "t/poor", "t/loud/1"])
    assert result.differences["shrink"] == ["1.0", "0.5", "1.0"]
    assert set(result.differences) == {"arm", "shrink", "noise", "seed"}
    poor, loud = result.as_json()["comparisons"]
    own = run("spec.yaml", ["arms.blind=null"], quiet=True).comparisons.iloc[0]
    assert (poor["verdict"], poor["low"], loud["verdict"]) == ("worse", pytest.approx(own["low"]), None)
    assert "worse" in dmreg("compare", good, "t/poor").stdout
    for names, expected in ((["t/good", "nobody"], "No run has"), (["t/good", good], "different runs")):
        with pytest.raises(InputError, match=expected):
            compare(names)


def test_a_name_that_fits_two_runs_is_refused_if_no_answer_decides():
    run("spec.yaml", ["noise=0.4", "arms.loud=null", "repeats=1"], quiet=True)
    for answer in answers():
        client().delete_run(answer.mlflow_id)
    with pytest.raises(InputError, match="fits several runs"):
        reproduce("t/good")


def test_reproduce_ignores_the_cache_and_reports_changes(tmp_path, home):
    before = sorted(home.glob("cache/*")), len(mlflow_runs())
    result = reproduce("t/poor/2", quiet=True)
    assert result.agrees
    assert not any(result.changes.values())
    assert (sorted(home.glob("cache/*")), len(mlflow_runs())) == before
    edited = shutil.copytree(SUPPORT, tmp_path / "edited") / "toy_kind.py"
    edited.write_text(edited.read_text().replace("200", "100"))
    done = dmreg("reproduce", "t/poor/2", "--json", PYTHONPATH=str(edited.parent))
    found = json.loads(done.stdout)
    assert (done.returncode, found["metrics"]["mse"]["agrees"], found["metrics"]["terms"]["agrees"]) == (1, False, True)
    assert "the stage toy_kind:fit" in found["changes"]["code"]


def test_gates_force_and_rollback():
    assert failed(promote("t/blind", "m")) == ["skill"]
    assert not client().search_registered_models()
    assert promote("t/good", "m").version == 1
    done = dmreg("promote", "t/poor", "--name", "m")
    assert (done.returncode, slope()) == (1, 2)
    assert "FAIL  not worse" in done.stdout
    assert "cannot be compared" in promote("t/loud", "m").gates[-1].finding
    assert len(client().search_model_versions()) == 1

    assert promote("t/poor", "m", force=True).version == 2
    assert [(row["aliases"], row["forced"]) for row in dmreg_json("models")["models"]] == [
        ([], False),
        (["champion"], True),
    ]
    assert (slope(), slope("m/1")) == (1, 2)
    assert "Forced past" in load_model("m").card
    assert (roll_back("m").version, slope()) == (1, 2)
    with pytest.raises(RunError, match="no version before"):
        roll_back("m")


def test_thresholds_follow_the_spec_without_a_new_run():
    run("spec.yaml", ["thresholds.mse=0.01"], quiet=True)
    assert len(mlflow_runs()) == 12
    assert failed(promote("t/good", "m")) == ["threshold"]


def test_no_force_promotes_an_unfinished_or_broken_model(home):
    with pytest.raises(RunFailed):
        run("spec.yaml", ["arms=null", "repeats=1", "shrink=-1"], quiet=True)
    assert failed(promote("t", "m", force=True)) == ["finished"]
    weights = sorted(home.glob("mlflow/artifacts/*/models/*/artifacts/artifacts/fit/slope.npy"), key=Path.read_bytes)
    for path in weights[1:]:
        shutil.copyfile(weights[0], path)
    assert failed(promote("t/good", "m", force=True)) == ["reproduces"]
    for checksums in home.glob("mlflow/artifacts/*/models/*/artifacts/files.json"):
        checksums.unlink()
    gate = promote("t/good", "m", force=True).gates[-1]
    assert (gate.name, gate.outcome) == ("reproduces", "failed")
    assert not client().search_registered_models()


@pytest.mark.parametrize(("name", "alias"), [("a/b", "ok"), ("m", "latest"), ("m", "v1"), ("m", "a.b"), ("a'", "ok")])
def test_names_that_mlflow_cannot_load_are_refused(name, alias):
    with pytest.raises(InputError, match="cannot be"):
        promote("t/good", name, alias)


def test_gc_keeps_what_runs_use_and_never_breaks_a_model(home):
    promote("t/good", "m")
    assert not collect_garbage(Home()).removed
    for record in mlflow_runs():
        if record.data.tags["arm"] == "loud":
            client().delete_run(record.info.run_id)
    with Home().cache_folder.in_use():
        assert collect_garbage(Home(), everything=True).is_busy
    before = dmreg_json("cache", "ls")["bytes"]
    freed = dmreg_json("cache", "gc")["bytes"]
    assert 0 < freed == before - dmreg_json("cache", "ls")["bytes"]
    assert run("spec.yaml", ["arms.loud=null"], quiet=True).runs["cached"].all()

    collect_garbage(Home(), everything=True)
    assert not list(home.glob("cache/*"))
    assert slope() == 2
    assert compare(["t/good", "t/poor"]).answer.comparisons[0].verdict == "worse"
    assert pd.read_csv(export("t/good", "out")[0])["tiny"][0] == 1.358e-12


def test_export_draws_in_the_users_style(write):
    run(write("kind: pikan\ntime: {end: 1.5}\nchunks: {count: 2}\nreference: {sheets: 512}", "p.yaml"), quiet=True)
    with matplotlib.rc_context({"font.family": "DejaVu Serif"}):
        files = export("p", "out")
    figures = [path for path in files if path.suffix == ".pdf"]
    assert len(figures) == 5
    assert all(b"DejaVuSerif" in path.read_bytes() and path.with_suffix(".csv") in files for path in figures)


def test_text_in_a_csv_is_no_formula():
    write_csv(pd.DataFrame({"=a": ["=1+1", "plain"], "n": [-1.5, 2]}), Path("t.csv"))
    assert Path("t.csv").read_text() == "'=a,n\n'=1+1,-1.5\nplain,2.0\n"
