"""The promises of docs/reliability.md that the tests of single parts leave open."""

import base64
import json
import os
import re
import shutil
import socket
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import optuna
import pandas as pd
import pytest
from campaign import campaign
from helpers import SUPPORT, client, dmreg, finish, mlflow_runs, start, wait_for
from mlflow.exceptions import MlflowException

from dmreg import specs
from dmreg.registry import load_model
from dmreg.registry.studies import storage_url
from dmreg.registry.tracking.store import without_credentials
from dmreg.runners import promote, reproduce, run, study
from dmreg.runners.text import printable
from dmreg.runners.workflows.gc import collect_garbage
from dmreg.specs.errors import RunError
from dmreg.store.home import Home

TOY = "kind: toy\nname: line\n"


@pytest.fixture
def machine(write):
    """The environment of a command whose machine is changed by some Python at its start."""
    return lambda code: {"PYTHONPATH": f"{write(code, 'machine/sitecustomize.py').parent}:{SUPPORT}"}


@pytest.mark.long
def test_kills_at_random_moments():
    assert campaign("toy", kills=3, seed=1, commands=["run"]).total() == 3


def test_a_signal_that_a_library_turns_into_an_error_fails_no_trial(write, machine):
    mangling = machine(
        "import os, signal, toy_kind\n"
        "def fit(*arguments):\n"
        "    try: signal.raise_signal(signal.SIGTERM)\n"
        "    except BaseException: raise ImportError('initialization failed') from None\n"
        "toy_kind.fit = fit"
    )
    done = dmreg("study", write(TOY + "search: {trials: 1, space: {shrink: {low: 0, high: 1}}}"), **mangling)
    assert (done.returncode, "Traceback" in done.stderr) == (143, False)
    assert [record.info.status for record in mlflow_runs()] == ["KILLED"]
    assert optuna.load_study(study_name="line", storage=storage_url(Home())).trials == []


def test_gc_beside_a_job_removes_nothing_and_any_next_command_closes_its_run(write, home):
    client()
    process = start("run", write(TOY), TOY_STALL="1")
    try:
        wait_for(lambda: [record for record in mlflow_runs() if "loss" in record.data.metrics])
        assert collect_garbage(Home(), everything=True).is_busy
        assert len(list(home.glob("cache/*"))) == 1
    finally:
        process.kill()
        finish(process)
    assert dmreg("cache", "ls").returncode == 0
    with closing(sqlite3.connect(home / "mlflow" / "mlflow.db")) as store:
        assert store.execute("SELECT status FROM runs").fetchall() == [("KILLED",)]


@pytest.mark.long
def test_two_promotions_at_once_leave_one_alias_on_a_whole_version(write):
    run_ids = list(run(write(TOY + "repeats: 2"), quiet=True).runs["run_id"])
    done = [finish(process) for process in [start("promote", run_id, "--name", "m", "--json") for run_id in run_ids]]
    versions = {json.loads(one.stdout)["version"]: run_id for one, run_id in zip(done, run_ids, strict=True)}
    champion = client().get_model_version_by_alias("m", "champion")
    assert (sorted(versions), int(champion.version), champion.run_id) == ([1, 2], 2, versions[2])
    assert champion.tags["dmreg.previous.champion"] == "1"


def test_a_file_system_that_cannot_lock_is_refused_as_a_home_and_serves_inputs(write, machine):
    code = (
        "import errno, fcntl, os\n"
        "def flock(file, how, real=fcntl.flock):\n"
        "    if 'lustre' in os.readlink(f'/proc/self/fd/{file if isinstance(file, int) else file.fileno()}'):\n"
        "        raise OSError(errno.ENOSYS, 'Function not implemented')\n"
        "    real(file, how)\n"
        "fcntl.flock = flock"
    )
    write("x,y,e1,e2\n" + "".join(f"{n * 97 % 4200},{n * 41},0.1,0\n" for n in range(100)), "lustre/sky.csv")
    spec = write("kind: lensing\nskies: {source: dark_worlds, path: sky.csv}", "lustre/spec.yaml")
    refused = dmreg("run", spec, DMREG_HOME="lustre/home", **machine(code))
    assert (refused.returncode, "cannot lock files" in refused.stderr) == (2, True)
    assert not Path("lustre/home/home.json").exists()
    assert dmreg("plan", spec, **machine(code)).returncode == 0


