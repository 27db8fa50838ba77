"""The box that a user gives to `predict`: a snapshot's file, or a table of particles."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, fields, replace
from math import isclose
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ....specs.errors import InputError
from ....store.box import Box
from ....store.formats.snapshots.header import Units
from ....store.formats.snapshots.particles import SnapshotFile, open_snapshot
from ....store.snapshot import Snapshot, pieces, wrap
from ...numerics.threads import parallel_map
from ..coverage import Coverage

POSITIONS = ["x", "y", "z"]
VELOCITIES = ["vx", "vy", "vz"]
MAX_CHUNKS_IN_MEMORY = 4


@dataclass(frozen=True)
class SortedTable:
    snapshot: Snapshot
    rows: np.ndarray | slice  # where in it each row of the table went


def from_file(path: Path, params: Mapping[str, Any]) -> Snapshot | SnapshotFile:
    """A small one is sorted in memory, so that the order of its rows cannot change even the last digit."""
    given = Units(**{field.name: params.get(field.name) for field in fields(Units)})
    if not all(value is None or 1e-30 < value < 1e30 for value in vars(given).values()):
        raise InputError("Units, omega_m and h must be positive.")
    file = open_snapshot(path, given)
    for name, stated in (("box_size", file.box.size), ("redshift", file.box.redshift)):
        if not isclose(params.get(name, stated), stated, rel_tol=1e-3):
            raise InputError(f"{name} is given as {params[name]:g}, but {file.name} has {stated:g}.")
    return file.read() if len(pieces(file.box.n_particles)) <= MAX_CHUNKS_IN_MEMORY else file


def _box(coverage: Coverage, n_particles: int, params: Mapping[str, Any]) -> Box:
    trained = coverage.box
    needed = ["box_size", "redshift"]
    if not isclose(coverage.ranges.omega_m.low, coverage.ranges.omega_m.high, rel_tol=1e-3):
        needed.append("omega_m")
    if missing := [name for name in needed if name not in params]:
        raise InputError(f"params must give {' and '.join(missing)}.")
    omega_m = params.get("omega_m", trained.omega_m)
    box = Box(params["box_size"], n_particles, 0, params["redshift"], omega_m, params.get("h"))
    if not (n_particles and min(box.size, 1 + box.redshift, omega_m, params.get("h", 1)) > 0):
        raise InputError("There must be particles, and box_size, 1 + redshift, omega_m and h must be positive.")
    return replace(box, particle_mass=coverage.particle_mass_in(box))


def from_table(coverage: Coverage, particles: pd.DataFrame, params: Mapping[str, Any]) -> SortedTable:
    box = _box(coverage, len(particles), params)
    if missing := [name for name in ("id", *POSITIONS, *VELOCITIES) if name not in particles]:
        raise InputError(f"The particles lack the columns {', '.join(missing)}.")
    positions = _vectors(particles, POSITIONS, lambda values: wrap(values, box.size))
    velocities = _vectors(particles, VELOCITIES, lambda values: values)
    snapshot = Snapshot(box, particles["id"].to_numpy(), positions, velocities)
    table = SortedTable(snapshot, slice(None)) if _are_rising(snapshot.ids) else _sorted(snapshot)
    if not _are_rising(table.snapshot.ids):
        raise InputError("Some particles share an ID, or have none.")
    lows, highs = np.array([(values.min(), values.max()) for values in _columns(particles, POSITIONS)]).T
    if np.any(abs(highs - lows - box.size) > 3 * box.spacing):
        span = highs.max() - lows.min()
        raise InputError(f"The particles span {span:.4g}, and do not fill a box of {box.size:g} Mpc/h.")
    return table


def _columns(particles: pd.DataFrame, names: list[str]) -> Iterator[np.ndarray]:
    return (particles[name].to_numpy(float) for name in names)


def _vectors(particles: pd.DataFrame, names: list[str], convert: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Three columns as (n, 3) float32."""
    vectors = np.empty((len(particles), 3), np.float32)
    for rows in pieces(len(particles)):
        for axis, values in enumerate(_columns(particles.iloc[rows], names)):
            if not np.isfinite(values).all():
                raise InputError("Some of the particles' positions or velocities are NaN or infinite.")
            vectors[rows, axis] = convert(values)
    return vectors


def _are_rising(ids: np.ndarray) -> bool:
    return bool(np.all(ids[1:] > ids[:-1]))


def _sorted(unsorted: Snapshot) -> SortedTable:
    order = np.argsort(unsorted.ids)
    arrays = (unsorted.ids, unsorted.positions, unsorted.velocities)
    snapshot = Snapshot(unsorted.box, *parallel_map(lambda array: array.take(order, axis=0), arrays))
    rows = np.empty_like(order)
    rows[order] = np.arange(len(order))
    return SortedTable(snapshot, rows)
