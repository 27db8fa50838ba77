import json
import shutil
import signal
import sqlite3
import subprocess
import sys
from pathlib import Path

import mlflow
import pandas as pd
import pytest
from helpers import SUPPORT, client, dmreg, dmreg_json, finish, free_port, mlflow_runs, start, wait_for

from dmreg.runners import run

TOY = "kind: toy\nname: line\n"


def curve(run_id):
    return [(point.step, point.value) for point in client().get_metric_history(run_id, "loss")]


def download(run_id, name, home=None):
    return Path(client(home).download_artifacts(run_id, name, "."))


def test_a_run_holds_its_whole_record(write):
    outcome = run(write(TOY), ["seed=4"], quiet=True).outcomes[0]
    record = client().get_run(outcome.run_id)
    assert record.data.params == {"arm": "default", "kind": "toy", "seed": "4", "noise": "0.5", "shrink": "1.0"}
    assert record.data.metrics == outcome.metrics | {"loss": 1 / 3}
    assert record.info.run_name == "line"
    assert curve(outcome.run_id) == [(1, 1), (2, 1 / 2), (3, 1 / 3)]
    assert json.loads(record.data.tags["mlflow.loggedArtifacts"]) == [{"path": "tables/line.json", "type": "table"}]
    shown = json.loads(download(outcome.run_id, "tables/line.json").read_text())
    exact = pd.read_parquet(download(outcome.run_id, "tables/line.parquet"))
    rounded = pd.DataFrame(shown["data"], columns=shown["columns"]).astype(float)
    pd.testing.assert_frame_equal(rounded, exact, rtol=1e-4, atol=0)
    assert exact["tiny"][0] == 1.358e-12
    provenance = json.loads(download(outcome.run_id, "provenance.json").read_text())
    assert provenance["packages"]["mlflow"] == mlflow.__version__
    assert provenance["source_sha256"] == record.data.tags["dmreg.source_sha256"]
    again = run(download(outcome.run_id, "spec.yaml"), quiet=True).outcomes[0]
    assert (again.cached, again.run_id) == (True, outcome.run_id)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
@pytest.mark.long
def test_a_killed_run_is_closed_and_then_continued(write, how):
    spec = write(TOY)
    process = start("run", spec, TOY_STALL="1")
    try:
        (live,) = wait_for(lambda: [record for record in mlflow_runs() if "loss" in record.data.metrics])
        other = dmreg_json("run", spec, "--set", "seed=1")["runs"][0]
        assert client().get_run(live.info.run_id).info.status == "RUNNING"
    finally:
        process.send_signal(how)
    assert "Traceback" not in finish(process).stderr
    run(spec, ["seed=1"], quiet=True)
    assert client().get_run(live.info.run_id).info.status == "KILLED"

    assert run(spec, quiet=True).outcomes[0].run_id == live.info.run_id
    assert {record.info.run_id: record.info.status for record in mlflow_runs()} == dict.fromkeys(
        [live.info.run_id, other["run_id"]], "FINISHED"
    )
    assert curve(live.info.run_id) == [(1, 1), (2, 1 / 2), (3, 1 / 3)]


@pytest.mark.parametrize("step", ["finalize_logged_model", "log_outputs", "set_terminated"])
def test_a_retry_ends_with_one_whole_model(write, monkeypatch, step):
    spec = write(TOY)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(mlflow.MlflowClient, step, lambda *_: signal.raise_signal(signal.SIGINT))
        run(spec, quiet=True)
    record = client().get_run(run(spec, quiet=True).outcomes[0].run_id)
    (model,) = client().search_logged_models([record.info.experiment_id])
    assert model.status == "READY"
    assert [output.model_id for output in record.outputs.model_outputs] == [model.model_id]
    assert len(client().get_metric_history(record.info.run_id, "mse")) == 1


@pytest.mark.long
def test_four_commands_in_a_new_home_compute_and_record_everything_once(write, home):
    spec, log = write(TOY + "repeats: 3"), write("", "computed.log")
    counting = (
        "import os, sys\n"
        "def count(event, arguments):\n"
        "    if event == 'os.rename' and os.path.dirname(arguments[0]).endswith('drafts'):\n"
        "        print(os.path.basename(arguments[0]), file=open('computed.log', 'a'))\n"
        "sys.addaudithook(count)"
    )
    path = f"{write(counting, 'machine/sitecustomize.py').parent}:{SUPPORT}"
    done = [finish(process) for process in [start("run", spec, "--json", PYTHONPATH=path) for _ in range(4)]]
    assert [process.returncode for process in done] == [0] * 4, [process.stderr for process in done]
    answers = [json.loads(process.stdout)["runs"] for process in done]
    assert len({tuple(outcome["run_id"] for outcome in answer) for answer in answers}) == 1
    assert [record.info.status for record in mlflow_runs()] == ["FINISHED"] * 3
    assert len(log.read_text().split()) == len(set(log.read_text().split())) == len(list(home.glob("cache/*")))


