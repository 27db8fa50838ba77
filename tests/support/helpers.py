import json
import os
import socket
import struct
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from mlflow import MlflowClient

from dmreg.registry.tracking import Tracking
from dmreg.runners.pipeline import execute
from dmreg.store.home import Home

SUPPORT = Path(__file__).parent
REPOSITORY = SUPPORT.parents[1]
SHARED_DATA = REPOSITORY.parent / "shared" / "data"
NBODY_DATA = SHARED_DATA / "nbody"
DMREG = str(Path(sys.executable).with_name("dmreg"))
OMEGA_M = 0.143 / 0.67**2


def start(*arguments, **environment):
    environment = os.environ | {"PYTHONPATH": str(SUPPORT), "NUMBA_CACHE_DIR": execute.USERS_NUMBA_CACHE} | environment
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([DMREG, *map(str, arguments)], env=environment, text=True, **pipes)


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
    return Tracking(Home(home)).client


def mlflow_runs(home=None):
    tracking = client(home)
    return tracking.search_runs([experiment.experiment_id for experiment in tracking.search_experiments()])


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


def write_gadget(path, positions, velocities, size, redshift, ids=None, cuts=(), unit=1000, id_type="<u8", **header):
    """Gadget format 1, from Mpc/h and peculiar km/s. `cuts` are the rows at which further parts start."""
    count, a = len(positions), 1 / (1 + redshift)
    ids = np.arange(count) if ids is None else ids
    omega_m = header.get("omega_m", OMEGA_M)
    mass = header.get("mass", omega_m * 27.7536627 * size**3 / count)
    parts = np.split(np.arange(count), cuts)
    for number, rows in enumerate(parts):
        head = struct.pack("<6I6d2d2i", 0, len(rows), 0, 0, 0, 0, 0, mass, 0, 0, 0, 0, a, redshift, 0, 0)
        head += struct.pack("<6I2i4d", 0, count, 0, 0, 0, 0, 0, len(parts), size * unit, omega_m, 1 - omega_m, 0.67)
        blocks = [
            head.ljust(256, b"\0"),
            (positions[rows] * unit).astype("<f4").tobytes(),
            (velocities[rows] / np.sqrt(a)).astype("<f4").tobytes(),
            ids[rows].astype(id_type).tobytes(),
        ]
        records = (struct.pack("<I", len(block)) + block + struct.pack("<I", len(block)) for block in blocks)
        Path(f"{path}.{number}" if cuts else path).write_bytes(b"".join(records))
    return Path(path)
