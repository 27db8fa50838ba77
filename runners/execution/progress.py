"""Progress on stderr: bars in a terminal, and a line for each stage in a log file."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from rich.console import Console

from ..pipeline.stage import Stage
from ..text import printable

if TYPE_CHECKING:
    import rich.progress


class Progress:
    def __init__(self, quiet: bool = False) -> None:
        self._console = Console(stderr=True, quiet=quiet, markup=False, highlight=False, emoji=False)
        self._seconds: dict[str, float] = {}  # the expected cost of each stage, by key
        self._done: set[str] = set()
        self._bars: rich.progress.Progress | None = None

    def expect(self, stages: Mapping[str, Stage]) -> None:
        self._seconds = self._seconds | {key: stage.cost.seconds for key, stage in stages.items()}

    def say(self, message: str) -> None:
        self._console.print(printable(message), soft_wrap=True)

    def begin(self, key: str, stage: Stage) -> None:
        self.expect({key: stage})
        if self._console.is_terminal or self._console.is_jupyter:
            bars = self._bars = self._bars or self._start_bars()
            overall, current = bars.task_ids
            done, count = sum(self._seconds[key] for key in self._done), f"{len(self._done) + 1}/{len(self._seconds)}"
            bars.update(overall, description=f"stage {count}", total=sum(self._seconds.values()), completed=done)
            bars.reset(current, description=printable(stage.name), total=stage.cost.steps or 1)

    def end(self, key: str, stage: Stage, seconds: float) -> None:
        self._done = self._done | {key}
        if self._bars is None:
            self.say(f"[{len(self._done)}/{len(self._seconds)}] {stage.name} ({seconds:.1f} s)")

    def advance(self, step: int) -> None:
        if self._bars is not None:
            self._bars.update(self._bars.task_ids[1], completed=step)

    def close(self) -> None:
        if self._bars is not None:
            self._bars.stop()
            self._bars = None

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
        bars.add_task("")
        bars.start()
        return bars
