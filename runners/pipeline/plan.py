"""From a spec to the stages of all its runs, their comparisons and the report."""

import pkgutil
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

from ...specs import RunSpec, Spec, expand
from ...specs.runs import condition_label
from ...store.files import digest
from ...store.home import Home
from .graph import Graph
from .kind import Kind, RunStages
from .stage import Cost, Stage

TEMPLATE = Path(__file__).with_name("report.html.jinja")


@dataclass(frozen=True, eq=False)
class PlannedRun:
    spec: RunSpec
    stages: RunStages
    score: Stage
    figures: Stage

    @property
    def results(self) -> list[Stage]:
        """The stages that an answer is read from."""
        return [self.stages.test, self.score]

    @property
    def record(self) -> list[Stage]:
        """The stages that an MLflow run is made from."""
        return [self.stages.fit, *self.results, self.figures]


@dataclass(frozen=True)
class Summary:
    comparisons: list[Stage]  # one for each condition
    report: Stage


class Plan:
    def __init__(self, spec: Spec, home: Home) -> None:
        self.spec, self.graph = spec, Graph(home)
        self.kind: Kind = pkgutil.resolve_name(spec.implementation)
        self.metric = spec.compare.metric or next(iter(self.kind.metrics))
        self.margin = self.kind.metrics[self.metric].margin if spec.compare.margin is None else spec.compare.margin
        self.runs = [self._plan_run(run) for run in expand(spec)]
        self.checks = [check for run in self.runs for check in run.stages.checks]
        self.notes = list(dict.fromkeys(note for run in self.runs for note in run.stages.notes))
        self.summary = self.summarise(self.runs)

    def stages(self) -> dict[str, Stage]:
        """Every stage by its key, in the order of work."""
        finals = [stage for run in self.runs for stage in run.record]
        return self.graph.ancestry([*self.checks, *finals, self.summary.report])

    def run_key(self, run: PlannedRun) -> str:
        """Names a run's one record in MLflow."""
        place = [self.spec.name, run.spec.arm, run.spec.condition, run.spec.repeat]
        return digest([place, self.graph.identify(run.record), self.graph.sources.digest(self.kind.predictor)])

    def summarise(self, finished: Sequence[PlannedRun]) -> Summary:
        """An arm with a failed repeat is left out, since its other repeats are a biased sample."""
        comparisons, inputs, sections, missing = [], {}, [], []
        done = set(finished)
        for _, group in groupby(self.runs, lambda run: repr(run.spec.condition)):
            runs = list(group)
            label = condition_label(runs[0].spec.condition)
            arms = {arm: list(repeats) for arm, repeats in groupby(runs, lambda run: run.spec.arm)}
            whole = {arm: repeats for arm, repeats in arms.items() if done.issuperset(repeats)}
            missing += [" at ".join(filter(None, [arm, label])) for arm in arms if arm not in whole]
            if whole:
                comparison = self._comparison(whole, baseline=next(iter(arms)), label=label)
                inputs[f"comparison {len(comparisons)}"] = comparison
                inputs[f"figures {len(comparisons)}"] = self._figures(_tests(whole), label, comparison=comparison)
                sections.append(label)
                comparisons.append(comparison)
        params = {
            "name": self.spec.name,
            "description": self.spec.description,
            "sections": sections,
            "notes": self.notes + [f"{arm} is left out, because a run of it failed." for arm in missing],
            "labels": {name: metric.label or name for name, metric in self.kind.metrics.items()},
        }
        inputs["template"] = TEMPLATE
        return Summary(comparisons, Stage("report", f"{__package__}.report:write", params, inputs, Cost(0.5)))

    def _plan_run(self, run: RunSpec) -> PlannedRun:
        stages = self.kind.plan(run.spec, run.spec.seed)
        score = Stage(
            f"score {run.label}",
            f"{__package__}.scoring:score",
            {"score": self.kind.score},
            {"test": stages.test} | ({"validation": stages.validation} if stages.validation else {}),
            calls=(self.kind.score,),
        )
        return PlannedRun(run, stages, score, self._figures({run.arm: [stages.test]}, run.label))

    def _figures(self, tests: dict[str, list[Stage]], label: str, **more: Stage) -> Stage:
        return Stage(
            f"figures {label}".strip(),
            f"{__package__}.drawing:draw",
            {
                "figures": self.kind.figures,
                "arms": [[arm, len(runs)] for arm, runs in tests.items()],
                "title": label,
            },
            _numbered(tests) | more,
            Cost(0.6),
            calls=(self.kind.figures,) if self.kind.figures else (),
        )

    def _comparison(self, arms: dict[str, list[PlannedRun]], baseline: str, label: str) -> Stage:
        described: list[dict[str, Any]] = [
            {
                "name": arm,
                "repeats": len(runs),
                "stochastic": runs[0].stages.stochastic,
                "test_data": digest([self.graph.identify(run.stages.test_data) for run in runs]),
            }
            for arm, runs in arms.items()
        ]
        params = {
            "arms": described,
            "baseline": baseline,
            "condition": arms[next(iter(arms))][0].spec.condition,
            "metric": self.metric,
            "direction": self.kind.metrics[self.metric].direction,
            "margin": self.margin,
            "score": self.kind.score,
            "contrasts": self.kind.contrasts,
        }
        return Stage(
            f"compare {label}".strip(),
            f"{__package__}.compare:compare",
            params,
            _numbered(_tests(arms)),
            Cost(0.5),
            calls=tuple(filter(None, [self.kind.score, self.kind.contrasts])),
        )


def _tests(arms: dict[str, list[PlannedRun]]) -> dict[str, list[Stage]]:
    return {arm: [run.stages.test for run in runs] for arm, runs in arms.items()}


def _numbered(tests: dict[str, list[Stage]]) -> dict[str, Stage]:
    """Inputs named by the arm's number and the repeat, as read_arms expects them."""
    return {f"test {arm} {n}": test for arm, repeats in enumerate(tests.values()) for n, test in enumerate(repeats)}
