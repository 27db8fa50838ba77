"""A table that is too large to hold, read some rows and some columns at a time."""

import io
import re
import warnings
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow
import pyarrow.parquet

from ....specs.errors import InputError
from . import containers
from .columns import Table, frame_table, left_out
from .signatures import FITS, HDF5, PARQUET, is_gzipped, is_votable, open_bytes
from .text import read_text
from .text_pieces import later_pieces, whole_lines

PIECE_ROWS = 2**18  # of a file that stores each column apart
PIECE_BYTES = 2**24  # of one that stores whole rows
FIRST_ROWS = 100  # they show the columns
FIRST_CHARACTERS = 2**20  # they show a text's header and separator


@dataclass(frozen=True)
class Source:
    outline: Table  # its names, units, label and length, with no cells. A text's length is that of its first piece
    pieces: Callable[[Collection[int]], Iterator[Table]]  # with these columns in their places, and the rest left out


def sources_in(path: Path) -> list[Source]:
    """One for each table of a file. What cannot be read in pieces is read whole, as one piece."""
    with open_bytes(path) as file:
        start = file.read(5000)
    sources = None
    with warnings.catch_warnings(action="ignore"):
        if start.startswith(FITS):
            sources = _fits_sources(path)
        elif not start.startswith((PARQUET, HDF5)):
            sources = None if is_votable(start) else _text_sources(path)
        elif not is_gzipped(path):
            sources = _hdf5_sources(path) if start.startswith(HDF5) else [_parquet_source(path)]
    if sources is None:
        return [source_of(table) for table in containers.tables_in(path)]
    return sources


def source_of(table: Table) -> Source:
    """Of a table that is in memory already."""
    return Source(table.only(()), lambda columns: iter([table.only(columns)]))


def _source(first: Table, count: int, read: Callable[[list[str]], Iterator[Table]]) -> Source:
    """`read` gives the rows in order, with at least the stored columns that it is asked for."""

    def pieces(columns: Collection[int]) -> Iterator[Table]:
        names = [first.names[column] for column in columns]
        vectors = [re.sub(r"\[\d+\]$", "", name) for name in names]
        done = 0
        for piece in read([*names, *vectors]):
            size = len(piece.places)
            cells = dict(zip(piece.names, piece.columns, strict=True))
            if missing := [name for name in names if name not in cells]:
                raise InputError(f"{first.path}: some rows after row {done:,} lack {missing[0]}.")
            placed = [cells[name] if name in names else left_out(size) for name in first.names]
            yield replace(first, columns=placed, places=piece.places + done)
            done += size

    outline = replace(first, columns=[left_out(count)] * len(first.columns), places=np.broadcast_to(0, count))
    return Source(outline, pieces)


def _fits_sources(path: Path) -> list[Source] | None:
    from astropy.io import fits

    sources = []
    with open_bytes(path) as file:
        extensions: Any = fits.open(file, memmap=False)
        names = [extension.name for extension in extensions]
        found: list[tuple[int, Any, int]] = [
            (number, extension.header, extensions.fileinfo(number)["datLoc"])
            for number, extension in enumerate(extensions)
            if isinstance(extension, fits.BinTableHDU | fits.TableHDU)
        ]
    for number, header, offset in found:
        if header["XTENSION"] != "BINTABLE" or header["PCOUNT"]:  # its rows point into a heap at its end
            return None
        read = partial(_fits_pieces, path, header, offset)
        first = replace(next(read(FIRST_ROWS, None)), label=containers.label_of(names, number), number=number)
        step = 1 + PIECE_BYTES // max(header["NAXIS1"], 1)
        sources.append(_source(first, header["NAXIS2"], partial(read, step)))
    return sources


def _fits_pieces(path: Path, header: Any, offset: int, step: int, names: list[str] | None) -> Iterator[Table]:
    """Each piece is a small extension, so astropy scales and masks it. A mapped file would count as memory in use."""
    from astropy.io import fits

    count, piece_header = header["NAXIS2"], header.copy()
    with open_bytes(path) as file:
        file.seek(offset)
        for start in range(0, max(count, 1), step):
            piece_header["NAXIS2"] = rows = min(step, count - start)
            content = file.read(rows * header["NAXIS1"])
            if len(content) < rows * header["NAXIS1"]:
                raise InputError(f"{path} is cut short: its header promises {count:,} rows.")
            with warnings.catch_warnings(action="ignore"):
                extension = fits.BinTableHDU.fromstring(piece_header.tostring().encode() + content, uint=True)
                piece = containers.fits_table(path, extension, names)
            yield piece


def _parquet_source(path: Path) -> Source:
    count = pyarrow.parquet.read_metadata(path).num_rows
    if not count:
        return source_of(containers.tables_in(path)[0])
    first = next(_parquet_pieces(path, FIRST_ROWS, None))
    return _source(first, count, partial(_parquet_pieces, path, PIECE_ROWS))


def _parquet_pieces(path: Path, step: int, names: list[str] | None) -> Iterator[Table]:
    with pyarrow.parquet.ParquetFile(path, buffer_size=2**16, pre_buffer=False) as file:
        metadata = file.schema_arrow.metadata or {}
        stored = file.schema_arrow.names
        # astropy may keep one column as several, such as its values and its mask.
        if names is not None and not any(
            "." in name and name in str(metadata.get(containers.ASTROPY)) for name in stored
        ):
            stored = [name for name in stored if name in names]
        for batch in file.iter_batches(step, columns=stored, use_threads=False):
            rows = pyarrow.Table.from_batches([batch]).replace_schema_metadata(metadata)
            if containers.ASTROPY in metadata:  # astropy finds its units only in a file
                small = io.BytesIO()
                pyarrow.parquet.write_table(rows, small, compression="none", use_dictionary=False)
                is_narrowed = len(stored) < len(file.schema_arrow.names)
                yield containers.astropy_parquet(path, small.getvalue(), stored if is_narrowed else None)
            else:
                yield frame_table(path, rows.to_pandas())


def _hdf5_sources(path: Path) -> list[Source]:
    import h5py

    sources = []
    with h5py.File(path) as root:
        for label, node in containers.hdf5_nodes(root).items():
            if isinstance(node, h5py.Group):
                count, step = len(next(iter(containers.hdf5_columns(node).values()))), PIECE_ROWS
            else:
                count, step = len(node), 1 + PIECE_BYTES // node.dtype.itemsize
            first = containers.hdf5_table(path, node, label, slice(FIRST_ROWS))
            sources.append(_source(first, count, partial(_hdf5_pieces, path, label, count, step)))
    return sources


def _hdf5_pieces(path: Path, label: str, count: int, step: int, names: list[str]) -> Iterator[Table]:
    import h5py

    with h5py.File(path) as root:
        for start in range(0, count, step):
            yield containers.hdf5_table(path, root[label], label, slice(start, start + step), names)


def _text_sources(path: Path) -> list[Source] | None:
    with _open_text(path) as file:
        start = whole_lines(file, FIRST_CHARACTERS)
    if containers.text_style(start) is not None:
        return None
    first = read_text(path, start)
    if not len(first.places):
        return None

    def pieces(columns: Collection[int]) -> Iterator[Table]:
        yield first.only(columns)
        with _open_text(path) as file:
            yield from later_pieces(file, whole_lines(file, FIRST_CHARACTERS), first, columns)

    return [Source(first.only(()), pieces)]


def _open_text(path: Path) -> io.TextIOWrapper:
    file: Any = open_bytes(path)
    return io.TextIOWrapper(file, "utf-8-sig")
