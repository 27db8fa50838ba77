"""How often pruning stops the best trial, and how much training it saves: python benchmarks/pruning.py [POOL…]

Each pool of trials is trained once, to the end, into the home's cache. Random studies are then drawn from a pool, and
their curves are played to the rule. Only validation data is used.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from dmreg import specs
from dmreg.runners.analysis.scores import Scores
from dmreg.runners.execution.choosing import open_backend
from dmreg.runners.pipeline.plan import Plan
from dmreg.runners.workflows.search.pruning import Pruning
from dmreg.specs.runs import changed
from dmreg.store.home import Home

SPECS = Path(__file__).parents[1] / "specs"
ONE_ARM = ["arms=null", "grid=null", "repeats=1"]
STUDIES, TRIALS = 1000, 12

Draw = Callable[[np.random.Generator], dict[str, Any]]


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def size_and_rate(rng: np.random.Generator) -> dict[str, Any]:
    return {"image.size": int(rng.choice([7, 11, 15, 19, 23])), "training.learning_rate": log_uniform(rng, 3e-4, 5e-2)}


def size_and_resolution(rng: np.random.Generator) -> dict[str, Any]:
    return {"image.size": int(rng.choice([7, 11, 15, 19, 23])), "image.resolution": log_uniform(rng, 0.5, 1.3)}


def width_and_chunks(rng: np.random.Generator) -> dict[str, Any]:
    return {"model.widths": [int(rng.integers(1, 5))], "chunks.count": int(rng.integers(4, 13))}


@dataclass(frozen=True)
class Pool:
    spec: str
    overrides: list[str]
    draw: Draw
    trials: int
    seed: int


def boxes(first: int) -> list[str]:
    train = [first, first + 1, first + 2]
    return [f"simulation.train={train}", f"simulation.validation=[{first + 3}]", "simulation.test=[99]"]


# The rule was chosen on the pools named `choose`. The others have other boxes, problems and seeds.
POOLS = {
    "choose/rate": Pool("quickstart.yaml", boxes(11), size_and_rate, 20, seed=1),
    "choose/resolution": Pool("quickstart.yaml", boxes(11), size_and_resolution, 16, seed=2),
    "choose/pikan": Pool("pikan_collapse.yaml", ["time.end=4", "output.times=[4]"], width_and_chunks, 16, seed=3),
    "check/rate": Pool("quickstart.yaml", boxes(21), size_and_rate, 24, seed=4),
    "check/resolution": Pool("quickstart.yaml", boxes(31), size_and_resolution, 24, seed=5),
    "check/pikan": Pool("pikan_collapse.yaml", ["time.end=5", "output.times=[5]"], width_and_chunks, 16, seed=6),
}


@dataclass(frozen=True)
class Fit:
    fields: dict[str, Any]
    steps: int
    curve: list[tuple[int, float]]  # steps, and the watched metric
    objective: float


def train(pool: Pool) -> list[Fit]:
    """A trial that does not converge is left out, as it can be neither best nor a rival."""
    base = specs.load(SPECS / pool.spec, [*ONE_ARM, *pool.overrides, f"seed={pool.seed}"])
    rng = np.random.default_rng(pool.seed)
    drawn: list[dict[str, Any]] = []
    while len(drawn) < pool.trials:
        if (fields := pool.draw(rng)) not in drawn:
            drawn.append(fields)
    fits = []
    with open_backend(Home(), quiet=True) as backend:
        for fields in drawn:
            plan = Plan(specs.check(changed(base, fields)), backend.home, tested=False)
            (run,) = plan.runs
            executor = backend.executor(plan.graph)
            try:
                history = executor.ensure(run.stages.fit).about["history"]
            except ArithmeticError:
                continue
            watched = plan.kind.curve
            curve = [(point["step"], point["metrics"][watched]) for point in history if watched in point["metrics"]]
            metrics = Scores.load(executor.ensure(run.score).folder).metrics
            objective = metrics[f"validation_{plan.kind.validation_criterion.metric}"]
            fits.append(Fit(fields, run.stages.fit.cost.steps, curve, objective))
    return fits


class ByRank(Pruning):
    """For comparison, the rule of dmreg 0.1: stop a trial that trails three quarters of its rivals."""

    def is_hopeless(self, place: int) -> bool:
        others = [rival[place] for rival in self.rivals if place in rival]
        return sum(other < self.values[place] for other in others) >= 0.75 * len(others)


def steps_trained(fits: list[Fit], rule: type[Pruning], batch: int) -> list[int]:
    """Of each trial of one study."""
    trained = []
    finished = []
    rivals = []
    for number, fit in enumerate(fits):
        if number % batch == 0:
            rivals = list(finished)
        pruning = rule(rivals, "curve", fit.steps)
        stop = next((step for step, value in fit.curve if pruning(step, {"curve": value})), fit.steps)
        trained.append(stop)
        if stop == fit.steps:
            finished.append(pruning.values)
    return trained


def replay(pool: list[Fit], rule: type[Pruning], batch: int) -> str:
    rng = np.random.default_rng(0)
    lost = 0
    saved = []
    for _ in range(STUDIES):
        fits = [pool[number] for number in rng.permutation(len(pool))[:TRIALS]]
        trained = steps_trained(fits, rule, batch)
        best = np.argmin([fit.objective for fit in fits])
        if trained[best] < fits[best].steps:
            lost += 1
        saved.append(1 - sum(trained) / sum(fit.steps for fit in fits))
    return f"best stopped {lost / STUDIES:5.1%}, steps saved {np.mean(saved):3.0%}"


if __name__ == "__main__":
    for name in sys.argv[1:] or POOLS:
        pool = train(POOLS[name])
        for batch in (4, 1):
            print(f"{name}, batch {batch}: {replay(pool, Pruning, batch)}. By rank: {replay(pool, ByRank, batch)}")
