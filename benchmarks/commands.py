"""Every command and Python verb, on a small and a ten times larger input: python benchmarks/commands.py

The experiment is the tests' toy kind, which computes next to nothing, so the times are dmreg's own.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir
from pathlib import Path

from timing import command

SUPPORT = str(Path(__file__).parents[1] / "tests" / "support")
SCRIPT = str(Path(__file__).absolute())
DMREG = str(Path(sys.executable).with_name("dmreg"))
COMMANDS = {
    "--version": "--version",
    "init": "init",
    "schema": "schema",
    "validate": "validate toy.yaml",
    "plan": "plan toy.yaml",
    "run, cold": "run toy.yaml",
    "run, cached": "run toy.yaml",
    "study": "study toy.yaml --set name=search --set arms=null --set repeats=1",
    "runs": "runs",
    "compare": "compare toy/full toy/half",
    "export": "export toy/full --out out",
    "reproduce": "reproduce toy/full",
    "promote": "promote toy/full --name m",
    "models": "models",
    "predict": "predict m x.csv --out out",
    "serve": "serve m --port 5731",
    "ui": "ui --no-browser --port 5732",
    "inspect": "inspect snapshot",
    "score": "score predicted.csv truth.csv",
    "cache ls": "cache ls",
    "cache gc": "cache gc",
}

Timings = dict[str, tuple[float, float]]  # seconds and peak MB


def write_inputs(scale: int) -> None:
    """2 runs, 1 trial, 50,000 rows, 500,000 particles and 300 skies, times `scale`."""
    import numpy as np
    import pandas as pd
    from writers import write_gadget

    search = f"search: {{trials: {scale}, space: {{shrink: {{low: 0.5, high: 1.5}}}}}}"
    Path("toy.yaml").write_text(f"kind: toy\nrepeats: {scale}\narms: {{full: , half: {{shrink: 0.5}}}}\n{search}")
    rng = np.random.default_rng(0)
    pd.DataFrame(rng.random((50_000 * scale, 2)), columns=["x", "z"]).to_csv("x.csv", index=False)
    write_gadget("snapshot", *rng.uniform(0, 50, (2, 500_000 * scale, 3)), 50, 100)
    places = [f"halo_{axis}{halo}" for halo in (1, 2, 3) for axis in "xy"]
    skies = pd.Index([f"Sky{number}" for number in range(300 * scale)], name="SkyId")
    true, predicted = (pd.DataFrame(rng.uniform(0, 4200, (len(skies), 6)), skies, places) for _ in range(2))
    true.assign(numberHalos=3, x_ref=2100, y_ref=2100).to_csv("truth.csv")
    predicted.to_csv("predicted.csv")


def time_commands() -> Timings:
    """A server is timed until it is ready."""
    return {
        name: command([DMREG, *line.split()], {}, stop_at_output=name in ("serve", "ui"))[1:]
        for name, line in COMMANDS.items()
    }


def time_verbs() -> None:
    """In one process that has imported them all, so a peak is the largest so far."""
    from dmreg import specs
    from dmreg.registry import load_model
    from dmreg.runners import compare, export, promote, reproduce, run, study

    os.environ["DMREG_HOME"] = "python"
    verbs: dict[str, Callable[[], object]] = {
        "validate": lambda: specs.load("toy.yaml"),
        "run, cold": lambda: run("toy.yaml", quiet=True),
        "run, cached": lambda: run("toy.yaml", quiet=True),
        "study": lambda: study("toy.yaml", ["name=search", "arms=null", "repeats=1"], quiet=True),
        "compare": lambda: compare(["toy/full", "toy/half"]),
        "export": lambda: export("toy/full", "out"),
        "reproduce": lambda: reproduce("toy/full", quiet=True),
        "promote": lambda: promote("toy/full", "m"),
        "predict": lambda: load_model("m").predict("x.csv"),
    }
    for name, verb in verbs.items():
        started = time.perf_counter()
        verb()
        print(name, time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, sep="\t")


def main() -> None:
    os.environ |= {"PYTHONPATH": SUPPORT, "DMREG_HOME": "home"}
    baseline = min(command([sys.executable, "-c", "import mlflow"], {})[1] for _ in range(2))
    print(f"The baseline, importing MLflow, takes {baseline:.2f} s.")
    commands, verbs = [], []
    for scale in (1, 10):
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            subprocess.run([sys.executable, SCRIPT, "inputs", str(scale)], check=True)
            commands.append(time_commands())
            lines = subprocess.check_output([sys.executable, SCRIPT, "verbs"], text=True).splitlines()
            verbs.append(
                {name: (float(seconds), float(peak)) for name, seconds, peak in (x.split("\t") for x in lines)}
            )
    print("| | Command, small | Command, large | Python, small | Python, large |\n|---|---|---|---|---|")
    for name in COMMANDS:
        cells = ("{:.2f} s, {:.0f} MB".format(*found[name]) if name in found else "" for found in (*commands, *verbs))
        print(f"| `{name}` | {' | '.join(cells)} |")


if __name__ == "__main__":
    # Inputs are made in a child, since a process starts with its parent's peak of memory.
    match sys.argv[1:]:
        case ["inputs", scale]:
            write_inputs(int(scale))
        case ["verbs"]:
            time_verbs()
        case _:
            main()
