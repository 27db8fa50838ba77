"""What one command may use of this machine."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from ....store.machine import core_limit, memory_limit
from ...numerics.threads import thread_count
from ..devices import Devices

PROCESS_BYTES = 4e8  # the libraries that the command, or one worker, has imported
MEMORY_SHARE = 0.85  # costs are rough, and the system needs some memory too


@dataclass(frozen=True)
class Machine:
    cores: int
    memory: float  # in bytes, for the workers and their stages together
    gpus: tuple[str, ...] = ()  # CUDA_VISIBLE_DEVICES for each


def usable_cores() -> int:
    """OMP_NUM_THREADS if it is set."""
    return thread_count() if "OMP_NUM_THREADS" in os.environ else min(thread_count(), core_limit())


def workers_memory() -> float:
    return MEMORY_SHARE * memory_limit() - PROCESS_BYTES


def usable_gpus(devices: Devices, needs: Sequence[float]) -> tuple[str, ...]:
    """For stages that need so many bytes on a card."""
    numbers = [card.number for card in devices.for_workers(needs)] if needs else []
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return tuple(visible.split(",")[number] if visible else str(number) for number in numbers)
