"""Worker processes of this machine, which start when there is a stage for them."""

import sys
import threading
import warnings
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from ....specs.errors import RunError
from ...pipeline.stage import Stage
from ..orders import MAX_STARTS, Order, WasStopped
from ..progress import Progress
from ..tasks import Outcome, Task
from .machine import Machine
from .messages import Failed, Finished, Printed, Stepped, Stop, Warned
from .process import WorkerProcess
from .schedule import Item, Schedule


@dataclass(eq=False)
class Assignment:
    key: str
    stage: Stage
    order: Order
    item: Item
    task: Task
    deaths: int = 0
    errors: list[BaseException] = field(default_factory=list)  # warnings that the user's filters have made errors


class Pool:
    def __init__(self, machine: Machine, progress: Progress, notify: Callable[[], None]) -> None:
        self._machine = machine
        self._progress = progress
        self._notify = notify
        self._lock = threading.RLock()
        self._schedule = Schedule(machine)
        self._by_name: dict[str, Assignment] = {}  # those that have not ended
        self._by_item: dict[Item, Assignment] = {}
        self._workers: dict[WorkerProcess, Assignment | None] = {}
        self._dismissed: list[WorkerProcess] = []
        self._warned: dict[Any, Any] = {}
        self._is_closed = False

    def submit(self, key: str, stage: Stage, threads: int, order: Order, after: list[Task]) -> Task:
        future = Future[Outcome]()
        future.add_done_callback(lambda _: self._notify())
        task = Task(order.name, future, [])
        with self._lock:
            errors = (error for earlier in after if earlier.future.done() and (error := earlier.future.exception()))
            if error := next(errors, None):
                future.set_exception(error)
                return task
            item = Item(stage.function, stage.cost, threads)
            self._by_name[order.name] = self._by_item[item] = Assignment(key, stage, order, item, task)
            self._schedule.add(item, (self._by_name[one.name].item for one in after if one.name in self._by_name))
            self._dispatch()
        return task

    def stop(self, task: Task) -> None:
        with self._lock:
            for worker, assignment in self._workers.items():
                if assignment and assignment.task is task:
                    worker.send(Stop(task.name))
                    return
            if assignment := self._by_name.get(task.name):
                self._fail(assignment, WasStopped())

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            for worker in list(self._workers):
                self._dismiss(worker)
        for worker in self._dismissed:
            worker.wait()

    def _dispatch(self) -> None:
        while not self._is_closed and (item := self._schedule.start_next()):
            assignment = self._by_item[item]
            worker = self._worker_for(item)
            self._workers[worker] = assignment
            for spare in self._idle()[self._schedule.room_for_idle_workers :]:
                self._dismiss(spare)
            worker.functions.add(item.function)
            worker.send(assignment.order)
            self._progress.begin(assignment.key, assignment.stage)

    def _worker_for(self, item: Item) -> WorkerProcess:
        """A GPU belongs to one worker, which does nothing else, so that no other holds memory on it."""
        uses_gpu = self._schedule.uses_gpu(item)
        if suited := [worker for worker in self._idle() if (worker.gpu is not None) == uses_gpu]:
            return max(suited, key=lambda worker: item.function in worker.functions)
        taken = {worker.gpu for worker in self._workers}
        gpu = next(gpu for gpu in self._machine.gpus if gpu not in taken) if uses_gpu else None
        return WorkerProcess(gpu, self._hear, self._lose)

    def _idle(self) -> list[WorkerProcess]:
        return [worker for worker, assignment in self._workers.items() if assignment is None]

    def _dismiss(self, worker: WorkerProcess) -> None:
        del self._workers[worker]
        self._dismissed.append(worker)
        worker.kill()

    def _hear(self, worker: WorkerProcess, message: object) -> None:
        if isinstance(message, Printed):
            with suppress(OSError, ValueError):  # a closed terminal is no fault of the worker
                print(message.text, end="", file=getattr(sys, message.stream), flush=True)
        elif assignment := self._workers.get(worker):
            if isinstance(message, Stepped):
                self._step(assignment, message)
            elif isinstance(message, Warned):
                self._warn(assignment, message)
            elif isinstance(message, Failed):
                self._end(worker, assignment, message.error.rebuild())
            elif isinstance(message, Finished):
                self._end(worker, assignment, next(iter(assignment.errors), message))

    def _step(self, assignment: Assignment, message: Stepped) -> None:
        self._progress.advance(assignment.key, message.step)
        if message.metrics:
            assignment.task.steps.append((message.step, message.metrics))
            self._notify()

    def _warn(self, assignment: Assignment, message: Warned) -> None:
        warning = message.warning.rebuild()
        if not isinstance(warning, Warning):
            warning = UserWarning(message.warning.words)
        try:
            warnings.warn_explicit(warning, type(warning), message.filename, message.line, registry=self._warned)
        except Warning as error:
            assignment.errors.append(error)

    def _end(self, worker: WorkerProcess, assignment: Assignment, outcome: Finished | BaseException) -> None:
        with self._lock:
            if self._is_closed:
                return
            self._workers[worker] = None
            if isinstance(outcome, BaseException):
                self._fail(assignment, outcome)
                self._dispatch()
                return
            self._schedule.finish(assignment.item)
            self._progress.end(assignment.key, assignment.stage, outcome.entry.about["seconds"])
            self._dispatch()
            self._forget(assignment).set_result((outcome.entry, outcome.is_new))

    def _lose(self, worker: WorkerProcess, cause: str) -> None:
        with self._lock:
            if not (assignment := self._workers.pop(worker, None)):
                return
            assignment.deaths += 1
            name = assignment.stage.name
            if assignment.deaths < MAX_STARTS:
                self._progress.say(f"The worker of the stage {name!r} {cause}. That stage starts again, alone.")
                assignment.item.must_run_alone = True
                self._schedule.put_back(assignment.item)
            else:
                lost = f"The stage {name!r} lost its worker {assignment.deaths} times. The last one {cause}."
                self._fail(assignment, RunError(f"{lost} What was computed is kept."))
            self._dispatch()

    def _fail(self, assignment: Assignment, error: BaseException) -> None:
        self._progress.drop(assignment.key)
        for item in self._schedule.fail(assignment.item):
            self._forget(self._by_item[item]).set_exception(error)

    def _forget(self, assignment: Assignment) -> "Future[Outcome]":
        del self._by_item[assignment.item]
        del self._by_name[assignment.order.name]
        return assignment.task.future
