"""What linear theory says of the boxes: their mass function, and their σ8."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ...numerics.background import growth_factor
from ...pipeline.context import Context
from ...pipeline.tables import save_tables
from ..simulation.amplitude import normalised, sigma_8_of
from ..simulation.theory import halo_densities, variance_table

if TYPE_CHECKING:
    from ..arguments import BoxCosmology, DescribeCosmology, Theory

SPLIT_NAMES = {"train": "training", "validation": "validation", "test": "test"}
HOW_TO_GIVE = "Snapshots do not state σ8: give it as `cosmology.sigma_8`, or as `sigma_8` beside each box's files."


def run(arguments: "Theory[Path]", out: Path, context: Context) -> None:
    k, unit_power = np.load(arguments.power / "power.npy")
    omega_m = arguments.omega_m
    redshift = arguments.redshift
    power = (
        normalised(k, unit_power, arguments.A_s, arguments.sigma_8) * growth_factor(1 / (1 + redshift), omega_m) ** 2
    )
    edges = np.array(arguments.edges)
    densities = halo_densities(k, power, omega_m, redshift, edges, arguments.mass_definition or "fof")
    if arguments.mass_definition is None:
        densities = densities.assign(theory=np.nan, extrapolated=False)
    save_tables(out, {"densities": densities, "variance": variance_table(k, power, omega_m)})


def describe(arguments: "DescribeCosmology[Path]", out: Path, context: Context) -> None:
    """The note that gives Ω_m and σ8. It is a stage, since σ8 follows from A_s only through the spectrum."""
    splits: dict[str, list[str]] = {}
    for split, boxes in arguments.boxes.items():
        splits.setdefault(_in_words(boxes), []).append(SPLIT_NAMES[split])
    if len(splits) == 1:
        note = f"{next(iter(splits))}."
    else:
        note = "; ".join(f"{words} in the {' and '.join(names)} boxes" for words, names in splits.items()) + "."
    notes = [note]
    if redshift := round(arguments.redshift, 2):
        notes.append(f"The halos are at z = {redshift:g}.")
    if any(box.sigma_8 is None and box.A_s is None for boxes in arguments.boxes.values() for box in boxes):
        notes.append(HOW_TO_GIVE)
    (out / "notes.json").write_text(json.dumps(notes))


def _in_words(boxes: "list[BoxCosmology[Path]]") -> str:
    matter = f"Ω_m = {_span([box.omega_m for box in boxes])}"
    known = [sigma_8 for box in boxes if (sigma_8 := _sigma_8(box))]
    if not known:
        return f"{matter} and σ8 is unknown"
    if len(known) < len(boxes):
        return f"{matter} and σ8 = {_span(known)}, where it is known"
    return f"{matter} and σ8 = {_span(known)}"


def _sigma_8(box: "BoxCosmology[Path]") -> float | None:
    if box.power is None:
        return box.sigma_8
    k, unit_power = np.load(box.power / "power.npy")
    return sigma_8_of(k, normalised(k, unit_power, box.A_s, box.sigma_8))


def _span(values: Sequence[float]) -> str:
    return " to ".join(dict.fromkeys(f"{value:.3g}" for value in (min(values), max(values))))
