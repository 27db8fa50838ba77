"""Gadget-3's binary FoF catalogues, as Quijote has them: groups in group_tab_N.*, and members in group_ids_N.*."""

import math
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from ....specs.errors import InputError
from ...snapshot import pieces
from ..snapshots.header import DARK_MATTER, GADGET_MASS_UNIT
from ..snapshots.parts import all_parts, find_part, first_bytes, shared_name
from .catalogue import FOF, FOF_MEMBERSHIP, Catalogue, Hosts, in_runs

NAME = re.compile(r"group_(?:tab|ids)_(\d+)(\.\d+)?")
HEADER = struct.Struct("<IIIQI")  # groups here and in all, members here and in all, and files
IDS_START = HEADER.size + 4
# The columns follow each other: length, offset, mass, position, velocity, and length and mass by type.
GROUP_BYTES = (84, 88, 92)  # some builds add a column or two
# The bytes before a column, for each group.
MASS_COLUMN = 8
POSITION_COLUMN = 12
LENGTH_BY_TYPE_COLUMN = 36

TYPES = 6  # of particle


@dataclass(frozen=True)
class _File:
    path: Path
    groups: int
    all_groups: int
    members: int
    all_members: int
    files: int

    @classmethod
    def read(cls, path: Path) -> "_File":
        if len(raw := first_bytes(path, HEADER.size)) < HEADER.size:
            raise InputError(f"{path} is truncated: it has {len(raw)} bytes.")
        return cls(path, *HEADER.unpack(raw))

    def column(self, start: int, dtype: str, width: int = 1) -> np.ndarray:
        return np.fromfile(self.path, dtype, self.groups * width, offset=HEADER.size + start * self.groups)


def find_group_tab(path: Path) -> Path | None:
    """The first file of groups, given any file of the catalogue, their shared name, or their folder."""
    names = [file.name for file in path.glob("group_tab_*")] if path.is_dir() else [path.name]
    numbers = {match[1] for name in names if (match := NAME.fullmatch(name))}
    if len(numbers) != 1:
        return None
    return find_part((path if path.is_dir() else path.parent) / f"group_tab_{numbers.pop()}")


def open_group_tab(path: Path) -> Catalogue:
    first = _File.read(path)
    name = shared_name(path)
    tables = [_File.read(part) for part in all_parts(path, first.files)]
    for table in tables:
        if table.path.stat().st_size - HEADER.size not in [table.groups * width for width in GROUP_BYTES]:
            raise InputError(f"{table.path} is truncated, or is no table of {table.groups:,} FoF groups.")
    members_path = path.with_name(path.name.replace("group_tab", "group_ids"))
    if not members_path.is_file():
        raise InputError(
            f"{name} gives each group's mass and position but lists no particles, so it cannot say which halo a "
            f"particle ends in. They would be in {members_path.name}, which is missing. Fetch that, or give "
            "`final: SNAPSHOT` in place of `halos`, and dmreg will find the groups itself."
        )
    lists = [_File.read(part) for part in all_parts(members_path, _File.read(members_path).files)]
    lengths = np.concatenate([table.column(0, "<u4") for table in tables]).astype(np.int64)
    totals = {(file.all_groups, file.all_members) for file in tables + lists}
    if totals != {(len(lengths), int(lengths.sum()))} or sum(file.members for file in lists) != lengths.sum():
        raise InputError(f"{name} does not match {shared_name(members_path).name}: their counts of members differ.")
    return Catalogue(
        name=name,
        format="Gadget FoF",
        paths=[file.path for file in tables + lists],
        n_halos=len(lengths),
        size=math.nan,
        redshift=None,
        particle_mass=None,
        min_members=int(lengths.min()) if len(lengths) else 0,
        definitions=(FOF,),
        needs_snapshot=False,
        hosts=partial(_read_hosts, tables, lists, lengths),
        membership=FOF_MEMBERSHIP,
    )


def _read_hosts(tables: list[_File], lists: list[_File], lengths: np.ndarray, _snapshot: object) -> Hosts:
    masses = GADGET_MASS_UNIT * np.concatenate([table.column(MASS_COLUMN, "<f4") for table in tables]).astype(float)
    positions = np.concatenate([table.column(POSITION_COLUMN, "<f4", 3) for table in tables]).reshape(-1, 3)
    if not ((np.isfinite(masses) & (masses >= 0)).all() and np.isfinite(positions).all()):
        raise InputError(f"{tables[0].path} is corrupt: its groups hold impossible numbers.")
    by_type = np.concatenate([table.column(LENGTH_BY_TYPE_COLUMN, "<i4", TYPES) for table in tables]).reshape(-1, TYPES)
    baryons = int(by_type.sum() - by_type[:, DARK_MATTER].sum())
    return Hosts(
        {FOF: masses},
        lambda: in_runs(_listed_ids(lists), lengths, np.arange(len(lengths))),
        positions,
        stored_size=None,
        listed_baryons=baryons,
    )


def _listed_ids(lists: list[_File]) -> Iterator[np.ndarray]:
    for file in lists:
        stored = file.path.stat().st_size - IDS_START
        width = next((width for width in (4, 8) if stored == width * file.members), None)
        if width is None:
            raise InputError(f"{file.path} is truncated: {file.members:,} IDs do not fill its {stored:,} bytes.")
        for rows in pieces(file.members):
            offset = IDS_START + width * rows.start
            yield np.fromfile(file.path, f"<u{width}", rows.stop - rows.start, offset=offset).astype(np.int64)
