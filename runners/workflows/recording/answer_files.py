"""The files of a new answer, from the cache."""

import platform
import shutil
from datetime import UTC, datetime

from ....registry.tracking.answers import AnswerFiles, AnswerOrigin, AnswerRun
from ....registry.tracking.store import without_credentials
from ...execution.job import package_versions
from ...execution.runs import RunOutcome
from ...pipeline.plan import Plan, PlannedRun
from ...pipeline.source import PROJECT
from ...reporting.html import PageParts, page
from ..result import NewAnswer

MAIN_LIBRARIES = (PROJECT, "numpy", "scipy", "numba", "torch", "mlflow")


def answer_run(planned: PlannedRun, outcome: RunOutcome) -> AnswerRun:
    error = outcome.error and without_credentials(outcome.error)
    place = outcome.arm, outcome.condition, outcome.repeat
    return AnswerRun(planned.spec.name, *place, outcome.run_id, outcome.metrics, error)


def write_answer_files(files: AnswerFiles, new: NewAnswer, plan: Plan, runs: list[AnswerRun]) -> None:
    installed = package_versions()
    versions = {name: installed[name] for name in MAIN_LIBRARIES} | {"python": platform.python_version()}
    origin = AnswerOrigin(new.id, plan.spec.name, plan.spec.kind, datetime.now(UTC), versions, runs)
    new.answer.save(files.folder)
    files.save_origin(origin)
    files.spec.write_text(new.spec, encoding="utf-8")
    contrasts = {section.title: section.contrasts / "tables" for section in new.sections}
    for number, condition in enumerate(new.answer.conditions):
        if condition.label in contrasts:
            shutil.copytree(contrasts[condition.label], files.contrasts(number) / "tables")
    for path in new.study:
        files.study.mkdir(exist_ok=True)
        shutil.copyfile(path, files.study / path.name)
    parts = PageParts(new.sections, new.overview, new.study, origin, new.spec)
    files.page.write_text(page(new.answer, parts), encoding="utf-8")
