"""Timing that is fair on a noisy machine: the sides take turns, and each keeps its best time."""

import os
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence


def race(sides: Mapping[str, Callable[[], object]], rounds: int = 3) -> dict[str, float]:
    """Seconds for each side, after one turn to warm up."""
    times: dict[str, list[float]] = {name: [] for name in sides}
    for _ in range(rounds + 1):
        for name, work in sides.items():
            started = time.perf_counter()
            work()
            times[name].append(time.perf_counter() - started)
    return {name: min(seconds[1:]) for name, seconds in times.items()}


def show(title: str, seconds: Mapping[str, float]) -> None:
    """The first side is dmreg's."""
    (ours, our_time), *peers = seconds.items()
    for peer, their_time in peers:
        print(f"{title}: {ours} {our_time:.3g} s, {peer} {their_time:.3g} s: {their_time / our_time:.3g} times as fast")


def command(
    arguments: Sequence[str], environment: Mapping[str, str], stop_at_output: bool = False
) -> tuple[float, float, float]:
    """Seconds to a command's first output and to its end, and its peak memory in MB."""
    started = time.perf_counter()
    process = subprocess.Popen(
        arguments, env=os.environ | environment, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    )
    assert process.stdout
    process.stdout.read(1)
    first = time.perf_counter() - started
    if stop_at_output:
        process.terminate()
    process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode and not stop_at_output:
        raise subprocess.CalledProcessError(process.returncode, arguments)
    return first, first if stop_at_output else time.perf_counter() - started, usage.ru_maxrss / 1024
