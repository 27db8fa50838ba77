"""A user's snapshot in any format, whole or split, read a chunk at a time."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ....specs.errors import InputError
from ...box import Box
from ...snapshot import Chunk, IdIndex, Snapshot, pieces, wrap
from . import gadget_binary, gadget_hdf5
from .header import Part, Units, resolve_units
from .parts import all_parts, find_part, first_bytes, shared_name

SPEED_OF_LIGHT = 299_792.458  # km/s
UNSTATED = Units()


@dataclass(frozen=True)
class SnapshotFile:
    name: Path  # without a part's number
    box: Box
    units: Units  # its three units and omega_m are never None
    parts: list[Part]

    @property
    def has_ids(self) -> bool:
        return all("ids" in part.blocks for part in self.parts if part.count)

    @property
    def stored_size(self) -> float:
        """The box's side, in the file's unit."""
        return self.box.size / (self.units.length_unit or 1)

    def ids(self) -> Iterator[np.ndarray]:
        """In the file's order. Without IDs, rows are numbered."""
        done = 0
        for part, rows in self._pieces():
            count = rows.stop - rows.start
            yield part.read("ids", rows).astype(np.int64) if self.has_ids else np.arange(done, done + count)
            done += count

    def positions(self) -> Iterator[np.ndarray]:
        for part, rows in self._pieces():
            if "masses" in part.blocks and not np.allclose(part.read("masses", rows), self._mass, 1e-4, 0):
                raise InputError(f"{part.path}: its dark-matter particles differ in mass, as in a zoom simulation.")
            # Some codes leave positions a little outside the box, to be wrapped.
            stored = _vectors(part, rows, "positions", 2 * self.stored_size)
            yield wrap(np.multiply(stored, self.units.length_unit or 1, dtype=np.float64), self.box.size)

    def velocities(self) -> Iterator[np.ndarray]:
        # Gadget and AREPO store the peculiar velocity divided by √a.
        root_a = 1 if self.parts[0].header.is_swift else (1 + self.box.redshift) ** -0.5
        unit = root_a * (self.units.velocity_unit or 1)
        for part, rows in self._pieces():
            yield (_vectors(part, rows, "velocities", SPEED_OF_LIGHT / unit) * unit).astype(np.float32, copy=False)

    def chunks(self) -> Iterator[Chunk]:
        return map(Chunk, self.ids(), self.positions(), self.velocities())

    def stored_position(self, row: int) -> np.ndarray:
        """Of one row in the file's order, in the file's units."""
        for part in self.parts:
            if row < part.count:
                return part.read("positions", slice(row, row + 1))[0]
            row -= part.count
        raise IndexError(row)

    def sorted_ids(self) -> np.ndarray:
        ids = np.empty(self.box.n_particles, np.int64)
        done = 0
        for piece in self.ids():
            ids[done : done + len(piece)] = piece
            done += len(piece)
        ids.sort()
        self.require_distinct([ids])
        return ids

    def require_distinct(self, sorted_ids: Iterable[np.ndarray]) -> None:
        """Each piece of `sorted_ids` starts with the last ID of the one before."""
        if repeated := sum(np.count_nonzero(ids[1:] == ids[:-1]) for ids in sorted_ids):
            cause = "its parts are mismatched" if len(self.parts) > 1 else "it is corrupt"
            raise InputError(f"{self.name} has {repeated:,} duplicate particle IDs: {cause}.")

    def in_id_order(self) -> Iterator[tuple[str, np.ndarray]]:
        """A Snapshot's arrays, one at a time, so that only one need be in memory."""
        index = IdIndex(ids := self.sorted_ids())
        yield "ids", ids
        del ids
        for name, values in (("positions", self.positions()), ("velocities", self.velocities())):
            ordered = np.empty(self.box.n_particles, "V12")  # whole rows move faster than their three numbers
            for piece, vectors in zip(self.ids(), values, strict=True):
                ordered[index.rows(piece)] = vectors.view("V12")[:, 0]
            yield name, ordered.view(np.float32).reshape(-1, 3)
            del ordered

    def read(self) -> Snapshot:
        """The whole box, in memory."""
        return Snapshot(self.box, **dict(self.in_id_order()))

    @property
    def _mass(self) -> float:
        return next(part.mass or 0 for part in self.parts if part.count)

    def _pieces(self) -> list[tuple[Part, slice]]:
        return [(part, rows) for part in self.parts for rows in pieces(part.count)]


def open_snapshot(path: Path, given: Units = UNSTATED) -> SnapshotFile:
    """It reads only headers. `path` is a whole snapshot, any one of its parts, or the name that its parts share."""
    first = _read_part(find_part(path))
    header = first.header
    name = shared_name(first.path) if header.parts > 1 else first.path
    parts = [first if other == first.path else _read_part(other) for other in all_parts(first.path, header.parts)]
    masses = [part.mass for part in parts if part.count]
    for part in parts:
        differing = [field for field, value in vars(part.header).items() if value != getattr(header, field)]
        if part.count and part.mass != masses[0]:
            differing.append("mass")
        if differing:
            raise InputError(
                f"{part.path} does not match {first.path.name}: their headers differ in {', '.join(differing)}."
            )
    found = sum(part.count for part in parts)
    if not found or found % 2**32 != header.total:
        raise InputError(
            f"{name} holds {found:,} particles, but its header says {header.total:,}: a part is missing or mismatched."
        )
    return SnapshotFile(name, *resolve_units(parts, given, name), parts)


def read_snapshot(path: Path, given: Units = UNSTATED) -> Snapshot:
    """The whole box, in memory."""
    return open_snapshot(path, given).read()


def _read_part(path: Path) -> Part:
    start = first_bytes(path)
    if start.startswith(gadget_hdf5.MAGIC):
        return gadget_hdf5.read_part(path)
    if order := gadget_binary.byte_order(start):
        return gadget_binary.read_part(path, order)
    if len(start) < 4:
        raise InputError(f"{path} is truncated: it has {len(start)} bytes.")
    raise InputError(f"{path} is not a snapshot: it starts neither as HDF5 does, nor as Gadget's format 1 or 2.")


def _vectors(part: Part, rows: slice, name: str, limit: float) -> np.ndarray:
    values = part.read(name, rows)
    if -limit <= values.min() and values.max() <= limit:
        return values
    if bad := np.count_nonzero(~np.isfinite(values)):
        raise InputError(
            f"{part.path}: {bad:,} of the {values.size:,} numbers in its {name} are NaN or infinite. "
            "The run that wrote it may have failed."
        )
    raise InputError(f"{part.path} is corrupt: its {name} reach {abs(values).max():g}, past the possible {limit:g}.")
