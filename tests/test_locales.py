"""Commands under a locale that lacks most characters."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from helpers import DMREG, SUPPORT

SPEC = "kind: toy\nname: NAME\ndescription: Δ é 星\nrepeats: 2\narms: {full: {}, half: {shrink: 0.5}}\n"
SEARCH = "kind: toy\nname: NAME\nsearch: {trials: 2, space: {shrink: {low: 0.8, high: 1.2}}}\n"


@pytest.fixture(params=["latin-1", "ascii"])
def command(request, tmp_path):
    variables = {"PYTHONPATH": str(SUPPORT), "PYTHONUTF8": "0", "LC_ALL": "C"}
    if request.param == "latin-1":
        if not Path("/usr/share/i18n/locales/en_US").exists():
            pytest.skip("needs Debian's locales")
        subprocess.run(["localedef", "-i", "en_US", "-f", "ISO-8859-1", tmp_path / "latin"], check=True)
        variables |= {"LOCPATH": str(tmp_path), "LC_ALL": "latin"}

    def command(line, status=0):
        done = subprocess.run([DMREG, *line.split()], env=os.environ | variables, capture_output=True)
        assert (done.returncode, b"Traceback" in done.stderr) == (status, False), (
            line,
            done.stderr[-1500:].decode("latin-1"),
        )
        return done.stdout

    return command


@pytest.mark.long
def test_every_command_works(write, command):
    write(SPEC.replace("NAME", "line")), write(SEARCH.replace("NAME", "search"), "search.yaml")
    write("x\n1\n", "x.csv")
    assert b"worse" in command("run spec.yaml")
    runs = [outcome["run_id"] for outcome in json.loads(command("run spec.yaml --json"))["runs"]]
    command(f"promote {runs[2]} --name m")
    assert b"version 2" in command(f"promote {runs[0]} --name m")
    for line in (
        f"compare {runs[0]} {runs[2]}",
        f"export {runs[0]} --out exported",
        f"reproduce {runs[0]}",
        "study search.yaml",
        "models m",
        "predict m x.csv --out out",
        "runs",
        "plan spec.yaml",
        "validate spec.yaml",
        "cache ls",
        "init new",
        "--help",
    ):
        command(line)
    assert json.loads(command("schema"))


def test_a_spec_may_have_a_name_that_the_locale_lacks(write, command):
    write(SPEC.replace("NAME", "Δ星"))
    assert b"worse" in command("run spec.yaml")
    assert "Δ星" in str(json.loads(command("runs --json")))


def test_a_home_that_the_locale_cannot_name_is_refused(write, command, monkeypatch):
    monkeypatch.setenv("DMREG_HOME", "café")
    write(SPEC)
    command("plan spec.yaml", status=2)
