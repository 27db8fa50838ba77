"""A stage: a pure function of its parameters and inputs, whose output folder is cached."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Cost:
    """Rough figures for two cores, for `dmreg plan` and the progress bars."""

    seconds: float = 0.1
    memory: float = 0  # bytes
    disk: float = 0  # bytes
    gpu: bool = False  # whether it uses one where there is one
    steps: int | None = None  # the last step that it will report


@dataclass(frozen=True, eq=False)
class Stage:
    """`function` is "module:name", and is called as function(params, inputs, out, context)."""

    name: str  # for people; it is not in the key
    function: str
    params: Mapping[str, Any] = field(default_factory=dict)  # JSON values
    inputs: Mapping[str, "Stage | Path"] = field(default_factory=dict)  # a path enters the key by its content
    cost: Cost = Cost()
    libraries: tuple[str, ...] = ()  # distributions whose minor version decides the result
    calls: tuple[str, ...] = ()  # "module:name" of functions that it finds by name rather than imports
