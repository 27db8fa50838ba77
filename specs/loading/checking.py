"""From layers to a valid Spec, or to every problem at once."""

import copy
import math
from collections.abc import Iterator, Sequence
from typing import Any

from pydantic import ValidationError

from ..base import MAX_RUNS, Spec
from ..errors import Origin, Problem, SpecError
from ..kinds import kind_names, spec_class
from ..runs import (
    DEFAULT_ARM,
    EXPERIMENT_FIELDS,
    changes_of,
    conditions,
    named_rivals,
    single_run,
    undotted,
    value_label,
)
from .layers import Layer, Location, Tree, depth_written, dotted, holds, leaves, locate, merge_layers
from .merging import rival_fields
from .messages import choose_from, findings

MAX_PROBLEMS = 100


def build(layers: Sequence[Layer], options: Sequence[Layer], problems: list[Problem]) -> Spec:
    """The spec that `layers` and then the `--set` `options` describe, with each of its runs checked."""
    layers = [*layers, *options]
    model = _spec_class(layers, problems)
    tree = _without_dropped_rivals(merge_layers(layers, model), layers)
    spec, _ = _validate(model, tree, layers, problems)
    design_problems = [] if spec is None else list(_design_problems(spec, layers))
    problems += design_problems
    if spec is not None and not design_problems:
        for condition in conditions(spec.grid):
            for name, arm in (spec.arms or {DEFAULT_ARM: {}}).items():
                run_tree = single_run(model, tree, condition, arm)
                changes = _change_layers(spec, condition, name, layers)
                _check_run(model, run_tree, layers, changes, problems)
                problems += _overridden(model, options, changes, tree, run_tree)
            if len(set(problems)) > MAX_PROBLEMS:
                break
        if not problems:
            problems += _search_problems(spec, tree, layers)
    if problems or spec is None:
        raise SpecError(*problems)
    return spec


def _without_dropped_rivals(tree: Tree, layers: Sequence[Layer]) -> Tree:
    """An arm that a later layer drops is no longer judged against."""
    arms = tree.get("arms")
    if not isinstance(arms, dict):
        return tree
    written = {name for layer in layers if isinstance(layer.data.get("arms"), dict) for name in layer.data["arms"]}
    dropped = written - arms.keys()

    def without_them(arm: Any) -> Any:
        if not (dropped and isinstance(arm, dict) and "against" in arm):
            return arm
        return arm | {"against": [rival for rival in named_rivals(arm) if str(rival) not in dropped]}

    return tree | {"arms": {name: without_them(arm) for name, arm in arms.items()}}


def _spec_class(layers: Sequence[Layer], problems: list[Problem]) -> type[Spec]:
    kinds = kind_names()
    kind = next((layer.data["kind"] for layer in reversed(layers) if "kind" in layer.data), None)
    if isinstance(kind, str) and kind in kinds:
        return spec_class(kind)
    message = "kind is required." if kind is None else f"kind {kind!r} is not installed, or given with --plugin."
    raise SpecError(Problem(locate(layers, ("kind",)), f"{message} {choose_from(kind, kinds)}"), *problems)


def _validate(
    model: type[Spec], tree: Tree, layers: Sequence[Layer], problems: list[Problem]
) -> tuple[Spec | None, set[Location]]:
    """The spec with its faulty fields left at their defaults, so that checking can go on, and those fields."""
    faulty: set[Location] = set()
    while True:
        try:
            return model.model_validate(tree), faulty
        except ValidationError as error:
            found = list(findings(error, model))
        if not faulty:
            problems += [Problem(locate(layers, f.location, f.at_key), f.message) for f in found]
        faulty |= {f.location for f in found} | {f.meant for f in found if f.meant}
        mended = copy.deepcopy(tree)
        for finding in found:
            faulty.add(_drop(mended, finding.location, whole_section=finding.location[-1] in ("type", "source")))
        if mended == tree:
            return None, faulty
        tree = mended


def _drop(tree: Tree, location: Location, whole_section: bool) -> Location:
    """Removes the field that holds `location`; for an item of a list, the list."""
    location = location[: depth_written(tree, location)]
    in_list = [depth for depth, part in enumerate(location) if isinstance(part, int)]
    location = location[: in_list[0]] if in_list else location[:-1] if whole_section else location
    section: Any = tree
    for part in location[:-1]:
        section = section[part]
    if location:
        del section[location[-1]]
    return location


def _overlap(a: Location, b: Location) -> bool:
    return a[: len(b)] == b[: len(a)]


