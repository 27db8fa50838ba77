"""A trained model applied to a new box of initial conditions."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd
import safetensors.torch
from pydantic import TypeAdapter

from ...specs.errors import InputError
from ...specs.units import MAX_VOXELS
from ...store.box import Box
from ...store.formats.snapshots.particles import SnapshotFile
from ...store.formats.table import is_table, read_numbers
from ...store.snapshot import Particles, Snapshot, pieces
from .boxes.clean_band import is_noisy, noise_in_words, speed_in_words, unchecked_in
from .boxes.load_noise import Corner, LoadNoise, WrongSpeed, measure_load_noise
from .boxes.new_box import POSITIONS, VELOCITIES, from_file, from_table
from .boxes.validity import unknown_in, unlike_box, unlike_fields
from .channels import Grid, channel_fields
from .coverage import Coverage
from .fields.passes import Observed, ahead
from .fields.sites import ListedSites, Rows, Sites, voxel_collector
from .model import Design, FieldPredictor, mean_square, new_model, occupancy
from .predictor import COVERAGE, WEIGHTS, Prediction, Predictor
from .preview.model import FLOW, FLOW_SPACINGS, PreviewDesign, PreviewModel, flow_strength, new_preview_model
from .preview.run import require_runnable, run_preview
from .recipe import LEAST_PREVIEW_SIDE, Image
from .tables.mass_function import hmf_table

TABLE_UNITS = {"id": ""} | dict.fromkeys(POSITIONS, "Mpc/h") | dict.fromkeys(VELOCITIES, "km/s")
CHECKED_SPACINGS = 32  # enough to show a gross fault, in a small share of a preview's time
MOST_DISAGREEMENT = 0.5

Tables = dict[str, pd.DataFrame | Iterator[pd.DataFrame]]
Saved = TypeVar("Saved")


class Predicted(NamedTuple):
    particles: Sites
    prediction: Prediction


def load(folder: Path) -> Callable[[pd.DataFrame | Path, Mapping[str, Any]], Tables]:
    return partial(predict, load_model(folder))


def load_model(folder: Path) -> Predictor:
    def read(kind: type[Saved], name: str) -> Saved:
        return TypeAdapter(kind).validate_json((folder / name).read_bytes())

    coverage = read(Coverage, COVERAGE)
    if (folder / PreviewModel.design_file).exists():
        model = new_preview_model(read(PreviewDesign, PreviewModel.design_file), coverage)
    else:
        model = new_model(read(Design, FieldPredictor.design_file), coverage)
    model.load_state_dict(safetensors.torch.load_file(folder / WEIGHTS))
    return model


def predict(model: Predictor, particles: pd.DataFrame | Path, params: Mapping[str, Any]) -> Tables:
    """`particles` is a whole periodic box: id, x, y, z in comoving Mpc/h, and vx, vy, vz in peculiar km/s.

    Or it is a snapshot's path. Then its table comes in pieces, in order of ID.
    """
    coverage = model.coverage
    if isinstance(particles, Path):
        source = from_file(particles, params)
        given_order = slice(None)
    else:
        sorted_table = from_table(coverage, particles, params)
        source = sorted_table.snapshot
        given_order = sorted_table.rows
    box = source.box
    is_strict = not params.get("allow_extrapolation")
    if isinstance(model, PreviewModel):
        located, prediction = _from_preview(model, source, is_strict)
    else:
        assert isinstance(model, FieldPredictor)
        located, prediction = _from_fields(model, source, is_strict)
    if is_strict:
        _warn_of_unknowns(coverage, box, particles, params)
    catalogue = prediction.catalogue

    def rows(which: Rows) -> pd.DataFrame:
        at = located.sites(which)
        columns = {"id": located.ids(which), "p_halo": prediction.p_halo[at], "log_mass": prediction.log_mass[at]}
        if catalogue:
            columns["halo"] = catalogue.halo_of[at]
        return pd.DataFrame(columns)

    if isinstance(particles, Path):
        table = ahead(map(rows, pieces(box.n_particles)))
    else:
        table = rows(given_order).set_axis(particles.index)
    hmf = hmf_table(coverage, box.size**3, box.n_particles * coverage.particle_mass_in(box), prediction.halo_counts)
    tables: Tables = {"particles": table, "hmf": hmf}
    return tables | {"halos": catalogue.table()} if catalogue else tables


def _from_fields(model: FieldPredictor, source: Snapshot | SnapshotFile, is_strict: bool) -> Predicted:
    image = model.design.recipe.image
    grid = _grid(image, source.box)
    if is_strict:
        _refuse(unlike_box(model.coverage, source.box))
    # The fields' pass over the particles also gathers what the check and the particles' table need.
    corner = Corner(source.box)
    observers = [corner.add] if is_strict else []
    voxels = voxel_collector(source, grid.voxels)
    observed = Observed(source, [*observers, voxels.add])
    channels = channel_fields([channel.function for channel in image.channels], observed, grid)
    observed.finish()
    if is_strict:
        _check_particles(model, corner, channels)
    located = voxels.in_id_order()
    counts = occupancy(map(located.sites, pieces(source.box.n_particles)), grid.voxels)
    field = model.stack(channels)
    del channels  # to leave room for the network
    return Predicted(located, model.predict(field, counts, source.box))


def _from_preview(model: PreviewModel, source: Snapshot | SnapshotFile, is_strict: bool) -> Predicted:
    box = source.box
    coverage = model.coverage
    recipe = model.design.recipe
    cells = recipe.mesh(box.n_particles)
    if is_strict:
        _refuse(unlike_box(coverage, box))
    else:
        cells = max(cells, LEAST_PREVIEW_SIDE)  # a small box, such as the logged example, under a coarse mesh
    require_runnable(box, coverage.final_redshift, cells)
    initial = source if isinstance(source, Snapshot) else source.read()
    if is_strict:
        _refuse(unlike_fields(coverage, {FLOW: flow_strength(initial)}))
        _check_velocities(initial)
    preview = run_preview(initial, coverage.final_redshift, cells, recipe.steps)
    located = ListedSites(initial.ids, np.arange(box.n_particles, dtype=np.int32))
    return Predicted(located, model.predict(initial, preview))


def read_input(path: Path, folder: Path) -> tuple[pd.DataFrame | Path, dict[str, Any]]:
    """A table with the columns that `predict` takes. A snapshot is left for it to read."""
    return read_numbers(path, units=TABLE_UNITS) if is_table(path) else (path, {})


def as_input(snapshot: Snapshot) -> tuple[pd.DataFrame, dict[str, Any]]:
    box = snapshot.box
    columns = [*snapshot.positions.T, *snapshot.velocities.T]
    table = pd.DataFrame({"id": snapshot.ids} | dict(zip(POSITIONS + VELOCITIES, columns, strict=True)))
    params = {"box_size": box.size, "redshift": box.redshift, "omega_m": box.omega_m, "h": box.h}
    return table, {name: float(value) for name, value in params.items() if value is not None}


def _grid(image: Image, box: Box) -> Grid:
    grid = Grid(round(box.size / image.resolution), image.window)
    if grid.voxels < image.size:
        raise InputError(f"A box of {box.size:g} Mpc/h is narrower than the model's image.")
    if grid.voxels > MAX_VOXELS:
        raise InputError(
            f"A box of {box.size:g} Mpc/h has {grid.voxels:,} voxels a side, over the limit of {MAX_VOXELS}."
        )
    return grid


def _check_particles(model: FieldPredictor, particles: Particles, channels: list[np.ndarray]) -> None:
    image = model.design.recipe.image
    load = measure_load_noise(particles)
    resolution = image.resolution
    scales = [mean_square(channel, image.size) ** 0.5 for channel in channels]
    reasons = list(unlike_fields(model.coverage, dict(zip(image.channel_names, scales, strict=True))))
    if isinstance(load, WrongSpeed):
        reasons.append(f"{speed_in_words(load)}, so its amplitude or units differ")
    if isinstance(load, LoadNoise) and is_noisy(load, resolution):
        reasons.append(noise_in_words(load, resolution))
    _refuse(reasons)
    for gap in unchecked_in(load, resolution, image.channel_names):
        logging.getLogger(__name__).warning("Not checked for this box: %s.", gap)


def _check_velocities(initial: Snapshot) -> None:
    """A preview follows any velocities. On scales above a glass's noise, they must suit the density."""
    load = measure_load_noise(initial, CHECKED_SPACINGS)
    if isinstance(load, WrongSpeed):
        _refuse([f"{speed_in_words(load)}, so its units or signs differ"])
    elif isinstance(load, LoadNoise):
        if load.share(FLOW_SPACINGS * initial.box.spacing) > MOST_DISAGREEMENT:
            _refuse(["its velocities are not those of its density, as if columns or rows were mixed up"])
    else:
        logging.getLogger(__name__).warning(
            "Not checked for this box: whether its velocities are right, since %s.", load
        )


def _warn_of_unknowns(coverage: Coverage, box: Box, particles: pd.DataFrame | Path, params: Mapping[str, Any]) -> None:
    """A prediction is tables alone, so this goes to the log, which by default is the terminal."""
    unknown = list(unknown_in(coverage, box))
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
