"""Run as a script: a user's process with settings of its own. It prints those that each use of dmreg changed."""

import json
import logging
import os
import signal
import sys
from pathlib import Path

import matplotlib
import mlflow
import numba
import numpy as np
import optuna
import pandas as pd
import torch
from colossus.cosmology import cosmology

HALOS = """
kind: halo_mass
simulation: {box_size: 12, particles: 24, steps: 10, train: [1], test: [4]}
image: {size: 5, resolution: 1}
training: {steps: 4}
"""
SEARCH = "kind: toy\nname: line\nsearch: {trials: 2, space: {shrink: {low: 0.8, high: 1.2}}}"
LOGGERS = ["root", "mlflow", "mlflow.store.db.utils", "optuna", "distributed", "alembic", "sqlalchemy.engine"]


def state():
    backends, cudnn = torch.backends, torch.backends.cudnn
    precisions = (backends, cudnn, cudnn.conv, cudnn.rnn, backends.cuda.matmul, backends.mkldnn.conv)
    return {
        **{f"${name}": value for name, value in os.environ.items()},
        **{f"logger {name}": logging.getLogger(name).level for name in LOGGERS},
        "cosmology": id(cosmology.getCurrent()),
        "precisions": [level.fp32_precision for level in precisions],
        "cudnn": (cudnn.enabled, cudnn.benchmark, cudnn.deterministic),
        "torch generator": torch.get_rng_state().tolist(),
        "numpy generator": np.random.get_state()[1].tolist() + list(np.random.get_state()[2:]),
        "threads": torch.get_num_threads(),
        "numba": (numba.config.CACHE_DIR, numba.config.THREADING_LAYER),
        "tracking": (mlflow.get_tracking_uri(), mlflow.get_registry_uri()),
        "active": (mlflow.active_run(), mlflow.get_active_model_id()),
        "signals": [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)],
        "rcParams": repr(dict.items(matplotlib.rcParams)),
    }


def toy_uses():
    from dmreg.registry import load_model
    from dmreg.runners import promote, run, study

    yield "import"
    study("search.yaml", quiet=True)
    yield "study"
    promote("line", "m")
    yield "promote"
    load_model("m").predict(pd.DataFrame({"x": [1.0]}))
    yield "predict"
    run("search.yaml", ["seed=5", "repeats=3"], workers=2, quiet=True)
    yield "workers"


def halo_uses():
    from dmreg.registry import load_model
    from dmreg.runners import promote, run

    (outcome,) = run("halos.yaml", quiet=True).outcomes
    yield "run"
    promote(outcome.run_id, "m", force=True)
    model = load_model("m")
    yield "load_model"
    (example,) = Path(os.environ["DMREG_HOME"]).glob("mlflow/artifacts/**/example")
    model.predict(pd.read_parquet(example / "input.parquet"), json.loads((example / "params.json").read_bytes()))
    yield "predict"


if __name__ == "__main__":
    Path("search.yaml").write_text(SEARCH)
    Path("halos.yaml").write_text(HALOS)
    cosmology.setCosmology("planck18", persistence="")
    torch.backends.cudnn.conv.fp32_precision = "ieee"
    torch.backends.cuda.matmul.allow_tf32 = True
    torch.backends.cudnn.benchmark = True
    numba.config.THREADING_LAYER = "workqueue"
    optuna.logging.set_verbosity(optuna.logging.DEBUG)
    matplotlib.rcParams["font.size"] = 17
    mlflow.set_tracking_uri("sqlite:///mine.db")
    del os.environ["MLFLOW_TRACKING_URI"]
    before, changes = state(), {}
    for use in {"toy": toy_uses, "halos": halo_uses}[sys.argv[1]]():
        after = state()
        changes[use] = sorted(name for name in before | after if before.get(name) != after.get(name))
        before = after
    print(json.dumps(changes))
