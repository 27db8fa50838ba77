"""How many rows a file holds, without reading them. Every plan asks, so each library is imported only if needed."""

import io
import math
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .signatures import FITS, GZIP, HDF5, PARQUET, is_gzipped, is_named, is_votable, open_bytes

SAMPLE_BYTES = 2**18
USUAL_ROW_BYTES = 32  # for a file that shows neither its rows nor their number
FITS_CARD, FITS_BLOCK = 80, 2880
MAX_UNZIPPED = 2**24  # bytes that are unzipped to see whether a longer table follows


def count_rows(path: Path, table: str | int | None = None) -> int | None:
    """Of the table that `table` names, or else of the longest.

    It is exact for FITS, HDF5 and Parquet, and an estimate for others. It is None for a file that is missing or
    damaged, whose fault the reader will name.
    """
    label = None if table is None else str(table)
    try:
        with open_bytes(path) as file:
            start = file.read(len(FITS))
            if start.startswith(FITS):
                return max(_fits_counts(file, label, is_gzipped(path)), default=None)
        if not start.startswith((HDF5, PARQUET)):
            return _text_count(path)
        if is_gzipped(path):
            return path.stat().st_size // USUAL_ROW_BYTES
        return _hdf5_count(path, label) if start.startswith(HDF5) else _parquet_count(path)
    except (OSError, EOFError, ValueError, KeyError, RuntimeError, zlib.error):
        return None


def _fits_counts(file: io.BufferedIOBase, label: str | None, is_zipped: bool) -> Iterator[int]:
    """astropy's reader would take longer to import than a plan takes."""
    file.seek(0)
    number = 0
    while cards := _fits_header(file):
        axes = [int(cards[f"NAXIS{axis + 1}"]) for axis in range(int(cards["NAXIS"]))]
        cells = math.prod(axes) + int(cards.get("PCOUNT", 0)) if axes else 0
        size = max(cells, 0) * abs(int(cards["BITPIX"])) // 8
        is_table = cards.get("XTENSION") in ("BINTABLE", "TABLE")
        if is_table and (label is None or is_named(label, cards.get("EXTNAME", ""), number)):
            yield int(cards["NAXIS2"])
            if is_zipped and size > MAX_UNZIPPED:
                return
        file.seek(math.ceil(size / FITS_BLOCK) * FITS_BLOCK, io.SEEK_CUR)
        number += 1


def _fits_header(file: io.BufferedIOBase) -> dict[str, str]:
    """Empty at the file's end."""
    cards = {}
    while block := file.read(FITS_BLOCK).decode("latin-1"):
        for start in range(0, len(block), FITS_CARD):
            keyword, value = block[start : start + 8].strip(), block[start + 10 : start + FITS_CARD].strip()
            if keyword == "END":
                return cards
            cards[keyword] = (value.split("'")[1] if value.startswith("'") else value.partition("/")[0]).strip()
    return {}


def _parquet_count(path: Path) -> int:
    import pyarrow.parquet

    return pyarrow.parquet.read_metadata(path).num_rows


def _hdf5_count(path: Path, label: str | None) -> int | None:
    import h5py

    counts = []

    def note(name: str, node: Any) -> None:
        if isinstance(node, h5py.Dataset) and node.shape:
            table = name if node.dtype.names else name.rpartition("/")[0] or "/"
            if label is None or is_named(label, table, None):
                counts.append(len(node))

    with h5py.File(path) as root:
        root.visititems(note)
    return max(counts, default=None)


def _text_count(path: Path) -> int:
    with path.open("rb") as file:
        stored = file.read(SAMPLE_BYTES)
    size = path.stat().st_size
    sample = zlib.decompressobj(wbits=31).decompress(stored) if stored.startswith(GZIP) else stored
    if is_votable(sample):
        rows = sample.count(b"<TR")
    else:
        rows = sum(bool(line.strip()) and not line.startswith(b"#") for line in sample.splitlines())
    if not rows:
        return size // USUAL_ROW_BYTES
    return round(rows * size / len(stored))
