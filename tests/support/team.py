"""A team's server as fixtures: a real MLflow server with proxied artifacts, on PostgreSQL."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from helpers import free_port, wait_for

PROGRAMS = next(Path("/usr/lib/postgresql").glob("*/bin"), None)


@pytest.fixture
def postgres():
    if PROGRAMS is None:
        pytest.skip("needs Debian's postgresql")
    # PostgreSQL does not run as root, and another user cannot enter pytest's folders.
    user, port = "postgres" if os.geteuid() == 0 else None, free_port()
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def call(program, *arguments):
            subprocess.run(
                [PROGRAMS / program, *arguments], check=True, user=user, cwd=folder, stdout=subprocess.DEVNULL
            )

        call("initdb", "--no-sync", "--auth=trust", "--username=ann", "data")
        options = f"-h 127.0.0.1 -p {port} -k {folder} -F"
        call("pg_ctl", "start", "--wait", "-D", "data", "-l", "log", "-o", options)
        try:
            for name in ("mlflow", "optuna"):
                call("createdb", "-h", "127.0.0.1", "-p", str(port), "-U", "ann", name)
            yield f"postgresql://ann:s3cret@127.0.0.1:{port}"
        finally:
            call("pg_ctl", "stop", "-m", "immediate", "-D", "data")


@pytest.fixture
def server(postgres, tmp_path):
    port = free_port()
    command = [sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    command += ["--backend-store-uri", f"{postgres}/mlflow", "--artifacts-destination", str(tmp_path / "artifacts")]
    quiet = dict.fromkeys(["MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "MLFLOW_ENABLE_AI_GATEWAY"], "false")
    process = subprocess.Popen(command, env=os.environ | quiet, start_new_session=True)

    def is_up():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        wait_for(is_up, 120)
        yield f"http://127.0.0.1:{port}"
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
