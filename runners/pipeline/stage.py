"""A stage: a pure function of its parameters and inputs, whose output folder is cached."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, is_dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from pydantic import BaseModel

# The type of an input among typed Arguments. When they are planned it is a Stage, or the Path of a user's file. The
# stage's function gets a Path: that stage's folder, or that file.
Input = TypeVar("Input", covariant=True)


@dataclass(frozen=True)
class Cost:
    """Rough figures for two cores, for `dmreg plan`, the progress bars, and the sharing of cores and memory."""

    seconds: float = 0.1
    memory: float = 0  # bytes
    disk: float = 0  # bytes
    gpu: bool = False  # whether it uses one where there is one
    steps: int | None = None  # the last step that it will report
    gpu_memory: float = 0  # bytes of its tensors, if it runs on a GPU
    scales: bool = False  # whether twice the threads take about half the time


class Arguments:
    """The base of a frozen dataclass that holds a stage's parameters and inputs as typed fields.

    A field may hold JSON values, inputs, sections of a spec, and lists, dicts and dataclasses of these. All of them
    are in the key. A section's methods are not, so a stage reads only its fields.
    """

    function: ClassVar[str]  # "module:name", called as function(arguments, out, context)


@dataclass(frozen=True, eq=False)
class Stage:
    """One cached step of a run, which fills a folder.

    `function` is "module:name", and is called as function(params, inputs, out, context).
    `Stage.of` makes a stage from typed arguments instead.
    """

    name: str  # for people; it is not in the key
    function: str
    params: Mapping[str, Any] = field(default_factory=dict)  # JSON values
    inputs: Mapping[str, "Stage | Path"] = field(default_factory=dict)  # a path enters the key by its content
    cost: Cost = Cost()
    libraries: tuple[str, ...] = ()  # distributions whose minor version decides the result
    calls: tuple[str, ...] = ()  # "module:name" of functions that it finds by name rather than imports
    arguments: Arguments | None = None

    @classmethod
    def of(
        cls,
        name: str,
        arguments: Arguments,
        cost: Cost | None = None,
        libraries: tuple[str, ...] = (),
        calls: tuple[str, ...] = (),
    ) -> "Stage":
        """A stage whose function is called as function(arguments, out, context)."""
        inputs: dict[str, Stage | Path] = {}
        params = _as_json(arguments, (), inputs)
        return cls(name, arguments.function, params, inputs, cost or Cost(), libraries, calls, arguments)

    @property
    def needs(self) -> list["Stage"]:
        """The stages among its inputs."""
        return [needed for needed in self.inputs.values() if isinstance(needed, Stage)]

    @property
    def files(self) -> list[Path]:
        """The users' files among its inputs."""
        return [needed for needed in self.inputs.values() if isinstance(needed, Path)]

    def without_inputs(self) -> "Stage":
        """To send to a worker, which has no use for all its ancestry."""
        return replace(self, inputs={}, arguments=None)

    def call_arguments(self, folder_of: Callable[["Stage"], Path]) -> tuple[Any, ...]:
        """What its function gets before `out` and `context`."""
        if self.arguments is None:
            return dict(self.params), _with_folders(dict(self.inputs), folder_of)
        return (_with_folders(self.arguments, folder_of),)


def _as_json(value: Any, location: tuple[str | int, ...], inputs: dict[str, Stage | Path]) -> Any:
    """Also adds each input that it meets to `inputs`, and leaves its name there in its place."""
    if isinstance(value, Stage | Path):
        name = ".".join(map(str, location))
        inputs[name] = value
        return name
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json")
    if is_dataclass(value):
        return {one.name: _as_json(getattr(value, one.name), (*location, one.name), inputs) for one in fields(value)}
    if isinstance(value, Mapping):
        # As pairs, since their order may matter.
        items = enumerate(value.items())
        return [[key, _as_json(item, (*location, number), inputs)] for number, (key, item) in items]
    if isinstance(value, list | tuple):
        return [_as_json(item, (*location, number), inputs) for number, item in enumerate(value)]
    return value


def _with_folders(value: Any, folder_of: Callable[[Stage], Path]) -> Any:
    if isinstance(value, Stage):
        return folder_of(value)
    if is_dataclass(value) and not isinstance(value, type):
        return replace(value, **{one.name: _with_folders(getattr(value, one.name), folder_of) for one in fields(value)})
    if isinstance(value, Mapping):
        return {key: _with_folders(item, folder_of) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [_with_folders(item, folder_of) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return value
