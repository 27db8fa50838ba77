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

from ...specs.errors import InputError
from ...specs.loading.messages import choose_from
from ...store.home import Home
from ...store.inputs import was_input
from ...store.outputs import drafts_for
from ...store.process_state import kept_random_state
from ..tracking.store import Tracking
from .versions import fetch_version, resolve

Input = pd.DataFrame | str | PathLike[str]


class LoadedModel:
    """It runs the code that it was logged with, not the installed dmreg's."""

    def __init__(self, home: Home, files: tempfile.TemporaryDirectory[str], card: str = "") -> None:
        self.card, self._home, self._files = card, home, files
        with kept_random_state():  # a model logged by dmreg 0.1 does not see to that itself
            self.pyfunc = mlflow.pyfunc.load_model(files.name, suppress_warnings=True)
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
        self, data: Input, out: str | PathLike[str], params: Mapping[str, Any] | None = None, *, force: bool = False
    ) -> dict[str, Path]:
        """Every table as a Parquet file. One that the model gives in pieces is never whole in memory.

        `force` lets them replace files that dmreg did not write there, but never an input.
        """

        def is_input(path: Path) -> bool:
            return was_input(self._home, path) or (not isinstance(data, pd.DataFrame) and _is_same(path, Path(data)))

        with _own_errors():
            tables = self._tables(data, params)
            with drafts_for(Path(out), is_input, force) as drafts:
                for name, table in tables.items():
                    pieces = iter([table] if isinstance(table, pd.DataFrame) else table)
                    _write_parquet(pieces, drafts / f"{name}.parquet")
        return {name: Path(out, f"{name}.parquet") for name in tables}

    def _tables(self, data: Input, params: Mapping[str, Any] | None) -> dict[str, Any]:
        for name in params or {}:
            if name not in self.params:
                hint = choose_from(name, self.params) if self.params else "It takes none."
                raise InputError(f"This model has no param {name}. {hint}")
        table, found = (data, {}) if isinstance(data, pd.DataFrame) else self._model.read_input(Path(data))
        return self._model.predict_tables(table, found | dict(params or {}))


def _is_same(path: Path, other: Path) -> bool:
    """A split snapshot's name is no file."""
    return other.exists() and path.samefile(other)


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
        files = tempfile.TemporaryDirectory(prefix="dmreg-model-")
        fetch_version(tracking, version, Path(files.name))
        return LoadedModel(tracking.home, files, version.description or "")


@contextmanager
def _own_errors() -> Iterator[None]:
    """The carried source has its own InputError class."""
    try:
        yield
    except Exception as error:
        if type(error).__name__ == InputError.__name__:
            raise InputError(str(error)) from None
        raise
