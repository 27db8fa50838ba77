"""What the specs of all kinds share."""

import os
import pkgutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator, Field, model_validator

from .loading.merging import Holds, UnlessGiven
from .loading.whole_numbers import with_integers
from .search import Search, flattened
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


def _blank_if_empty(text: Any) -> Any:
    return "" if text is None else text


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
    description: Annotated[str, BeforeValidator(_blank_if_empty)] = Field(
        default="", max_length=4000, description="Free text, shown in the report and in MLflow."
    )
    seed: Seed = Field(default=0, description="The first repeat's seed; each further repeat adds 1.")
    repeats: int = Field(default=1, ge=1, le=MAX_RUNS, description="Fits of each arm, with seeds paired across arms.")
    arms: dict[str, Annotated[dict[str, Any], Holds.CHANGES]] = Field(
        default={},
        description="The alternatives under test, each a set of changed fields. The first is the baseline. An arm may "
        "also have a `description`, and name the arms that it is judged `against`.",
    )
    grid: dict[str, Annotated[list[Any], Field(min_length=1)]] = Field(
        default={}, description="Fields and their values. The test is repeated under every combination."
    )
    compare: Compare = Field(default=Compare(), description="How arms are judged.")
    thresholds: dict[str, float] = Field(
        default={}, description="The worst value of each test metric that `dmreg promote` accepts."
    )
    search: Search = Field(default=Search(), description="What `dmreg study` searches.")

    @model_validator(mode="before")
    @classmethod
    def _with_varied_integers(cls, given: Any) -> Any:
        """The values in `arms`, `grid` and `search` take the types of the fields that they are for."""
        if not isinstance(given, dict):
            return given
        given = dict(given)
        if isinstance(arms := given.get("arms"), dict):
            given["arms"] = {name: with_integers(arm, cls) for name, arm in arms.items()}
        if isinstance(grid := given.get("grid"), dict):
            given["grid"] = {field: cls._each_for(field, values) for field, values in grid.items()}
        if isinstance(search := given.get("search"), dict) and isinstance(search.get("space"), dict):
            space = {field: cls._dimension_for(field, values) for field, values in flattened(search["space"]).items()}
            given["search"] = search | {"space": space}
        return given

    @classmethod
    def _each_for(cls, field: str, values: Any) -> Any:
        if not isinstance(values, list):
            return values
        return [with_integers(value, cls, str(field)) for value in values]

    @classmethod
    def _dimension_for(cls, field: str, dimension: Any) -> Any:
        if not isinstance(dimension, dict):
            return dimension
        return {
            key: cls._each_for(field, value) if key == "choices" else with_integers(value, cls, str(field))
            for key, value in dimension.items()
        }

    def conflicts(self) -> Iterator[Conflict]:
        """Checks between fields, made on each run. They read no data files."""
        named = [("compare.metric", self.compare.metric), *((f"thresholds.{name}", name) for name in self.thresholds)]
        for field, metric in named:
            if metric is not None and metric not in (known := pkgutil.resolve_name(self.implementation).metrics):
                yield Conflict(f"{field} names no metric. Choose from {', '.join(known)}.", (field,))

    def unused_fields(self) -> dict[str, str]:
        """Dotted fields that change no result of this spec, each with the reason. Varying one is an error."""
        return {}

    @classmethod
    def with_plug_ins(cls) -> type["Spec"]:
        """The class that also accepts what the plug-in files in use add to this kind."""
        return cls
