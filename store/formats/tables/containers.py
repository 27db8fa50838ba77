"""The tables in a file, told by its content and never by its name."""

import gzip
import io
import re
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow
import pyarrow.parquet

from .columns import Column, Table, frame_table, table_of
from .text import read_text

GZIP, PARQUET, FITS, HDF5 = b"\x1f\x8b", b"PAR1", b"SIMPLE  ", b"\x89HDF"
# The text formats that astropy reads, each with what marks its start.
TEXT_FORMATS = {
    "ecsv": re.compile(r"\A# %ECSV"),
    "sextractor": re.compile(r"\A# +1 +[A-Za-z].*\n(#.*\n)*?# +\d+ +[A-Za-z].*\n[^#,;\n]+\n"),
    "cds": re.compile(r"^Byte-by-byte Description", re.MULTILINE),
    "ipac": re.compile(r"\A(\\.*\n)*\|.*\n\| *(double|float|real|int|long|char) *\|"),
}


def open_bytes(path: Path) -> io.BufferedIOBase:
    with path.open("rb") as file:
        is_gzipped = file.read(2) == GZIP
    return gzip.open(path) if is_gzipped else path.open("rb")


def tables_in(path: Path) -> list[Table]:
    with open_bytes(path) as file:
        content = file.read()
    with warnings.catch_warnings(action="ignore"):  # of headers that bend their standard, as most do
        if content.startswith(PARQUET):
            return [_parquet(path, content)]
        if content.startswith(FITS):
            return list(_fits(path, content))
        if content.startswith(HDF5):
            return list(_hdf5(path, content))
        if re.search(rb"<(\w+:)?VOTABLE", content[:5000]):
            return list(_votable(path, content))
        return [_text(path, io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").read())]


def is_simulation(file: io.BufferedIOBase) -> bool:
    """Whether an HDF5 file is laid out as simulators write theirs."""
    import h5py

    with h5py.File(file) as root:
        return not len(root) or any(re.fullmatch(r"Header|PartType\d", str(name)) for name in root)


def _from_astropy(path: Path, table: Any, label: str = "") -> Table:
    columns = []
    for name, column in table.columns.items():
        if hasattr(column, "ra"):  # a SkyCoord
            columns += [Column(axis, getattr(column.icrs, axis).deg, "deg") for axis in ("ra", "dec")]
            continue
        cells = np.asarray(column)
        if np.ma.is_masked(column) and cells.dtype.kind in "iuf":
            cells = np.where(column.mask, np.nan, cells)
        columns.append(Column(name, cells, str(getattr(column, "unit", None) or "")))
    return table_of(path, columns, label)


def _text(path: Path, text: str) -> Table:
    style = next((name for name, mark in TEXT_FORMATS.items() if mark.search(text[:100_000])), None)
    if style is None:
        return read_text(path, text)
    from astropy.io import ascii as astropy_text

    return _from_astropy(path, astropy_text.read(text.splitlines(), format=style, guess=False))


def _parquet(path: Path, content: bytes) -> Table:
    stored = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(content))
    if b"table_meta_yaml" not in (stored.schema_arrow.metadata or {}):
        return frame_table(path, stored.read().to_pandas())
    from astropy.table import Table as AstropyTable

    return _from_astropy(path, AstropyTable.read(io.BytesIO(content), format="parquet"))


def _fits(path: Path, content: bytes) -> Iterator[Table]:
    from astropy.io import fits
    from astropy.table import Table as AstropyTable

    extensions: Any = fits.open(io.BytesIO(content))
    with extensions:
        names = [extension.name for extension in extensions]
        for number, extension in enumerate(extensions):
            if isinstance(extension, fits.BinTableHDU | fits.TableHDU):
                table = AstropyTable.read(extension, unit_parse_strict="silent")
                yield replace(_from_astropy(path, table, _label(names, number)), number=number)


def _votable(path: Path, content: bytes) -> Iterator[Table]:
    from astropy.io import votable

    elements = list(votable.parse(io.BytesIO(content), verify="ignore").iter_tables())
    names = [element.name for element in elements]
    for number, element in enumerate(elements):
        yield _from_astropy(path, element.to_table(use_names_over_ids=True), _label(names, number))


def _label(names: list[str], number: int) -> str:
    """A table's name, or its number where the name does not single it out."""
    if names[number] and names.count(names[number]) == 1:
        return names[number]
    return str(number)


def _hdf5(path: Path, content: bytes) -> Iterator[Table]:
    """A table is a dataset of records, or a group with one dataset for each column."""
    import h5py
    import hdf5plugin  # noqa: F401  (it registers the compression filters)
    from astropy.io.misc.hdf5 import read_table_hdf5

    with h5py.File(io.BytesIO(content)) as root:
        nodes: dict[str, Any] = {"/": root}
        root.visititems(lambda name, node: nodes.update({name: node}))
        for label, node in nodes.items():
            if isinstance(node, h5py.Group):
                arrays = {name: item for name, item in node.items() if getattr(item, "shape", None)}
                columns = [_hdf5_column(name, item) for name, item in arrays.items() if not item.dtype.names]
                longest = max((len(column.cells) for column in columns), default=0)
                columns = [column for column in columns if len(column.cells) == longest]
                if len(columns) > 1:
                    yield table_of(path, columns, label)
            elif isinstance(node, h5py.Dataset) and node.dtype.names and node.ndim == 1:
                yield _from_astropy(path, read_table_hdf5(root, path=label), label)


def _hdf5_column(name: str, dataset: Any) -> Column:
    unit = next((value for key, value in dataset.attrs.items() if key.lower() in ("unit", "units")), "")
    is_text = (dataset.dtype.metadata or {}).get("vlen") in (str, bytes)
    cells = dataset.asstr()[:] if is_text else dataset[:]
    return Column(name, cells, unit.decode() if isinstance(unit, bytes) else str(unit))
