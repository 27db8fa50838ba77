"""A trained model applied to a new box of initial conditions."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import fields, replace
from functools import partial
from math import isclose
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...specs.errors import InputError
from ...specs.units import MAX_VOXELS
from ...store.box import Box
from ...store.formats.snapshots.header import Units
from ...store.formats.snapshots.particles import SnapshotFile, open_snapshot
from ...store.formats.table import is_table, read_numbers
from ...store.snapshot import IdIndex, Particles, Snapshot, pieces
from .boxes.clean_band import is_noisy, noise_in_words, speed_in_words, unchecked_in
from .boxes.load_noise import LoadNoise, WrongSpeed, measure_load_noise
from .building import channel_field
from .channels import Grid
from .fourier import cell_index
from .model import Design, Prediction, Predictor, load_model
from .tables import hmf_table
from .validity import unknown_in, unlike_box, unlike_fields

POSITIONS, VELOCITIES = ["x", "y", "z"], ["vx", "vy", "vz"]
TABLE_UNITS = {"id": ""} | dict.fromkeys(POSITIONS, "Mpc/h") | dict.fromkeys(VELOCITIES, "km/s")

Tables = dict[str, pd.DataFrame | Iterator[pd.DataFrame]]


def load(folder: Path) -> Callable[[pd.DataFrame | Path, Mapping[str, Any]], Tables]:
    return partial(predict, load_model(folder))


def predict(model: Predictor, particles: pd.DataFrame | Path, params: Mapping[str, Any]) -> Tables:
    """`particles` is a whole periodic box: id, x, y, z in comoving Mpc/h, and vx, vy, vz in peculiar km/s.

    Or it is a snapshot's path. Then its table comes in pieces, in order of ID.
    """
    if isinstance(particles, Path):
        source = _file(particles, params)
    else:
        source = _snapshot(_box(model.design, len(particles), params), particles)
    box = source.box
    strict = not params.get("allow_extrapolation")
    prediction = _prediction(model, source, strict)
    if strict:
        _warn_of_unknowns(model.design, box, particles, params)
    ids, voxel_of = _voxels_in_id_order(source, round(len(prediction.log_mass) ** (1 / 3)))

    def rows(which: slice | np.ndarray) -> pd.DataFrame:
        voxels = voxel_of[which]
        return pd.DataFrame(
            {"id": ids[which], "p_halo": prediction.p_halo[voxels], "log_mass": prediction.log_mass[voxels]}
        )

    if isinstance(particles, Path):
        table = map(rows, pieces(len(ids)))
    else:
        table = rows(np.searchsorted(ids, particles["id"])).set_axis(particles.index)
    hmf = hmf_table(model.design, box.size**3, box.n_particles * box.particle_mass, prediction.halo_counts)
    return {"particles": table, "hmf": hmf}


def read_input(path: Path, folder: Path) -> tuple[pd.DataFrame | Path, dict[str, Any]]:
    """A table with the columns that `predict` takes. A snapshot is left for it to read."""
    return read_numbers(path, units=TABLE_UNITS) if is_table(path) else (path, {})


def as_input(snapshot: Snapshot) -> tuple[pd.DataFrame, dict[str, Any]]:
    box, columns = snapshot.box, [*snapshot.positions.T, *snapshot.velocities.T]
    table = pd.DataFrame({"id": snapshot.ids} | dict(zip(POSITIONS + VELOCITIES, columns, strict=True)))
    params = {"box_size": box.size, "redshift": box.redshift, "omega_m": box.omega_m, "h": box.h}
    return table, {name: float(value) for name, value in params.items() if value is not None}


def occupancy(chunks: Iterable[np.ndarray], voxels: int) -> np.ndarray:
    """The particles in each voxel, from the flat voxel index of each."""
    return np.asarray(sum(np.bincount(voxel_of, minlength=voxels**3) for voxel_of in chunks))


def _prediction(model: Predictor, particles: Particles, strict: bool) -> Prediction:
    design, box = model.design, particles.box
    grid = Grid(round(box.size / design.image["resolution"]), design.image["window"])
    if grid.voxels < design.image["size"]:
        raise InputError(f"A box of {box.size:g} Mpc/h is narrower than the model's image.")
    if grid.voxels > MAX_VOXELS:
        raise InputError(
            f"A box of {box.size:g} Mpc/h has {grid.voxels:,} voxels a side, over the limit of {MAX_VOXELS}."
        )
    _refuse(unlike_box(design, box), strict)
    channels = [channel_field(function, particles, grid) for function in design.image["functions"]]
    if strict:
        _check_particles(design, particles, channels)
    counts = occupancy(
        (cell_index(chunk.positions, box.size, grid.voxels) for chunk in particles.chunks()), grid.voxels
    )
    return model.predict(model.stack(channels), counts, box)


def _check_particles(design: Design, particles: Particles, channels: list[np.ndarray]) -> None:
    load, resolution = measure_load_noise(particles), design.image["resolution"]
    reasons = list(unlike_fields(design, channels))
    if isinstance(load, WrongSpeed):
        reasons.append(f"{speed_in_words(load)}, so its amplitude or units differ")
    if isinstance(load, LoadNoise) and is_noisy(load, resolution):
        reasons.append(noise_in_words(load, resolution))
    _refuse(reasons, strict=True)
    for gap in unchecked_in(load, resolution, design.image["channels"]):
        logging.getLogger(__name__).warning("Not checked for this box: %s.", gap)


def _voxels_in_id_order(source: Snapshot | SnapshotFile, voxels: int) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(source, Snapshot):
        return source.ids, cell_index(source.positions, source.box.size, voxels)
    index, voxel_of = IdIndex(ids := source.sorted_ids()), np.empty(source.box.n_particles, np.int32)
    for piece, positions in zip(source.ids(), source.positions(), strict=True):
        voxel_of[index.rows(piece)] = cell_index(positions, source.box.size, voxels)
    return ids, voxel_of


def _file(path: Path, params: Mapping[str, Any]) -> Snapshot | SnapshotFile:
    """A small one is sorted in memory, so that the order of its rows cannot change even the last digit."""
    given = Units(**{field.name: params.get(field.name) for field in fields(Units)})
    if not all(value is None or 1e-30 < value < 1e30 for value in vars(given).values()):
        raise InputError("Units, omega_m and h must be positive.")
    file = open_snapshot(path, given)
    for name, stated in (("box_size", file.box.size), ("redshift", file.box.redshift)):
        if not isclose(params.get(name, stated), stated, rel_tol=1e-3):
            raise InputError(f"{name} is given as {params[name]:g}, but {file.name} has {stated:g}.")
    return Snapshot(file.box, **dict(file.in_id_order())) if len(pieces(file.box.n_particles)) <= 4 else file


def _box(design: Design, n_particles: int, params: Mapping[str, Any]) -> Box:
    trained, varied = design.box, ["omega_m"] * (not isclose(*design.ranges["omega_m"], rel_tol=1e-3))
    if missing := [name for name in ("box_size", "redshift", *varied) if name not in params]:
        raise InputError(f"params must give {' and '.join(missing)}.")
    omega_m, h = params.get("omega_m", trained.omega_m), params.get("h")
    box = Box(params["box_size"], n_particles, 0, params["redshift"], omega_m, h)
    if not (n_particles and min(box.size, 1 + box.redshift, omega_m, params.get("h", 1)) > 0):
        raise InputError("There must be particles, and box_size, 1 + redshift, omega_m and h must be positive.")
    mass = trained.particle_mass * (box.spacing / trained.spacing) ** 3 * omega_m / trained.omega_m
    return replace(box, particle_mass=mass)


def _snapshot(box: Box, particles: pd.DataFrame) -> Snapshot:
    if missing := [name for name in ("id", *POSITIONS, *VELOCITIES) if name not in particles]:
        raise InputError(f"The particles lack the columns {', '.join(missing)}.")
    positions, velocities = particles[POSITIONS].to_numpy(float), particles[VELOCITIES].to_numpy(float)
    if not (np.isfinite(positions).all() and np.isfinite(velocities).all()):
        raise InputError("Some of the particles' positions or velocities are NaN or infinite.")
    if not particles["id"].is_unique:
        raise InputError("Some particles share an ID.")
    if np.any(abs(np.ptp(positions, axis=0) - box.size) > 3 * box.spacing):
        raise InputError(f"The particles span {np.ptp(positions):.4g}, and do not fill a box of {box.size:g} Mpc/h.")
    return Snapshot.from_rows(box, particles["id"].to_numpy(), positions, velocities)


def _warn_of_unknowns(design: Design, box: Box, particles: pd.DataFrame | Path, params: Mapping[str, Any]) -> None:
    """A prediction is tables alone, so this goes to the log, which by default is the terminal."""
    unknown = list(unknown_in(design, box))
    if isinstance(particles, pd.DataFrame) and "omega_m" not in params:
        unknown.append(f"omega_m, since it is not given, and is taken to be their {box.omega_m:.4g}")
    if unknown:
        name = particles if isinstance(particles, Path) else "this table"
        message = "Not checked for %s: whether it is like the training boxes in %s."
        logging.getLogger(__name__).warning(message, name, ", or in ".join(unknown))


def _refuse(reasons: Iterable[str], strict: bool) -> None:
    if strict and (listed := "; ".join(reasons)):
        raise InputError(
            f"This box is unlike the model's training boxes: {listed}. To go on, pass --allow-extrapolation."
        )
