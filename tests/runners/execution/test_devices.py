"""The choice of a device, with mocks in place of cards."""

import json
import subprocess
import sys
import warnings
from dataclasses import replace

import pytest
import torch
import toy_kind

from dmreg.runners import run
from dmreg.runners.execution import card_trial, devices
from dmreg.runners.execution.devices import Card, Devices, Placement, run_placed
from dmreg.runners.execution.local.machine import usable_gpus
from dmreg.runners.execution.local.pool import Pool
from dmreg.runners.pipeline.stage import Cost
from dmreg.specs.errors import InputError, RunError

UNSUPPORTED = "CUDA error: no kernel image is available for execution on the device\nCUDA kernel errors might be…"


@pytest.fixture
def driver(monkeypatch):
    monkeypatch.setattr(devices, "DRIVER_FILES", (__file__,))
    monkeypatch.setattr(devices, "version", lambda name: "2.9.0")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


@pytest.fixture
def cuda(monkeypatch):
    """One card, whose computations are the CPU's after `change`."""
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda number: "Mock")
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda number: (3e9, 8e9))
    compute = card_trial.compute

    def tried(change=lambda results: results, number=0):
        monkeypatch.setattr(card_trial, "compute", lambda on: compute(on) if on == "cpu" else change(compute("cpu")))
        return Card(number, **{key: value for found in card_trial.findings(number) for key, value in found.items()})

    return tried


def raising(error):
    def fail(*arguments):
        raise error

    return fail


def machine(monkeypatch, *cards):
    """Each is its free bytes, or its fault. Returns the numbers of those that are tried."""
    tried = []

    def try_card(number):
        tried.append(number)
        return Card(
            number, len(cards), "Mock", **{"fault" if isinstance(cards[number], str) else "free": cards[number]}
        )

    monkeypatch.setattr(devices, "try_card", try_card)
    return tried


def test_a_card_that_works_reports_its_free_memory(cuda):
    assert cuda() == Card(0, 1, "Mock", free=3e9)
    assert cuda(number=1).objection(0) == "PyTorch finds 1 CUDA devices here"


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        (raising(RuntimeError(UNSUPPORTED)), UNSUPPORTED.splitlines()[0]),
        (raising(torch.OutOfMemoryError("CUDA out of memory.")), "CUDA out of memory"),
        (lambda found: found | {"convolution": 0 * found["convolution"]}, "its convolution differs from the CPU's"),
        (lambda found: found | {"gradient": torch.nan * found["gradient"]}, "its gradient differs from the CPU's"),
    ],
)
def test_a_card_that_cannot_compute_fails_its_trial(cuda, change, fault):
    assert cuda(change).objection(0) == f"cuda:0 (Mock) failed its trial: {fault}"


def test_an_old_driver_is_named(cuda, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: warnings.warn("The driver is too old.", stacklevel=1))
    assert cuda().objection(0) == "PyTorch finds 0 CUDA devices here (The driver is too old)"


def test_the_trial_runs_in_its_own_process(driver):
    assert devices.try_card(999).objection(0).startswith("PyTorch finds ")


@pytest.mark.parametrize(
    ("ending", "seconds", "fault"),
    [
        ("print('no cuDNN', file=sys.stderr, flush=True); os._exit(134)", 60, "ended with status 134: no cuDNN"),
        ("time.sleep(60)", 0.3, "gave no answer"),
    ],
)
def test_a_trial_that_crashes_or_hangs_is_a_fault(driver, monkeypatch, ending, seconds, fault):
    script = f"""import os, sys, time; print('chatter\\n{{"count": 1}}', flush=True); {ending}"""
    monkeypatch.setattr(devices, "TRIAL", (sys.executable, "-S", "-c", script))
    monkeypatch.setattr(devices, "TRIAL_SECONDS", seconds)
    assert fault in devices.try_card(0).objection(0)


@pytest.mark.parametrize("reason", ["no driver", "built without", "hides all"])
def test_a_machine_that_plainly_has_no_gpu_tries_nothing(driver, monkeypatch, reason):
    if reason == "no driver":
        monkeypatch.setattr(devices, "DRIVER_FILES", ())
    elif reason == "built without":
        monkeypatch.setattr(devices, "version", lambda name: "2.9.0+cpu")
    else:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr(subprocess, "run", raising(AssertionError("a card was tried")))
    said = []
    assert Devices("auto", said.append).place(0) == Placement("cpu")
    assert len(said) == 1 and reason in said[0]


def test_auto_takes_the_first_card_with_room_and_says_once_why_there_is_none(monkeypatch):
    tried, said = machine(monkeypatch, "broken", 2e9, 8e9), []
    chosen = Devices("auto", said.append)
    assert chosen.place(1e9) == Placement("cuda:1")
    assert (tried, said) == ([0, 1], [])
    assert [chosen.place(need).device for need in (1.9e9, 9e9, 2e10, 0)] == ["cuda:2", "cpu", "cpu", "cuda:1"]
    assert tried == [0, 1, 2]
    (message,) = said
    assert "failed its trial: broken" in message
    assert "cuda:2 (Mock) has 8.0 GB free, and they need about 9.5 GB" in message


def test_a_card_that_is_asked_for_must_work_but_may_seem_too_small(monkeypatch):
    tried = machine(monkeypatch, "broken", 2e9)
    Devices("auto").check()
    assert Devices("cpu").place(0) == Placement("cpu")
    assert not tried
    with pytest.raises(InputError, match=r"--device is cuda, but cuda:0 \(Mock\) failed its trial: broken"):
        Devices("cuda").check()
    assert Devices("cuda:1").place(9e9) == Placement("cuda:1", is_forced=True)


