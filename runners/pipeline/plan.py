"""From a spec to the stages of all its runs, their comparisons and the report."""

import pkgutil
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any, TypeVar

from ...specs import RunSpec, Spec, expand
from ...specs.runs import condition_label
from ...store.files import digest
from ...store.home import Home
from .graph import Graph
from .kind import Kind, RunStages
from .stage import Cost, Stage

TEMPLATE = Path(__file__).with_name("report.html.jinja")
Item = TypeVar("Item")


@dataclass(frozen=True, eq=False)
class PlannedRun:
    spec: RunSpec
    stages: RunStages
    score: Stage
    figures: Stage | None  # None for a study's trial, which is never tested

    @property
    def results(self) -> list[Stage]:
        """The stages that an answer is read from."""
        return [self.stages.test, self.score] if self.figures else [self.score]

    @property
    def record(self) -> list[Stage]:
        """The stages that an MLflow run is made from."""
        return [self.stages.fit, *self.results, *filter(None, [self.figures])]


@dataclass(frozen=True)
class Summary:
    comparisons: list[Stage]  # one for each condition
    report: Stage

    @property
    def figures(self) -> dict[str, Stage]:
        """By the label of their condition."""
        drawn = (stage for name, stage in self.report.inputs.items() if name.startswith(("figures", "overview")))
        return {stage.params.get("title", "overview"): stage for stage in drawn if isinstance(stage, Stage)}


class Plan:
    def __init__(self, spec: Spec, home: Home, tested: bool = True) -> None:
        self.spec, self.graph, self.tested = spec, Graph(home), tested
        self.kind: Kind = pkgutil.resolve_name(spec.implementation)
        self.metric = spec.compare.metric or next(iter(self.kind.metrics))
        self.margin = self.kind.metrics[self.metric].margin if spec.compare.margin is None else spec.compare.margin
        self.runs = [self._plan_run(run) for run in expand(spec)]
        self.checks = [check for run in self.runs for check in run.stages.checks]
        self.notes = list(dict.fromkeys(note for run in self.runs for note in run.stages.notes))

    @cached_property
    def summary(self) -> Summary:
        """Made late, since it hashes every input file."""
        return self.summarise(self.runs)

    def stages(self) -> dict[str, Stage]:
        """Every stage by its key, in the order of work."""
        finals = [stage for run in self.runs for stage in run.record]
        return self.graph.ancestry([*self.checks, *finals, self.summary.report])

    def run_key(self, run: PlannedRun) -> str:
        """Names a run's one record in MLflow."""
        place = [self.spec.name, run.spec.arm, run.spec.condition, run.spec.repeat]
        return digest([place, self.graph.identify(run.record), self.graph.sources.digest(self.kind.predictor)])

    def family(self, run: PlannedRun) -> str:
        """Equal for runs that differ in their seed alone."""
        stages = self.kind.plan(run.spec.spec.model_copy(update={"seed": 0}), 0)
        return digest(self.graph.identify(stages.test if self.tested else stages.validation))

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
        if self.kind.overview and len(sections) > 1:
            inputs["overview"] = self._overview([inputs[f"figures {number}"] for number in range(len(sections))])
        notes = self.notes + [f"{arm} is left out, because a run of it failed." for arm in missing]
        params = report_params(self.kind, self.spec.name, self.spec.description, sections, notes)
        inputs["template"] = TEMPLATE
        return Summary(comparisons, Stage("report", f"{__package__}.report:write", params, inputs, Cost(0.5)))

    def _plan_run(self, run: RunSpec) -> PlannedRun:
        stages = self.kind.plan(run.spec, run.spec.seed)
        scored = {"validation": stages.validation, "test": stages.test if self.tested else None}
        score = Stage(
            f"score {run.label}",
            f"{__package__}.scoring:score",
            {"score": self.kind.score},
            {name: stage for name, stage in scored.items() if stage},
            calls=(self.kind.score,),
        )
        return PlannedRun(
            run, stages, score, self._figures({run.arm: [stages.test]}, run.label) if self.tested else None
        )

    def _figures(self, tests: dict[str, list[Stage]], label: str, **more: Stage) -> Stage:
        return Stage(
            f"figures {label}".strip(),
            f"{__package__}.drawing:draw",
            {
                "figures": self.kind.figures,
                "arms": [[arm, len(runs)] for arm, runs in tests.items()],
                "title": label,
            },
            numbered(tests) | more,
            Cost(0.6),
            calls=(self.kind.figures,) if self.kind.figures else (),
        )

    def _overview(self, figures: list[Stage]) -> Stage:
        conditions = [[stage.params["title"], stage.params["arms"]] for stage in figures]
        return Stage(
            "figures across conditions",
            f"{__package__}.drawing:draw_overview",
            {"figures": self.kind.overview, "conditions": conditions},
            {
                f"{number} {name}": needed
                for number, stage in enumerate(figures)
                for name, needed in stage.inputs.items()
            },
            Cost(0.6),
            calls=(str(self.kind.overview),),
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
        condition = arms[next(iter(arms))][0].spec.condition
        params = comparison_params(self.kind, self.metric, self.margin, described, baseline, condition)
        return Stage(
            f"compare {label}".strip(),
            f"{__package__}.compare:compare",
            params,
            numbered(_tests(arms)),
            Cost(0.5),
            calls=tuple(filter(None, [self.kind.score, self.kind.contrasts])),
        )


def comparison_params(
    kind: Kind, metric: str, margin: float, arms: list[dict[str, Any]], baseline: str, condition: dict[str, Any]
) -> dict[str, Any]:
    judging = {"metric": metric, "direction": kind.metrics[metric].direction, "margin": margin}
    return {
        "arms": arms,
        "baseline": baseline,
        "condition": condition,
        "score": kind.score,
        "contrasts": kind.contrasts,
    } | judging


def report_params(kind: Kind, name: str, description: str, sections: list[str], notes: list[str]) -> dict[str, Any]:
    labels = {name: metric.label or name for name, metric in kind.metrics.items()}
    return {"name": name, "description": description, "sections": sections, "notes": notes, "labels": labels}


def _tests(arms: dict[str, list[PlannedRun]]) -> dict[str, list[Stage]]:
    return {arm: [run.stages.test for run in runs] for arm, runs in arms.items()}


def numbered(tests: dict[str, list[Item]]) -> dict[str, Item]:
    """Inputs named by the arm's number and the repeat, as read_arms expects them."""
    return {f"test {arm} {n}": test for arm, repeats in enumerate(tests.values()) for n, test in enumerate(repeats)}
