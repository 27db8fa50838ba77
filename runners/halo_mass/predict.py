"""A trained model applied to a new box of initial conditions."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...specs.errors import InputError
from ...store.box import Box
from ...store.formats.gadget import read_snapshot
from ...store.formats.table import is_table, read_numbers
from ...store.snapshot import Snapshot
from .channels import CHANNELS
from .model import Design, Model, channel_scale
from .tables import hmf_table
from .targets import cell_index

POSITIONS, VELOCITIES = ["x", "y", "z"], ["vx", "vy", "vz"]
TOLERANCE = 0.02  # of the redshift, particle spacing and cosmology
SCALE_TOLERANCE = 1.5  # a factor; boxes of one cosmology differ far less

Tables = dict[str, pd.DataFrame]


def load(folder: Path) -> Callable[[pd.DataFrame, Mapping[str, Any]], Tables]:
    return partial(predict, Model.load(folder))


def predict(model: Model, particles: pd.DataFrame, params: Mapping[str, Any]) -> Tables:
    """`particles` is a whole periodic box: id, x, y, z in comoving Mpc/h, and vx, vy, vz in peculiar km/s."""
    design = model.design
    box = _box(design.box, len(particles), params)
    snapshot = _snapshot(box, particles)
    voxels = round(box.size / design.image["resolution"])
    if voxels < design.image["size"]:
        raise InputError(f"A box of {box.size:g} Mpc/h is narrower than the model's image.")
    strict = not params.get("allow_extrapolation")
    _refuse(_unlike_training(design.box, box), strict)
    channels = [CHANNELS[name](snapshot, voxels) for name in design.image["channels"]]
    _refuse(_unlike_scales(design, channels), strict)
    prediction = model.predict(model.stack(channels), cell_index(snapshot.positions, box.size, voxels))
    by_id = pd.DataFrame({"id": snapshot.ids, "p_halo": prediction.p_halo, "log_mass": prediction.log_mass})
    # Counts are of particles like the training box's.
    weight = box.particle_mass / design.box.particle_mass
    return {
        "particles": by_id.iloc[np.searchsorted(snapshot.ids, particles["id"])].set_axis(particles.index),
        "hmf": hmf_table(design, box.size**3, round(box.n_particles * weight), prediction.halo_counts * weight),
    }


def read_input(path: Path, folder: Path) -> tuple[pd.DataFrame, dict[str, Any]]:
    """A snapshot, whose header gives the params, or a table with the columns that `predict` takes."""
    if is_table(path):
        return read_numbers(path)
    return as_input(read_snapshot(path))


def as_input(snapshot: Snapshot) -> tuple[pd.DataFrame, dict[str, Any]]:
    box, columns = snapshot.box, [*snapshot.positions.T, *snapshot.velocities.T]
    table = pd.DataFrame({"id": snapshot.ids} | dict(zip(POSITIONS + VELOCITIES, columns, strict=True)))
    return table, {"box_size": float(box.size), "redshift": float(box.redshift), "omega_m": box.omega_m, "h": box.h}


def valid_range(design: Design) -> str:
    box, bins = design.box, design.bins
    return (
        f"A periodic box at z = {box.redshift:g}, with Ω_m = {box.omega_m:.4g}, h = {box.h:.4g} and particles "
        f"{box.spacing:.4g} Mpc/h apart, each within {TOLERANCE:.0%}.\n"
        f"Its fields must vary within a factor of {SCALE_TOLERANCE} of the training boxes'.\n"
        f"log_mass holds for a particle that ends in a halo of {bins.sample_low:.2f} < log M < {bins.sample_high:.2f}."
    )


def _box(trained: Box, n_particles: int, params: Mapping[str, Any]) -> Box:
    if missing := [name for name in ("box_size", "redshift") if name not in params]:
        raise InputError(f"params must give {' and '.join(missing)}.")
    omega_m, h = params.get("omega_m", trained.omega_m), params.get("h", trained.h)
    box = Box(params["box_size"], n_particles, 0, params["redshift"], omega_m, h)
    if not (n_particles and min(box.size, 1 + box.redshift, omega_m, h) > 0):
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


def _unlike_training(trained: Box, box: Box) -> Iterator[str]:
    for name, expected, given in (
        ("1 + z", 1 + trained.redshift, 1 + box.redshift),
        ("the particle spacing in Mpc/h", trained.spacing, box.spacing),
        ("Ω_m", trained.omega_m, box.omega_m),
        ("h", trained.h, box.h),
    ):
        if abs(given / expected - 1) > TOLERANCE:
            yield f"{name} is {given:.4g}, not {expected:.4g}"


def _unlike_scales(design: Design, channels: list[np.ndarray]) -> Iterator[str]:
    for name, expected, channel in zip(design.image["channels"], design.scales, channels, strict=True):
        ratio = channel_scale([channel], design.image["size"]) / expected
        if not 1 / SCALE_TOLERANCE < ratio < SCALE_TOLERANCE:
            yield f"its {name} varies {ratio:.2g} times as much, so its amplitude or units differ"


def _refuse(reasons: Iterator[str], strict: bool) -> None:
    if strict and (listed := "; ".join(reasons)):
        raise InputError(
            f"This box is unlike the model's training boxes: {listed}. To go on, pass --allow-extrapolation."
        )
