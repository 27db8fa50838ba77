"""A logged model, loaded by name."""

import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import mlflow.pyfunc
import pandas as pd
import pyarrow
import pyarrow.parquet

from ...specs.errors import InputError
from ...specs.loading.messages import choose_from
from ...store.compiled import compiled_folder
from ...store.home import Home
from ...store.inputs import was_input
from ...store.outputs import drafts_for
from ...store.process_state import kept_random_state
from ..tracking.reading import open_reader, require_finished
from .kernels import Kernels
from .versions import fetch_version, resolve

if TYPE_CHECKING:
    import torch

Input = pd.DataFrame | Mapping[str, Any] | str | PathLike[str]
RUN_PREFIX = "runs:/"


class LoadedModel:
    """A model that runs the code that it was logged with, not the installed dmreg's. `load_model` makes one."""

    def __init__(self, home: Home, folder: Path, downloads: tempfile.TemporaryDirectory[str], card: str = "") -> None:
        self.card = card
        self._home = home
        self._downloads = downloads  # holds `folder`, for as long as the model lives
        with kept_random_state():  # a model logged by dmreg 0.1 does not see to that itself
            self.pyfunc = mlflow.pyfunc.load_model(str(folder), suppress_warnings=True)
        self._model = self.pyfunc.unwrap_python_model()
        # The loader of a model that an earlier release logged gives its modules a new name each time.
        source = getattr(self._model, "source", None)
        self._kernels = Kernels(source.folder, compiled_folder(home, source.digest)) if source else None
        schema = self.pyfunc.metadata.get_params_schema()
        self.params = {param.name: param.dtype.to_python() for param in (schema.params if schema else ())}

    def predict(self, data: Input, params: Mapping[str, Any] | None = None) -> pd.DataFrame:
        """The first table, as the MLflow pyfunc gives it. `data` is a data frame, a dict of columns, or a file."""
        return next(iter(self.predict_tables(data, params).values()))

    def predict_tables(self, data: Input, params: Mapping[str, Any] | None = None) -> dict[str, pd.DataFrame]:
        """Every table. `data` may be a file, which is read as the model's own inputs were."""
        with self.keeping_compiled_code(), _own_errors():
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
            return was_input(self._home, path) or (isinstance(data, str | PathLike) and _is_same(path, Path(data)))

        with self.keeping_compiled_code(), _own_errors():
            tables = self._tables(data, params)
            with drafts_for(Path(out), is_input, force) as drafts:
                for name, table in tables.items():
                    pieces = iter([table] if isinstance(table, pd.DataFrame) else table)
                    _write_parquet(pieces, drafts / f"{name}.parquet")
        return {name: Path(out, f"{name}.parquet") for name in tables}

    def torch_module(self) -> "torch.nn.Module":
        """The model as a function that autograd can pass through. A `pikan` model has one, which gives ζ(q, τ)."""
        make = getattr(self._model.predict_tables, "torch_module", None)
        if make is None:
            raise InputError("This model has no torch module. A pikan model has one, unless an older dmreg logged it.")
        module = make()
        module.forward = _own_errors()(module.forward)
        return module

    @contextmanager
    def keeping_compiled_code(self) -> Iterator[None]:
        """Saves what is compiled meanwhile, for later processes. Only a direct call of `pyfunc` needs it."""
        try:
            yield
        finally:
            if self._kernels:
                self._kernels.keep()

    def _tables(self, data: Input, params: Mapping[str, Any] | None) -> dict[str, Any]:
        for name in params or {}:
            if name not in self.params:
                hint = choose_from(name, self.params) if self.params else "It takes none."
                raise InputError(f"This model has no param {name}. {hint}")
        table, found = self._model.read_input(Path(data)) if isinstance(data, str | PathLike) else (_frame(data), {})
        return self._model.predict_tables(table, found | dict(params or {}))


def _frame(data: pd.DataFrame | Mapping[str, Any]) -> pd.DataFrame:
    """Of a dict of columns, a single value stands for a whole column."""
    if isinstance(data, pd.DataFrame):
        return data
    is_one_row = all(map(pd.api.types.is_scalar, data.values()))
    try:
        return pd.DataFrame(dict(data), index=[0] if is_one_row else None)
    except ValueError as error:
        raise InputError(f"The columns do not make a table: {error}.") from None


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
    """Loads NAME@ALIAS, NAME/VERSION, or the model of a run that was never promoted: runs:/RUN, by its name or ID.

    A model is code, so load only those that you trust.
    """
    downloads = tempfile.TemporaryDirectory(prefix="dmreg-model-")
    with open_reader(home) as reader:
        if reference.startswith(RUN_PREFIX) or re.fullmatch("[0-9a-f]{32}", reference):
            run = require_finished(reader.find(reference.removeprefix(RUN_PREFIX)))
            return LoadedModel(reader.store.home, reader.fetch_model(run, Path(downloads.name)), downloads)
        version = resolve(reader.store, reference)
        folder = fetch_version(reader.store, version, Path(downloads.name))
        return LoadedModel(reader.store.home, folder, downloads, version.description or "")


@contextmanager
def _own_errors() -> Iterator[None]:
    """The carried source has its own InputError class."""
    try:
        yield
    except Exception as error:
        if type(error).__name__ == InputError.__name__:
            raise InputError(str(error)) from None
        raise
