"""Every command, on a real MLflow server with proxied artifacts, and studies, both on PostgreSQL."""

from pathlib import Path

import pandas as pd
import pytest
from helpers import client
from typer.testing import CliRunner

from dmreg.runners.cli.app import app

SPEC = "kind: toy\nname: line\nsearch: {trials: 2, space: {shrink: {low: 0.8, high: 1.2}}}"


@pytest.mark.long
def test_every_command_works_and_a_second_empty_home_predicts(write, monkeypatch, postgres, server):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", server)
    monkeypatch.setenv("DMREG_OPTUNA_STORAGE", f"{postgres}/optuna")
    write(SPEC), write("x\n1\n", "x.csv")

    def dmreg(line):
        done = CliRunner().invoke(app, line.split(), catch_exceptions=False)
        assert done.exit_code == 0, done.output
        assert "s3cret" not in done.output
        return done.output

    for line in ("run spec.yaml --set name=first", "study spec.yaml", "promote first --name m", "cache gc"):
        dmreg(line)
    monkeypatch.setenv("DMREG_HOME", "second")
    dmreg("predict m@champion x.csv --out out")
    assert pd.read_parquet("out/line.parquet")["y"][0] == pytest.approx(2, abs=0.2)
    for line in ("compare first line", "export line --out out", "reproduce line", "models", "models m"):
        dmreg(line)
    assert "The test mse is" in dmreg("show first")
    for line in ("answers", "export first --out paper", "bundle first --out first.zip"):
        dmreg(line)
    assert "here already" in dmreg("import first.zip")
    assert dmreg("ui --no-browser").startswith(server)
    resumed = dmreg("study spec.yaml --trials 3")
    assert ("Trial 1" in resumed, "Trial 2" in resumed) == (False, True)
    assert "line/trial-2" in dmreg("runs")
    assert all(run.info.artifact_uri.startswith("mlflow-artifacts:") for run in client().search_runs(["1", "2"]))
    deleted = client().get_experiment_by_name("first").experiment_id
    client().delete_experiment(deleted)
    dmreg("run spec.yaml --set name=first")
    assert client().search_runs([deleted]) == []
    dmreg("export first --out again")
    client().delete_experiment(client().get_experiment_by_name("first (restart 1)").experiment_id)
    assert "1 new of its 1 runs" in dmreg("import first.zip")
    dmreg("promote first --name imported")
    assert not list(Path().glob("*/mlflow")) + list(Path().glob("*/optuna"))
