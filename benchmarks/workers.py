"""A spec on one and on two workers of one thread each, from cold: python benchmarks/workers.py [SPEC]"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

DMREG = str(Path(sys.executable).with_name("dmreg"))

if __name__ == "__main__":
    spec = sys.argv[1] if sys.argv[1:] else str(Path(__file__).parents[1] / "specs" / "quickstart.yaml")
    seconds, metrics = [], []
    for workers in ("1", "2"):
        with tempfile.TemporaryDirectory() as home:
            started, environment = time.perf_counter(), os.environ | {"DMREG_HOME": home, "OMP_NUM_THREADS": "1"}
            line = [DMREG, "run", spec, "--workers", workers, "--json", *sys.argv[2:]]
            printed = subprocess.check_output(line, env=environment)
            seconds.append(time.perf_counter() - started)
            metrics.append([run["metrics"] for run in json.loads(printed)["runs"]])
    assert metrics[0] == metrics[1]
    print(f"The same numbers in {seconds[0]:.0f} s and {seconds[1]:.0f} s: {seconds[0] / seconds[1]:.2f} times as fast")
