"""The manual builds, is current, and its examples work."""

import ast
import html
import inspect
import re
import subprocess
import sys
import time
from importlib.metadata import version
from pathlib import Path

import nbformat
import pandas as pd
import pytest
from helpers import REPOSITORY, dmreg, install
from manual import build_manual
from nbclient import NotebookClient

from dmreg import runners
from dmreg.registry import load_model
from dmreg.runners import promote, run, study
from dmreg.specs.kinds import installed_kinds

EXAMPLES = REPOSITORY / "docs" / "examples"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return build_manual(tmp_path_factory.mktemp("site"))


@pytest.fixture(scope="module")
def api_page(site):
    return (site / "api" / "index.html").read_text(encoding="utf-8")


def test_it_builds_in_strict_mode_and_loads_nothing_from_the_network(site):
    pages = {path: path.read_text(encoding="utf-8") for path in site.rglob("*.html")}
    assert site / "tutorial" / "index.html" in pages
    remote = re.compile(r'<(?:script|link|img)\b[^>]*(?:src|href)="(?:https?:)?//[^"]*')
    assert [found for page in pages.values() for found in remote.findall(page)] == []


def test_every_picture_is_on_a_page(site):
    pages = "".join(path.read_text(encoding="utf-8") for path in site.rglob("*.html"))
    pictures = [path.name for path in (REPOSITORY / "docs" / "images").iterdir()]
    assert "result.png" in pictures
    assert [name for name in pictures if f'images/{name}"' not in pages] == []


def test_the_api_page_shows_signatures_docstrings_and_the_comments_on_fields(api_page):
    text = " ".join(html.unescape(re.sub("<[^>]+>", "", api_page)).split())
    assert "load(spec: SpecSource, overrides: Iterable[str] = ()) -> Spec" in text
    assert inspect.getdoc(load_model).splitlines()[-1] in text
    assert "margin: float a smaller difference is of no practical interest" in text
    for member in ("registry.models.loading.LoadedModel.predict", "runners.pipeline.stage.Stage.of"):
        assert f'id="dmreg.{member}"' in api_page


def test_the_api_page_has_every_verb_and_all_that_the_examples_import(api_page):
    sources = [path for path in EXAMPLES.rglob("*.py") if "build" not in path.relative_to(EXAMPLES).parts]
    nodes = [node for path in sources for node in ast.walk(ast.parse(path.read_bytes()))]
    imports = [node for node in nodes if isinstance(node, ast.ImportFrom) and node.module.startswith("dmreg.")]
    names = {f"{node.module}.{alias.name}" for node in imports for alias in node.names}
    assert "dmreg.runners.pipeline.kind.Kind" in names
    names |= {f"dmreg.runners.{verb}" for verb in runners.__all__}
    assert {name for name in names if f'id="{name}"' not in api_page} == set()


@pytest.mark.skipif(
    f"typer=={version('typer')}" not in (REPOSITORY / "constraints.txt").read_text().splitlines(),
    reason="each Typer lays the reference out in its own way, and `make docs` uses the one in constraints.txt",
)
def test_the_command_reference_is_current():
    command = [sys.executable, "-m", "typer", "dmreg.runners.cli.app", "utils", "docs", "--name", "dmreg"]
    assert subprocess.check_output(command, text=True) == (REPOSITORY / "docs" / "commands.md").read_text()


def test_no_summary_of_a_command_is_cut_short():
    reference = (REPOSITORY / "docs" / "commands.md").read_text(encoding="utf-8")
    for text in (dmreg("--help").stdout, dmreg("cache", "--help").stdout, reference):
        assert "Commands" in text
        assert [line for line in text.splitlines() if line.endswith(("...", "…")) and "[OPTIONS]" not in line] == []


def test_the_command_gives_its_version():
    assert dmreg("--version").stdout == "dmreg 0.1.0\n"


def outputs_of(notebook):
    return [output.data for cell in notebook.cells for output in cell.get("outputs", ()) if "data" in output]


def table_headings(outputs):
    return [re.findall("<th>(.*?)</th>", data.get("text/html", "")) for data in outputs]


@pytest.mark.long
def test_the_notebook_shows_tables_and_a_figure_and_was_saved_with_them():
    saved = outputs_of(nbformat.read(EXAMPLES / "notebook.ipynb", 4))
    shown = outputs_of(NotebookClient(nbformat.read(EXAMPLES / "notebook.ipynb", 4), timeout=300).execute())
    assert [sum(kind in data for data in shown) for kind in ("text/html", "image/png")] == [3, 1]
    assert [set(data) for data in saved] == [set(data) for data in shown]
    assert table_headings(saved) == table_headings(shown)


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
