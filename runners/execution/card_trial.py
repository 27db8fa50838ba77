"""Run as a new process, with a card's number: tries that CUDA card, and prints what it finds as lines of JSON.

A broken driver or cuDNN may abort or hang the process that calls it. This file imports nothing of dmreg's.
"""

import json
import sys
import warnings
from collections.abc import Iterator
from typing import Any

import torch
from torch.nn import functional

TOLERANCE = 0.02  # of the largest value. By default, convolutions on a card keep only ten bits


def compute(device: str) -> dict[str, torch.Tensor]:
    """A little of each kind of work that stages do, since each has its own library."""
    generator = torch.Generator().manual_seed(0)
    field, kernel = (torch.randn(8, 8, side, side, side, generator=generator).to(device) for side in (12, 3))
    convolved = functional.conv3d(field, kernel.requires_grad_())
    (gradient,) = torch.autograd.grad(functional.silu(convolved).sum(), kernel)
    results = {
        "matrix product": field.flatten(1) @ field.flatten(1).T,
        "convolution": convolved,
        "gradient": gradient,
        "Fourier transform": torch.fft.irfftn(torch.fft.rfftn(field) * 2, field.shape),
    }
    return {name: values.detach().cpu() for name, values in results.items()}


def findings(number: int) -> Iterator[dict[str, Any]]:
    """One at a time, so that the earlier ones outlive a crash. The last has `free` or `fault`."""
    try:
        with warnings.catch_warnings(record=True) as heard:
            warnings.simplefilter("always")
            count = torch.cuda.device_count() if torch.cuda.is_available() else 0
        yield {"count": count}
        if number >= count:
            # torch tells of a driver that is too old only in a warning.
            why = "".join(f" ({_first_line(warning.message)})" for warning in heard[:1])
            yield {"fault": f"PyTorch finds {count} CUDA devices here{why}"}
            return
        yield {"model": torch.cuda.get_device_name(number)}
        found = compute(f"cuda:{number}")
        for name, expected in compute("cpu").items():
            if not (found[name] - expected).abs().max() <= TOLERANCE * expected.abs().max():
                yield {"fault": f"its {name} differs from the CPU's"}
                return
        torch.cuda.empty_cache()
        yield {"free": torch.cuda.mem_get_info(number)[0]}
    except Exception as error:  # a broken installation can raise nearly anything
        yield {"fault": _first_line(error)}


def _first_line(error: object) -> str:
    return str(error).strip().partition("\n")[0][:200].rstrip(".") or type(error).__name__


if __name__ == "__main__":
    for finding in findings(int(sys.argv[1])):
        print(json.dumps(finding), flush=True)
