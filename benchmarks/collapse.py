"""A KAN beside the N-body run that is as accurate, and its queries: python benchmarks/collapse.py [SPEC]

The spec is of two or three dimensions. Its stages stay in the home's cache.
"""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from timing import race

from dmreg import specs
from dmreg.registry import load_model
from dmreg.runners import run
from dmreg.runners.pikan.multidim import nbody, splines
from dmreg.runners.pikan.multidim.stages.reference import Reference, errors_of
from dmreg.runners.pikan.multidim.waves import Waves
from dmreg.runners.pikan.universe import Background
from dmreg.runners.pipeline.plan import Plan
from dmreg.store.home import Home

SHARES = (1 / 4, 3 / 8, 1 / 2)  # of the reference's particles along each axis, and of its steps


def main(path: Path) -> None:
    spec = specs.load(path)
    outcome = run(spec, quiet=True).outcomes[0]
    plan = Plan(spec, Home())
    stages = plan.runs[0].stages
    reference_stage = stages.test.arguments.reference
    fit, reference = (Home().root / "cache" / plan.graph.key(stage) for stage in (stages.fit, reference_stage))
    seconds = pd.read_json(fit / "entry.json", typ="series")["about"]["seconds"]
    error = pd.read_parquet(outcome.tables["errors"])["measured_zeta_rms_error"].iloc[-1]
    print(f"The KAN: {seconds:.1f} s, rms error {error:.3%}")

    truth = Reference.load(reference).state(spec.time.end)
    waves = Waves.of(spec.initial)
    for share in SHARES:
        particles = [max(1, round(share * size)) for size in reference_stage.arguments.particles]
        steps = round(share * reference_stage.arguments.steps)
        started = time.perf_counter()
        *_, state = nbody.evolve(waves, Background.of(spec.background), [spec.start, spec.time.end], particles, steps)
        seconds = time.perf_counter() - started
        found = splines.values_on(splines.lattice(truth.shape[2:]), splines.through(np.array(state), spec.dimensions))
        error = errors_of(found, truth)["zeta_rms_error"]
        print(f"{particles} particles, {steps} steps: {seconds:.2f} s, rms error {error:.3%}", flush=True)

    model = load_model(outcome.run_id)
    rng = np.random.default_rng(0)
    for count in (10**5, 10**6):
        points = pd.DataFrame({f"q{axis + 1}": rng.uniform(-0.5, 0.5, count) for axis in range(spec.dimensions)})
        points["tau"] = rng.uniform(spec.start, spec.time.end, count)
        print(f"{count:,} scattered points: {race({'': lambda points=points: model.predict(points)}, 1)['']:.2f} s")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1] / "specs" / "pikan_2d.yaml")
