"""A registered model, loaded by name."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any

import mlflow.pyfunc
import pandas as pd
import pyarrow
import pyarrow.parquet
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from ..specs.errors import InputError
from ..specs.messages import choose_from
from ..store.files import replacing
from ..store.home import Home
from .tracking import Tracking
from .versions import resolve

Input = pd.DataFrame | str | PathLike[str]


class LoadedModel:
    """It runs the code that it was logged with, not the installed dmreg's."""

    def __init__(self, tracking: Tracking, location: str, card: str = "") -> None:
        self.card, self._folder = card, tempfile.TemporaryDirectory(prefix="dmreg-model-")
        self.pyfunc = mlflow.pyfunc.load_model(
            fetch_model(tracking, location, Path(self._folder.name)), suppress_warnings=True
        )
        self._model = self.pyfunc.unwrap_python_model()
        schema = self.pyfunc.metadata.get_params_schema()
        self.params = {param.name: param.dtype.to_python() for param in (schema.params if schema else ())}

    def predict(self, data: Input, params: Mapping[str, Any] | None = None) -> pd.DataFrame:
        """The first table, as the MLflow pyfunc gives it."""
        return next(iter(self.predict_tables(data, params).values()))

    def predict_tables(self, data: Input, params: Mapping[str, Any] | None = None) -> dict[str, pd.DataFrame]:
        """Every table. `data` may be a file, which is read as the model's own inputs were."""
        with _own_errors():
            return {
                name: table if isinstance(table, pd.DataFrame) else pd.concat(table, ignore_index=True)
                for name, table in self._tables(data, params).items()
            }

    def write_tables(
        self, data: Input, out: str | PathLike[str], params: Mapping[str, Any] | None = None
    ) -> dict[str, Path]:
        """Every table as a Parquet file. One that the model gives in pieces is never whole in memory."""
        with _own_errors():
            tables = self._tables(data, params)
            paths = {name: Path(out, f"{name}.parquet") for name in tables}
            if not isinstance(data, pd.DataFrame) and Path(data).resolve() in map(Path.resolve, paths.values()):
                raise InputError(f"The output would replace its own input, {data}. Choose another folder.")
            for name, table in tables.items():
                with replacing(paths[name]) as draft:
                    _write_parquet(iter([table] if isinstance(table, pd.DataFrame) else table), draft)
        return paths

    def _tables(self, data: Input, params: Mapping[str, Any] | None) -> dict[str, Any]:
        for name in params or {}:
            if name not in self.params:
                hint = choose_from(name, self.params) if self.params else "It takes none."
                raise InputError(f"This model has no param {name}. {hint}")
        table, found = (data, {}) if isinstance(data, pd.DataFrame) else self._model.read_input(Path(data))
        return self._model.predict_tables(table, found | dict(params or {}))


def _write_parquet(frames: Iterator[pd.DataFrame], path: Path) -> None:
    pieces = (pyarrow.Table.from_pandas(frame, preserve_index=False) for frame in frames)
    first = next(pieces)
    with pyarrow.parquet.ParquetWriter(path, first.schema, use_dictionary=False) as writer:
        for piece in chain([first], pieces):
            writer.write_table(piece)


def load_model(reference: str, home: str | PathLike[str] | None = None) -> LoadedModel:
    """`reference` is NAME@ALIAS or NAME/VERSION. A model is code, so load only those that you trust."""
    tracking = Tracking(Home(home))
    with tracking.explained():
        version = resolve(tracking, reference)
        location = tracking.client.get_model_version_download_uri(version.name, version.version)
        return LoadedModel(tracking, location, version.description or "")


def fetch_model(tracking: Tracking, location: str, folder: Path) -> str:
    return get_artifact_repository(location, tracking_uri=tracking.uri).download_artifacts("", str(folder))


@contextmanager
def _own_errors() -> Iterator[None]:
    """The carried source has its own InputError class."""
    try:
        yield
    except Exception as error:
        if type(error).__name__ == InputError.__name__:
            raise InputError(str(error)) from None
        raise
