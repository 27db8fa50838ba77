"""What a user says about a catalogue, in a spec, as options or as a model's params."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from ....specs.errors import InputError
from ..tables.columns import NUMBER

SHAPES = ("shear", "ellipticity", "distortion")


@dataclass(frozen=True)
class Settings:
    """The spec's fields of the same names."""

    table: str | int | None = None
    columns: Sequence[str] | Mapping[str, str] | None = None
    units: Mapping[str, str] = field(default_factory=dict)
    shapes: str | None = None
    response: float | str | None = None
    where: Sequence[str] = ()
    ignore: Sequence[str] = ()

    @property
    def label(self) -> str | None:
        return None if self.table is None else str(self.table)

    @classmethod
    def among(cls, values: Mapping[str, Any]) -> "Settings":
        return cls(**{name: values[name] for name in SETTING_NAMES if name in values})


SETTING_NAMES = tuple(setting.name for setting in fields(Settings))


def parse_settings(given: Mapping[str, Any]) -> dict[str, Any]:
    """The settings among options or params. Text is as in a spec, or `a,b` and `g1=a,g2=b`. Empty text unsets one."""
    return {name: _parse(name, given[name]) for name in SETTING_NAMES if given.get(name) is not None}


def _parse(name: str, written: Any) -> Any:
    if not isinstance(written, str):
        return written
    text = written.strip()
    if not text:
        return getattr(Settings(), name)
    if name == "shapes" and text not in SHAPES:
        raise InputError(f"shapes is {text!r}. Choose from {', '.join(SHAPES)}.")
    if name == "response" and NUMBER.fullmatch(text) and not re.search("[,dD−]", text):
        return float(text)
    if name in ("table", "shapes", "response"):
        return text
    if text[0] in "[{":
        text = text[1:-1]
    items = [_unquoted(item) for item in text.split(",") if item.strip()]
    if name in ("where", "ignore"):
        return items
    pairs = [re.split("[=:]", item, maxsplit=1) for item in items]
    if all(len(pair) == 2 for pair in pairs):
        return {role.strip(): _unquoted(value) for role, value in pairs}
    if name == "columns" and all(len(pair) == 1 for pair in pairs):
        return items
    example = "g1=e1,g2=e2" if name == "columns" else "ra=rad,dec=rad"
    raise InputError(f"{name} is {text!r}. Write it as in {example}.")


def _unquoted(item: str) -> str:
    return re.sub(r"""^(["'])(.*)\1$""", r"\2", item.strip())
