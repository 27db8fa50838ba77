"""Computes a run inside its MLflow record, and says what the record holds."""

import hashlib
import json
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path

from ...registry.contents import RunContents
from ...registry.models import ModelFiles
from ...registry.recorder import LiveRun, Recorder
from ...registry.runs import FAMILY_TAG, KIND_TAG
from ...registry.tracking import Tracking
from ...specs.errors import Stopped
from ...specs.layers import dotted, leaves
from ...specs.reading import dump
from ...specs.runs import EXPERIMENT_FIELDS, condition_label, value_label
from ...store.cache import entry_files
from ...store.files import digest
from .. import interrupts
from .execute import Executor
from .job import package_versions
from .plan import Plan, PlannedRun
from .provenance import plug_ins, provenance
from .source import PROJECT, archive_of, providers

JUDGING_TAG = "dmreg.judging"

Watcher = Callable[[int, Mapping[str, float]], bool]  # hears a fit's curve, and says whether to stop


class Scribe:
    def __init__(self, plan: Plan, executor: Executor) -> None:
        self.plan, self.executor = plan, executor
        self.tracking = Tracking(executor.cache.home)
        self._archive = cache(archive_of)
        self._keys = {run: plan.run_key(run) for run in plan.runs}
        self._judging = json.dumps({"metric": plan.metric, "margin": plan.margin, "thresholds": plan.spec.thresholds})
        with self.tracking.explained():
            self._recorder = Recorder(self.tracking, plan.spec.name)
            finished = self._recorder.finished(self._keys.values())
            # How a run is judged changes none of its numbers, so it follows the spec without a new record.
            for record in finished.values():
                if record.data.tags.get(JUDGING_TAG) != self._judging:
                    self.tracking.client.set_tag(record.info.run_id, JUDGING_TAG, self._judging)
        self.run_ids = {run: finished[key].info.run_id for run, key in self._keys.items() if key in finished}
        home = executor.cache.home
        for run in self.run_ids if home.shelf.is_shared else ():
            home.shelf.claim(home.writer, self._keys[run], plan.graph.ancestry([*run.stages.checks, *run.record]))
        executor.expect(stage for run in plan.runs if run not in self.run_ids for stage in run.record)

    def record(self, run: PlannedRun, watcher: Watcher | None = None) -> str:
        """The ID of the run's FINISHED record, which is made if there is none."""
        if run not in self.run_ids:
            # Taken before any training, so that an edit made meanwhile is not what a model carries.
            source, key = self._archive(plug_ins(self.plan, run)), self._keys[run]
            self._recorder.note_stages(key, self.plan.graph.ancestry([*run.stages.checks, *run.record]))
            with (
                self.tracking.explained(),
                self._recorder.recording(key, run.spec.name, _params(run), self._tags(run, source)) as live,
            ):
                self.run_ids[run] = live.id if isinstance(live, LiveRun) else live
                if isinstance(live, LiveRun):
                    try:
                        self._compute(run, live, source, watcher)
                    except Exception:
                        interrupts.check()
                        raise
                    return live.id
        if watcher:
            self._fit(run, watcher, lambda step, metrics: None)
        return self.run_ids[run]

    def _fit(self, run: PlannedRun, watcher: Watcher | None, log: Callable[[int, Mapping[str, float]], None]) -> Path:
        """A cached fit's curve is played back, so that the watcher decides as it would have live."""

        def hear(step: int, metrics: Mapping[str, float]) -> None:
            log(step, metrics)
            if watcher and watcher(step, metrics):
                raise Stopped

        fit = self.executor.ensure(run.stages.fit, hear)
        for point in fit.about["history"]:
            hear(point["step"], point["metrics"])
        return fit.folder

    def _compute(self, run: PlannedRun, live: LiveRun, source: bytes, watcher: Watcher | None) -> None:
        fit, kind = self._fit(run, watcher, live.log_live), self.plan.kind
        files = {
            name: path
            for stage in run.results
            for name, path in entry_files(self.executor.ensure(stage).folder).items()
        }
        if run.figures:
            files |= {
                f"figures/{path.name}": path for path in self.executor.ensure(run.figures).folder.glob("[!.]*.png")
            }
        distributions = _distributions(plug_ins(self.plan, run))
        contents = RunContents(
            texts={
                "spec.yaml": dump(run.spec.spec.model_dump(mode="json", exclude={"search"})),
                "provenance.json": json.dumps(provenance(self.plan, run, self.executor, _sha256(source)), indent=1),
            },
            files=files,
            model=ModelFiles(fit, kind.predictor, kind.read_input, kind.predict_params, source, distributions),
        )
        live.finish(json.loads(files["metrics.json"].read_bytes()), contents)

    def _tags(self, run: PlannedRun, source: bytes) -> dict[str, str]:
        plan = self.plan
        tags = {
            "arm": run.spec.arm,
            "condition": condition_label(run.spec.condition)[:4000],
            "repeat": str(run.spec.repeat),
            "description": plan.spec.description,
            KIND_TAG: plan.spec.kind,
            FAMILY_TAG: plan.family(run),
            JUDGING_TAG: self._judging,
            "dmreg.metrics": " ".join(("" if plan.tested else "validation_") + name for name in plan.kind.metrics),
            "dmreg.test_data": digest(plan.graph.identify(run.stages.test_data)) if plan.tested else "",
            "dmreg.stochastic": str(run.stages.stochastic),
            "dmreg.version": package_versions()[PROJECT],
            "dmreg.source_sha256": _sha256(source),
            "mlflow.source.name": PROJECT,
        }
        return {name: value for name, value in tags.items() if value}


def _sha256(source: bytes) -> str:
    return hashlib.sha256(source).hexdigest()


def _distributions(packages: tuple[str, ...]) -> tuple[str, ...]:
    return (PROJECT, *sorted({name for package in packages for name in providers().get(package, ())}))


def _params(run: PlannedRun) -> dict[str, str]:
    resolved = run.spec.spec.model_dump(mode="json", exclude=set[str](EXPERIMENT_FIELDS) - {"kind"})
    return {"arm": run.spec.arm} | {dotted(location): value_label(value) for location, value in leaves(resolved)}
