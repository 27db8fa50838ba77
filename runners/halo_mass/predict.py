"""A trained model applied to a new box of initial conditions."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...specs.errors import InputError
from ...specs.units import MAX_VOXELS
from ...store.box import Box
from ...store.formats.snapshots.particles import SnapshotFile
from ...store.formats.table import is_table, read_numbers
from ...store.snapshot import IdIndex, Particles, Snapshot, pieces
from .boxes.clean_band import is_noisy, noise_in_words, speed_in_words, unchecked_in
from .boxes.load_noise import LoadNoise, WrongSpeed, measure_load_noise
from .boxes.new_box import POSITIONS, VELOCITIES, from_file, from_table
from .boxes.validity import unknown_in, unlike_box, unlike_fields
from .building import channel_field
from .channels import Grid
from .fourier import cell_index
from .model import Design, Predictor, load_model
from .recipe import Image
from .tables import hmf_table

TABLE_UNITS = {"id": ""} | dict.fromkeys(POSITIONS, "Mpc/h") | dict.fromkeys(VELOCITIES, "km/s")

Tables = dict[str, pd.DataFrame | Iterator[pd.DataFrame]]


def load(folder: Path) -> Callable[[pd.DataFrame | Path, Mapping[str, Any]], Tables]:
    return partial(predict, load_model(folder))


def predict(model: Predictor, particles: pd.DataFrame | Path, params: Mapping[str, Any]) -> Tables:
    """`particles` is a whole periodic box: id, x, y, z in comoving Mpc/h, and vx, vy, vz in peculiar km/s.

    Or it is a snapshot's path. Then its table comes in pieces, in order of ID.
    """
    if isinstance(particles, Path):
        source = from_file(particles, params)
    else:
        source = from_table(model.design, particles, params)
    box = source.box
    design = model.design
    grid = _grid(design.recipe.image, box)
    is_strict = not params.get("allow_extrapolation")
    if is_strict:
        _refuse(unlike_box(design, box))
    channels = [channel_field(channel.function, source, grid) for channel in design.recipe.image.channels]
    if is_strict:
        _check_particles(design, source, channels)
        _warn_of_unknowns(design, box, particles, params)
    ids, voxel_of = _voxels_in_id_order(source, grid.voxels)
    counts = occupancy((voxel_of[piece] for piece in pieces(len(ids))), grid.voxels)
    prediction = model.predict(model.stack(channels), counts, box)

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
    box = snapshot.box
    columns = [*snapshot.positions.T, *snapshot.velocities.T]
    table = pd.DataFrame({"id": snapshot.ids} | dict(zip(POSITIONS + VELOCITIES, columns, strict=True)))
    params = {"box_size": box.size, "redshift": box.redshift, "omega_m": box.omega_m, "h": box.h}
    return table, {name: float(value) for name, value in params.items() if value is not None}


def occupancy(chunks: Iterable[np.ndarray], voxels: int) -> np.ndarray:
    """The particles in each voxel, from the flat voxel index of each."""
    return np.asarray(sum(np.bincount(voxel_of, minlength=voxels**3) for voxel_of in chunks))


def _grid(image: Image, box: Box) -> Grid:
    grid = Grid(round(box.size / image.resolution), image.window)
    if grid.voxels < image.size:
        raise InputError(f"A box of {box.size:g} Mpc/h is narrower than the model's image.")
    if grid.voxels > MAX_VOXELS:
        raise InputError(
            f"A box of {box.size:g} Mpc/h has {grid.voxels:,} voxels a side, over the limit of {MAX_VOXELS}."
        )
    return grid


def _check_particles(design: Design, particles: Particles, channels: list[np.ndarray]) -> None:
    load = measure_load_noise(particles)
    resolution = design.recipe.image.resolution
    reasons = list(unlike_fields(design, channels))
    if isinstance(load, WrongSpeed):
        reasons.append(f"{speed_in_words(load)}, so its amplitude or units differ")
    if isinstance(load, LoadNoise) and is_noisy(load, resolution):
        reasons.append(noise_in_words(load, resolution))
    _refuse(reasons)
    for gap in unchecked_in(load, resolution, design.recipe.image.channel_names):
        logging.getLogger(__name__).warning("Not checked for this box: %s.", gap)


def _voxels_in_id_order(source: Snapshot | SnapshotFile, voxels: int) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(source, Snapshot):
        return source.ids, cell_index(source.positions, source.box.size, voxels)
    ids = source.sorted_ids()
    index = IdIndex(ids)
    voxel_of = np.empty(source.box.n_particles, np.int32)
    for piece, positions in zip(source.ids(), source.positions(), strict=True):
        voxel_of[index.rows(piece)] = cell_index(positions, source.box.size, voxels)
    return ids, voxel_of


def _warn_of_unknowns(design: Design, box: Box, particles: pd.DataFrame | Path, params: Mapping[str, Any]) -> None:
    """A prediction is tables alone, so this goes to the log, which by default is the terminal."""
    unknown = list(unknown_in(design, box))
    if isinstance(particles, pd.DataFrame) and "omega_m" not in params:
        unknown.append(f"omega_m, since it is not given, and is taken to be their {box.omega_m:.4g}")
    if unknown:
        name = particles if isinstance(particles, Path) else "this table"
        message = "Not checked for %s: whether it is like the training boxes in %s."
        logging.getLogger(__name__).warning(message, name, ", or in ".join(unknown))


def _refuse(reasons: Iterable[str]) -> None:
    if listed := "; ".join(reasons):
        raise InputError(
            f"This box is unlike the model's training boxes: {listed}. To go on, pass --allow-extrapolation."
        )
