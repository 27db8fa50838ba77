"""Copied into every model, and run by MLflow to load it. It must import nothing from dmreg.

It mounts the source that the model carries under a name made from its digest, so that neither an installed dmreg nor
another model's source can stand in for it. Compiled code refers to its modules by name, and so stays valid between
processes.
"""

import builtins
import hashlib
import importlib
import os
import sys
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel

PREFIX = "dmreg_model_"


class CarriedSource:
    """An import hook under which the carried modules' absolute imports find each other."""

    def __init__(self, archive: Path, digest: str) -> None:
        self.digest = digest
        self.name = f"{PREFIX}{digest}"
        self._temporary = tempfile.TemporaryDirectory(prefix="dmreg-model-")
        self.folder = Path(self._temporary.name)
        with zipfile.ZipFile(archive) as zipped:
            zipped.extractall(self.folder)
        for path in self.folder.rglob("*.py"):
            os.utime(path, (0, 0))  # older versions of Numba know a file by its time
        self._packages = {path.stem for path in self.folder.iterdir()}

    @classmethod
    def mounted(cls, archive: Path) -> "CarriedSource":
        """Models that carry the same source share its modules."""
        digest = hashlib.sha256(archive.read_bytes()).hexdigest()[:32]
        name = f"{PREFIX}{digest}"
        if name not in sys.modules:
            source = cls(archive, digest)
            root = ModuleType(name)
            vars(root).update(__path__=[str(source.folder)], carried_source=source)
            sys.modules.setdefault(name, root)  # another thread may have been quicker
        source = sys.modules[name].carried_source
        if source not in sys.meta_path:
            sys.meta_path.insert(0, source)
        return source

    def resolve(self, function: str) -> Any:
        module, _, name = function.partition(":")
        return getattr(importlib.import_module(f"{self.name}.{module}"), name)

    def find_spec(self, fullname: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(fullname, path) if fullname.startswith(f"{self.name}.") else None
        if spec is not None and spec.origin is not None:
            carried_builtins = vars(builtins) | {"__import__": self._import}

            class Loader(SourceFileLoader):
                def exec_module(self, module: ModuleType) -> None:
                    vars(module)["__builtins__"] = carried_builtins
                    with _compiled_beside_source():
                        super().exec_module(module)

            spec.loader = Loader(fullname, spec.origin)
        return spec

    def _import(self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        package = name.partition(".")[0]
        if level or package not in self._packages:
            return builtins.__import__(name, globals, locals, fromlist, level)
        module = builtins.__import__(f"{self.name}.{name}", globals, locals, fromlist)
        return module if fromlist else sys.modules[f"{self.name}.{package}"]


@contextmanager
def _compiled_beside_source() -> Iterator[None]:
    """For functions that are defined meanwhile. A cache elsewhere would file them under this copy's temporary path."""
    config: Any = None
    if "numba" in sys.modules or "NUMBA_CACHE_DIR" in os.environ:
        config = importlib.import_module("numba").config
    chosen = config.CACHE_DIR if config else ""
    if chosen:
        config.CACHE_DIR = ""
    try:
        yield
    finally:
        if chosen:
            config.CACHE_DIR = chosen


class DmregModel(PythonModel):
    _skip_type_hint_validation = True  # MLflow would take predict's hints for the input's schema

    def load_context(self, context: Any) -> None:
        self.source = CarriedSource.mounted(Path(context.artifacts["source"]))
        self._fit = Path(context.artifacts["fit"])
        self._reader = context.model_config["read_input"]
        # Building a network draws its first weights.
        with self.source.resolve("dmreg.store.process_state:kept_random_state")():
            self.predict_tables = self.source.resolve(context.model_config["predictor"])(self._fit)

    def read_input(self, path: Path) -> tuple[pd.DataFrame, dict[str, Any]]:
        return self.source.resolve(self._reader)(path, self._fit)

    def predict(self, context: Any, model_input: Any, params: dict[str, Any] | None = None) -> Any:
        """It takes a table and never a path, because its input may come from a request."""
        try:
            table = pd.DataFrame(model_input)
        except ValueError:
            raise MlflowException.invalid_parameter_value("The input must be a table.") from None
        given = {name: value for name, value in (params or {}).items() if value is not None}
        try:
            return next(iter(self.predict_tables(table, given).values()))
        except self.source.resolve("dmreg.specs.errors:InputError") as error:
            raise MlflowException.invalid_parameter_value(str(error)) from None


set_model(DmregModel())
