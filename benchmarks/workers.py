"""A spec from cold, one stage at a time and then side by side: python benchmarks/workers.py [SPEC [OPTIONS]]"""

import json
import os
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

DMREG = str(Path(sys.executable).with_name("dmreg"))
SAMPLING_SECONDS = 0.25


@dataclass(frozen=True)
class Measured:
    seconds: float
    cpu_seconds: float
    peak_bytes: int  # of all its processes together
    metrics: list[float]


def resident_bytes(process: psutil.Process) -> int:
    """Libraries that the processes share count once for each."""
    with suppress(psutil.NoSuchProcess):
        return sum(one.memory_info().rss for one in [process, *process.children(recursive=True)])
    return 0


def measure(arguments: list[str]) -> Measured:
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryFile() as printed:
        before = os.times()
        started = time.perf_counter()
        command = psutil.Popen([DMREG, *arguments, "--json"], env=os.environ | {"DMREG_HOME": home}, stdout=printed)
        peak = 0
        while command.poll() is None:
            peak = max(peak, resident_bytes(command))
            time.sleep(SAMPLING_SECONDS)
        seconds = time.perf_counter() - started
        after = os.times()
        assert command.returncode == 0
        printed.seek(0)
        metrics = [value for run in json.load(printed)["runs"] for _, value in sorted(run["metrics"].items())]
    cpu_seconds = after.children_user + after.children_system - before.children_user - before.children_system
    return Measured(seconds, cpu_seconds, peak, metrics)


if __name__ == "__main__":
    arguments = ["run", *(sys.argv[1:] or [str(Path(__file__).parents[1] / "specs" / "quickstart.yaml")])]
    serial = measure([*arguments, "--workers", "1"])
    default = measure(arguments)
    for name, one in (("one stage at a time", serial), ("side by side", default)):
        print(f"{name}: {one.seconds:.1f} s, {one.cpu_seconds:.1f} CPU seconds, {one.peak_bytes / 1e9:.2f} GB")
    difference = max(abs(one - other) for one, other in zip(serial.metrics, default.metrics, strict=True))
    print(f"{serial.seconds / default.seconds:.2f} times as fast. The largest change of a metric is {difference:.2g}.")
