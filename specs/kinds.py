"""The kinds that a spec can name: those of installed packages, dmreg's own among them, and those of plug-in files."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import get_args

from pydantic.alias_generators import to_snake

from .base import Spec
from .errors import InputError
from .plugins import plug_in_sections


@cache
def installed_kinds() -> dict[str, EntryPoint]:
    return {point.name: point for point in entry_points(group="dmreg.kinds")}


def kind_names() -> list[str]:
    return [*installed_kinds(), *_kinds_of_files()]


def spec_class(kind: str) -> type[Spec]:
    found = _kinds_of_files().get(kind) or installed_kinds()[kind].load()
    return found.with_plug_ins()


def _kinds_of_files() -> dict[str, type[Spec]]:
    kinds = {}
    for section in plug_in_sections(Spec):
        name = _kind_name(section)
        if name in kinds or name in installed_kinds():
            raise InputError(f"The plug-in {section.__module__} defines the kind {name}, but that name is taken.")
        kinds[name] = section
    return kinds


def _kind_name(section: type[Spec]) -> str:
    """That of a literal `kind` field, or else the class's own: RotationCurveSpec is rotation_curve."""
    literal = get_args(section.model_fields["kind"].annotation)
    return literal[0] if literal else to_snake(section.__name__.removesuffix("Spec"))
