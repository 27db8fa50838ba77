"""benchmarks/gpu.py, and through it every path that takes a device, on a pretend card."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from helpers import REPOSITORY
from pretend_card import CARD, PretendCard

SCRIPT = REPOSITORY / "benchmarks" / "gpu.py"


def on_a_bare_machine(script, *options):
    command = [sys.executable, REPOSITORY / "tests" / "support" / "bare_machine.py", script, *options]
    variables = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    return subprocess.run(command, capture_output=True, text=True, env=variables, check=False)


@pytest.mark.parametrize(
    "fault",
    [
        lambda there: there + torch.ones(3),
        lambda there: torch.cat([there, torch.from_numpy(np.ones(3, np.float32))]),
        lambda there: torch.nn.Linear(3, 1)(there),
        lambda there: torch.ones(3)[there.long()],
        lambda there: (2 * there)[1:].numpy(),
        lambda there: there.index_add(0, there.long(), there),
        lambda there: there.double(),
        lambda there: torch.rand(3, device=there.device, generator=torch.Generator()),
    ],
)
def test_the_pretend_card_refuses_each_kind_of_fault(fault):
    fault(torch.ones(3))
    with PretendCard():
        there = torch.ones(3).to(CARD)
        assert (there * torch.tensor(2.0))[torch.tensor([0])].cpu().numpy() == 2
        with pytest.raises((RuntimeError, TypeError), match=r"card|order"):
            fault(there)


@pytest.mark.long
def test_every_path_holds_with_six_libraries():
    ended = on_a_bare_machine(SCRIPT, "--device", "cpu", "--small")
    assert ended.stdout.endswith("\n9 held, 0 could not be made, 0 failed\n"), ended.stdout + ended.stderr
    assert ended.returncode == 0


@pytest.mark.long
def test_without_a_gpu_nothing_holds():
    ended = on_a_bare_machine(SCRIPT)
    assert (ended.returncode, "could not be made" in ended.stdout, "held" in ended.stdout) == (3, True, False)


@pytest.mark.long
def test_a_wrong_number_and_a_misplaced_tensor_fail(tmp_path):
    (tmp_path / "spoiled.py").write_text(f"""
import runpy, sys, torch
script = runpy.run_path({str(SCRIPT)!r})
from dmreg.runners.halo_mass.simulation.nbody_torch import TorchMesh
from dmreg.runners.pikan.onedim.residual import LeastSquares
TorchMesh.step = lambda self, kick, drift, step=TorchMesh.step: step(self, 1.02 * kick, drift)
LeastSquares._tensor = lambda self, values: torch.from_numpy(values).float()
for name in set(script["CHECKS"]) - {{"simulation", "pikan: mlp, lbfgs"}}:
    del script["CHECKS"][name]
assert "pydantic" not in sys.modules and sys.modules["mlflow"] is None
sys.exit(script["main"]())
""")
    ended = on_a_bare_machine(tmp_path / "spoiled.py", "--device", "cpu", "--small")
    assert ended.stdout.endswith("\n0 held, 0 could not be made, 2 failed\n"), ended.stdout + ended.stderr
    assert "differs by" in ended.stdout and "mixes tensors" in ended.stdout
    assert ended.returncode == 1
