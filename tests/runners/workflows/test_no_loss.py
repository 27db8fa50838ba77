"""No command replaces a user's file, and lost files of a run are restored or named."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from helpers import SUPPORT, client, dmreg, mlflow_runs

from dmreg.registry import load_model
from dmreg.runners import compare, export, promote, reproduce, run, study
from dmreg.specs import InputError
from dmreg.specs.errors import RunError

TOY = "kind: toy\nname: t\nrepeats: 2\n"
X = pd.DataFrame({"x": [1.0]})


@pytest.fixture(autouse=True)
def models_load_in_new_processes(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(SUPPORT))


def test_export_never_replaces_an_input(write):
    sky = "x,y,e1,e2\n" + "".join(f"{n * 97 % 4200},{n * 41},0.1,0\n" for n in range(100))
    write(sky, "galaxies.csv"), write("SkyId,numberHalos\ngalaxies,1\n", "counts.csv")
    skies = "skies: {source: dark_worlds, path: galaxies.csv, halo_counts: counts.csv}\nvalidation.count: 1"
    run(write(f"kind: lensing\nname: c\n{skies}\nmethod.type: gridded_signal"), quiet=True)
    done = dmreg("export", "c", "--out", ".")
    assert (done.returncode, Path("galaxies.csv").read_text()) == (2, sky)
    Path("galaxies.csv").write_text(sky + "1,1,0,0\n")
    with pytest.raises(InputError, match=r"an input, galaxies\.csv"):
        export("c", ".", force=True)
    assert not list(Path().glob("*.pdf")) + list(Path().glob(".dmreg-*"))


def test_export_replaces_only_its_own_files_unless_forced(write):
    run(write(TOY), quiet=True)
    for name in ("t", "t/1", "t"):
        assert Path("out/line.csv") in export(name, "out")
    moved = Path("out").rename("moved") / "line.csv"
    export("t/1", "moved")
    moved.write_text("my notes")
    with pytest.raises(InputError, match="--force"):
        export("t", "moved")
    assert moved.read_text() == "my notes"
    assert dmreg("export", "t", "--out", "moved", "--force").returncode == 0
    assert len(pd.read_csv(moved)) == 300
    with pytest.raises(InputError, match="a file is in its way"):
        export("t", moved)


def test_predict_replaces_only_its_own_files_and_never_its_input(write):
    promote(run(write(TOY), quiet=True).outcomes[0].run_id, "m")
    model, mine = load_model("m"), write("mine", "out/line.parquet")
    with pytest.raises(InputError, match="--force"):
        model.write_tables(X, "out")
    assert mine.read_text() == "mine"
    model.write_tables(X, "out", force=True)
    model.write_tables(X + 1, "out")
    (X + 2).to_parquet(mine)
    with pytest.raises(InputError, match="an input"):
        model.write_tables(mine, "out", force=True)
    assert pd.read_parquet(mine).equals(X + 2)


def test_a_study_keeps_an_edited_best_spec(write):
    spec = write("kind: toy\nsearch: {trials: 1, space: {shrink: {low: 0.8, high: 1.2}}}")
    best = study(spec, quiet=True).best_spec
    best.write_text("my edit")
    study(spec, trials=2, quiet=True)
    assert sorted(path.read_text()[:7] for path in best.parent.glob("*.yaml")) == ["kind: t", "my edit"]


def delete_artifacts(home):
    shutil.rmtree(home / "mlflow" / "artifacts")


def cut(pattern):
    def damage(home):
        for path in home.glob(f"mlflow/artifacts/**/{pattern}"):
            path.write_bytes(path.read_bytes()[:100])

    return damage


@pytest.mark.parametrize("damage", [delete_artifacts, cut("*.[pn]*[ty]")], ids=["deleted", "cut"])
def test_lost_files_are_named_and_then_restored_in_place(write, home, damage):
    run_ids = run(write(TOY), quiet=True).runs["run_id"].tolist()
    promote("t", "m")
    expected = load_model("m").predict(X)
    damage(home)
    for command in (
        lambda: compare(run_ids),
        lambda: export("t", "out"),
        lambda: reproduce("t"),
        lambda: load_model("m"),
    ):
        with pytest.raises(RunError, match=r"missing or damaged.*`dmreg run` of its spec restores"):
            command()
    assert promote("t/1", "m", force=True).version is None
    assert run(write(TOY), quiet=True).runs["run_id"].tolist() == run_ids
    assert compare(run_ids).as_json()["comparisons"][0]["difference"] is not None
    assert load_model("m").predict(X).equals(expected)


def test_a_deleted_model_is_logged_again(write):
    run(write(TOY), quiet=True)
    for record in mlflow_runs():
        client().delete_logged_model(record.outputs.model_outputs[0].model_id)
    assert promote("t", "m", force=True).version is None
    run(write(TOY), quiet=True)
    assert promote("t", "m").version == 1


def test_files_are_not_restored_from_a_computation_that_gives_other_numbers(write, home):
    first = run(write(TOY), quiet=True).outcomes[0]
    client().log_metric(first.run_id, "mse", 7, step=1)
    delete_artifacts(home)
    with pytest.raises(RunError, match="cannot be restored"):
        run(write(TOY), quiet=True)
