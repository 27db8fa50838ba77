"""What dmreg relies on in each name that MLflow does not document."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from helpers import SUPPORT, client
from mlflow import MlflowClient

from dmreg.registry import compat, load_model
from dmreg.runners import promote, run

TOY = {"kind": "toy", "name": "t"}


def test_a_new_database_keeps_its_default_experiment_under_the_artifact_root(tmp_path):
    compat.create_database(f"sqlite:///{tmp_path}/new.db", "file:///somewhere").dispose()
    assert MlflowClient(f"sqlite:///{tmp_path}/new.db").get_experiment("0").artifact_location == "file:///somewhere/0"


def test_the_path_columns_are_all_that_hold_the_homes_path(home, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(SUPPORT))
    run(TOY, quiet=True)
    promote("t", "m")
    holding = set()
    with closing(sqlite3.connect(home / "mlflow" / "mlflow.db")) as database:
        for (table,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
            rows = database.execute(f"SELECT * FROM {table}")
            names = [column[0] for column in rows.description]
            holding |= {
                (table, name) for row in rows for name, cell in zip(names, row, strict=True) if str(home) in str(cell)
            }
    assert holding == set(compat.PATH_COLUMNS)


def test_a_forgotten_store_is_opened_anew(home):
    tracking, database = client(), home / "mlflow" / "mlflow.db"
    shutil.copyfile(database, "empty.db")
    tracking.create_experiment("gone")
    shutil.move("empty.db", database)
    compat.forget_store(tracking.tracking_uri)
    assert tracking.get_experiment_by_name("gone") is None


def test_a_param_of_the_greatest_length_is_kept_whole():
    tracking, value = client(), "x" * compat.MAX_PARAM_LENGTH
    run_id = tracking.create_run("0").info.run_id
    tracking.log_param(run_id, "long", value)
    assert tracking.get_run(run_id).data.params["long"] == value


def test_the_ui_application_reads_the_store_that_its_variables_name(monkeypatch):
    tracking = client()
    tracking.create_experiment("mine")
    for name, value in compat.ui_variables(tracking.tracking_uri, "file:///unused").items():
        monkeypatch.setenv(name, value)
    script = """
import socket, threading, requests
from dmreg.registry import compat, loopback
import uvicorn
listener = socket.create_server((loopback.HOST, 0))
server = uvicorn.Server(uvicorn.Config(compat.ui_application(), log_level="error"))
threading.Thread(target=server.run, args=[[listener]], daemon=True).start()
session = requests.Session()
session.trust_env = False
address = f"http://{loopback.HOST}:{listener.getsockname()[1]}/api/2.0/mlflow/experiments/get-by-name"
print(session.get(address, params={"experiment_name": "mine"}).json()["experiment"]["name"])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True, timeout=120) == "mine\n"


def test_the_scoring_protocol_answers_a_request():
    loaded = load_model(run(TOY, quiet=True).outcomes[0].run_id)
    model = loaded.pyfunc
    answer = compat.score_request(model, b'{"dataframe_records": [{"x": 1}]}', "application/json")
    assert (answer.status, answer.mimetype) == (200, "application/json")
    assert json.loads(answer.response)["predictions"][0]["y"] == pytest.approx(2, abs=0.2)
    assert "/ping" in [route.path for route in compat.scoring_application(model).routes]
