"""From one spec to its runs: arms × grid × repeats."""

import itertools
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from operator import getitem
from typing import Any

from .base import Spec, Written
from .loading.layers import SWITCHES, Tree, leaves, nest
from .loading.merging import Shape, merge, shape_of

DEFAULT_ARM = "default"
# These describe the experiment as a whole, so no arm or grid point may change them.
EXPERIMENT_FIELDS = ("kind", "name", "description", "repeats", "arms", "grid", "compare", "thresholds", "search")
OWN_KEYS = ("description", "against")  # of an arm; all others are fields that it changes


@dataclass(frozen=True)
class ArmRole:
    description: str
    against: list[str]  # the arms that it is judged against


def changes_of(arm: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in arm.items() if key not in OWN_KEYS}


def named_rivals(arm: Mapping[str, Any]) -> list[Any]:
    """`against` may be one name or a list."""
    against = arm.get("against")
    if against is None:
        return []
    return list(against) if isinstance(against, list) else [against]


def role_of(name: str, arms: Mapping[str, Mapping[str, Any]]) -> ArmRole:
    """Unless it says otherwise, an arm is judged against the first."""
    arm = arms.get(name, {})
    first = next(iter(arms), name)
    rivals = [str(rival) for rival in named_rivals(arm)]
    if not rivals and name != first:
        rivals = [first]
    return ArmRole(str(arm.get("description") or ""), rivals)


@dataclass(frozen=True)
class RunSpec:
    arm: str
    condition: dict[str, Any]
    repeat: int
    spec: Spec  # resolved: no arms or grid, one repeat, and this run's own seed

    @property
    def label(self) -> str:
        return ", ".join(filter(None, [self.arm, condition_label(self.condition), f"repeat {self.repeat}"]))

    @property
    def name(self) -> str:
        """Such as `quickstart/density/2`. It leaves out a lone arm and the first repeat, to be short to type."""
        arm = self.arm * (self.arm != DEFAULT_ARM)
        return "/".join(filter(None, [self.spec.name, arm, condition_label(self.condition), str(self.repeat or "")]))


def value_label(value: Any) -> str:
    return str(value) if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def condition_label(condition: dict[str, Any]) -> str:
    """Such as `A_s=2e-09`. A field keeps its section where its own name says too little."""
    names = [field.rsplit(".", 1)[-1] for field in condition]
    return ", ".join(
        f"{field if name in SWITCHES or names.count(name) > 1 else name}={value_label(value)}"
        for name, (field, value) in zip(names, condition.items(), strict=True)
    )


def conditions(grid: dict[str, list[Any]]) -> Iterator[dict[str, Any]]:
    for values in itertools.product(*grid.values()):
        yield dict(zip(grid, values, strict=True))


def undotted(changes: Tree) -> Tree:
    """{"image.size": 9} as {"image": {"size": 9}}."""
    tree: Tree = {}
    for location, value in leaves(changes):
        tree = merge(tree, nest(tuple(part for key in location for part in str(key).split(".")), value), Shape())
    return tree


def single_run(model: type[Spec], tree: Tree, condition: Tree, arm: Tree) -> Tree:
    for changes in (condition, changes_of(arm)):
        tree = merge(tree, undotted(changes), shape_of(model))
    return tree | {"arms": {}, "grid": {}, "repeats": 1}


def changed(spec: Spec, values: Tree) -> Spec:
    """The spec with dotted fields set to `values`, and with no search."""
    model = type(spec)
    return model.model_validate(merge(spec.model_dump(exclude={"search"}), undotted(values), shape_of(model)))


def value_at(spec: Spec, field: str) -> Any:
    return reduce(getitem, field.split("."), spec.model_dump())


def expand(spec: Spec) -> list[RunSpec]:
    """Every run of a spec, by condition, then arm, then repeat."""
    model, tree = type(spec), spec.model_dump(exclude={"arms", "grid", "search"})
    runs = []
    for condition in conditions(spec.grid):
        for name, arm in (spec.arms or {DEFAULT_ARM: {}}).items():
            resolved = model.model_validate(single_run(model, tree, condition, arm))
            shown = json.loads(json.dumps(condition))
            runs += [
                RunSpec(name, shown, repeat, resolved.model_copy(update={"seed": resolved.seed + repeat}))
                for repeat in range(spec.repeats)
            ]
    return runs


def portable_tree(spec: Spec) -> Tree:
    """The whole spec as plain values that mean the same in any folder."""
    tree = spec.model_dump(mode="json")
    if not (spec.arms or spec.grid):
        return tree
    # Only a resolved run knows which of the texts in an arm or the grid are paths.
    resolved = {text for run in expand(spec) if run.repeat == 0 for text in _texts(run.spec.model_dump(mode="json"))}

    def portable(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: portable(item) for key, item in value.items()}
        if isinstance(value, list):
            return [portable(item) for item in value]
        if isinstance(value, Written) and str(value.folder / value) in resolved:
            return str(value.folder / value)
        return value

    return tree | json.loads(json.dumps(portable({"arms": spec.arms, "grid": spec.grid}), default=str))


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
