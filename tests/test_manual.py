"""The manual builds, is current, and its examples work."""

import subprocess
import sys
import time
from pathlib import Path

import nbformat
import pandas as pd
import pytest
from helpers import REPOSITORY, dmreg, install
from nbclient import NotebookClient

from dmreg.registry import load_model
from dmreg.runners import promote, run, study
from dmreg.specs.kinds import installed_kinds

EXAMPLES = REPOSITORY / "docs" / "examples"


def test_it_builds_in_strict_mode():
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", Path("site").absolute()]
    done = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_command_reference_is_current():
    command = [sys.executable, "-m", "typer", "dmreg.runners.cli.app", "utils", "docs", "--name", "dmreg"]
    assert subprocess.check_output(command, text=True) == (REPOSITORY / "docs" / "commands.md").read_text()
    assert dmreg("--version").stdout == "dmreg 0.1.0\n"


def test_the_notebook_shows_tables_and_a_figure():
    notebook = NotebookClient(nbformat.read(EXAMPLES / "notebook.ipynb", 4), timeout=300).execute()
    shown = [output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", ())]
    assert [sum(kind in data for data in shown) for kind in ("text/html", "image/png")] == [3, 1]


def test_a_fourth_kind_gets_everything_from_its_entry_point(monkeypatch, request):
    monkeypatch.syspath_prepend(install(EXAMPLES / "rotation", Path("site").absolute()))
    monkeypatch.setattr("dmreg.runners.pipeline.source.IMPORTED_NS", time.time_ns())
    installed_kinds.cache_clear()
    request.addfinalizer(installed_kinds.cache_clear)
    spec = EXAMPLES / "rotation" / "rotation.yaml"
    assert run(spec, quiet=True).comparisons["verdict"].tolist() == ["worse"]
    found = study(spec, ["arms=null", "search.space.slope.choices=[0.5, 1]"], trials=2, quiet=True)
    assert found.best["params"] == {"slope": 1}
    assert promote(found.best["run_id"], "curve").version == 1
    assert load_model("curve").predict(pd.DataFrame({"radius": [1.0]}))["speed"][0] == pytest.approx(200, abs=2)
