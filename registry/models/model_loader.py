"""Copied into every model, and run by MLflow to load it. It must import nothing from dmreg.

It mounts the source that the model carries under a private name, so that neither an installed dmreg nor another
model's copy can stand in for it.
"""

import builtins
import importlib
import sys
import tempfile
import uuid
import zipfile
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel


class CarriedSource:
    """An import hook under which the carried modules' absolute imports find each other."""

    def __init__(self, archive: str) -> None:
        self.name = f"dmreg_model_{uuid.uuid4().hex}"
        self._folder = tempfile.TemporaryDirectory(prefix="dmreg-model-")
        with zipfile.ZipFile(archive) as zipped:
            zipped.extractall(self._folder.name)
        self._packages = {path.stem for path in Path(self._folder.name).iterdir()}
        root = sys.modules[self.name] = ModuleType(self.name)
        root.__path__ = [self._folder.name]
        sys.meta_path.insert(0, self)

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
                    super().exec_module(module)

            spec.loader = Loader(fullname, spec.origin)
        return spec

    def _import(self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        package = name.partition(".")[0]
        if level or package not in self._packages:
            return builtins.__import__(name, globals, locals, fromlist, level)
        module = builtins.__import__(f"{self.name}.{name}", globals, locals, fromlist)
        return module if fromlist else sys.modules[f"{self.name}.{package}"]


class DmregModel(PythonModel):
    _skip_type_hint_validation = True  # MLflow would take predict's hints for the input's schema

    def load_context(self, context: Any) -> None:
        self._source, self._fit = CarriedSource(context.artifacts["source"]), Path(context.artifacts["fit"])
        self._reader = context.model_config["read_input"]
        # Building a network draws its first weights.
        with self._source.resolve("dmreg.store.process_state:kept_random_state")():
            self.predict_tables = self._source.resolve(context.model_config["predictor"])(self._fit)

    def read_input(self, path: Path) -> tuple[pd.DataFrame, dict[str, Any]]:
        return self._source.resolve(self._reader)(path, self._fit)

    def predict(self, context: Any, model_input: Any, params: dict[str, Any] | None = None) -> Any:
        """It takes a table and never a path, because its input may come from a request."""
        try:
            table = pd.DataFrame(model_input)
        except ValueError:
            raise MlflowException.invalid_parameter_value("The input must be a table.") from None
        given = {name: value for name, value in (params or {}).items() if value is not None}
        try:
            return next(iter(self.predict_tables(table, given).values()))
        except self._source.resolve("dmreg.specs.errors:InputError") as error:
            raise MlflowException.invalid_parameter_value(str(error)) from None


set_model(DmregModel())
