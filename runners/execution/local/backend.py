"""The default backend: workers of this machine where the plan repays them, and otherwise this process."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from ....store.home import Home
from ...pipeline.graph import Graph
from ...pipeline.plan import Plan
from ...pipeline.stage import Stage
from ..backend import Backend, Executor, Item, Result
from ..devices import Placement
from ..job import Job
from ..orders import Order
from ..progress import Progress
from ..tasks import Task, TaskBackend, TaskExecutor
from .machine import Machine, usable_cores, usable_gpus, workers_memory
from .pool import Pool
from .portable import are_portable
from .sharing import Shares, Work


@dataclass(frozen=True)
class FixedThreads:
    """In place of those that the plan would give."""

    usual: int
    by_key: Mapping[str, int]


class LocalBackend(TaskBackend):
    """`workers` divide the cores evenly. Without it, the command's first plan decides."""

    def __init__(
        self,
        home: Home,
        progress: Progress,
        device: str,
        workers: int | None = None,
        fixed: FixedThreads | None = None,
    ) -> None:
        super().__init__(home, progress, device)
        self._cores = usable_cores()
        self._workers = workers
        self._fixed = fixed
        if workers:
            each = self._cores if "OMP_NUM_THREADS" in os.environ else max(1, self._cores // workers)
            self._cores = workers * each
            self._fixed = FixedThreads(each, {})
        self._plan: Plan | None = None
        self._uses_workers = False
        self._pool: Pool | None = None

    def adopt(self, plan: Plan, missing: Mapping[str, Stage]) -> None:
        if self._plan:
            return
        self._plan = plan
        if self._workers:
            self._uses_workers = (bool(missing) or not plan.tested) and self._is_portable
        # What a study's trials will lack is not known yet.
        elif not plan.tested or Work(missing, plan.graph.key).is_worth_workers:
            self._uses_workers = self._shares is not None

    def threads(self, key: str, stage: Stage) -> int | None:
        if self._fixed:
            return min(self._fixed.by_key.get(key, self._fixed.usual), self._cores)
        return self._shares.threads(key, stage) if self._shares else None

    def executor(self, graph: Graph) -> Executor:
        self.devices.check()
        return TaskExecutor(graph, self) if self._uses_workers else Executor(graph, self)

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterable[Result]:
        return (TaskBackend if self._uses_workers else Backend).map(self, function, items)

    @property
    def worker_count(self) -> int:
        return self._workers or self._cores

    def submit(self, job: Job, after: list[Task]) -> Task:
        assert isinstance(job.placement, Placement)
        if job.placement.device == "cpu":  # it need not wait for a card
            job = replace(job, stage=replace(job.stage, cost=replace(job.stage.cost, gpu=False)))
        elif self._machine.gpus:  # its worker sees just one card
            job = replace(job, placement=replace(job.placement, device="cuda"))
        self._pool = self._pool or Pool(self._machine, self.progress, self.notify)
        return self._pool.submit(job.key, job.stage, job.threads or self._cores, Order.of(job), after)

    def stop(self, task: Task) -> None:
        if self._pool:
            self._pool.stop(task)

    def close(self) -> None:
        self.begin_closing()
        if self._pool:
            self._pool.close()
        super().close()

    @cached_property
    def _machine(self) -> Machine:
        needs = [stage.cost.gpu_memory for stage in self._work.stages.values() if stage.cost.gpu]
        return Machine(self._cores, workers_memory(), usable_gpus(self.devices, needs))

    @cached_property
    def _work(self) -> Work:
        plan = self._plan
        assert plan
        stages = plan.stages()
        if plan.tested:
            return Work(stages, plan.graph.key)
        # The trials of a batch run side by side. Each has its own fit, and all that comes of it.
        own = {plan.graph.key(run.stages.fit) for run in plan.runs}
        for key, stage in stages.items():
            if not own.isdisjoint(map(plan.graph.key, stage.needs)):
                own.add(key)
        return Work(stages, plan.graph.key, dict.fromkeys(own, plan.spec.search.batch))

    @cached_property
    def _is_portable(self) -> bool:
        assert self._plan
        return are_portable(self._work.stages.values(), self._plan.graph.sources)

    @cached_property
    def _shares(self) -> Shares | None:
        """None where even the whole plan would run one stage at a time, which then has all the cores."""
        if self._cores == 1 or not self._work.is_worth_workers:
            return None
        shares = Shares(self._work, self._machine)
        return shares if shares.are_worth_workers and self._is_portable else None
