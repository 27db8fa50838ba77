"""Deleted experiments, and databases that are cut or corrupt."""

import sqlite3
import subprocess
from contextlib import closing

import pytest
from helpers import client, mlflow_runs

from dmreg.runners import promote, run, runs, study
from dmreg.specs.errors import RunError

TOY = "kind: toy\nname: line\n"
SEARCH = TOY + "search: {trials: 2, space: {shrink: {low: 0.8, high: 1.2}}}"


def test_a_deleted_experiment_stays_deleted_and_can_still_be_restored(write):
    spec = write(TOY)
    old = list(run(spec, ["repeats=3"], quiet=True).runs["run_id"])
    first = client().get_run(old[0]).info.experiment_id
    client().delete_run(old[1])
    for _ in range(2):
        client().delete_experiment(mlflow_runs()[0].info.experiment_id)
        (new,) = run(spec, quiet=True).outcomes
        assert [record.info.run_id for record in mlflow_runs()] == [new.run_id]
        assert (new.cached, new.run_id in old) == (True, False)
        assert run(spec, quiet=True).outcomes[0].run_id == new.run_id
        assert runs("line")["run_id"].tolist() == [new.run_id]
    client().restore_experiment(first)
    assert set(runs()["run_id"]) == {*old, new.run_id}
    assert run(spec, quiet=True).outcomes[0].run_id == old[0]


def cut_in_half(database):
    database.write_bytes(database.read_bytes()[: database.stat().st_size // 2])


def empty(database):
    database.write_bytes(b"")


def overwrite_header(database):
    database.write_bytes(b"x" * 100 + database.read_bytes()[100:])


def overwrite_table(database):
    with closing(sqlite3.connect(database)) as store:
        (page,) = store.execute("SELECT rootpage FROM sqlite_master WHERE name IN ('runs', 'trials')").fetchone()
        (size,) = store.execute("PRAGMA page_size").fetchone()
    with database.open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"x" * size)


def message_of(command, spec):
    with pytest.raises(RunError, match=r"\.db is damaged") as caught:
        command(spec, quiet=True)
    assert "Nothing is lost" not in str(caught.value)
    assert "Not lost: the cache" in str(caught.value)
    return str(caught.value)


def follow(message):
    for line in message.splitlines():
        if line.startswith("  "):
            subprocess.run(line, shell=True, check=True)


@pytest.mark.parametrize("damage", [cut_in_half, empty, overwrite_header, overwrite_table])
def test_the_step_for_a_damaged_mlflow_store_works_and_overwrites_nothing(write, home, damage):
    (before,) = run(write(TOY), quiet=True).outcomes
    files = {path: path.read_bytes() for path in home.glob("mlflow/artifacts/**/*") if path.is_file()}
    damage(home / "mlflow" / "mlflow.db")
    message = message_of(run, write(TOY))
    assert "no backup" in message
    follow(message)
    (after,) = run(write(TOY), quiet=True).outcomes
    assert (after.cached, after.metrics) == (True, before.metrics)
    assert [record.info.run_id for record in mlflow_runs()] == [after.run_id]
    assert files
    assert {path: path.read_bytes() for path in files} == files


def test_a_backup_is_named_and_brings_its_models_back(write, home):
    (before,) = run(write(TOY), quiet=True).outcomes
    promote(before.run_id, "m")
    (home / "mlflow" / "mlflow-version").write_text("3.0.0")
    client()
    cut_in_half(home / "mlflow" / "mlflow.db")
    follow(message_of(run, write(TOY)))
    assert run(write(TOY), quiet=True).outcomes[0].run_id == before.run_id
    assert client().get_model_version_by_alias("m", "champion").run_id == before.run_id


def test_the_step_for_a_damaged_study_store_gives_the_same_trials(write, home):
    before = study(write(SEARCH), quiet=True).records
    for damage in (cut_in_half, empty, overwrite_header, overwrite_table):
        damage(home / "optuna" / "optuna.db")
        follow(message_of(study, write(SEARCH)))
        assert study(write(SEARCH), quiet=True).records == before
    assert len(list(home.glob("optuna/*.damaged-*"))) == 4
