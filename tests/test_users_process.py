"""dmreg leaves the Python process that calls it as it was."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack

import pytest
import torch
from helpers import SUPPORT

from dmreg.registry.tracking.store import explained
from dmreg.runners.halo_mass.model import exact_convolutions


@pytest.mark.long
@pytest.mark.parametrize(("uses", "count"), [("toy", 5), ("halos", 3)])
def test_no_use_changes_a_setting(uses, count):
    variables = {name: value for name, value in os.environ.items() if not name.startswith("MLFLOW")}
    command = [sys.executable, SUPPORT / "notebook_session.py", uses]
    done = subprocess.run(command, env=variables | {"DO_NOT_TRACK": "true"}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    changes = json.loads(done.stdout)
    assert list(changes.values()) == [[]] * count, changes


def test_settings_hold_until_the_last_of_overlapping_calls_ends(monkeypatch):
    monkeypatch.delenv("MLFLOW_HTTP_REQUEST_TIMEOUT", raising=False)
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "false")
    before = dict(os.environ)
    with ExitStack() as first, ExitStack() as second:
        first.enter_context(explained("one"))
        second.enter_context(explained("another"))
        first.close()
        assert (os.environ["MLFLOW_HTTP_REQUEST_TIMEOUT"], os.environ["MLFLOW_DISABLE_TELEMETRY"]) == ("10", "true")
    assert dict(os.environ) == before


@pytest.mark.parametrize(
    "choice",
    [
        "pass",
        "cudnn.conv.fp32_precision = 'ieee'",
        "cudnn.allow_tf32 = False",
        "backends.fp32_precision = 'tf32'",
        "torch.set_float32_matmul_precision('medium')",
    ],
)
def test_torchs_precision_is_full_inside_and_the_users_own_afterwards(choice):
    backends, cudnn = torch.backends, torch.backends.cudnn
    leaves = (cudnn.conv, backends.cuda.matmul, backends.mkldnn.conv, backends.mkldnn.matmul)

    def settings():
        """As they are, and as they would follow a later general choice."""
        general = backends.fp32_precision
        found = []
        for precision in ("ieee", "tf32", general):
            backends.fp32_precision = precision
            found.append([level.fp32_precision for level in (cudnn, cudnn.rnn, *leaves)])
        return found

    # In a fork, since torch cannot unset these.
    if (child := os.fork()) == 0:
        status = 1
        try:
            exec(choice)
            before = settings()
            with exact_convolutions():
                inside = {level.fp32_precision for level in leaves}
            status = 0 if (inside, settings()) == ({"ieee"}, before) else 2
        finally:
            os._exit(status)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 0
