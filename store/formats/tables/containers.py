"""The tables in a file, told by its content and never by its name."""

import io
import re
import warnings
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow
import pyarrow.parquet

from .columns import Column, Table, frame_table, table_of
from .signatures import FITS, HDF5, PARQUET, is_votable, open_bytes
from .text import read_text

ASTROPY = b"table_meta_yaml"  # marks a Parquet file in which astropy keeps units and masks
# The text formats that astropy reads, each with what marks its start.
TEXT_FORMATS = {
    "ecsv": re.compile(r"\A# %ECSV"),
    "sextractor": re.compile(r"\A# +1 +[A-Za-z].*\n(#.*\n)*?# +\d+ +[A-Za-z].*\n[^#,;\n]+\n"),
    "cds": re.compile(r"^Byte-by-byte Description", re.MULTILINE),
    "ipac": re.compile(r"\A(\\.*\n)*\|.*\n\| *(double|float|real|int|long|char) *\|"),
}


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
        if is_votable(content):
            return list(_votable(path, content))
        return [_text(path, io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").read())]


def is_simulation(file: io.BufferedIOBase) -> bool:
    """Whether an HDF5 file is laid out as simulators write theirs."""
    import h5py

    with h5py.File(file) as root:
        return not len(root) or any(re.fullmatch(r"Header|PartType\d", str(name)) for name in root)


def _from_astropy(path: Path, table: Any, label: str = "", names: Collection[str] | None = None) -> Table:
    columns = []
    for name, column in table.columns.items():
        if hasattr(column, "ra"):  # a SkyCoord
            columns += [Column(axis, getattr(column.icrs, axis).deg, "deg") for axis in ("ra", "dec")]
            continue
        if names is not None and name not in names:
            continue
        cells = np.asarray(column)
        if np.ma.is_masked(column) and cells.dtype.kind in "iuf":
            cells = np.where(column.mask, np.nan, cells)
        columns.append(Column(name, cells, str(getattr(column, "unit", None) or "")))
    return table_of(path, columns, label)


def text_style(text: str) -> str | None:
    """None for plain columns."""
    return next((name for name, mark in TEXT_FORMATS.items() if mark.search(text[:100_000])), None)


def _text(path: Path, text: str) -> Table:
    style = text_style(text)
    if style is None:
        return read_text(path, text)
    from astropy.io import ascii as astropy_text

    return _from_astropy(path, astropy_text.read(text.splitlines(), format=style, guess=False))


def _parquet(path: Path, content: bytes) -> Table:
    stored = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(content))
    if ASTROPY in (stored.schema_arrow.metadata or {}):
        return astropy_parquet(path, content)
    return frame_table(path, stored.read().to_pandas())


def astropy_parquet(path: Path, content: bytes, names: list[str] | None = None) -> Table:
    from astropy.table import Table as AstropyTable

    return _from_astropy(path, AstropyTable.read(io.BytesIO(content), format="parquet", include_names=names))


def _fits(path: Path, content: bytes) -> Iterator[Table]:
    from astropy.io import fits

    extensions: Any = fits.open(io.BytesIO(content))
    with extensions:
        names = [extension.name for extension in extensions]
        for number, extension in enumerate(extensions):
            if isinstance(extension, fits.BinTableHDU | fits.TableHDU):
                yield replace(fits_table(path, extension), label=label_of(names, number), number=number)


def fits_table(path: Path, extension: Any, names: Collection[str] | None = None) -> Table:
    from astropy.table import Table as AstropyTable

    return _from_astropy(path, AstropyTable.read(extension, unit_parse_strict="silent"), names=names)


def _votable(path: Path, content: bytes) -> Iterator[Table]:
    from astropy.io import votable

    elements = list(votable.parse(io.BytesIO(content), verify="ignore").iter_tables())
    names = [element.name for element in elements]
    for number, element in enumerate(elements):
        yield _from_astropy(path, element.to_table(use_names_over_ids=True), label_of(names, number))


def label_of(names: list[str], number: int) -> str:
    """A table's name, or its number where the name does not single it out."""
    if names[number] and names.count(names[number]) == 1:
        return names[number]
    return str(number)


def _hdf5(path: Path, content: bytes) -> Iterator[Table]:
    import h5py

    with h5py.File(io.BytesIO(content)) as root:
        for label, node in hdf5_nodes(root).items():
            yield hdf5_table(path, node, label, slice(None))


def hdf5_nodes(root: Any) -> dict[str, Any]:
    """The tables, by label. A table is a dataset of records, or a group with one dataset for each column."""
    import h5py
    import hdf5plugin  # noqa: F401  (it registers the compression filters)

    def is_table(node: Any) -> bool:
        if isinstance(node, h5py.Group):
            return len(hdf5_columns(node)) > 1
        return isinstance(node, h5py.Dataset) and bool(node.dtype.names) and node.ndim == 1

    nodes: dict[str, Any] = {"/": root}
    root.visititems(lambda name, node: nodes.update({name: node}))
    return {label: node for label, node in nodes.items() if is_table(node)}


def hdf5_columns(group: Any) -> dict[str, Any]:
    """Its longest plain datasets."""
    arrays = {name: item for name, item in group.items() if getattr(item, "shape", None) and not item.dtype.names}
    longest = max(map(len, arrays.values()), default=0)
    return {name: item for name, item in arrays.items() if len(item) == longest}


def hdf5_table(path: Path, node: Any, label: str, rows: slice, names: Collection[str] | None = None) -> Table:
    import h5py
    from astropy.io.misc.hdf5 import meta_path, read_table_hdf5

    if isinstance(node, h5py.Group):
        wanted = {name: item for name, item in hdf5_columns(node).items() if names is None or name in names}
        return table_of(path, [_hdf5_column(name, item, rows) for name, item in wanted.items()], label)
    # astropy finds its units and masks only beside a whole dataset, so it gets these rows as one.
    with h5py.File(io.BytesIO(), "w") as copy:
        records = copy.create_dataset("rows", data=node[rows], dtype=node.dtype)
        if meta_path(node.name) in node.file:
            copy[meta_path("rows")] = node.file[meta_path(node.name)][()]
        elif (key := meta_path("").lstrip(".")) in node.attrs:
            records.attrs[key] = node.attrs[key]
        return _from_astropy(path, read_table_hdf5(copy, path="rows"), label, names)


def _hdf5_column(name: str, dataset: Any, rows: slice) -> Column:
    unit = next((value for key, value in dataset.attrs.items() if key.lower() in ("unit", "units")), "")
    is_text = (dataset.dtype.metadata or {}).get("vlen") in (str, bytes)
    cells = dataset.asstr()[rows] if is_text else dataset[rows]
    return Column(name, cells, unit.decode() if isinstance(unit, bytes) else str(unit))
