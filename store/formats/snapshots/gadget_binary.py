"""One file of a snapshot in Gadget's binary format 1 or 2, in either byte order."""

import struct
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np

from ....specs.errors import InputError
from .header import DARK_MATTER, GAS, SAMPLED_MASSES, Header, Part, Species, Units, lacks, require_sane, stated_redshift

LABEL_BYTES = 8  # format 2 puts a record with a name before each block
CLASSIC_BYTES = 256
# Gadget-4's header has 24 bytes for each particle type, and no cosmology.
GADGET_4_TYPES = {48 + 24 * types: types for types in range(2, 9)}
NUMBERS = {"positions": 3, "velocities": 3, "ids": 1, "masses": 1}  # for each particle
LABELS = {b"POS ": "positions", b"VEL ": "velocities", b"ID  ": "ids", b"MASS": "masses"}


@dataclass(frozen=True)
class Block:
    start: int  # in the file
    dtype: np.dtype
    counts: list[int]  # of the particles of each type in it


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
        name = "Gadget format 2" if is_labelled else "Gadget format 1"
        if order == ">":
            name += ", big-endian"
        header, scale_factor, counts, masses = _header(records.small("header"), order, name, path)
        # Only the types with no mass in the header are in the block of masses.
        weighed = [0 if mass else count for count, mass in zip(counts, masses, strict=True)]
        blocks = _find_blocks(records, is_labelled, counts, weighed) if sum(counts) else {}
    for kind, count in enumerate(weighed):
        if count and "masses" in blocks:
            rows = slice(0, 1 if kind == DARK_MATTER else min(count, SAMPLED_MASSES))
            masses[kind] = float(_read(path, blocks, "masses", rows, kind).mean(dtype=float))
    others = tuple(Species(kind, n, masses[kind]) for kind, n in enumerate(counts) if n and kind != DARK_MATTER)
    held = frozenset(name for name, block in blocks.items() if block.counts[DARK_MATTER])
    part = Part(
        path, header, counts[DARK_MATTER], masses[DARK_MATTER] or None, held, partial(_read, path, blocks), others
    )
    return require_sane(part, scale_factor)


def _find_blocks(records: "_Records", is_labelled: bool, counts: list[int], weighed: list[int]) -> dict[str, Block]:
    """A file may leave out its IDs and its masses."""
    wanted = [name for name in NUMBERS if name != "masses" or sum(weighed)]
    blocks: dict[str, Block] = {}
    while len(blocks) < len(wanted) and not records.have_ended():
        name = LABELS.get(records.label()) if is_labelled else wanted[len(blocks)]
        if name not in wanted:
            records.skip()
        elif name == "velocities" and not is_labelled and records.next_holds_one_number_each(sum(counts)):
            raise lacks(records.path, name)
        elif name == "masses" and not weighed[DARK_MATTER]:
            # The other types' masses only help to tell the units, so the file is of use without them.
            wanted.remove(name)
            with suppress(InputError):
                blocks[name] = records.numbers(name, weighed)
                wanted.append(name)
        else:
            blocks[name] = records.numbers(name, weighed if name == "masses" else counts)
    for name in ("positions", "velocities"):
        if name not in blocks and is_labelled:
            raise lacks(records.path, name)
        if name not in blocks:
            raise InputError(f"{records.path} is truncated, or was written with no {name}: it ends before them.")
    return blocks


def _read(path: Path, blocks: dict[str, Block], name: str, rows: slice, kind: int = DARK_MATTER) -> np.ndarray:
    block = blocks[name]
    numbers = NUMBERS[name]
    offset = block.start + (sum(block.counts[:kind]) + rows.start) * numbers * block.dtype.itemsize
    values = np.fromfile(path, block.dtype, (rows.stop - rows.start) * numbers, offset=offset)
    return values.reshape(-1, 3) if numbers == 3 else values


def _header(raw: bytes, order: str, name: str, path: Path) -> tuple[Header, float, list[int], list[float]]:
    if len(raw) == CLASSIC_BYTES:
        fields = struct.unpack_from(f"{order}6I6d2d2i6I2i4d", raw)
        counts = fields[:6]
        masses = fields[6:12]
        (a, redshift) = fields[12:14]
        totals = fields[16:22]
        parts, size, omega_m, _, h = fields[23:28]
        units = Units(omega_m=omega_m or None, h=h or None)
    elif types := GADGET_4_TYPES.get(len(raw)):
        fields = struct.unpack_from(f"{order}{2 * types}Q{types + 3}di", raw)
        counts, totals, masses = (fields[start * types : (start + 1) * types] for start in range(3))
        (a, redshift, size, parts) = fields[3 * types :]
        units = Units()
    else:
        raise InputError(f"{path} is corrupt: no Gadget header has {len(raw)} bytes.")
    if parts <= 1 and not any(totals):  # initial conditions in one file may leave them at 0
        totals = counts
    total = totals[DARK_MATTER] % 2**32
    header = Header(name, total, parts, stated_redshift(redshift, a), size or None, units, totals[GAS] > 0)
    return header, a, list(counts), list(masses)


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

    def have_ended(self) -> bool:
        return self.file.tell() == self.path.stat().st_size

    def next_holds_one_number_each(self, count: int) -> bool:
        """As IDs do, and no vectors."""
        length = self._marker("blocks")
        self.file.seek(-4, 1)
        return length in (4 * count, 8 * count)

    def label(self) -> bytes:
        return self.small("list of blocks")[:4]

    def skip(self) -> None:
        length = self._marker("blocks")
        self.file.seek(length, 1)
        self._close("blocks", length)

    def numbers(self, name: str, counts: list[int]) -> Block:
        length = self._marker(name)
        values = sum(counts) * NUMBERS[name]
        # The marker has 32 bits, and wraps round in a block of over 4 GB.
        width = next((width for width in (4, 8) if length == values * width % 2**32), None)
        if width is None:
            raise InputError(f"{self.path} is corrupt: its {name} do not fit the header's {sum(counts):,} particles.")
        start = self.file.tell()
        self.file.seek(min(start + values * width, self.path.stat().st_size))
        self._close(name, length)
        dtype = np.dtype(f"{self.order}{'u' if name == 'ids' else 'f'}{width}")
        return Block(start, dtype, counts)

    def _marker(self, name: str) -> int:
        if len(raw := self.file.read(4)) < 4:
            size = self.path.stat().st_size
            raise InputError(f"{self.path} is truncated: it ends after {size:,} bytes, in its {name}.")
        return struct.unpack(f"{self.order}I", raw)[0]

    def _close(self, name: str, length: int) -> None:
        if self._marker(name) != length:
            raise InputError(f"{self.path} is corrupt: the markers around its {name} differ.")
