"""YAML reads `1e3` and `1000.0` as floats. In a field that takes only integers, they are the integer 1000."""

from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel

from .merging import annotation_parts


def with_integers(value: Any, model: type[BaseModel], field: str | None = None) -> Any:
    """`value` is for the whole of `model`, or for one dotted `field` of it."""
    return _converted(value, [model] if field is None else _field_types([model], field))


def _converted(value: Any, types: list[Any]) -> Any:
    if isinstance(value, float) and value.is_integer() and _takes_only_integers(types):
        return int(value)
    if isinstance(value, list):
        items = [item for one in types if get_origin(one) is list for item in annotation_parts(get_args(one)[0])]
        return [_converted(item, items) for item in value] if items else value
    if isinstance(value, dict) and types:
        return {key: _converted(inner, _field_types(types, str(key))) for key, inner in value.items()}
    return value


def _takes_only_integers(types: list[Any]) -> bool:
    literals = [type(choice) for one in types if get_origin(one) is Literal for choice in get_args(one)]
    return int in (*types, *literals) and float not in (*types, *literals)


def _field_types(types: list[Any], field: str) -> list[Any]:
    """What a dotted field may hold, in any of the alternatives that `types` lists."""
    for name in field.split("."):
        annotations = [get_args(one)[1] for one in types if get_origin(one) is dict]
        for one in types:
            if isinstance(one, type) and issubclass(one, BaseModel) and name in one.model_fields:
                annotations.append(one.model_fields[name].annotation)
        types = [part for annotation in annotations for part in annotation_parts(annotation)]
    return types
