"""Progress on stderr: bars in a terminal, and a line for each stage in a log file."""

import threading
from collections.abc import Mapping
from typing import TYPE_CHECKING

from rich.console import Console

from ..pipeline.stage import Stage
from ..text import printable

if TYPE_CHECKING:
    import rich.progress

MOST_ROWS = 8  # for stages, under the bar of the whole command


class Progress:
    """Any thread may call it."""

    def __init__(self, quiet: bool = False) -> None:
        self._console = Console(stderr=True, quiet=quiet, markup=False, highlight=False, emoji=False)
        self._seconds: dict[str, float] = {}  # the expected cost of each stage, by key
        self._done: set[str] = set()
        self._bars: rich.progress.Progress | None = None
        self._rows: dict[str, rich.progress.TaskID] = {}  # of the stages that run, by key
        self._lock = threading.RLock()

    def expect(self, stages: Mapping[str, Stage]) -> None:
        with self._lock:
            self._seconds |= {key: stage.cost.seconds for key, stage in stages.items()}

    def say(self, message: str) -> None:
        self._console.print(printable(message), soft_wrap=True)

    def begin(self, key: str, stage: Stage) -> None:
        with self._lock:
            self.expect({key: stage})
            if self._console.is_terminal or self._console.is_jupyter:
                bars = self._bars = self._bars or self._start_bars()
                self._show_count(bars)
                if key not in self._rows and len(self._rows) < MOST_ROWS:
                    self._rows[key] = bars.add_task(printable(stage.name), total=stage.cost.steps or 1)

    def advance(self, key: str, step: int) -> None:
        with self._lock:
            if self._bars and key in self._rows:
                self._bars.update(self._rows[key], completed=step)

    def drop(self, key: str) -> None:
        """It no longer runs, whether or not it is done."""
        with self._lock:
            if self._bars and key in self._rows:
                self._bars.remove_task(self._rows.pop(key))

    def end(self, key: str, stage: Stage, seconds: float) -> None:
        with self._lock:
            self.drop(key)
            self._done.add(key)
            if self._bars:
                self._show_count(self._bars)
            else:
                self.say(f"[{len(self._done)}/{len(self._seconds)}] {stage.name} ({seconds:.1f} s)")

    def close(self) -> None:
        with self._lock:
            if self._bars:
                self._bars.stop()
            self._bars = None
            self._rows = {}

    def _show_count(self, bars: "rich.progress.Progress") -> None:
        bars.update(
            bars.task_ids[0],
            description=f"{len(self._done)}/{len(self._seconds)} stages",
            total=sum(self._seconds.values()),
            completed=sum(self._seconds[key] for key in self._done),
        )

    def _start_bars(self) -> "rich.progress.Progress":
        from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

        columns = (
            BarColumn(24),
            TaskProgressColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.description}", markup=False),
        )
        bars = Progress(*columns, console=self._console, transient=True, refresh_per_second=4)
        bars.add_task("")
        bars.start()
        return bars
