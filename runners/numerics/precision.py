"""Whether a device multiplies bfloat16 faster than float32."""

from functools import cache
from typing import Any

import torch
from llvmlite.binding import get_host_cpu_features


def has_fast_bfloat16(device: torch.device) -> bool:
    """Never on a GPU, where the accuracy of bfloat16 has not been measured."""
    return device.type == "cpu" and _cpu_has_it()


@cache
def _cpu_has_it() -> bool:
    """torch's own test also passes a CPU that only emulates it, and the CPU's flag ignores ONEDNN_MAX_CPU_ISA."""
    if not (torch.backends.mkldnn.is_available() and get_host_cpu_features().get("avx512bf16")):
        return False
    operations: Any = torch.ops.mkldnn
    return operations._is_mkldnn_bf16_supported()
