"""How a later value combines with an earlier one. The type of the field decides, never the name of a key."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cache
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel, BeforeValidator
from pydantic.fields import FieldInfo


class Holds(Enum):
    """Annotates a mapping whose type does not say how it merges."""

    CHANGES = auto()  # to the fields of the section that it lies in, as an arm does
    DIMENSIONS = auto()  # of a search, nested by the parts of each searched field's name


@dataclass(frozen=True, eq=False)
class UnlessGiven:
    """Chooses among a section's alternatives where its `type` or `source` is left out."""

    switch: dict[str, str]

    def __call__(self, value: Any) -> Any:
        return self.switch | value if isinstance(value, dict) else value


@dataclass(frozen=True)
class Shape:
    """What a field may hold. With nothing set, it is a plain mapping or a value."""

    sections: tuple[type[BaseModel], ...] = ()  # the alternatives
    switch: str | None = None  # the field that chooses among them
    usual: Any = None  # the switch's value where none is given
    default: BaseModel | None = None
    entries: "Shape | None" = None  # of a mapping whose keys are the user's own names
    holds: Holds | None = None
    changes: type[BaseModel] | None = None  # the section that Holds.CHANGES refers to
    is_partial: bool = False  # in an arm, what is left out comes from the spec and not from a default


def shape_of(model: type[BaseModel]) -> Shape:
    return Shape((model,))


def merge(earlier: Any, later: Any, shape: Shape) -> Any:
    """Mappings merge, unless the later one is another thing altogether. Anything else is replaced."""
    if not (isinstance(earlier, dict) and isinstance(later, dict)):
        return later
    if shape.changes:
        shape = Shape((shape.changes,), is_partial=True)
    if _replaces(earlier, later, shape):
        return later
    sections = _alternatives(earlier | later, shape)
    displaced = {rival for key, value in later.items() if value is not None for rival in rivals(sections, key)}
    kept = {key: value for key, value in earlier.items() if key not in displaced}
    return kept | {key: merge(earlier.get(key), value, _inner(shape, sections, key)) for key, value in later.items()}


def rivals(sections: Iterable[type[BaseModel]], name: str) -> list[str]:
    """The fields that say what `name` does in another way. A section lists such fields in its `either_or`."""
    groups = [group for section in sections for group in getattr(section, "either_or", ()) if name in group]
    return [other for group in groups for other in group if other != name]


def rival_fields(model: type[BaseModel], field: str) -> list[str]:
    """`rivals`, by dotted names."""
    *path, name = field.split(".")
    shape = shape_of(model)
    for part in path:
        shape = _inner(shape, shape.sections, part)
    return [".".join([*path, rival]) for rival in rivals(shape.sections, name)]


def over_default(model: type[BaseModel], name: str, value: Any) -> Any:
    """A section that is given in part, completed from the default of its field."""
    if not isinstance(value, dict) or name not in model.model_fields:
        return value
    shape = _field_shape(model, name)
    if shape.default is None:
        return value
    return merge(shape.default.model_dump(), value, shape)


def _replaces(earlier: dict[str, Any], later: dict[str, Any], shape: Shape) -> bool:
    if shape.holds is Holds.DIMENSIONS:
        # Choices and a range exclude each other. A searched field named `choices` holds a mapping, not a list.
        if isinstance(later.get("choices"), list):
            return True
        return isinstance(earlier.get("choices"), list) and bool({"low", "high"} & later.keys())
    if any(getattr(section, "is_one_value", False) for section in shape.sections):
        return bool(later)
    if shape.switch is None or shape.switch not in later:
        return False
    current = _chosen(earlier, shape)
    return current is not None and later[shape.switch] != current


def _chosen(values: dict[str, Any], shape: Shape) -> Any:
    """The switch's value, or None where it is not known."""
    if shape.switch in values:
        return values[shape.switch]
    if shape.is_partial or shape.switch is None:
        return None
    return getattr(shape.default, shape.switch, shape.usual)


def _alternatives(values: dict[str, Any], shape: Shape) -> tuple[type[BaseModel], ...]:
    """The sections that `values` may be."""
    chosen = _chosen(values, shape)
    if shape.switch is None or chosen is None:
        return shape.sections
    return tuple(one for one in shape.sections if chosen in get_args(one.model_fields[shape.switch].annotation))


def _inner(shape: Shape, sections: tuple[type[BaseModel], ...], key: str) -> Shape:
    if shape.holds is Holds.DIMENSIONS:
        return shape
    for section in sections:
        if key in section.model_fields:
            inner = replace(_field_shape(section, key), is_partial=shape.is_partial)
            if isinstance(shape.default, section) and isinstance(default := getattr(shape.default, key), BaseModel):
                return replace(inner, default=default)
            return inner
    return shape.entries or Shape()


@cache
def _field_shape(model: type[BaseModel], name: str) -> Shape:
    field = model.model_fields[name]
    return replace(
        _shape([*annotation_parts(field.annotation), *field.metadata], model), default=_default_section(field)
    )


def _default_section(field: FieldInfo) -> BaseModel | None:
    if field.default_factory_takes_validated_data:
        return None
    default = field.get_default(call_default_factory=True)
    return default if isinstance(default, BaseModel) else None


def _shape(parts: list[Any], owner: type[BaseModel]) -> Shape:
    holds = next((part for part in parts if isinstance(part, Holds)), None)
    if holds is Holds.CHANGES:
        return Shape(changes=owner)
    sections = tuple(part for part in parts if isinstance(part, type) and issubclass(part, BaseModel))
    switch = _switch(sections)
    usual = entries = None
    for part in parts:
        if get_origin(part) is dict:
            entries = _shape(list(annotation_parts(get_args(part)[1])), owner)
        elif switch and isinstance(part, BeforeValidator) and isinstance(part.func, UnlessGiven):
            usual = part.func.switch.get(switch)
    return Shape(sections, switch, usual, entries=entries, holds=holds)


def annotation_parts(annotation: Any) -> Iterator[Any]:
    """The members of a union, and all that they are annotated with."""
    if get_origin(annotation) in (Annotated, Union, UnionType):
        for argument in get_args(annotation):
            yield from annotation_parts(argument)
    else:
        yield annotation


def _switch(sections: tuple[type[BaseModel], ...]) -> str | None:
    """The literal field whose values tell several alternatives apart."""
    if len(sections) < 2:
        return None
    for name in sections[0].model_fields:
        annotations = [one.model_fields[name].annotation for one in sections if name in one.model_fields]
        tags = [tag for annotation in annotations if get_origin(annotation) is Literal for tag in get_args(annotation)]
        if len(annotations) == len(sections) <= len(tags) == len(set(tags)):
            return name
    return None
