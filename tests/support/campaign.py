"""Kills commands at random moments, and checks that they end as unbroken ones do: make campaign

A command has two cores and the default workers. One kill in five hits a worker, and one the whole process group.
"""

import argparse
import json
import os
import random
import signal
import subprocess
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from multiprocessing import get_context
from pathlib import Path

import psutil
from helpers import client, dmreg_json, finish, have_ended, mlflow_runs, start, wait_for

from dmreg.store.files import sha256
from dmreg.store.home import Home

SPECS = {
    "toy": {"search.space.shrink": {"low": 0.5, "high": 1.5}},
    "halo_mass": {
        "simulation": {"box_size": 16, "particles": 32, "steps": 15, "train": [1, 2], "test": [3, 4]},
        "image": {"size": 7, "resolution": 1},
        "training": {"steps": 60},
        "search.space.model.width": {"choices": [4, 6, 8]},
    },
    "pikan": {"time": {"end": 2}, "chunks": {"count": 3}, "search.space.optimiser.steps": {"choices": [8, 9, 11]}},
    "pikan_2d": {
        "kind": "pikan",
        "initial": {"modes": [{"k": [1, 0], "amplitude": 1}, {"k": [0, 1], "amplitude": 0.5}]},
        "time": {"end": 1.2},
        "collocation": {"points": 256},
        "reference": {"particles": 128},
        "output": {"times": [1.2], "points": 17},
        "search.space.model.widths": {"choices": [[6], [8], [12]]},
    },
    "lensing": {
        "skies": {"count": 9},
        "method": {"type": "salimans", "steps": 3000},
        "fit": {"priors": ["main_mass"], "skies": {"count": 6, "seed": 5}, "folds": 2},
        "validation": {"count": 3},
        "search.space.method.chains": {"choices": [2, 5, 8]},
    },
}
COMMANDS = {
    "run": ["run", "{spec}", "--set", "name=first", "--set", "repeats=2"],
    "study": ["study", "{spec}", "--trials", "2", "--set", "search.batch=2"],
    "promote": ["promote", "first", "--name", "m"],
}
# Of its unbroken time. A command that resumes gets further with each try.
REACH = {"run": 0.6, "study": 0.6, "promote": 1}
KILLS = (
    ("driver", signal.SIGKILL),
    ("driver", signal.SIGKILL),
    ("driver", signal.SIGTERM),
    ("group", signal.SIGINT),  # as Ctrl-C is
    ("worker", signal.SIGKILL),
)
STARTING_SECONDS = 2  # until then, Python itself may be the one to hear Ctrl-C
# These stages are too short for checkpoints or for workers, so both thresholds are lowered.
EAGER = """
import importlib.machinery, sys
VALUES = {"training": {"CHECKPOINT_SECONDS": 0.1}, "sharing": {"WORTH_SECONDS": 0.5}}
class Eager:
    def find_spec(self, name, path, target=None):
        if name.startswith("dmreg.") and (values := VALUES.get(name.rpartition(".")[2])):
            spec = importlib.machinery.PathFinder.find_spec(name, path)
            load = spec.loader.exec_module
            spec.loader.exec_module = lambda module: (load(module), vars(module).update(values))
            return spec
sys.meta_path.insert(0, Eager())
"""


def record_of(home):
    """All that must be the same, whatever was killed."""
    tracking, runs = client(home), []
    for run in mlflow_runs(home):
        curves = {
            name: [(point.step, point.value) for point in tracking.get_metric_history(run.info.run_id, name)]
            for name in run.data.metrics
        }
        models = tracking.search_logged_models([run.info.experiment_id], f"source_run_id = '{run.info.run_id}'")
        folder = Path(run.info.artifact_uri.removeprefix("file://"))
        tables = {path.name: sha256(path) for path in folder.rglob("*.parquet")}
        runs.append((run.info.run_name, run.info.status, curves, tables, [str(model.status) for model in models]))
    aliases = {model.name: model.aliases for model in tracking.search_registered_models()}
    return sorted(runs, key=lambda run: run[0]), aliases, len(tracking.search_model_versions())


def answer_of(printed):
    trials = [(trial["state"], trial["params"], trial["value"]) for trial in printed.get("trials", ())]
    return [run["metrics"] for run in printed.get("runs", ())], trials, printed.get("version")


