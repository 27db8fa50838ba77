"""What tells a reader in the MLflow UI what a run is: a description, and the data that it read."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ....registry.tracking.datasets import RunData
from ....registry.tracking.records import RunIntroduction
from ....specs.runs import DEFAULT_ARM, condition_label, role_of
from ....store.files import digest
from ...pipeline.plan import Plan, PlannedRun
from ...pipeline.stage import Stage
from ...reporting.markdown import as_text

MAX_ORIGINS = 50


def introduction_of(plan: Plan, run: PlannedRun) -> RunIntroduction:
    stages = run.stages
    by_use = {"test": stages.test_data} if plan.tested else {}
    by_use |= {"validation": stages.validation_data, "training": dict(stages.fit.inputs)}
    datasets = [_dataset(plan, use, data) for use, data in by_use.items() if data]
    return RunIntroduction(description_of(plan, run), datasets)


def description_of(plan: Plan, run: PlannedRun) -> str:
    spec = run.spec
    place = []
    if not plan.tested:
        place.append(f"This is {spec.arm} of a study, scored on validation data alone.")
    elif spec.arm != DEFAULT_ARM:
        place.append(f"This is the arm {spec.arm}.")
        place.append(role_of(spec.arm, plan.spec.arms).description)
    if spec.condition:
        place.append(f"Its condition is {condition_label(spec.condition)}.")
    place.append(f"It is repeat {spec.repeat}, with seed {spec.spec.seed}.")
    paragraphs = [plan.spec.description, " ".join(place)]
    return "\n\n".join(as_text(paragraph) for paragraph in paragraphs if paragraph)


def _dataset(plan: Plan, use: str, data: Any) -> RunData:
    """`data` is made of JSON values, stages and paths."""
    sources = list(_sources(data))
    stages = [source for source in sources if isinstance(source, Stage)]
    paths = [source for source in sources if isinstance(source, Path)]
    paths += [path for stage in plan.graph.ancestry(stages).values() for path in stage.files]
    files = sorted({path.name for path in paths})
    origin = files or list(dict.fromkeys(stage.name for stage in stages))
    return RunData(use, _name(use, files), digest(plan.graph.identify(data))[:8], origin[:MAX_ORIGINS])


def _name(use: str, files: list[str]) -> str:
    if not files:
        return f"generated {use} data"
    others = f" and {len(files) - 1} more" if len(files) > 1 else ""
    return f"{use}: {files[0]}{others}"


def _sources(data: Any) -> Iterator[Stage | Path]:
    if isinstance(data, Stage | Path):
        yield data
    elif isinstance(data, dict | list | tuple):
        for item in data.values() if isinstance(data, dict) else data:
            yield from _sources(item)
