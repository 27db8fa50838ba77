"""Run as a new process: loads a model as any MLflow user would, and checks it on a logged example."""

import gc
import json
import sys
from pathlib import Path

import mlflow.pyfunc
import pandas as pd


def check(model_folder: str, example: Path | None) -> None:
    model = mlflow.pyfunc.load_model(model_folder, suppress_warnings=True)
    if example is None:
        print("it loads in a new process; there are no logged predictions to check")
        return
    params, expected = json.loads((example / "params.json").read_bytes()), pd.read_parquet(example / "output.parquet")
    found = model.predict(pd.read_parquet(example / "input.parquet"), params=params or None)
    # The slack is for a model that was trained on a GPU.
    pd.testing.assert_frame_equal(found[expected.columns], expected, check_dtype=False, rtol=1e-4, atol=1e-6)
    print(f"it loads, and reproduces {len(expected):,} logged predictions")


if __name__ == "__main__":
    gc.disable()  # it would only slow the imports of this short process
    try:
        check(sys.argv[1], Path(sys.argv[2]) if len(sys.argv) > 2 else None)
    except Exception as error:
        print(f"{type(error).__name__}: {' '.join(str(error).split())[:300]}")
        sys.exit(1)
    gc.freeze()
