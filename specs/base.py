"""What the specs of all kinds share."""

import os
import pkgutil
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator, Field

from .merging import Holds, UnlessGiven
from .search import Search
from .section import Section, Seed

MAX_RUNS = 10_000


class Written(str):
    """Text that remembers the folder of the file that wrote it, in case it is a path."""

    folder: Path


def _absolute_path(value: Any) -> Any:
    if not isinstance(value, str | Path):
        return value
    if "\0" in str(value) or not str(value):
        raise ValueError("must be the path of a file")
    folder = value.folder if isinstance(value, Written) else Path.cwd()
    return str(folder / os.path.expanduser(value))  # noqa: PTH111 (Path.expanduser raises on an unknown user)


UserPath = Annotated[str, BeforeValidator(_absolute_path)]


def unless_given(**default: str) -> BeforeValidator:
    """Lets a section with alternatives leave out its `type` or `source`."""
    return BeforeValidator(UnlessGiven(default))


@dataclass(frozen=True)
class Conflict:
    """Values that are each valid but impossible together. `fields` are their dotted names."""

    message: str
    fields: tuple[str, ...]


class Compare(Section):
    metric: str | None = Field(
        default=None, description="The metric that decides verdicts; by default the kind's first."
    )
    margin: float | None = Field(
        default=None,
        ge=0,
        description="Differences below this, in the metric's unit, count as none; by default the metric's own.",
    )


class Spec(Section):
    """An experiment. A kind subclasses this, and names its Kind as "module:name" so that loading stays light."""

    implementation: ClassVar[str]

    kind: str = Field(description="The kind of experiment.")
    name: str = Field(
        default="experiment",
        min_length=1,
        max_length=200,
        description="The MLflow experiment; by default the file's name.",
    )
    description: str = Field(default="", max_length=4000, description="Free text, shown in the report and in MLflow.")
    seed: Seed = Field(default=0, description="The first repeat's seed; each further repeat adds 1.")
    repeats: int = Field(default=1, ge=1, le=MAX_RUNS, description="Fits of each arm, with seeds paired across arms.")
    arms: dict[str, Annotated[dict[str, Any], Holds.CHANGES]] = Field(
        default={},
        description="The alternatives under test, each a set of changed fields. The first is the baseline.",
    )
    grid: dict[str, Annotated[list[Any], Field(min_length=1)]] = Field(
        default={}, description="Fields and their values. The test is repeated under every combination."
    )
    compare: Compare = Field(default=Compare(), description="How arms are judged.")
    thresholds: dict[str, float] = Field(
        default={}, description="The worst value of each test metric that `dmreg promote` accepts."
    )
    search: Search = Field(default=Search(), description="What `dmreg study` searches.")

    def conflicts(self) -> Iterator[Conflict]:
        """Checks between fields, made on each run. They read no data files."""
        named = [("compare.metric", self.compare.metric), *((f"thresholds.{name}", name) for name in self.thresholds)]
        for field, metric in named:
            if metric is not None and metric not in (known := pkgutil.resolve_name(self.implementation).metrics):
                yield Conflict(f"{field} names no metric. Choose from {', '.join(known)}.", (field,))

    def unused_fields(self) -> dict[str, str]:
        """Dotted fields that change no result of this spec, each with the reason. Varying one is an error."""
        return {}


@cache
def installed_kinds() -> dict[str, EntryPoint]:
    return {point.name: point for point in entry_points(group="dmreg.kinds")}
