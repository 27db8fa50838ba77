"""One file of a snapshot in Gadget's binary format 1 or 2, in either byte order."""

import struct
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np

from ...specs.errors import InputError
from .header import DARK_MATTER, Header, Part, Units, require_sane

LABEL_BYTES = 8  # format 2 puts a record with a name before each block
CLASSIC_BYTES = 256
# Gadget-4's header has 24 bytes for each particle type, and no cosmology.
GADGET_4_TYPES = {48 + 24 * types: types for types in range(2, 9)}
NUMBERS = {"positions": 3, "velocities": 3, "ids": 1, "masses": 1}  # for each particle
LABELS = {b"POS ": "positions", b"VEL ": "velocities", b"ID  ": "ids", b"MASS": "masses"}


@dataclass(frozen=True)
class Block:
    offset: int  # of the first dark-matter particle
    dtype: np.dtype


def byte_order(start: bytes) -> str | None:
    """None if these first bytes are not Gadget's."""
    openings = (LABEL_BYTES, CLASSIC_BYTES, *GADGET_4_TYPES)
    return next((order for order in "<>" if start[:4] in (struct.pack(f"{order}I", n) for n in openings)), None)


def read_part(path: Path, order: str) -> Part:
    with path.open("rb") as file:
        records = _Records(file, path, order)
        is_labelled = file.read(4) == struct.pack(f"{order}I", LABEL_BYTES)
        file.seek(0)
        if is_labelled and records.label() != b"HEAD":
            raise InputError(f"{path} is corrupt: its first block is not HEAD.")
        name = f"Gadget format {1 + is_labelled}" + ", big-endian" * (order == ">")
        header, scale_factor, counts, masses = _header(records.small("header"), order, name, path)
        # Only the types with no mass in the header are in the block of masses.
        weighed = [0 if mass else count for count, mass in zip(counts, masses, strict=True)]
        wanted = [name for name in NUMBERS if name != "masses" or weighed[DARK_MATTER]] if sum(counts) else []
        blocks: dict[str, Block] = {}
        while len(blocks) < len(wanted):
            block = LABELS.get(records.label()) if is_labelled else wanted[len(blocks)]
            if block in wanted:
                blocks[block] = records.numbers(block, weighed if block == "masses" else counts)
            else:
                records.skip()
    read = partial(_read, path, blocks)
    mass = float(read("masses", slice(0, 1))[0]) if "masses" in blocks else masses[DARK_MATTER] or None
    return require_sane(Part(path, header, counts[DARK_MATTER], mass, frozenset(blocks), read), scale_factor)


def _read(path: Path, blocks: dict[str, Block], name: str, rows: slice) -> np.ndarray:
    block, numbers = blocks[name], NUMBERS[name]
    offset = block.offset + rows.start * numbers * block.dtype.itemsize
    values = np.fromfile(path, block.dtype, (rows.stop - rows.start) * numbers, offset=offset)
    return values.reshape(-1, 3) if numbers == 3 else values


def _header(raw: bytes, order: str, name: str, path: Path) -> tuple[Header, float, list[int], list[float]]:
    if len(raw) == CLASSIC_BYTES:
        fields = struct.unpack_from(f"{order}6I6d2d2i6I2i4d", raw)
        counts, masses, (a, redshift), totals = fields[:6], fields[6:12], fields[12:14], fields[16:22]
        parts, size, omega_m, _, h = fields[23:28]
        units = Units(omega_m=omega_m or None, h=h or None)
    elif types := GADGET_4_TYPES.get(len(raw)):
        fields = struct.unpack_from(f"{order}{2 * types}Q{types + 3}di", raw)
        counts, totals, masses = (fields[start * types : (start + 1) * types] for start in range(3))
        (a, redshift, size, parts), units = fields[3 * types :], Units()
    else:
        raise InputError(f"{path} is corrupt: no Gadget header has {len(raw)} bytes.")
    return (
        Header(name, totals[DARK_MATTER] % 2**32, parts, redshift, size, units, totals[0] > 0),
        a,
        list(counts),
        list(masses),
    )


@dataclass(frozen=True)
class _Records:
    """Steps through Fortran records, each of which lies between two copies of its length."""

    file: BinaryIO
    path: Path
    order: str

    def small(self, name: str) -> bytes:
        length = self._marker(name)
        if length > CLASSIC_BYTES:
            raise InputError(f"{self.path} is corrupt: its {name} claims {length:,} bytes.")
        content = self.file.read(length)
        self._close(name, length)
        return content

    def label(self) -> bytes:
        return self.small("list of blocks")[:4]

    def skip(self) -> None:
        length = self._marker("blocks")
        self.file.seek(length, 1)
        self._close("blocks", length)

    def numbers(self, name: str, counts: list[int]) -> Block:
        length, values = self._marker(name), sum(counts) * NUMBERS[name]
        # The marker has 32 bits, and wraps round in a block of over 4 GB.
        width = next((width for width in (4, 8) if length == values * width % 2**32), None)
        if width is None:
            raise InputError(f"{self.path} is corrupt: its {name} do not fit the header's {sum(counts):,} particles.")
        start = self.file.tell()
        self.file.seek(min(start + values * width, self.path.stat().st_size))
        self._close(name, length)
        dtype = np.dtype(f"{self.order}{'u' if name == 'ids' else 'f'}{width}")
        return Block(start + sum(counts[:DARK_MATTER]) * NUMBERS[name] * width, dtype)

    def _marker(self, name: str) -> int:
        if len(raw := self.file.read(4)) < 4:
            size = self.path.stat().st_size
            raise InputError(f"{self.path} is truncated: it ends after {size:,} bytes, in its {name}.")
        return struct.unpack(f"{self.order}I", raw)[0]

    def _close(self, name: str, length: int) -> None:
        if self._marker(name) != length:
            raise InputError(f"{self.path} is corrupt: the markers around its {name} differ.")