def _design_problems(spec: Spec, layers: Sequence[Layer]) -> Iterator[Problem]:
    """Faults of `arms` and `grid` themselves."""

    def at_key(location: Location, message: str) -> Problem:
        return Problem(locate(layers, location, at_key=True), message)

    count = math.prod(map(len, spec.grid.values())) * max(1, len(spec.arms)) * spec.repeats
    if count > MAX_RUNS:
        yield at_key(("grid",), f"arms × grid × repeats is {count:,} runs, over the limit of {MAX_RUNS:,}.")
        return
    gridded: dict[Location, str] = {}
    for field, values in spec.grid.items():
        if field.split(".")[0] in EXPERIMENT_FIELDS:
            yield at_key(("grid", field), f"{field} belongs to the whole experiment, so grid cannot vary it.")
        if any(value in values[:index] for index, value in enumerate(values)):
            yield at_key(("grid", field), f"grid lists a value of {field} twice.")
        written = {location for value in values for location, _ in leaves(undotted({field: value}))}
        for other in {other for known, other in gridded.items() if any(_overlap(known, w) for w in written)}:
            yield at_key(("grid", field), f"grid varies both {other} and {field}, and one would override the other.")
        gridded |= dict.fromkeys(written, field)
    for name, arm in spec.arms.items():
        if not (0 < len(name) <= 100 and name.isprintable()):
            yield at_key(("arms", name), "an arm's name must have 1 to 100 printable characters.")
        if not isinstance(arm.get("description") or "", str):
            yield at_key(("arms", name, "description"), "an arm's description must be text.")
        rivals = [str(rival) for rival in named_rivals(arm)]
        others = [other for other in spec.arms if other != name]
        for rival in rivals:
            if rival not in others or rivals.count(rival) > 1:
                hint = choose_from(rival, others) if rival not in spec.arms and others else ""
                message = f"`against` must name other arms, each once, and has {rival}. {hint}"
                yield at_key(("arms", name, "against"), message.strip())
        for location, _ in leaves(undotted(changes_of(arm))):
            if location[0] in EXPERIMENT_FIELDS:
                message = f"{location[0]} belongs to the whole experiment, so an arm cannot change it."
                yield at_key(("arms", name, *location), message)


def _search_problems(spec: Spec, tree: Tree, layers: Sequence[Layer]) -> Iterator[Problem]:
    """Values that a searched field cannot take. One that only conflicts with another field fails its own trial."""
    for field, dimension in spec.search.space.items():
        origin = locate(layers, ("search", "space", *field.split(".")), at_key=True)
        if field.split(".")[0] in EXPERIMENT_FIELDS:
            yield Problem(origin, f"{field} belongs to the whole experiment, so it cannot be searched.")
            continue
        for value in dimension.probes:
            found: list[Problem] = []
            probe, _ = _validate(type(spec), single_run(type(spec), tree, {field: value}, {}), layers, found)
            faults = [problem.message for problem in found]
            for unused, reason in (probe.unused_fields() if probe else {}).items():
                if _overlap(tuple(field.split(".")), tuple(unused.split("."))) and len(spec.search.space) == 1:
                    faults.append(f"varying {field} changes nothing: {reason}")
            if faults:
                yield Problem(origin, f"search.space tries {field} = {value_label(value)}, but {faults[0]}")
                break


def _change_layers(spec: Spec, condition: Tree, arm: str, layers: Sequence[Layer]) -> list[Layer]:
    """A grid point and an arm as layers, which point back at where they were written."""
    changes = []
    for field, value in condition.items():
        source = ("grid", field, spec.grid[field].index(value))
        changes.append(_moved(undotted({field: value}), source, tuple(field.split(".")), layers))
    return [*changes, _moved(undotted(changes_of(spec.arms.get(arm, {}))), ("arms", arm), (), layers)]


def _moved(data: Tree, source: Location, target: Location, layers: Sequence[Layer]) -> Layer:
    def moved(marks: dict[Location, Origin]) -> dict[Location, Origin]:
        return {(*target, *at[len(source) :]): origin for at, origin in marks.items() if at[: len(source)] == source}

    named_at = locate(layers, source[:2], at_key=True)
    keys = {target[: depth + 1]: named_at for depth in range(len(target))}
    values = dict(keys)
    for layer in layers:
        keys |= moved(layer.keys)
        values |= moved(layer.values)
    return Layer(data, named_at, keys, values)


def _check_run(
    model: type[Spec], tree: Tree, layers: Sequence[Layer], changes: Sequence[Layer], problems: list[Problem]
) -> None:
    layers = [*layers, *changes]
    spec, faulty = _validate(model, tree, layers, problems)
    if spec is None:
        return
    for conflict in spec.conflicts():
        fields = [tuple(field.split(".")) for field in conflict.fields]
        if not any(_overlap(field, fault) for field in fields for fault in faulty):
            # Blame the field that was written last.
            written = (field for layer in reversed(layers) for field in fields if holds(layer.data, field))
            problems.append(Problem(locate(layers, next(written, fields[0])), conflict.message))
    for position, layer in enumerate(changes):
        for location, _ in leaves(layer.data):
            origin = locate([layer], location, at_key=True)
            if not holds(tree, location) or any(holds(later.data, location) for later in changes[position + 1 :]):
                problems.append(Problem(origin, f"grid varies {dotted(location)}, but an arm overrides it."))
            for field, reason in spec.unused_fields().items():
                if _overlap(location, tuple(field.split("."))):
                    problems.append(Problem(origin, f"varying {dotted(location)} changes nothing: {reason}"))


def _overridden(
    model: type[Spec], options: Sequence[Layer], changes: Sequence[Layer], tree: Tree, run_tree: Tree
) -> Iterator[Problem]:
    for option in options:
        for location, _ in leaves(option.data):
            if location[0] in EXPERIMENT_FIELDS:
                continue
            name = dotted(location)
            rivals = [tuple(field.split(".")) for field in rival_fields(model, name)]
            if not holds(tree, location):
                if not any(holds(tree, rival) for rival in rivals):
                    yield Problem(option.origin, f"a later --set replaces {name}. Change their order.")
            elif any(holds(change.data, field) for change in changes[:-1] for field in (location, *rivals)):
                yield Problem(option.origin, f"grid would override {name}. Use --set 'grid.{name}=[…]'.")
            elif holds(changes[-1].data, location) or not holds(run_tree, location):
                yield Problem(
                    option.origin,
                    f"an arm would override {name}. Use --set arms.ARM.{name}=…, or --set arms=null.",
                )
