"""What decided a run's numbers: its code, inputs, packages and machine."""

import platform
from pathlib import Path
from typing import Any

from ...execution.backend import Executor
from ...pipeline.plan import Plan, PlannedRun


def plug_ins(plan: Plan, run: PlannedRun) -> tuple[str, ...]:
    """The top-level packages, other than dmreg, that the run's model may need."""
    called = (name for stage in plan.graph.ancestry([run.stages.fit]).values() for name in stage.calls)
    return plan.graph.sources.plug_ins(plan.kind.predictor, *called)


def provenance(plan: Plan, run: PlannedRun, executor: Executor, source_sha256: str) -> dict[str, Any]:
    graph = plan.graph
    stages = graph.ancestry(run.record)
    files = {needed for stage in stages.values() for needed in stage.inputs.values() if isinstance(needed, Path)}
    fit = executor.ensure(run.stages.fit).about
    return {
        "source_sha256": source_sha256,
        "code": {stage.function: graph.sources.digest(stage.function, *stage.calls) for stage in stages.values()},
        "input_sha256": {str(path): graph.files.sha256(path) for path in sorted(files)},
        "project": str(executor.cache.home.root.parent),
        "stages": [{"name": stage.name, "key": key} for key, stage in stages.items()],
        "platform": platform.platform(),
        "fit_seconds": fit["seconds"],
        # The fit may be older than this record, and it is the fit's circumstances that decided the numbers.
        **{name: fit[name] for name in ("device", "threads", "python", "packages")},
    }
