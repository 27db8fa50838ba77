"""From a spec to the stages of all its runs."""

import pkgutil
from dataclasses import dataclass

from ...specs import RunSpec, Spec, expand
from ...store.files import digest
from ...store.home import Home
from .arguments import DrawFigures, ScoreRun
from .graph import Graph
from .kind import Kind, RunStages
from .stage import Cost, Stage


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
    def products(self) -> list[Stage]:
        """The stages that its record is made from."""
        return [self.stages.fit, *self.results, *filter(None, [self.figures])]


class Plan:
    """With `tested` false, its runs are a study's trials, and are scored on validation data alone."""

    def __init__(self, spec: Spec, home: Home, tested: bool = True) -> None:
        self.spec = spec
        self.home = home
        self.tested = tested
        self.graph = Graph(home)
        self.kind: Kind = pkgutil.resolve_name(spec.implementation)
        self.criterion = self.kind.criterion(spec.compare.metric, spec.compare.margin)
        self.runs = [self._plan_run(run) for run in expand(spec)]
        self.notes = list(dict.fromkeys(note for run in self.runs for note in run.stages.notes))
        self.checks = [check for run in self.runs for check in run.stages.checks]
        if not tested:
            self.checks += [check for run in self.runs for check in run.stages.search_checks]

    @property
    def results(self) -> list[Stage]:
        return [stage for run in self.runs for stage in run.results]

    def stages(self) -> dict[str, Stage]:
        """Every stage of its runs by its key, in the order of work."""
        return self.graph.ancestry([*self.checks, *(stage for run in self.runs for stage in run.products)])

    def run_key(self, run: PlannedRun) -> str:
        """Names a run's one record in MLflow."""
        place = [self.spec.name, run.spec.arm, run.spec.condition, run.spec.repeat]
        return digest([place, self.graph.identify(run.products), self.graph.sources.digest(self.kind.predictor)])

    def family(self, run: PlannedRun) -> str:
        """Equal for runs that differ in their seed alone."""
        stages = self.kind.plan(run.spec.spec.model_copy(update={"seed": 0}), 0)
        return digest(self.graph.identify(stages.test if self.tested else stages.validation))

    def test_data(self, run: PlannedRun) -> str:
        """Equal for runs that are scored on the same data."""
        return digest(self.graph.identify(run.stages.test_data))

    def _plan_run(self, run: RunSpec) -> PlannedRun:
        kind = self.kind
        stages = kind.plan(run.spec, run.spec.seed)
        test = stages.test if self.tested else None
        scoring = ScoreRun(kind.score, test, stages.validation, kind.validation_criterion)
        score = Stage.of(f"score {run.label}", scoring, calls=(kind.score,))
        figures = test and figures_stage(DrawFigures(kind.figures, run.label, {run.arm: [test]}))
        return PlannedRun(run, stages, score, figures)


def figures_stage(drawing: DrawFigures[Stage]) -> Stage:
    calls = tuple(filter(None, [drawing.figures, drawing.pages]))
    return Stage.of(f"figures {drawing.title}".strip(), drawing, Cost(0.6), calls=calls)