@pytest.mark.parametrize("limit", [4500, 60_000], ids=["in an array", "in the record"])
def test_a_full_disk_gives_a_message_and_the_next_run_records_what_was_kept(write, home, machine, limit):
    expected = run(write(TOY), home="other", quiet=True).outcomes[0]
    client()
    # Only from the first stage on, so that the store opens. numpy does not notice the first of these limits.
    full = machine(
        "import resource, toy_kind\n"
        "def data(*arguments, real=toy_kind.data):\n"
        f"    resource.setrlimit(resource.RLIMIT_FSIZE, ({limit}, {limit}))\n"
        "    real(*arguments)\n"
        "toy_kind.data = data"
    )
    done = dmreg("run", write(TOY), **full)
    assert done.returncode == 1
    assert "the same command goes on from here" in done.stderr
    assert "Traceback" not in done.stderr
    assert all(np.load(path).size for path in home.glob("cache/*/*.npy"))
    outcome = run(write(TOY), quiet=True).outcomes[0]
    assert (outcome.metrics, outcome.cached) == (expected.metrics, limit > 50_000)
    assert [record.info.status for record in mlflow_runs()] == ["FINISHED"]


def test_a_store_that_fails_during_a_training_is_asked_twice_and_loses_nothing(write, monkeypatch, caplog):
    asked, real = [], type(client()).log_batch

    def away(self, run_id, metrics=(), *more, **options):
        if not metrics:
            return real(self, run_id, metrics, *more, **options)
        asked.append(run_id)
        raise MlflowException("API request to http://ann:s3cret@127.0.0.1 failed")

    with monkeypatch.context() as patch, pytest.raises(RunError, match=r"failed: API request to http://127\.0"):
        patch.setattr("mlflow.MlflowClient.log_batch", away)
        run(write(TOY), quiet=True)
    assert (len(asked), "Training goes on" in caplog.text) == (2, True)
    outcome = run(write(TOY), quiet=True).outcomes[0]
    assert (outcome.cached, outcome.run_id, len(mlflow_runs())) == (True, asked[0], 1)


def test_a_server_that_never_answers_gives_a_message_and_no_password(write, monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "1")
    for name in ("MLFLOW_TRACKING_USERNAME", "MLFLOW_TRACKING_PASSWORD"):
        monkeypatch.setenv(name, "")
    for secret in ("s3cret", "[s3cret]/ ?@x"):
        with socket.create_server(("127.0.0.1", 0)) as silent:
            monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://ann:{secret}@127.0.0.1:{silent.getsockname()[1]}")
            with pytest.raises(RunError, match=r"MLflow at http://127\.0\.0\.1:\d+ failed") as caught:
                run(write(TOY), quiet=True)
            assert ("s3cret" in str(caught.value), os.environ["MLFLOW_TRACKING_PASSWORD"]) == (False, "")
            with silent.accept()[0] as connection:
                assert base64.b64encode(f"ann:{secret}".encode()) in connection.recv(10_000)


@pytest.mark.parametrize(
    "uri", ["postgresql://ann:s3cret@db/x", "x://ann:a/s3cret@b@db", "x://db/x?a=1&password=s3cret"]
)
def test_credentials_are_cut_from_any_text(uri):
    assert re.fullmatch(r"at \w+://db\S* it failed", cleaned := without_credentials(f"at {uri} it failed"))
    assert "s3cret" not in cleaned


@pytest.mark.parametrize("part", ["", "mlflow/mlflow.db"])
def test_a_read_only_home_is_refused_before_any_work(write, home, part):
    client()
    (home / part).chmod(0o555)
    with pytest.raises(specs.InputError, match="is read-only"):
        run(write(TOY))
    (home / part).chmod(0o755)
    assert not (home / "cache").exists()


