"""Keys of stages, and walks over the graph that their inputs make."""

from collections.abc import Callable, Iterable
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ...store.files import digest
from ...store.home import Home
from ...store.inputs import InputHashes
from .source import Sources
from .stage import Stage


@cache
def minor_version(library: str) -> str:
    return ".".join(version(library).split(".")[:2])


class Graph:
    def __init__(self, home: Home) -> None:
        self.sources = Sources()
        self.files = InputHashes(home)
        self._keys: dict[Stage, str] = {}

    def key(self, stage: Stage) -> str:
        if stage not in self._keys:
            self._keys[stage] = digest(
                {
                    "code": self.sources.digest(stage.function, *stage.calls),
                    "params": dict(stage.params),
                    "inputs": self.identify(dict(stage.inputs)),
                    "libraries": {library: minor_version(library) for library in stage.libraries},
                }
            )
        return self._keys[stage]

    def identify(self, value: Any) -> Any:
        """`value` with each stage replaced by its key, and each path by the hash of its content."""
        if isinstance(value, Stage):
            return self.key(value)
        if isinstance(value, Path):
            return self.files.sha256(value)
        if isinstance(value, dict):
            return {name: self.identify(item) for name, item in value.items()}
        return [self.identify(item) for item in value] if isinstance(value, list | tuple) else value

    def ancestry(self, stages: Iterable[Stage], skip: Callable[[str], bool] = lambda key: False) -> dict[str, Stage]:
        """The stages and all that they need, by key, inputs first. The walk stops at each key to `skip`."""
        found: dict[str, Stage] = {}
        seen: set[str] = set()

        def visit(stage: Stage) -> None:
            key = self.key(stage)
            if key in seen:
                return
            seen.add(key)
            if not skip(key):
                for needed in stage.needs:
                    visit(needed)
                found[key] = stage

        for stage in stages:
            visit(stage)
        return found
