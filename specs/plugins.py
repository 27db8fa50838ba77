"""Plug-ins that are one Python file. A user names each, so a spec still runs no code."""

import importlib.util
import inspect
import sys
import time
import traceback
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from types import ModuleType
from typing import TypeVar

from .errors import InputError
from .section import Section

CHANNEL_PARAMETERS = ["particles", "grid"]

SomeSection = TypeVar("SomeSection", bound=Section)


@dataclass(frozen=True)
class PlugIn:
    module: ModuleType
    loaded_ns: int
    imported: frozenset[str]  # the modules that were first imported with it


_in_use: dict[Path, PlugIn] = {}


def use_plugin(file: str | PathLike[str]) -> None:
    """Runs a Python file, so that specs can name the networks, losses, channels and kinds that it defines.

    It is imported under its own name, and its folder joins the end of `sys.path`. A second call does nothing.
    """
    path = Path(file).resolve()
    if path in _in_use:
        return
    if not (path.is_file() and path.suffix == ".py"):
        raise InputError(f"The plug-in {file} is no Python file.")
    if not path.stem.isidentifier():
        raise InputError(f"Rename the plug-in {file}: a module's name has only letters, digits and _.")
    loaded_ns, before = time.time_ns(), set(sys.modules)
    module = _import(path)
    if not (_sections(module, Section) or _channels(module)):
        raise InputError(
            f"The plug-in {file} defines nothing that a spec can name: no subclass of Network, Choice or Spec with an "
            "`implementation`, and no function of (particles, grid)."
        )
    _in_use[path] = PlugIn(module, loaded_ns, frozenset(sys.modules.keys() - before))


def plug_in_files() -> list[Path]:
    return list(_in_use)


def plug_in_sections(base: type[SomeSection]) -> list[type[SomeSection]]:
    return [section for plug_in in _in_use.values() for section in _sections(plug_in.module, base)]


def plug_in_channels() -> dict[str, str]:
    """Each one's function, as "module:name"."""
    modules = (plug_in.module for plug_in in _in_use.values())
    return {name: f"{module.__name__}:{name}" for module in modules for name in _channels(module)}


def imported_ns(module: str) -> int | None:
    """When a module was imported, if that was with a plug-in."""
    return next((plug_in.loaded_ns for plug_in in _in_use.values() if module in plug_in.imported), None)


def _import(path: Path) -> ModuleType:
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    importlib.invalidate_caches()
    found = importlib.util.find_spec(path.stem)
    if found is None or found.origin is None or Path(found.origin).resolve() != path:
        raise InputError(f"Rename the plug-in {path}: another module is named {path.stem}.")
    try:
        return importlib.import_module(path.stem)
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == found.origin]
        where = f"{path}:{lines[-1]}" if lines else path
        raise InputError(f"The plug-in {where} failed: {type(error).__name__}: {error}") from error


def _sections(module: ModuleType, base: type[SomeSection]) -> list[type[SomeSection]]:
    classes = (one for _, one in inspect.getmembers(module, inspect.isclass) if one.__module__ == module.__name__)
    return [one for one in classes if issubclass(one, base) and hasattr(one, "implementation")]


def _channels(module: ModuleType) -> list[str]:
    return [
        name
        for name, function in inspect.getmembers(module, inspect.isfunction)
        if function.__module__ == module.__name__
        and not name.startswith("_")
        and list(inspect.signature(function).parameters) == CHANNEL_PARAMETERS
    ]