def workers_of(process):
    found = []
    with suppress(psutil.NoSuchProcess):
        found = [child for child in psutil.Process(process.pid).children() if "local.worker" in str(child.cmdline())]
    return found


def killed(arguments, environment, delay, target, how):
    """What was hit, or None if the command had ended. Where it has no worker, the driver takes a worker's kill."""
    process, workers = start(*arguments, own_group=True, **environment), []
    try:
        process.communicate(timeout=delay)
    except subprocess.TimeoutExpired:
        workers = workers_of(process)
        if target == "worker" and workers:
            with suppress(psutil.NoSuchProcess):
                workers[0].send_signal(how)
        elif target == "group":
            os.killpg(process.pid, how)
        else:
            target = "driver"
            process.send_signal(how)
    done, home = finish(process), environment["DMREG_HOME"]
    wait_for(lambda: have_ended(workers), seconds=5)
    if target == "worker" and workers:
        assert done.returncode == 0, done.stderr
    assert done.returncode in (0, -how, 128 + how) or delay < STARTING_SECONDS, (how, done.returncode, done.stderr)
    assert "Traceback" not in done.stderr or delay < STARTING_SECONDS, done.stderr
    if Path(home, "mlflow", "mlflow.db").exists():
        # Opening the store is what any next command does.
        assert {run.info.status for run in mlflow_runs(home)} <= {"FINISHED", "KILLED"}
        for lock in Path(home).glob("locks/*.lock"):
            Home(home).lock(lock.stem).acquire(blocking=False).lock.release()
    if done.returncode == 0 and not (target == "worker" and workers):
        return None
    return f"{target} with workers" if workers and target != "worker" else target


def campaign(kind, kills, seed, commands=tuple(COMMANDS), tries=6):
    """Counts the kills by command, target and signal."""
    rng, counts = random.Random(f"{kind} {seed}"), Counter()
    with tempfile.TemporaryDirectory() as folder:
        (spec := Path(folder, "spec.yaml")).write_text(json.dumps({"kind": kind} | SPECS[kind]))
        Path(folder, "sitecustomize.py").write_text(EAGER)
        shared = {"PYTHONPATH": f"{folder}{os.pathsep}{Path(__file__).parent}", "NUMBA_CACHE_DIR": f"{folder}/compiled"}
        shared["OMP_NUM_THREADS"] = "2"
        lines = {name: [word.format(spec=spec) for word in COMMANDS[name]] for name in commands}
        seconds, answers = {}, {}
        for name, line in lines.items():
            started = time.monotonic()
            answers[name] = answer_of(dmreg_json(*line, DMREG_HOME=f"{folder}/unbroken", **shared))
            seconds[name] = time.monotonic() - started
        expected = record_of(f"{folder}/unbroken")
        while counts.total() < kills:
            environment = shared | {"DMREG_HOME": tempfile.mkdtemp(dir=folder)}
            for name, line in lines.items():
                for _ in range(min(tries, kills - counts.total())):
                    delay, (target, how) = rng.uniform(0, REACH[name] * seconds[name]), rng.choice(KILLS)
                    if not (hit := killed(line, environment, delay, target, how)):
                        seconds[name] = min(seconds[name], max(delay, 0.7 * seconds[name]))
                        break
                    counts[name, hit, how.name] += 1
                    if hit == "worker":
                        break  # the command went on to its end
                assert answer_of(dmreg_json(*line, **environment)) == answers[name], (kind, name)
            assert record_of(environment["DMREG_HOME"]) == expected, kind
            print(f"{kind}: as unbroken after {counts.total()} kills", flush=True)
    return counts


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--kinds", nargs="+", choices=SPECS, default=["halo_mass", "pikan", "pikan_2d", "lensing"])
    options = parser.parse_args()
    kinds = options.kinds
    with ProcessPoolExecutor(len(kinds), get_context("spawn")) as pool:
        found = [pool.submit(campaign, kind, -(-options.kills // len(kinds)), options.seed) for kind in kinds]
        for kind, future in zip(kinds, found, strict=True):
            print(
                f"{kind}: {future.result().total()} kills, and all ended as unbroken.",
                dict(future.result()),
                flush=True,
            )