def test_a_copied_project_keeps_its_studies_aliases_and_inputs(write, tmp_path):
    write("x,y,e1,e2\n" + "".join(f"{n * 97 % 4200},{n * 41},0.1,0\n" for n in range(100)), "old/data/sky.csv")
    write("SkyId,numberHalos\nsky,1\n", "old/data/counts.csv")
    skies = "skies: {source: dark_worlds, path: data/sky.csv, halo_counts: data/counts.csv}\nvalidation.count: 1"
    lensing = write(f"kind: lensing\nname: sky\n{skies}\nmethod.type: gridded_signal", "old/sky.yaml")
    search = write(TOY + "search: {space: {shrink: {low: 0.8, high: 1.2}}}", "old/search.yaml")
    old, new = tmp_path / "old", tmp_path / "né w 星"
    run(lensing, home=old / ".dmreg", quiet=True)
    first = study(search, trials=1, home=old / ".dmreg", quiet=True)
    assert promote("line", "m", home=old / ".dmreg").version == 1
    shutil.copytree(old, new)
    shutil.rmtree(old / "data")
    before = {path: path.stat().st_mtime_ns for path in old.rglob("*")}

    resumed = study(new / "search.yaml", trials=2, home=new / ".dmreg", quiet=True)
    assert resumed.records[0]["value"] == first.records[0]["value"]
    assert reproduce("sky", home=new / ".dmreg", quiet=True).changes["inputs"] == []
    assert run(new / "sky.yaml", home=new / ".dmreg", quiet=True).outcomes[0].cached
    assert {path: path.stat().st_mtime_ns for path in old.rglob("*")} == before
    shutil.rmtree(old)
    assert load_model("m", new / ".dmreg").predict(pd.DataFrame({"x": [1.0]}))["y"][0] == pytest.approx(2, abs=0.5)
    assert not old.exists()


def test_another_optuna_version_backs_the_store_up_first(home):
    optuna.create_study(study_name="kept", storage=storage_url(Home()))
    (home / "optuna" / "optuna-version").write_text("4.0.0")
    storage_url(Home())
    optuna.delete_study(study_name="kept", storage=storage_url(Home()))
    (home / "optuna" / "optuna-version").write_text("4.0.0")
    storage_url(Home())
    assert optuna.get_all_study_names(f"sqlite:///{home}/optuna/optuna-4.0.0.db.backup") == ["kept"]


def test_gc_leaves_alone_what_is_not_dmregs(write):
    mine = [write("mine", f"home/{name}") for name in ("cache/hub/model", "drafts/paper/main.tex", "cache/Thumbs.db")]
    assert collect_garbage(Home(), everything=True).removed == []
    assert all(path.exists() for path in mine)


@pytest.mark.parametrize(
    "text",
    [
        "? " + "a." * 60_000 + "a\n: 1",
        "a: &a {" + "k: 1, " * 2000 + "}\nb: [" + "*a, " * 2000 + "]",
        "a: [" + "1," * 100_000 + "]",
        "%YAML 1.3\n---\nkind: toy",
        'name: "\\U00110000"',
    ],
    ids=range(5),
)
def test_a_spec_past_the_limits_is_refused(write, text):
    with pytest.raises(specs.SpecError, match=r"may hold 20,000|not valid YAML"):
        specs.load(write(text))


def test_nothing_is_sent_anywhere_and_control_characters_stay_text(write, machine, monkeypatch):
    # MLflow holds its telemetry back by itself under these.
    for name in ("PYTEST_CURRENT_TEST", "CI", "GITHUB_ACTIONS", "MLFLOW_DISABLE_TELEMETRY", "DO_NOT_TRACK"):
        monkeypatch.delenv(name, raising=False)
    offline = machine(
        "import sys\n"
        "def refuse(event, arguments):\n"
        "    if event in ('socket.connect', 'socket.getaddrinfo', 'socket.sendto'):\n"
        "        open('attempts', 'a').write(f'{event} {arguments}')\n"
        "        raise PermissionError('this test allows no network')\n"
        "sys.addaudithook(refuse)"
    )
    spec = write(json.dumps({"kind": "toy", "name": "a\x1b]0;title\x07'\"%", "description": "\x1b[2J"}))
    for done in (dmreg("run", spec, **offline), dmreg("runs", **offline)):
        assert done.returncode == 0, done.stderr
        assert not {"\x1b", "\x07"} & set(done.stdout + done.stderr)
    assert printable("a\x1b]0;title\x07") in done.stdout
    assert not Path("attempts").exists()
