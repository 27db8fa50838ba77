"""What an experiment is: Pydantic models, their YAML loader, and example specs."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path

from .base import Conflict, Spec, UserPath
from .errors import InputError, Origin, Problem, SpecError
from .loading.checking import build
from .loading.layers import Layer
from .loading.reading import file_layers, option_layer
from .runs import RunSpec, expand
from .section import Section

__all__ = [
    "Conflict",
    "InputError",
    "RunSpec",
    "Section",
    "Spec",
    "SpecError",
    "UserPath",
    "check",
    "expand",
    "load",
]


def load(path: str | PathLike[str], overrides: Iterable[str] = ()) -> Spec:
    """Reads and checks a spec file. `overrides` are `field=value` texts, as for `--set`.

    Raises SpecError with every problem found.
    """
    problems: list[Problem] = []
    layers = file_layers(Path(path), problems)
    named = Layer({"name": Path(path).stem}, Origin(str(path)))
    return build([named, *layers], [option_layer(override, problems) for override in overrides], problems)


def check(spec: Spec, overrides: Iterable[str] = ()) -> Spec:
    """Makes `load`'s checks on a spec that was built or changed in Python."""
    tree = spec.model_dump(warnings=False) | {"arms": spec.arms, "grid": spec.grid}
    problems: list[Problem] = []
    return build([Layer(tree, Origin(spec.name))], [option_layer(text, problems) for text in overrides], problems)
