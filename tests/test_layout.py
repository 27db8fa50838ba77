import ast
import re
import shutil
import subprocess
import sys
import zipfile
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest
from helpers import REPOSITORY

from dmreg.runners.pipeline.source import Sources

LAYERS = ["specs", "store", "registry", "runners"]
KINDS = [path.parent.name for path in REPOSITORY.glob("runners/*/stages")]
# A part may import only parts of a lower rank.
ORDER = [
    ["specs"],
    ["store"],
    ["registry"],
    ["shared"],
    ["numerics"],
    ["pipeline"],
    ["analysis"],
    ["execution", "reporting"],
    ["workflows", *KINDS],
    ["cli"],
]
RANKS = {part: rank for rank, parts in enumerate(ORDER) for part in parts}
FILES = [
    path.relative_to(REPOSITORY)
    for layer in LAYERS
    for path in (REPOSITORY / layer).rglob("*")
    if path.is_file() and "__pycache__" not in path.parts
]


def name_of(path):
    return ".".join(["dmreg", *path.with_suffix("").parts]).removesuffix(".__init__")


def imported_by(path):
    """Every module that it names, in a function or for type checks too."""
    package = ".".join(["dmreg", *path.parent.parts])
    names = set()
    for node in ast.walk(ast.parse((REPOSITORY / path).read_bytes())):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            names |= {f"{base}.{alias.name}" if f"{base}.{alias.name}" in MODULES else base for alias in node.names}
    return names


MODULES = {name_of(path): path for path in FILES if path.suffix == ".py"}
IMPORTS = {name: imported_by(path) for name, path in MODULES.items()}
FOLDERS = {path.parent for path in MODULES.values()}


def part_of(name):
    _, layer, *inner = name.split(".")
    if layer != "runners":
        return layer
    return inner[0] if inner and Path("runners", inner[0]) in FOLDERS else "shared"


def test_imports_point_one_way():
    for name, imports in IMPORTS.items():
        own = part_of(name)
        others = {part_of(other) for other in imports if other in MODULES} - {own}
        # `dmreg.runners` lists the verbs, and imports each only when it is asked for.
        assert name == "dmreg.runners" or [other for other in others if RANKS[other] >= RANKS[own]] == [], name
        assert own == "cli" or not others & set(KINDS), name
        assert own == "registry" or not any(re.match(r"mlflow\b", other) for other in imports), name


def test_no_modules_import_each_other_in_a_circle():
    graph = {name: imports & MODULES.keys() for name, imports in IMPORTS.items() if name != "dmreg.runners"}
    assert set(TopologicalSorter(graph).static_order()) >= graph.keys()


def test_only_the_registry_sees_mlflows_client_and_only_compat_its_private_names():
    for name, path in MODULES.items():
        text = (REPOSITORY / path).read_text()
        assert part_of(name) == "registry" or not re.search(r"store\.client|\.data\.tags", text), name
        private = [other for other in IMPORTS[name] if re.match(r"mlflow\.(store|utils|server|tracking)\b", other)]
        assert name == "dmreg.registry.compat" or not (private or "_MLFLOW_" in text), name


def test_each_folder_is_small_and_says_what_belongs_in_it():
    for folder in FOLDERS:
        assert ast.get_docstring(ast.parse((REPOSITORY / folder / "__init__.py").read_bytes())), folder
        assert sum(path.parent == folder and path.stem != "__init__" for path in MODULES.values()) <= 16, folder


def test_an_init_file_holds_nothing_that_a_stage_could_compute_with():
    """They are in no key."""
    for name, path in MODULES.items():
        if path.stem == "__init__" and len(path.parts) > 2:
            assert len(ast.parse((REPOSITORY / path).read_bytes()).body) == 1, name


def test_physics_runs_without_the_cache_the_pipeline_or_mlflow():
    joins_the_pipeline = r"kind|stages|arguments|sources|notes|score|figures"
    for name in MODULES:
        if part_of(name) in (*KINDS, "numerics") and not re.search(joins_the_pipeline, name):
            reached = Sources()._closure([name])
            parts = {part_of(other) for other in reached}
            assert parts <= {"specs", "store", "shared", "numerics", part_of(name)}, name
            assert not {"dmreg.store.cache", "dmreg.store.home"} & reached.keys(), name


def test_the_kinds_name_their_parts_alike():
    parts = ["kind", "model", "training", "score", "predict", "figures", "stages.fit", "stages.evaluate"]
    assert [(kind, part) for kind in KINDS for part in parts if f"dmreg.runners.{kind}.{part}" not in MODULES] == []


@pytest.mark.parametrize("kind", KINDS)
def test_a_fits_key_covers_no_command_and_almost_no_pipeline(kind):
    reached = Sources()._closure([f"dmreg.runners.{kind}.stages.fit:run"])
    outside = {name for name in reached if part_of(name) not in ("specs", "store", "numerics", kind)}
    assert outside <= {"dmreg.runners.pipeline.context", "dmreg.runners.listing"}


def test_the_simulators_key_covers_its_physics_and_no_learning():
    modules = {name.rpartition(".")[2] for name in Sources()._closure(["dmreg.runners.halo_mass.stages.nbody:run"])}
    assert {"nbody", "background", "fourier"} <= modules
    assert "dmreg.specs.units" in Sources()._closure(["dmreg.runners.halo_mass.stages.theory:run"])
    assert not {"losses", "networks", "fof", "plan", "cache"} & modules


def test_the_wheel_holds_every_file(tmp_path):
    for path in [*FILES, *map(Path, ["pyproject.toml", "README.md", "LICENSE"])]:
        (tmp_path / "source" / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(REPOSITORY / path, tmp_path / "source" / path)
    # It builds the source archive, and the wheel from that.
    command = [sys.executable, "-m", "build", "--no-isolation", "--outdir", "dist", "source"]
    subprocess.run(command, check=True, capture_output=True)
    with zipfile.ZipFile(next(Path("dist").glob("*.whl"))) as wheel:
        packaged = {name for name in wheel.namelist() if ".dist-info/" not in name}
    assert packaged == {f"dmreg/{path.as_posix()}" for path in FILES}
