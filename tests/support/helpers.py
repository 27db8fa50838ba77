import json
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
from mlflow import MlflowClient

from dmreg.registry.tracking.store import TrackingStore
from dmreg.store import compiled
from dmreg.store.home import Home

SUPPORT = Path(__file__).parent
REPOSITORY = SUPPORT.parents[1]
SHARED_DATA = REPOSITORY.parent / "shared" / "data"
NBODY_DATA = SHARED_DATA / "nbody"
DMREG = str(Path(sys.executable).with_name("dmreg"))


def start(*arguments, own_group=False, **environment):
    shared = {"PYTHONPATH": str(SUPPORT), "NUMBA_CACHE_DIR": compiled.USERS_NUMBA_CACHE}
    environment = os.environ | shared | environment
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(
        [DMREG, *map(str, arguments)], env=environment, text=True, start_new_session=own_group, **pipes
    )


def finish(process):
    stdout, stderr = process.communicate(timeout=300)
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def dmreg(*arguments, **environment):
    return finish(start(*arguments, **environment))


def dmreg_json(*arguments, **environment):
    done = dmreg(*arguments, "--json", **environment)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def client(home=None) -> MlflowClient:
    return TrackingStore(Home(home)).client


def mlflow_runs(home=None):
    tracking = client(home)
    found = tracking.search_runs([experiment.experiment_id for experiment in tracking.search_experiments()])
    return [record for record in found if "dmreg.answer_id" not in record.data.tags]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.1)
    return found


def family_of(process):
    parent = psutil.Process(process.pid)
    return [parent, *parent.children(recursive=True)]


def have_ended(processes):
    try:
        return not any(one.is_running() and one.status() != psutil.STATUS_ZOMBIE for one in processes)
    except psutil.NoSuchProcess:
        return False  # it ended between the two questions, and the others are still to be asked


def install(package, site):
    """Into a folder for PYTHONPATH, so that no other test sees it."""
    copy = shutil.copytree(package, site.with_name("source"))
    command = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-build-isolation", "--no-index"]
    subprocess.run([*command, "--target", site, copy], check=True, capture_output=True)
    return site
