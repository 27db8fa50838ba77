"""How a file's first bytes tell its format. It imports no numerical library."""

import gzip
import io
import re
from pathlib import Path

GZIP, PARQUET, FITS, HDF5 = b"\x1f\x8b", b"PAR1", b"SIMPLE  ", b"\x89HDF"


def is_gzipped(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == GZIP


def open_bytes(path: Path) -> io.BufferedIOBase:
    return gzip.open(path) if is_gzipped(path) else path.open("rb")


def is_votable(start: bytes) -> bool:
    return bool(re.search(rb"<(\w+:)?VOTABLE", start[:5000]))


def is_named(wanted: str, label: str, number: int | None) -> bool:
    """Whether a spec's `table` means this one: by its label in any case, or by its number in a FITS file."""
    if number is not None and wanted == str(number):
        return True
    return bool(label) and wanted.strip("/").casefold() == label.strip("/").casefold()