def test_a_store_whose_creation_was_killed_is_made_again(write, home):
    write("half a database", "home/mlflow/draft/mlflow.db")
    assert run(write(TOY), quiet=True).outcomes[0].run_id


def test_a_deleted_run_or_experiment_is_recorded_again_from_the_cache(write):
    first = run(write(TOY), quiet=True).outcomes[0]
    client().delete_run(first.run_id)
    second = run(write(TOY), quiet=True).outcomes[0]
    assert second.cached
    assert second.run_id != first.run_id
    assert len(curve(second.run_id)) == 3
    client().delete_experiment(client().get_run(second.run_id).info.experiment_id)
    third = run(write(TOY), quiet=True).outcomes[0]
    assert client().get_run(third.run_id).info.lifecycle_stage == "active"


@pytest.mark.parametrize("name", ["moved", "a b é 星 #1?", "100%"])
def test_a_copied_home_keeps_its_records_and_leaves_the_original_alone(write, home, tmp_path, name):
    first = run(write(TOY), quiet=True).outcomes[0]
    copy = shutil.copytree(home, tmp_path / name / "home")
    before = {path: path.stat().st_mtime_ns for path in home.rglob("*")}
    again, new = run(write(TOY), ["repeats=2"], home=copy, quiet=True).outcomes
    assert (again.cached, again.run_id) == (True, first.run_id)
    assert {path: path.stat().st_mtime_ns for path in home.rglob("*")} == before

    shutil.rmtree(home)
    for outcome in (again, new):
        assert "kind: toy" in download(outcome.run_id, "spec.yaml", copy).read_text()
        model_id = client(copy).get_run(outcome.run_id).outputs.model_outputs[0].model_id
        model = mlflow.pyfunc.load_model(client(copy).get_logged_model(model_id).artifact_location)
        assert model.predict(pd.DataFrame({"x": [1.0]}))["y"][0] == pytest.approx(2, abs=0.2)
    for path in copy.rglob("*"):
        assert not path.is_file() or str(home).encode() not in path.read_bytes() or path.name == "mlflow.db"
    assert not home.exists()


def test_another_mlflow_version_backs_the_store_up_first(write, home):
    run(write(TOY), quiet=True)
    (home / "mlflow" / "mlflow-version").write_text("3.0.0")
    client()
    backup = sqlite3.connect(home / "mlflow" / "mlflow-3.0.0.db.backup")
    assert backup.execute("SELECT count(*) FROM runs").fetchone() == (2,)  # the run and its answer
    backup.close()


@pytest.mark.long
def test_each_model_runs_the_code_that_it_was_logged_with(write, tmp_path):
    edited = shutil.copytree(SUPPORT, tmp_path / "edited") / "toy_kind.py"
    edited.write_text(edited.read_text().replace('* table["x"])', '* table["x"] + 100)'))
    for folder in (SUPPORT, edited.parent):
        dmreg_json("run", write(TOY), PYTHONPATH=str(folder))
    models = client().search_logged_models([mlflow_runs()[0].info.experiment_id])
    script = (
        "import sys, mlflow, pandas\n"
        "sys.modules['dmreg'] = sys.modules['toy_kind'] = None\n"
        "models = [mlflow.pyfunc.load_model(uri) for uri in sys.argv[1:]]\n"
        "print(sorted(int(model.predict(pandas.DataFrame({'x': [0.0]}))['y'][0]) for model in models))"
    )
    locations = [model.artifact_location for model in models]
    assert subprocess.check_output([sys.executable, "-c", script, *locations], text=True).strip() == "[0, 100]"
    requirements = Path(locations[0].removeprefix("file://"), "requirements.txt").read_text()
    assert "torch==" in requirements
    assert not any(word in requirements for word in ("dmreg", "toy", "+cpu"))


def test_an_unreachable_server_gives_a_message_without_the_password(write, home):
    done = dmreg("run", write(TOY), MLFLOW_TRACKING_URI=f"http://ann:s3cret@127.0.0.1:{free_port()}")
    assert done.returncode == 1
    assert "MLflow at http://127.0.0.1" in done.stderr
    assert "s3cret" not in done.stderr + done.stdout
    assert "Traceback" not in done.stderr
