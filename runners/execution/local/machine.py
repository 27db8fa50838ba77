"""What one command may use of this machine."""

import os
from dataclasses import dataclass
from pathlib import Path

from ....store.machine import core_limit, memory_limit
from ...numerics.threads import thread_count
from ..job import resolve_device

PROCESS_BYTES = 4e8  # the libraries that the command, or one worker, has imported
MEMORY_SHARE = 0.85  # costs are rough, and the system needs some memory too
GPU_DRIVERS = ("/dev/nvidiactl", "/dev/dxg", "/dev/kfd")  # NVIDIA's, WSL's and AMD's


@dataclass(frozen=True)
class Machine:
    cores: int
    memory: float  # in bytes, for the workers and their stages together
    gpus: tuple[str, ...] = ()  # CUDA_VISIBLE_DEVICES for each, or "" to leave it as it is


def usable_cores() -> int:
    """OMP_NUM_THREADS if it is set."""
    return thread_count() if "OMP_NUM_THREADS" in os.environ else min(thread_count(), core_limit())


def workers_memory() -> float:
    return MEMORY_SHARE * memory_limit() - PROCESS_BYTES


def usable_gpus(device: str) -> tuple[str, ...]:
    """A device that was named keeps its number."""
    if device == "auto" and not any(Path(driver).exists() for driver in GPU_DRIVERS):
        return ()  # spares importing torch
    resolved = resolve_device(device)
    if resolved == "cpu":
        return ()
    if resolved != "cuda":
        return ("",)
    import torch

    numbers = [str(number) for number in range(torch.cuda.device_count())]
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return tuple(visible.split(",")[: len(numbers)] if visible else numbers)
