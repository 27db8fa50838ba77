"""Computes a run inside its MLflow record, and says what the record holds."""

import hashlib
import json
from collections.abc import Callable, Mapping
from functools import cache

from ....registry.models.logging import ModelFiles
from ....registry.tracking.contents import RunContents, has_all_files
from ....registry.tracking.reading import FAMILY_TAG, JUDGING_TAG, KIND_TAG, STOCHASTIC_TAG, TEST_DATA_TAG, Judging, Run
from ....registry.tracking.store import Tracking
from ....registry.tracking.writing import LiveRun, Recorder
from ....specs.errors import RunError, Stopped
from ....specs.loading.layers import dotted, leaves
from ....specs.loading.reading import dump
from ....specs.runs import EXPERIMENT_FIELDS, condition_label, value_label
from ....store.cache import entry_files
from ... import interrupts
from ...analysis.agreement import numbers_agree
from ...execution.backend import Executor
from ...execution.job import package_versions
from ...pipeline.plan import Plan, PlannedRun
from ...pipeline.source import PROJECT, archive_of, providers
from .describing import plug_ins, provenance

SOURCE_TAG = "dmreg.source_sha256"

Watcher = Callable[[int, Mapping[str, float]], bool]  # hears a fit's curve, and says whether to stop


class Scribe:
    def __init__(self, plan: Plan, executor: Executor) -> None:
        self.plan, self.executor = plan, executor
        self.tracking = Tracking(executor.cache.home)
        self._archive = cache(archive_of)
        self._keys = {run: plan.run_key(run) for run in plan.runs}
        criterion, spec = plan.criterion, plan.spec
        self._judging = Judging(criterion.metric, criterion.margin, spec.thresholds, spec.repeats).as_tag()
        with self.tracking.explained():
            self._recorder = Recorder(self.tracking, spec.name)
            finished = self._recorder.finished(self._keys.values())
        self._finished = {run: finished[key] for run, key in self._keys.items() if key in finished}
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
        with self.tracking.explained():
            self._refresh(run, self._finished.get(run) or self.tracking.client.get_run(self.run_ids[run]))
        if watcher:
            self._fit(run, watcher, lambda step, metrics: None)
        return self.run_ids[run]

    def _refresh(self, run: PlannedRun, record: Run) -> None:
        """A finished record, whoever made it, takes this spec's way of judging, and gets back any lost files."""
        client, run_id = self.tracking.client, record.info.run_id
        if record.data.tags.get(JUDGING_TAG) != self._judging:
            client.set_tag(run_id, JUDGING_TAG, self._judging)
        if has_all_files(client, record):
            return
        source = self._archive(plug_ins(self.plan, run))
        contents = self._contents(run, source)
        metrics = json.loads(contents.files["metrics.json"].read_bytes())
        if not all(numbers_agree(value, record.data.metrics.get(name)) for name, value in metrics.items()):
            raise RunError(
                f"The files of {run.spec.name} ({run_id[:8]}) are lost in MLflow, and cannot be restored: "
                "computing it again gave other metrics. Restore a backup, or delete that run in MLflow to record anew."
            )
        self._recorder.restore(self._keys[run], record, contents)
        client.set_tag(run_id, SOURCE_TAG, _sha256(source))
        self.executor.progress.say(f"Restored the files of {run.spec.name} in MLflow.")

    def _fit(self, run: PlannedRun, watcher: Watcher | None, log: Callable[[int, Mapping[str, float]], None]) -> None:
        """A cached fit's curve is played back, so that the watcher decides as it would have live."""

        def hear(step: int, metrics: Mapping[str, float]) -> None:
            log(step, metrics)
            if watcher and watcher(step, metrics):
                raise Stopped

        fit = self.executor.ensure(run.stages.fit, hear)
        for point in fit.about["history"]:
            hear(point["step"], point["metrics"])

    def _compute(self, run: PlannedRun, live: LiveRun, source: bytes, watcher: Watcher | None) -> None:
        self._fit(run, watcher, live.log_live)
        contents = self._contents(run, source)
        live.finish(json.loads(contents.files["metrics.json"].read_bytes()), contents)

    def _contents(self, run: PlannedRun, source: bytes) -> RunContents:
        fit, kind = self.executor.ensure(run.stages.fit).folder, self.plan.kind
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
        return RunContents(
            texts={
                "spec.yaml": dump(run.spec.spec.model_dump(mode="json", exclude={"search"})),
                "provenance.json": json.dumps(provenance(self.plan, run, self.executor, _sha256(source)), indent=1),
            },
            files=files,
            model=ModelFiles(fit, kind.predictor, kind.read_input, kind.predict_params, source, distributions),
        )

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
            TEST_DATA_TAG: plan.test_data(run) if plan.tested else "",
            STOCHASTIC_TAG: str(run.stages.stochastic),
            "dmreg.version": package_versions()[PROJECT],
            SOURCE_TAG: _sha256(source),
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
