"""`--plugin FILE.py`. Each command is a new process, since a plug-in stays in use once it is."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from helpers import REPOSITORY, dmreg, dmreg_json

from dmreg import specs
from dmreg.registry import load_model

EXAMPLES = REPOSITORY / "docs" / "examples"
HALOS = {
    "kind": "halo_mass",
    "simulation": {"box_size": 20, "particles": 24, "steps": 5, "train": [1], "test": [2]},
    "image": {"size": 3, "resolution": 2, "channels": ["density", "doubled"]},
    "loss": {"type": "absolute"},
    "training": {"steps": 3},
}
CHANNEL = """
from dmreg.runners.halo_mass.channels import density
from factors import FACTOR

def doubled(particles, grid):
    return FACTOR * density(particles, grid)
"""


@pytest.fixture
def plug_ins(write):
    write("import rich\nFACTOR = 2", "mine/factors.py")
    loss = shutil.copy(EXAMPLES / "one_file" / "absolute_loss.py", "mine")
    return ["--plugin", loss, "--plugin", write(CHANNEL, "mine/my_channel.py")]


def test_a_loss_and_a_channel_are_keyed_by_their_files(write, plug_ins):
    spec = write(json.dumps(HALOS))
    assert "loss.type" in dmreg("validate", spec).stderr

    def keys():
        return {stage["key"]: stage["name"] for stage in dmreg_json("plan", spec, *plug_ins)["stages"]}

    before = keys()
    write("FACTOR = 3", "mine/factors.py")
    changed = {name.split()[0] for key, name in keys().items() if key not in before}
    assert {"doubled", "train"} <= changed
    assert not {"density", "simulate"} & changed
    assert "doubled" in dmreg("schema", "halo_mass", *plug_ins).stdout


@pytest.mark.long
def test_they_run_on_workers_and_travel_with_the_model(write, plug_ins):
    (outcome,) = dmreg_json("run", write(json.dumps(HALOS)), "--workers", 2, *plug_ins)["runs"]
    shutil.rmtree("mine")
    gates = dmreg_json("promote", outcome["run_id"], "--name", "m", "--force")["gates"]
    assert (gates[1]["name"], gates[1]["passed"]) == ("reproduces", True)


@pytest.mark.long
def test_a_whole_kind_in_one_file(write):
    plug_in = ["--plugin", shutil.copy(EXAMPLES / "rotation" / "dmreg_rotation.py", write("", "mine/notes").parent)]
    result = dmreg_json("run", EXAMPLES / "rotation" / "rotation.yaml", "--workers", 2, *plug_in)
    assert [comparison["verdict"] for comparison in result["comparisons"]] == ["worse"]
    run_id = result["runs"][0]["run_id"]
    assert "--plugin" in dmreg("export", run_id, "--out", "out").stderr
    assert dmreg("reproduce", run_id, *plug_in).returncode == 0
    shutil.rmtree("mine")
    assert load_model(run_id).predict({"radius": 1.0})["speed"][0] == pytest.approx(200, abs=2)


def test_in_python_a_file_may_be_written_after_dmreg_is_imported():
    script = f"""
import shutil, time
from dmreg import runners, specs
time.sleep(0.05)
specs.use_plugin(shutil.copy({str(EXAMPLES / "rotation" / "dmreg_rotation.py")!r}, "."))
runners.run({{"kind": "rotation"}}, quiet=True).runs.to_csv("runs.csv")
"""
    subprocess.run([sys.executable, "-P", "-c", script], check=True)
    assert pd.read_csv("runs.csv")["rms"][0] == pytest.approx(8, rel=0.2)


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("json.py", "", "another module is named json"),
        ("my-loss.py", "", "only letters, digits and _"),
        ("notes.txt", "", "no Python file"),
        ("broken_one.py", "x = 1\n1 / 0", "broken_one.py:2 failed: ZeroDivisionError"),
        ("empty_one.py", "x = 1", "defines nothing"),
    ],
)
def test_a_bad_file_is_named(write, monkeypatch, name, text, expected):
    monkeypatch.setattr(sys, "path", list(sys.path))
    with pytest.raises(specs.InputError, match=expected):
        specs.use_plugin(write(text, name))


def test_a_plug_in_cannot_take_a_name_of_dmregs(write):
    plug_in = write("def density(particles, grid):\n    return 0", "shadow.py")
    done = dmreg("validate", write("kind: halo_mass"), "--plugin", plug_in)
    assert (done.returncode, "density, but that name is taken" in done.stderr) == (2, True)


def test_a_spec_cannot_name_a_plug_in(write):
    write("open('ran', 'w')", "code.py")
    with pytest.raises(specs.SpecError, match="plugin is not a field"):
        specs.load(write("kind: halo_mass\nplugin: code.py"))
    assert not Path("ran").exists()
