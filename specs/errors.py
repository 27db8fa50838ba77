"""Errors that are shown as a message, with no traceback."""

import shutil
from dataclasses import dataclass


class InputError(Exception):
    """Bad input: a spec, a data file, an option or the home. The message names the cause."""


@dataclass(frozen=True)
class Origin:
    """Where a key or value was written. Lines and columns count from 1; an option has no line."""

    source: str
    line: int = 0
    column: int = 0
    width: int = 0
    text: str = ""


@dataclass(frozen=True)
class Problem:
    origin: Origin
    message: str

    def __str__(self) -> str:
        at = self.origin
        if not at.line:
            return f"{at.source}  {self.message}"
        gutter = " " * len(str(at.line))
        skipped = max(0, at.column - 100)
        text = at.text[skipped : skipped + 160]
        carets = " " * (at.column - 1 - skipped) + "^" * min(max(at.width, 1), 60)
        return f"{at.source}:{at.line}:{at.column}  {self.message}\n  {at.line} | {text}\n  {gutter} | {carets}"


class SpecError(InputError):
    """Everything that is wrong with a spec."""

    def __init__(self, *problems: Problem) -> None:
        self.problems = sorted(
            set(problems), key=lambda p: (p.origin.source, p.origin.line, p.origin.column, p.message)
        )
        super().__init__("\n".join(map(str, self.problems)))


class RunError(Exception):
    """The input was good, but the work or its recording failed. The message names the cause."""


class Stopped(BaseException):
    """A study gave up on a trial. Like Ctrl-C, it is no fault of the run's."""


def is_machines_fault(error: BaseException) -> bool:
    """Such as a full disk, which no run is to blame for. A missing file has a class of its own."""
    return type(error) in (OSError, PermissionError, shutil.Error) or isinstance(error, TimeoutError | ConnectionError)
