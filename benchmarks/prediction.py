"""Predicts every particle of a 128³ snapshot, through each interface: python benchmarks/prediction.py"""

import os
import sys
import tempfile
import time
from pathlib import Path

from halo_mass import initial_conditions
from timing import command

from dmreg import runners, specs
from dmreg.registry import load_model

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from helpers import DMREG
from writers import write_gadget

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["DMREG_HOME"] = f"{folder}/home"
        spec = specs.load(Path(specs.__file__).with_name("quickstart.yaml"), ["arms=null", "repeats=1"])
        runners.promote(str(runners.run(spec, quiet=True).outcomes[0].run_id), "halos")
        baseline = command([sys.executable, "-c", "import mlflow.pyfunc, torch"], {})[1]
        print(f"The baseline, importing MLflow and torch, takes {baseline:.1f} s.")
        for side in (64, 128):
            box = initial_conditions(side, side / 2)
            snapshot = write_gadget(f"{folder}/snapshot", box.positions, box.velocities, side / 2, 100)
            _, seconds, memory = command([DMREG, "predict", "halos", str(snapshot), "--out", folder], {})
            model, started = load_model("halos"), time.perf_counter()
            model.predict(snapshot)
            loaded = time.perf_counter() - started
            print(f"{side}³: the command {seconds:.1f} s and {memory:.0f} MB, a loaded model {loaded:.1f} s")
