"""The listener that keeps one MLflow record of each run that is executed."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

from ....registry.tracking.contents import RunContents
from ....registry.tracking.records import RunRecord
from ....registry.tracking.store import TrackingStore
from ....registry.tracking.writing import LiveRun, RunWriter
from ....specs.errors import RunError
from ...analysis.agreement import numbers_agree
from ...execution.runs import RunFollower, RunProducts
from ...pipeline.plan import Plan, PlannedRun
from .describing import CarriedSource, carried_source, contents_of, judging_of, labels_of, params_of, plug_ins_of
from .introducing import description_of, introduction_of


class Recorder:
    def __init__(self, plan: Plan, say: Callable[[str], None]) -> None:
        self.plan = plan
        self.store = TrackingStore(plan.home)
        self._say = say
        self._carried_source = cache(carried_source)
        self._archiving = threading.Lock()  # or runs that start together would each make the archive
        self._keys = {run: plan.run_key(run) for run in plan.runs}
        with self.store.explained():
            self._writer = RunWriter(self.store, plan.spec.name)
            finished = self._writer.finished(self._keys.values())
        self._finished = {run: finished[key] for run, key in self._keys.items() if key in finished}
        self._run_ids = {run: record.id for run, record in self._finished.items()}

    def run_id(self, run: PlannedRun) -> str | None:
        return self._run_ids.get(run)

    @contextmanager
    def follow(self, run: PlannedRun) -> Iterator[RunFollower]:
        key = self._keys[run]
        if run not in self._finished or self.plan.home.cache_folder.is_shared:
            self._writer.note_stages(key, self.plan.graph.ancestry([*run.stages.checks, *run.products]))
        with self.store.explained():
            if run not in self._finished:
                # Taken before any training, so that an edit made meanwhile is not what a model carries.
                source = self._source(run)
                labels = labels_of(self.plan, run, source)
                with self._writer.recording(key, run.spec.name, params_of(run), labels) as record:
                    self._run_ids[run] = record.id
                    if isinstance(record, LiveRun):
                        record.introduce(introduction_of(self.plan, run))
                        yield self._follow_live(run, record, source)
                        return
                self._finished[run] = record
            yield self._follow_finished(run, self._finished[run])

    def _follow_live(self, run: PlannedRun, live: LiveRun, source: CarriedSource) -> RunFollower:
        def finish(products: RunProducts) -> None:
            live.finish(contents_of(self.plan, run, products, source))

        return RunFollower(needs_products=True, on_step=live.log_live, on_products=finish)

    def _follow_finished(self, run: PlannedRun, record: RunRecord) -> RunFollower:
        """A finished record, whoever made it, takes this spec's way of judging, and gets back any lost files."""

        def restore(products: RunProducts) -> None:
            contents = contents_of(self.plan, run, products, self._source(run))
            _require_same_metrics(record, contents)
            self._writer.restore(self._keys[run], record, contents)
            self._say(f"Restored the files of {record.name} in MLflow.")

        self._writer.set_judging(record, judging_of(self.plan))
        self._writer.set_description(record, description_of(self.plan, run))
        return RunFollower(needs_products=not self._writer.has_all_files(record), on_products=restore)

    def _source(self, run: PlannedRun) -> CarriedSource:
        with self._archiving:
            return self._carried_source(plug_ins_of(self.plan, run))


def _require_same_metrics(record: RunRecord, contents: RunContents) -> None:
    if not all(numbers_agree(value, record.metrics.get(name)) for name, value in contents.metrics.items()):
        raise RunError(
            f"The files of {record.title} are lost in MLflow, and cannot be restored: computing it again gave other "
            "metrics. Restore a backup, or delete that run in MLflow to record anew."
        )
