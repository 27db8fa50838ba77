"""Layers of settings (files, --set, a grid point, an arm), of which later ones win."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel

from ..errors import Origin
from .merging import merge, rival_fields, shape_of

Location = tuple[str | int, ...]
Tree = dict[str, Any]

SWITCHES = ("type", "source")  # what dmreg's sections call the field that chooses among alternatives
NAMED_LISTS = ("arms", "grid")  # their keys are names, which may hold dots


@dataclass(frozen=True)
class Layer:
    data: Tree
    origin: Origin
    keys: dict[Location, Origin] = field(default_factory=dict)
    values: dict[Location, Origin] = field(default_factory=dict)


def dotted(location: Location) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location).lstrip(".")


def split(key: str, under: Location = ()) -> Location:
    """The location of a key written under `under`: `image.size` is `size` in `image`."""
    if len(under) == 1 and under[0] in NAMED_LISTS:
        return (*under, key)
    if not under and key.startswith("grid."):
        return ("grid", key.removeprefix("grid."))
    return (*under, *key.split("."))


def nest(location: Location, value: Any) -> Any:
    for part in reversed(location):
        value = {part: value}
    return value


def leaves(tree: Any, under: Location = ()) -> Iterator[tuple[Location, Any]]:
    """Every value that is not a mapping with keys, with its location."""
    if isinstance(tree, dict) and (tree or not under):
        for key, value in tree.items():
            yield from leaves(value, (*under, key))
    else:
        yield under, tree


def depth_written(tree: Any, location: Location) -> int:
    """How many leading parts of `location` the tree holds."""
    for depth, part in enumerate(location):
        in_list = isinstance(tree, list) and isinstance(part, int) and part < len(tree)
        if not (in_list or (isinstance(tree, dict) and part in tree)):
            return depth
        tree = tree[part]  # pyright: ignore[reportCallIssue, reportArgumentType]
    return len(location)


def holds(tree: Any, location: Location) -> bool:
    return depth_written(tree, location) == len(location)


def merge_layers(layers: Sequence[Layer], model: type[BaseModel]) -> Tree:
    """All layers in one tree. In `arms` and `grid`, null drops an inherited entry, and null or {} drops all."""
    tree: Tree = {}
    for layer in layers:
        inherited, tree = tree, merge(tree, layer.data, shape_of(model))
        for name in NAMED_LISTS:
            entries, before = layer.data.get(name, ...), inherited.get(name)
            if entries in (None, {}):
                tree = tree | {name: {}}
            elif isinstance(entries, dict) and isinstance(before, dict):
                dropped = {key for key, value in entries.items() if value is None and key in before}
                if name == "grid":
                    varied = [str(field) for field, values in entries.items() if values is not None]
                    dropped |= {rival for field in varied for rival in rival_fields(model, field)} - entries.keys()
                tree = tree | {name: {key: value for key, value in tree[name].items() if key not in dropped}}
    if isinstance(tree.get("arms"), dict):
        tree = tree | {"arms": {name: {} if arm is None else arm for name, arm in tree["arms"].items()}}
    return tree


def locate(layers: Sequence[Layer], location: Location, at_key: bool = False) -> Origin:
    """Where `location` was last written, or else the closest section around it."""
    layer = max(reversed(layers), key=lambda layer: depth_written(layer.data, location))
    marks = layer.keys if at_key else layer.values
    for depth in range(depth_written(layer.data, location), 0, -1):
        if location[:depth] in marks:
            return marks[location[:depth]]
    return layer.origin
