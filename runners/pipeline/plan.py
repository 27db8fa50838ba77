"""From a spec to the stages of all its runs, their comparisons and the report."""

import pkgutil
from collections.abc import Collection
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import groupby
from pathlib import Path

from ...specs import RunSpec, Spec, expand
from ...store.files import digest
from ...store.home import Home
from ..analysis.question import Arm, Condition, Criterion, Question, Repeat
from .graph import Graph
from .kind import Kind, RunStages
from .stage import Cost, Stage

TEMPLATE = Path(__file__).with_name("report.html.jinja")
ANALYSIS = "dmreg.runners.analysis.stages"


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
class Section:
    """The part of a report that shows one condition."""

    title: str
    figures: Stage
    contrasts: Stage


@dataclass(frozen=True)
class Summary:
    """The stages that turn a spec's runs into its answer and its report."""

    answer: Stage
    sections: list[Section]  # of the conditions under which some arm has all its repeats
    overview: Stage | None
    report: Stage

    @property
    def stages(self) -> list[Stage]:
        shown = [stage for section in self.sections for stage in (section.contrasts, section.figures)]
        return [self.answer, *shown, *filter(None, [self.overview]), self.report]


class Plan:
    def __init__(self, spec: Spec, home: Home, tested: bool = True) -> None:
        self.spec, self.graph, self.tested = spec, Graph(home), tested
        self.kind: Kind = pkgutil.resolve_name(spec.implementation)
        self.criterion = self._criterion()
        self.runs = [self._plan_run(run) for run in expand(spec)]
        self.checks = [check for run in self.runs for check in run.stages.checks]
        if not tested:
            self.checks += [check for run in self.runs for check in run.stages.search_checks]

    @cached_property
    def summary(self) -> Summary:
        """Made late, since it hashes every input file."""
        return self.summarise(failed=())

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

    def test_data(self, run: PlannedRun) -> str:
        """Equal for runs that are scored on the same data."""
        return digest(self.graph.identify(run.stages.test_data))

    def summarise(self, failed: Collection[PlannedRun]) -> Summary:
        conditions, sections = [], []
        sources = {run: str(number) for number, run in enumerate(self.runs) if run not in failed}
        for _, runs in groupby(self.runs, lambda run: repr(run.spec.condition)):
            by_arm = {arm: list(repeats) for arm, repeats in groupby(runs, lambda run: run.spec.arm)}
            arms = [self._arm(repeats, sources) for repeats in by_arm.values()]
            conditions.append(Condition(arms, by_arm[arms[0].name][0].spec.condition))
            if tests := {arm.name: [run.stages.test for run in by_arm[arm.name]] for arm in arms if not arm.missing}:
                sections.append(self._section(conditions[-1], tests))
        answer = self._answer(conditions, sources)
        overview = None
        inputs: dict[str, Stage | Path] = {"answer": answer, "template": TEMPLATE}
        for number, section in enumerate(sections):
            inputs |= {f"figures {number}": section.figures, f"contrasts {number}": section.contrasts}
        if self.kind.overview and len(sections) > 1:
            overview = inputs["overview"] = self._overview([section.figures for section in sections])
        params = {"sections": [section.title for section in sections]}
        return Summary(
            answer, sections, overview, Stage("report", f"{__package__}.report:write", params, inputs, Cost(0.5))
        )

    def _arm(self, runs: list[PlannedRun], sources: dict[PlannedRun, str]) -> Arm:
        repeats = [
            Repeat(run.spec.name, sources[run], self.test_data(run))
            if run in sources
            else Repeat(run.spec.name, absence="failed")
            for run in runs
        ]
        return Arm(runs[0].spec.arm, repeats, runs[0].stages.stochastic)

    def _answer(self, conditions: list[Condition], sources: dict[PlannedRun, str]) -> Stage:
        spec, kind = self.spec, self.kind
        notes = list(dict.fromkeys(note for run in self.runs for note in run.stages.notes))
        question = Question(spec.name, self.criterion, conditions, spec.description, kind.metric_labels, notes)
        inputs = {}
        for run, source in sources.items():
            inputs |= {f"test {source}": run.stages.test, f"scores {source}": run.score}
        params = {"question": asdict(question), "score": kind.score}
        return Stage("judge", f"{ANALYSIS}:judge_question", params, inputs, Cost(0.5), calls=(kind.score,))

    def _section(self, condition: Condition, tests: dict[str, list[Stage]]) -> Section:
        paired = {arm.name: tests[arm.name] for arm in condition.paired_arms}
        function = self.kind.contrasts if len(paired) > 1 else None
        contrasts = Stage(
            f"contrasts {condition.label}".strip(),
            f"{ANALYSIS}:contrast_arms",
            {"contrasts": function, "arms": [[arm, len(runs)] for arm, runs in paired.items() if function]},
            numbered(paired) if function else {},
            calls=(function,) if function else (),
        )
        return Section(condition.label, self._figures(tests, condition.label, comparison=contrasts), contrasts)

    def _criterion(self) -> Criterion:
        name = self.spec.compare.metric or next(iter(self.kind.metrics))
        metric, margin = self.kind.metrics[name], self.spec.compare.margin
        return Criterion(name, metric.direction, metric.margin if margin is None else margin)

    def _validation_criterion(self) -> Criterion:
        """The first metric that a validation gives."""
        metrics = self.kind.metrics
        name = min(metrics, key=lambda name: not metrics[name].validated)
        return Criterion(name, metrics[name].direction)

    def _plan_run(self, run: RunSpec) -> PlannedRun:
        stages = self.kind.plan(run.spec, run.spec.seed)
        scored = {"validation": stages.validation, "test": stages.test if self.tested else None}
        score = Stage(
            f"score {run.label}",
            f"{ANALYSIS}:score_run",
            {"score": self.kind.score, "validation_criterion": asdict(self._validation_criterion())},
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


def numbered(tests: dict[str, list[Stage]]) -> dict[str, Stage]:
    """Inputs named by the arm's number and the repeat, as read_arms expects them."""
    return {f"test {arm} {n}": test for arm, repeats in enumerate(tests.values()) for n, test in enumerate(repeats)}
