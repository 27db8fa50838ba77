import subprocess
import sys
from pathlib import Path

import pytest
from helpers import REPOSITORY, dmreg, dmreg_json


def test_init_writes_valid_specs_and_overwrites_nothing(write):
    mine = write("mine", "specs/vel_vs_density.yaml")
    assert dmreg("init").returncode == 0
    assert mine.read_text() == "mine"
    assert dmreg_json("validate", "specs/quickstart.yaml")["runs"] == 9


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["run", "nowhere.yaml"], "cannot read nowhere.yaml"),
        (["run", "spec.yaml", "--set", "image.size=99"], "wider than its box"),
        (["run", "spec.yaml", "--device", "gpu"], "Choose from auto"),
        (["run", "spec.yaml", "--device", "cuda:99"], "CUDA devices"),
        (["inspect", "spec.yaml"], "no rows of numbers"),
        (["inspect", "."], "directory"),
        (["schema", "halo"], "not installed"),
        (["ui"], "no runs"),
    ],
)
def test_bad_input_exits_with_2_and_a_message(write, home, arguments, expected):
    write("kind: halo_mass")
    done = dmreg(*arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert expected in done.stderr
    assert "Traceback" not in done.stderr
    assert not (home / "cache").exists()


def test_plan_shows_what_a_run_has_cached(write):
    spec = write("kind: toy")
    assert not any(stage["cached"] for stage in dmreg_json("plan", spec)["stages"])
    dmreg_json("run", spec)
    assert all(stage["cached"] for stage in dmreg_json("plan", spec)["stages"])
    changed = dmreg_json("plan", spec, "--set", "shrink=0.5")["stages"]
    assert [stage["name"] for stage in changed if stage["cached"]] == ["data 0", "data 2", "data 1", "contrasts"]
    assert "4 of 11 stages are cached" in dmreg("plan", spec, "--set", "shrink=0.5").stdout


def test_validate_imports_nothing_heavy():
    script = (
        "import sys; from dmreg.runners.cli.app import app\n"
        "app(['validate', sys.argv[1], '--set', 'compare.metric=r2'], standalone_mode=False)\n"
        "print({'numpy', 'mlflow', 'torch', 'pandas'} & set(sys.modules))"
    )
    spec = Path(REPOSITORY, "specs", "vel_vs_density.yaml")
    assert subprocess.check_output([sys.executable, "-c", script, spec], text=True).endswith("set()\n")
