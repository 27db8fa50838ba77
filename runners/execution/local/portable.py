"""Whether a new process could run some stages. It cannot if their code exists only in this one, as in a notebook."""

import io
import pickle
import sys
from collections.abc import Iterable
from types import FunctionType
from typing import Any

from ...pipeline.source import PROJECT, Sources
from ...pipeline.stage import Stage


class _ModuleFinder(pickle.Pickler):
    """Notes the modules that unpickling would import."""

    def __init__(self) -> None:
        super().__init__(io.BytesIO())
        self.modules: set[str] = set()

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, type | FunctionType):
            self.modules.add(obj.__module__)
        return NotImplemented


def are_portable(stages: Iterable[Stage], sources: Sources) -> bool:
    finder = _ModuleFinder()
    functions = set()
    for stage in stages:
        functions |= {stage.function, *stage.calls}
        try:
            finder.dump((stage.without_inputs(), stage.call_arguments(lambda needed: needed.name)))  # pyright: ignore[reportArgumentType]
        except (pickle.PicklingError, AttributeError, TypeError):
            return False
    packages = {module.partition(".")[0] for module in finder.modules} | set(sources.plug_ins(*functions).packages)
    return all(map(_is_found_again, packages - {PROJECT, *sys.stdlib_module_names}))


def _is_found_again(package: str) -> bool:
    """Whether an import would find the file that this process has."""
    if package == "__main__":
        return False
    found = next(filter(None, (finder.find_spec(package, None) for finder in sys.meta_path)), None)
    if found is None:
        return False
    return package not in sys.modules or found.origin == getattr(sys.modules[package], "__file__", None)
