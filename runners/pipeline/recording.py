"""Computes a run inside its MLflow record, and says what the record holds."""

import hashlib
import json
import platform
from functools import cached_property
from pathlib import Path
from typing import Any

from ...registry.contents import RunContents
from ...registry.models import ModelFiles
from ...registry.recorder import LiveRun, Recorder
from ...registry.tracking import Tracking
from ...specs.base import installed_kinds
from ...specs.layers import dotted, leaves
from ...specs.reading import dump
from ...specs.runs import condition_label, value_label
from .execute import Executor, package_versions
from .plan import Plan, PlannedRun
from .source import PROJECT, archive
from .tables import table_files


class Scribe:
    def __init__(self, plan: Plan, executor: Executor) -> None:
        self.plan, self.executor = plan, executor
        self.tracking = Tracking(executor.cache.home)
        self._keys = {run: plan.run_key(run) for run in plan.runs}
        with self.tracking.explained():
            self._recorder = Recorder(self.tracking, plan.spec.name)
            finished = self._recorder.finished(self._keys.values())
        self.run_ids = {run: finished[key] for run, key in self._keys.items() if key in finished}
        executor.expect(stage for run in plan.runs if run not in self.run_ids for stage in run.record)

    def record(self, run: PlannedRun) -> str:
        """The ID of the run's FINISHED record, which is made if there is none."""
        if run not in self.run_ids:
            # Taken before any training, so that an edit made meanwhile is not what a model carries.
            source = self._source
            with (
                self.tracking.explained(),
                self._recorder.recording(self._keys[run], run.spec.label, _params(run), self._tags(run)) as live,
            ):
                self.run_ids[run] = live.id if isinstance(live, LiveRun) else live
                if isinstance(live, LiveRun):
                    self._compute(run, live, source)
        return self.run_ids[run]

    def _compute(self, run: PlannedRun, live: LiveRun, source: bytes) -> None:
        fit = self.executor.ensure(run.stages.fit, live.log_live)
        for point in fit.about["history"]:
            live.log(point["step"], point["metrics"])
        test, score, figures = (self.executor.ensure(stage).folder for stage in (*run.results, run.figures))
        kind = self.plan.kind
        contents = RunContents(
            texts={
                "spec.yaml": dump(run.spec.spec.model_dump(mode="json")),
                "provenance.json": json.dumps(self._provenance(run), indent=1),
            },
            tables=table_files(test),
            figures=sorted(figures.glob("[!.]*.png")),
            model=ModelFiles(fit.folder, kind.predictor, kind.predict_params, source, self._distributions),
        )
        live.finish(json.loads((score / "metrics.json").read_bytes()), contents)

    @cached_property
    def _source(self) -> bytes:
        return archive([self.plan.kind.predictor.partition(":")[0].partition(".")[0]])

    @cached_property
    def _distributions(self) -> tuple[str, ...]:
        kind = installed_kinds()[self.plan.spec.kind].dist
        return (PROJECT, *([kind.name] if kind and kind.name != PROJECT else []))

    def _tags(self, run: PlannedRun) -> dict[str, str]:
        tags = {
            "arm": run.spec.arm,
            "condition": condition_label(run.spec.condition)[:4000],
            "repeat": str(run.spec.repeat),
            "description": self.plan.spec.description,
            "dmreg.kind": self.plan.spec.kind,
            "dmreg.version": package_versions()[PROJECT],
            "dmreg.source_sha256": hashlib.sha256(self._source).hexdigest(),
            "mlflow.source.name": PROJECT,
        }
        return {name: value for name, value in tags.items() if value}

    def _provenance(self, run: PlannedRun) -> dict[str, Any]:
        graph = self.plan.graph
        stages = graph.ancestry(run.record)
        files = {needed for stage in stages.values() for needed in stage.inputs.values() if isinstance(needed, Path)}
        fit = self.executor.ensure(run.stages.fit).about
        return {
            "source_sha256": hashlib.sha256(self._source).hexdigest(),
            "input_sha256": {str(path): graph.files.sha256(path) for path in sorted(files)},
            "stages": [{"name": stage.name, "key": key} for key, stage in stages.items()],
            "platform": platform.platform(),
            # The fit may be older than this record, and it is the fit's circumstances that decided the numbers.
            **{name: fit[name] for name in ("device", "threads", "python", "packages")},
        }


def _params(run: PlannedRun) -> dict[str, str]:
    resolved = run.spec.spec.model_dump(
        mode="json", exclude={"name", "description", "arms", "grid", "repeats", "compare"}
    )
    return {"arm": run.spec.arm} | {dotted(location): value_label(value) for location, value in leaves(resolved)}
