import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

from helpers import REPOSITORY

from dmreg.runners.pipeline.source import Sources, _read_module

LAYERS = ["specs", "store", "registry", "runners"]
KINDS = [path.parent.name for path in REPOSITORY.glob("runners/*/stages")]
FILES = [
    path.relative_to(REPOSITORY)
    for layer in LAYERS
    for path in (REPOSITORY / layer).rglob("*")
    if path.is_file() and "__pycache__" not in path.parts
]


def test_imports_point_one_way():
    for path in (path for path in FILES if path.suffix == ".py"):
        imports = _read_module(".".join(["dmreg", *path.with_suffix("").parts]).removesuffix(".__init__")).imports
        layers = {name.split(".")[1] for name in imports if name.startswith("dmreg.")}
        assert layers <= set(LAYERS[: LAYERS.index(path.parts[0]) + 1]), path
        assert path.parts[0] == "registry" or not any(re.match(r"mlflow\b", name) for name in imports), path
        # The command `score` is lensing's own.
        for kind in KINDS if "cli" not in path.parts else ():
            assert kind in (*path.parts, path.stem) or not any(kind in name.split(".") for name in imports), path


def test_physics_runs_without_the_cache_the_pipeline_or_mlflow():
    for path in (path for kind in KINDS for path in (REPOSITORY / "runners" / kind).glob("*.py")):
        if not re.search("kind|sources|score|figures|plotting", path.stem):
            reached = Sources()._closure([f"dmreg.runners.{path.parent.name}.{path.stem}".removesuffix(".__init__")])
            assert not [
                name for name in reached if re.match(r"dmreg.(registry|store.(cache|home)|runners.pipe)", name)
            ], path


def test_the_kinds_name_their_parts_alike():
    parts = ["kind", "model", "training", "score", "predict", "figures", "stages/fit", "stages/evaluate"]
    assert [(kind, part) for kind in KINDS for part in parts if Path(f"runners/{kind}/{part}.py") not in FILES] == []


def test_each_least_version_is_the_tested_one():
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    pins = dict(line.lower().split("==") for line in (REPOSITORY / "constraints.txt").read_text().splitlines()[1:])
    extras = project["optional-dependencies"]
    for line in [*project["dependencies"], *extras["cluster"], *extras["postgres"]]:
        name, least = re.match(r"([\w.-]+)\S*?>=([\d.]+)", line).groups()
        assert f"{pins[name]}.".startswith(f"{least}."), line


def test_the_simulators_key_covers_its_physics_and_no_learning():
    modules = {name.rpartition(".")[2] for name in Sources()._closure(["dmreg.runners.halo_mass.stages.nbody:run"])}
    assert {"nbody", "background", "fourier"} <= modules
    assert "dmreg.specs.units" in Sources()._closure(["dmreg.runners.halo_mass.stages.theory:run"])
    assert not {"losses", "networks", "fof", "driver", "cache"} & modules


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
