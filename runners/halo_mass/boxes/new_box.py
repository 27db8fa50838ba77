"""The box that a user gives to `predict`: a snapshot's file, or a table of particles."""

from collections.abc import Mapping
from dataclasses import fields, replace
from math import isclose
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ....specs.errors import InputError
from ....store.box import Box
from ....store.formats.snapshots.header import Units
from ....store.formats.snapshots.particles import SnapshotFile, open_snapshot
from ....store.snapshot import Snapshot, pieces
from ..coverage import Coverage

POSITIONS = ["x", "y", "z"]
VELOCITIES = ["vx", "vy", "vz"]
MAX_CHUNKS_IN_MEMORY = 4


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


def from_table(coverage: Coverage, particles: pd.DataFrame, params: Mapping[str, Any]) -> Snapshot:
    box = _box(coverage, len(particles), params)
    if missing := [name for name in ("id", *POSITIONS, *VELOCITIES) if name not in particles]:
        raise InputError(f"The particles lack the columns {', '.join(missing)}.")
    positions = particles[POSITIONS].to_numpy(float)
    velocities = particles[VELOCITIES].to_numpy(float)
    if not (np.isfinite(positions).all() and np.isfinite(velocities).all()):
        raise InputError("Some of the particles' positions or velocities are NaN or infinite.")
    if not particles["id"].is_unique:
        raise InputError("Some particles share an ID.")
    if np.any(abs(np.ptp(positions, axis=0) - box.size) > 3 * box.spacing):
        raise InputError(f"The particles span {np.ptp(positions):.4g}, and do not fill a box of {box.size:g} Mpc/h.")
    return Snapshot.from_rows(box, particles["id"].to_numpy(), positions, velocities)
