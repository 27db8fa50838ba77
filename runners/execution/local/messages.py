"""What the driver and a worker send each other through their pipes."""

import pickle
import traceback
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from ....store.cache import Entry

StreamName = Literal["stdout", "stderr"]


@dataclass(frozen=True)
class Stop:
    """Ends a task at its next step."""

    name: str


@dataclass(frozen=True)
class Stepped:
    step: int
    metrics: Mapping[str, float]


@dataclass(frozen=True)
class Printed:
    stream: StreamName
    text: str


@dataclass(frozen=True)
class Warned:
    warning: "SentError"
    filename: str
    line: int


@dataclass(frozen=True)
class Finished:
    entry: Entry
    is_new: bool


@dataclass(frozen=True)
class Failed:
    error: "SentError"


class WorkersTraceback(Exception):
    """Shown as the cause of an error, since a traceback cannot be pickled."""


@dataclass(frozen=True)
class SentError:
    """An exception on its way to the driver, where it gets back its class, its words and its notes."""

    pickles: list[bytes]  # the most faithful first
    words: str
    trace: str

    @classmethod
    def of(cls, error: BaseException) -> "SentError":
        notes = {"__notes__": getattr(error, "__notes__", [])}
        builtin = next(base for base in type(error).__mro__ if base.__module__ == "builtins")
        forms = [
            error,
            _Uninitialised(type(error), error.args, vars(error)),
            _Uninitialised(type(error), (str(error),), notes),
            _Uninitialised(builtin, error.args, notes),
            _Uninitialised(builtin, (str(error),), notes),
        ]
        pickles = []
        for form in forms:
            with suppress(Exception):
                pickles.append(pickle.dumps(form))
        return cls(pickles, str(error), "".join(traceback.format_exception(error)))

    def rebuild(self) -> BaseException:
        error: BaseException = RuntimeError(self.words)
        for pickled in self.pickles:
            with suppress(Exception):
                error = pickle.loads(pickled)
                if str(error) == self.words:
                    break
        error.__cause__ = WorkersTraceback(f"\n{self.trace}")
        return error


@dataclass(frozen=True)
class _Uninitialised:
    """Pickle calls an exception's class with its `args`, which a class with its own `__init__` may not take."""

    kind: type[BaseException]
    arguments: tuple[Any, ...]
    attributes: dict[str, Any]

    def __reduce__(self) -> tuple[Any, ...]:
        return _without_init, (self.kind, self.arguments), self.attributes


def _without_init(kind: type[BaseException], arguments: tuple[Any, ...]) -> BaseException:
    error = kind.__new__(kind)
    error.args = arguments
    return error
