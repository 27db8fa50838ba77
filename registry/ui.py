"""The MLflow UI, opened on an experiment's runs."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ..specs.errors import InputError, RunError
from ..specs.messages import choose_from
from .local_store import artifact_root
from .tracking import Tracking

HOST = "127.0.0.1"
START_SECONDS = 120


def runs_page(tracking: Tracking, name: str | None) -> str:
    """The part of the address after the server. By default it is for the experiment with the newest run."""
    client = tracking.client
    experiments = tracking.experiments()
    if name is not None and name not in experiments:
        raise InputError(f"There is no experiment named {name!r}. {choose_from(name, experiments)}")
    if name is not None:
        experiment_id = experiments[name]
    elif newest := client.search_runs(list(experiments.values()), max_results=1, order_by=["start_time DESC"]):
        experiment_id = newest[0].info.experiment_id
    else:
        raise InputError(f"There are no runs in {tracking.name} yet. Start with: dmreg run specs/quickstart.yaml")
    return f"/#/experiments/{experiment_id}/runs?workflowType=machine_learning"


@contextmanager
def serving(tracking: Tracking, port: int) -> Iterator["subprocess.Popen[bytes]"]:
    """A server on loopback, ready for requests."""
    if _is_listening(port):
        raise InputError(f"Port {port} is in use. Choose another with --port.")
    # What `mlflow server` would start, without the two seconds that it takes to import MLflow once more.
    command = [
        sys.executable,
        "-P",
        "-m",
        "uvicorn",
        "--host",
        HOST,
        "--port",
        str(port),
        "mlflow.server.fastapi_app:app",
    ]
    # In the environment, a database password does not show in the list of processes.
    settings = dict.fromkeys(["_MLFLOW_SERVER_FILE_STORE", "_MLFLOW_SERVER_REGISTRY_STORE"], tracking.uri)
    settings |= {"_MLFLOW_SERVER_ARTIFACT_ROOT": artifact_root(tracking.home), "_MLFLOW_SGI_NAME": "uvicorn"}
    settings |= dict.fromkeys(["MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "MLFLOW_ENABLE_AI_GATEWAY"], "false")
    log_path = tracking.home.root / "ui.log"
    with log_path.open("wb") as log:
        server = subprocess.Popen(command, env=os.environ | settings, stdout=log, stderr=log, start_new_session=True)
    try:
        deadline = time.monotonic() + START_SECONDS
        while not _is_listening(port):
            if server.poll() is not None or time.monotonic() > deadline:
                raise RunError(f"The MLflow UI did not start. See {log_path}")
            time.sleep(0.05)
        yield server
    finally:
        # The server has children of its own.
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGTERM)
        server.wait()


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