def test_workers_share_the_cards_of_one_model_that_have_room(monkeypatch):
    kinds = [("A", 2e9), ("A", 8e9), ("B", 8e9), ("A", 8e9)]
    monkeypatch.setattr(devices, "try_card", lambda number: Card(number, len(kinds), *kinds[number]))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "7,5,3,1")
    assert usable_gpus(Devices("auto"), [1e9]) == ("7", "5", "1")
    assert usable_gpus(Devices("auto"), [1e9, 5e9, 9e9]) == ("5", "1")
    assert usable_gpus(Devices("auto"), [9e9]) == usable_gpus(Devices("cpu"), [0]) == ()
    assert usable_gpus(Devices("cuda"), [9e9]) == ("7", "5", "1")
    assert usable_gpus(Devices("cuda:2"), [9e9]) == ("3",)


@pytest.mark.parametrize("request_", ["gpu", "cuda:", "cuda:-1", "cuda:x", "CUDA", ""])
def test_an_unknown_device_is_refused(request_):
    with pytest.raises(InputError, match="Choose from"):
        Devices(request_)


def stage(calls, on_card=None, on_cpu=None):
    """Saves a checkpoint, and then raises the error for its device."""

    def work(device, checkpoint):
        calls.append((device, (checkpoint / "saved").exists()))
        (checkpoint / "saved").touch()
        if error := (on_cpu if device == "cpu" else on_card):
            raise error

    return work


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2 GiB"),
        RuntimeError("CUDA error: out of memory"),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
        RuntimeError("cuFFT error: CUFFT_ALLOC_FAILED"),
    ],
)
def test_a_stage_that_fills_the_card_starts_afresh_on_the_cpu(tmp_path, error, capsys):
    calls = []
    assert run_placed("fit", Placement("cuda:0"), tmp_path, stage(calls, error)) == "cpu"
    assert calls == [("cuda:0", False), ("cpu", False)]
    assert "starts again on the CPU" in capsys.readouterr().err
    with pytest.raises(RunError, match="ran out of memory in 'fit'"):
        run_placed("fit", Placement("cuda:0", is_forced=True), tmp_path, stage(calls, error))


def test_another_error_on_the_card_is_not_hidden(tmp_path):
    with pytest.raises(RuntimeError, match="a bug"):
        run_placed("fit", Placement("cuda:0"), tmp_path, stage([], RuntimeError("a bug")))


@pytest.mark.parametrize(
    ("first", "then", "resumed"),
    [
        ("cuda:0", Placement("cuda:0"), ("cuda:0", True)),
        ("cuda:0", Placement("cpu"), ("cpu", False)),
        ("cpu", Placement("cuda:0"), ("cpu", True)),
        ("cpu", Placement("cuda:0", is_forced=True), ("cuda:0", False)),
    ],
)
def test_a_killed_stage_never_mixes_the_numbers_of_two_devices(tmp_path, first, then, resumed):
    calls = []
    with pytest.raises(KeyboardInterrupt):
        run_placed("fit", Placement(first), tmp_path, stage(calls, KeyboardInterrupt(), KeyboardInterrupt()))
    assert run_placed("fit", then, tmp_path, stage(calls)) == resumed[0].removesuffix(":0")
    assert calls == [(first, False), resumed]


@pytest.fixture
def fits_on_a_card(monkeypatch):
    """The toy kind's fit then asks for 4 GB of a GPU."""
    monkeypatch.setattr(toy_kind, "Cost", lambda **fields: replace(Cost(**fields), gpu=True, gpu_memory=4e9))


def fits_in(home):
    abouts = [json.loads(path.read_bytes())["about"] for path in home.glob("cache/*/entry.json")]
    return [about for about in abouts if about["name"] == "fit"]


def test_a_run_keeps_nothing_of_an_attempt_that_filled_the_card(fits_on_a_card, monkeypatch, tmp_path):
    def fit(params, inputs, out, context, real=toy_kind.fit):
        assert not any(out.iterdir())
        real(params, inputs, out, context)
        if context.device != "cpu":
            raise torch.OutOfMemoryError("CUDA out of memory.")

    machine(monkeypatch, 8e9)
    monkeypatch.setattr(toy_kind, "fit", fit)
    with pytest.raises(RunError, match="ran out of memory"):
        run({"kind": "toy"}, home=tmp_path, quiet=True, device="cuda")
    run({"kind": "toy"}, home=tmp_path, quiet=True)
    (about,) = fits_in(tmp_path)
    assert (about["device"], [point["step"] for point in about["history"]]) == ("cpu", [1, 2, 3])


@pytest.mark.long
@pytest.mark.parametrize(("free", "device"), [(8e9, "cuda"), (2e9, "cpu")])
def test_workers_run_where_the_command_placed_them(fits_on_a_card, monkeypatch, tmp_path, capsys, free, device):
    tried, submitted = machine(monkeypatch, "broken", free), []
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(Pool, "submit", lambda *given, real=Pool.submit: submitted.append(given[2]) or real(*given))
    run({"kind": "toy", "repeats": 2}, home=tmp_path, workers=2)
    assert [about["device"] for about in fits_in(tmp_path)] == [device] * 2
    assert [stage.cost.gpu for stage in submitted if stage.name == "fit"] == [device == "cuda"] * 2
    assert tried == [0, 1]
    assert capsys.readouterr().err.count("Using the CPU") == (device == "cpu")
