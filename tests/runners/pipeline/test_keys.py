import importlib
import sys
import time
import uuid
from dataclasses import dataclass
from pathlib import Path

import pytest

from dmreg.runners.execution.backend import Backend, Executor
from dmreg.runners.execution.progress import Progress
from dmreg.runners.pipeline.graph import Graph
from dmreg.runners.pipeline.stage import Arguments, Stage
from dmreg.specs import InputError
from dmreg.store.home import Home

STAGE = '''
def run(params, inputs, out, context):
    """Writes a number."""
    from . import middle

    (out / "value").write_text(str(middle.VALUE))
'''


@pytest.fixture
def package(write, tmp_path, monkeypatch):
    """A plug-in whose stage imports `leaf` only indirectly, and `unused` not at all."""
    name = f"plug_{uuid.uuid4().hex}"
    modules = {"__init__": "", "stage": STAGE, "middle": f"from {name}.leaf import VALUE", "leaf": "VALUE = 1"}
    for module, text in (modules | {"unused": ""}).items():
        write(text, f"{name}/{module}.py")
    monkeypatch.syspath_prepend(tmp_path)
    return name


def key(stage):
    return Graph(Home()).key(stage)


def ensure(stage):
    return Executor(Graph(Home()), Backend(Home(), Progress(quiet=True))).ensure(stage)


def test_a_key_follows_code_but_not_comments_or_docstrings(package, write):
    stage = Stage("a", f"{package}.stage:run")
    after = Stage("b", "toy_kind:data", inputs={"a": stage})
    before = key(stage), key(after)
    write(STAGE.replace("Writes a number.", "Reworded.") + "\n# A comment.\n", f"{package}/stage.py")
    write("x = 2", f"{package}/unused.py")
    assert (key(stage), key(after)) == before
    write("VALUE = 2", f"{package}/leaf.py")
    assert key(stage) != before[0]
    assert key(after) != before[1]
    edited = key(stage)
    write("x = 2", f"{package}/__init__.py")
    assert key(stage) != edited
    assert package not in sys.modules


def test_a_key_follows_a_users_own_module_outside_the_plug_in(package, write):
    write(f"import numpy, {package}_layers", f"{package}/leaf.py")
    keys = []
    for text in ("W = 1", "W = 2"):
        write(text, f"{package}_layers.py")
        importlib.invalidate_caches()
        keys.append(key(Stage("a", f"{package}.stage:run")))
    assert keys[0] != keys[1]
    assert Graph(Home()).sources.plug_ins(f"{package}.stage:run").packages == (package, f"{package}_layers")


def test_a_file_enters_a_key_by_content_not_by_path(write):
    paths = write("1", "a"), write("1", "b"), write("2", "c")
    a, b, c = (key(Stage(path.name, "toy_kind:data", inputs={"file": path})) for path in paths)
    assert a == b != c


def test_a_library_enters_a_key_by_its_minor_version(monkeypatch):
    keys = []
    for number, version in enumerate(["2.1.0", "2.1.7+cpu", "2.2.0"]):
        monkeypatch.setattr("dmreg.runners.pipeline.graph.version", lambda _, version=version: version)
        importlib.import_module("dmreg.runners.pipeline.graph").minor_version.cache_clear()
        keys.append(key(Stage(str(number), "toy_kind:data", libraries=("some-library",))))
    assert keys[0] == keys[1] != keys[2]


def test_a_stage_edited_since_its_import_refuses_to_run(package, write):
    stage = Stage("a", f"{package}.stage:run")
    assert (ensure(stage).folder / "value").read_text() == "1"
    write("VALUE = 2", f"{package}/leaf.py")
    with pytest.raises(InputError, match=r"leaf\.py changed since"):
        ensure(stage)


def test_so_does_one_that_the_user_imported_first(package, write, monkeypatch):
    importlib.import_module(f"{package}.leaf")
    monkeypatch.setattr("dmreg.runners.pipeline.source.IMPORTED_NS", time.time_ns())
    time.sleep(0.02)
    write("VALUE = 2", f"{package}/leaf.py")
    with pytest.raises(InputError, match=r"leaf\.py changed since"):
        ensure(Stage("a", f"{package}.stage:run"))


@dataclass(frozen=True)
class Typed(Arguments):
    function = "toy_kind:data"
    arms: dict
    number: float = 1


def test_every_part_of_typed_arguments_is_in_the_key(write):
    one, two = (Stage(str(n), "toy_kind:data", {"seed": n}) for n in (1, 2))
    variants = [
        Typed({"a": [one], "b": [two]}),
        Typed({"b": [two], "a": [one]}),
        Typed({"a": [two], "b": [one]}),
        Typed({"a": [one, two], "b": []}),
        Typed({"a": [one], "b": [two]}, number=2),
        Typed({"a": [write("1", "x")]}),
        Typed({"a": [write("2", "y")]}),
    ]
    assert len({key(Stage.of("", arguments)) for arguments in variants}) == len(variants)
    assert key(Stage.of("", Typed({"a": [write("2", "z")]}))) == key(Stage.of("", variants[-1]))
    (given,) = Stage.of("", variants[0]).call_arguments(lambda stage: Path(stage.name))
    assert given == Typed({"a": [Path("1")], "b": [Path("2")]})
