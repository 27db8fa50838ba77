"""Plans the stages that turn a spec's runs into its answer and its figures."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from itertools import groupby

from ...specs.runs import condition_label, role_of
from ..analysis.arguments import ContrastArms, JudgeQuestion, ScoredRun
from ..analysis.places import Place, placed_notes
from ..analysis.question import Arm, Condition, Question, Repeat
from ..pipeline.arguments import DrawFigures
from ..pipeline.plan import Plan, PlannedRun, figures_stage
from ..pipeline.stage import Cost, Stage
from .arguments import DrawOverview, Section


@dataclass(frozen=True)
class Summary:
    answer: Stage
    sections: list[Section[Stage]]  # of the conditions under which some arm has all its repeats
    overview: Stage | None

    @property
    def stages(self) -> list[Stage]:
        shown = [stage for section in self.sections for stage in (section.contrasts, section.figures)]
        return [self.answer, *shown, *filter(None, [self.overview])]


def plan_summary(plan: Plan, failed: Collection[PlannedRun] = ()) -> Summary:
    """It hashes every input file, to know which arms share their test data."""
    sources = {run: str(number) for number, run in enumerate(plan.runs) if run not in failed}
    conditions, drawings, sections = [], [], []
    for _, runs in groupby(plan.runs, lambda run: repr(run.spec.condition)):
        by_arm = {arm: list(repeats) for arm, repeats in groupby(runs, lambda run: run.spec.arm)}
        arms = [_arm(plan, repeats, sources) for repeats in by_arm.values()]
        condition = Condition(arms, by_arm[arms[0].name][0].spec.condition)
        conditions.append(condition)
        if tests := {arm.name: [run.stages.test for run in by_arm[arm.name]] for arm in arms if not arm.missing}:
            contrasts = _contrasts(plan, condition, tests)
            # An arm that is left out keeps its place, and so the others keep their colours.
            every_arm = {arm.name: tests.get(arm.name, []) for arm in arms}
            drawings.append(DrawFigures(plan.kind.figures, condition.label, every_arm, contrasts, plan.kind.pages))
            sections.append(Section(condition.label, figures_stage(drawings[-1]), contrasts))
    answer = _answer(plan, conditions, sources)
    overview = None
    if (function := plan.kind.overview) and len(sections) > 1:
        overview = Stage.of("figures across conditions", DrawOverview(function, drawings), Cost(0.6), calls=(function,))
    return Summary(answer, sections, overview)


def _arm(plan: Plan, runs: list[PlannedRun], sources: dict[PlannedRun, str]) -> Arm:
    def repeat(run: PlannedRun) -> Repeat:
        if run not in sources:
            return Repeat(run.spec.name, absence="failed")
        return Repeat(run.spec.name, sources[run], plan.test_data(run))

    name = runs[0].spec.arm
    role = role_of(name, plan.spec.arms)
    return Arm(name, [repeat(run) for run in runs], runs[0].stages.stochastic, role.description, role.against)


def _answer(plan: Plan, conditions: list[Condition], sources: dict[PlannedRun, str]) -> Stage:
    spec, kind = plan.spec, plan.kind
    question = Question.of(kind, spec.name, plan.criterion, conditions, spec.description, _notes(plan))
    runs = {source: ScoredRun(run.stages.test, run.score) for run, source in sources.items()}
    return Stage.of("judge", JudgeQuestion(question, kind.score, runs), Cost(0.5), calls=(kind.score,))


def _notes(plan: Plan) -> list[str]:
    notes = defaultdict(list)
    for run in plan.runs:
        notes[Place(condition_label(run.spec.condition), run.spec.arm)] += run.stages.notes
    return placed_notes(notes)


def _contrasts(plan: Plan, condition: Condition, tests: dict[str, list[Stage]]) -> Stage:
    name = f"contrasts {condition.label}".strip()
    paired = {arm.name: tests[arm.name] for arm in condition.paired_arms}
    if plan.kind.contrasts is None or len(paired) < 2:
        return Stage.of(name, ContrastArms(None, {}))
    return Stage.of(name, ContrastArms(plan.kind.contrasts, paired), calls=(plan.kind.contrasts,))
