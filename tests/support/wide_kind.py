"""The toy kind, with fits that are said to be long enough for workers. A fit's numbers show its threads."""

import json
import os
import signal
import time
import warnings
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

import numpy as np
import toy_kind
from threadpoolctl import threadpool_info

from dmreg.runners.numerics.threads import thread_count
from dmreg.runners.pipeline.stage import Cost


class WideSpec(toy_kind.ToySpec):
    implementation: ClassVar[str] = "wide_kind:KIND"
    memory: float = 0
    mischief: str = ""


class Fussy(ValueError):
    def __init__(self, count, unit):
        super().__init__(f"{count} {unit}")


def fit(params, inputs, out, context):
    started = time.time()
    with Path("starts").open("a") as starts:
        print(os.getpid(), file=starts)
    if params["mischief"] in ("meet", "speak"):
        _wait_for_another_fit()
    if params["mischief"] == "speak":
        print("printed by a stage")
        os.system("echo printed by a program")
        warnings.warn("warned by a stage", stacklevel=1)
    if params["mischief"] == "raise":
        raise Fussy(3, "apples")
    if params["mischief"] == "die" or (params["mischief"] == "die once" and _is_first()):
        os.kill(os.getpid(), signal.SIGKILL)
    if params["mischief"] == "hold the GIL":
        sum(range(10**12))
    toy_kind.fit(params, inputs, out, context)
    np.save(out / "slope.npy", np.load(out / "slope.npy") + 0.1 * thread_count())
    time.sleep(0.05)
    libraries = sorted({pool["num_threads"] for pool in threadpool_info()})
    seen = {"process": os.getpid(), "threads": thread_count(), "libraries": libraries, "span": [started, time.time()]}
    (out / "seen.json").write_text(json.dumps(seen))


def _wait_for_another_fit():
    deadline = time.monotonic() + 30
    while len(Path("starts").read_text().split()) < 2:
        assert time.monotonic() < deadline
        time.sleep(0.01)


def _is_first():
    return Path("starts").read_text().split()[0] == str(os.getpid())


def plan(spec, seed):
    stages = toy_kind.plan(spec, seed)
    params = dict(stages.fit.params) | {"mischief": spec.mischief}
    fitted = replace(stages.fit, function="wide_kind:fit", params=params, cost=Cost(20, spec.memory, steps=3))
    validation, test = (
        replace(stage, inputs=dict(stage.inputs) | {"fit": fitted}) for stage in (stages.validation, stages.test)
    )
    return replace(stages, fit=fitted, validation=validation, test=test)


KIND = replace(toy_kind.KIND, plan=plan, figures=None)
