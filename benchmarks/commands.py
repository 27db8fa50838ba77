"""Times the commands on a spec, in a new home: python benchmarks/commands.py specs/quickstart.yaml"""

import sys
import tempfile
from pathlib import Path

from timing import command

DMREG = str(Path(sys.executable).with_name("dmreg"))


def main(spec: str) -> None:
    with tempfile.TemporaryDirectory() as home:
        baseline = min(command([sys.executable, "-c", "import mlflow"], {})[1] for _ in range(3))
        print(f"The baseline, importing MLflow, takes {baseline:.2f} s.")
        print("| Command | First output, s | End, s | End over baseline | Peak MB |\n|---|---|---|---|---|")
        for name, arguments, rounds in [
            ("--help", ["--help"], 5),
            ("validate", ["validate", spec], 5),
            ("plan", ["plan", spec], 3),
            ("run, cold", ["run", spec], 1),
            ("run, cached", ["run", spec], 3),
        ]:
            first, end, memory = min(command([DMREG, *arguments], {"DMREG_HOME": home}) for _ in range(rounds))
            print(f"| `{name}` | {first:.2f} | {end:.2f} | {end / baseline:.2f} | {memory:.0f} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
