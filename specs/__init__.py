"""What an experiment is: Pydantic models, their YAML loader, and example specs."""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from .base import Conflict, Spec, UserPath
from .errors import InputError, Origin, Problem, SpecError
from .loading.checking import build
from .loading.layers import Layer
from .loading.reading import file_layers, mapping_layers, option_layer
from .plugins import use_plugin
from .runs import RunSpec, expand
from .section import Section

__all__ = [
    "Conflict",
    "InputError",
    "RunSpec",
    "Section",
    "Spec",
    "SpecError",
    "SpecSource",
    "UserPath",
    "check",
    "expand",
    "load",
    "use_plugin",
]


SpecSource = Spec | Mapping[str, Any] | str | PathLike[str]


def load(spec: SpecSource, overrides: Iterable[str] = ()) -> Spec:
    """Reads and checks a spec: a file, a dict of what a file would hold, or a Spec.

    `overrides` are `field=value` texts, as for `--set`. Raises SpecError with every problem found.
    """
    if isinstance(spec, Spec):
        return check(spec, overrides)
    problems: list[Problem] = []
    if isinstance(spec, Mapping):
        layers = mapping_layers(spec, problems)
    else:
        layers = [Layer({"name": Path(spec).stem}, Origin(str(spec))), *file_layers(Path(spec), problems)]
    return build(layers, [option_layer(override, problems) for override in overrides], problems)


def check(spec: Spec, overrides: Iterable[str] = ()) -> Spec:
    """Makes `load`'s checks on a spec that was built or changed in Python."""
    tree = spec.model_dump(warnings=False) | {"arms": spec.arms, "grid": spec.grid}
    problems: list[Problem] = []
    return build([Layer(tree, Origin(spec.name))], [option_layer(text, problems) for text in overrides], problems)
