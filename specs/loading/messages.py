"""Pydantic's findings, reworded for someone who wrote a YAML file."""

import difflib
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ValidationError

from .layers import Location, dotted


@dataclass(frozen=True)
class Finding:
    location: Location
    message: str
    at_key: bool = False
    meant: Location | None = None  # the field that a misspelt key probably stands for


def closest(word: object, choices: Iterable[str]) -> str | None:
    by_lower = {choice.lower(): choice for choice in choices}
    matches = difflib.get_close_matches(str(word).lower()[:100], by_lower, n=1)
    return by_lower[matches[0]] if matches else None


def choose_from(word: object, choices: Iterable[str]) -> str:
    choices = list(choices)
    match = closest(word, choices)
    return f"Did you mean {match}?" if match else f"Choose from {', '.join(choices)}."


def findings(error: ValidationError, model: type[BaseModel]) -> Iterator[Finding]:
    schema = model.model_json_schema()
    for detail in error.errors():
        location, parent, node = _walk(schema, detail["loc"])
        name, value = dotted(location), detail["input"]
        match detail["type"]:
            case "extra_forbidden":
                yield _unknown_key(schema, location, parent)
            case "missing":
                yield Finding(location, f"{name} is required.")
            case _ if value is None:
                yield Finding(location, f"{name} has no value. Give it one, or remove it.")
            case "union_tag_invalid" | "union_tag_not_found" if isinstance(value, dict):
                switch, choices = node["discriminator"]["propertyName"], node["discriminator"]["mapping"]
                given = value.get(switch)
                yield Finding((*location, switch), f"{name}.{switch} is {_show(given)}. {choose_from(given, choices)}")
            case "literal_error":
                choices = node.get("enum") or [node["const"]]
                yield Finding(location, f"{name} is {_show(value)}. {choose_from(value, choices)}")
            case "model_type" | "model_attributes_type" | "dict_type" | "union_tag_not_found":
                switch = node.get("discriminator", {}).get("propertyName")
                hint = f" Write {{{switch}: {value}}}." if switch and isinstance(value, str) else ""
                yield Finding(location, f"{name} must be a mapping, not {_show(value)}.{hint}")
            case "list_type":
                yield Finding(location, f"{name} must be a list. Write [{_show(value)}].")
            case "value_error":
                yield Finding(location, f"{name} {detail['msg'].removeprefix('Value error, ')}.")
            case _:
                rule = detail["msg"].split(" ", 1)[1].replace("should", "must").replace(" after validation", "")
                given = "" if ", not " in rule else f", not {_show(value)}"
                yield Finding(location, f"{name} {rule}{given}. {node.get('description', '')}".strip())


def _show(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False, default=str)
    return text if len(text) < 60 else text[:57] + "…"


def _unknown_key(schema: dict[str, Any], location: Location, parent: dict[str, Any]) -> Finding:
    fields, key = list(parent.get("properties", {})), str(location[-1])
    if len(location) == 1:
        fields.append("extends")
    elsewhere = [
        (section, key)
        for section, node in schema["properties"].items()
        for option in node.get("oneOf", [node])
        if (section,) != location[:-1] and key in _resolve(schema, option).get("properties", {})
    ]
    match = closest(key, fields)
    meant = elsewhere[0] if elsewhere else (*location[:-1], match) if match else None
    hint = f"Did you mean {dotted(meant)}?" if meant else f"The fields here are {', '.join(fields)}."
    return Finding(location, f"{dotted(location)} is not a field. {hint}", at_key=True, meant=meant)


def _resolve(schema: dict[str, Any], node: dict[str, Any]) -> dict[str, Any]:
    return schema["$defs"][node["$ref"].rsplit("/", 1)[1]] | node if "$ref" in node else node


def _walk(schema: dict[str, Any], path: Location) -> tuple[Location, dict[str, Any], dict[str, Any]]:
    """Pydantic's path without its union tags, and the schemas of the value's parent and of the value."""
    location: Location = ()
    parent = node = schema
    for part in path:
        if part in node.get("discriminator", {}).get("mapping", {}):
            node = _resolve(schema, {"$ref": node["discriminator"]["mapping"][part]})
            continue
        # Alternatives that differ in their JSON type are tagged with it.
        by_type = {(one := _resolve(schema, option)).get("type"): one for option in node.get("oneOf", [])}
        if part in by_type and "discriminator" not in node:
            node = by_type[part]
            continue
        child = node.get("items") if isinstance(part, int) else node.get("properties", {}).get(part)
        location, parent, node = (*location, part), node, _resolve(schema, child or {})
        options = [option for option in node.get("anyOf", []) if option.get("type") != "null"]
        if len(options) == 1:
            node = _resolve(schema, options[0]) | node
    return location, parent, node
