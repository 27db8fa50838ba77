"""Commands on users' data files."""

from pathlib import Path
from typing import Annotated

import typer

from .options import Json
from .printing import print_json


def inspect(
    file: Annotated[Path, typer.Argument(help="A snapshot, or any part of a split one.")],
    as_json: Json = False,
) -> None:
    """Say how a snapshot is understood."""
    import numpy as np

    from ...store.formats.gadget import read_snapshot
    from ...store.formats.gadget_header import read_layout

    layout, snapshot = read_layout(file), read_snapshot(file)
    box, velocity_rms = snapshot.box, float(np.sqrt(3 * np.square(snapshot.velocities).mean(dtype=float)))
    facts = {
        "format": ("Gadget format 1", ""),
        "parts": (len(layout.parts), ""),
        "n_particles": (box.n_particles, "of dark matter"),
        "box_size": (box.size, f"Mpc/h (stored in {layout.length_unit})"),
        "redshift": (box.redshift, ""),
        "particle_mass": (box.particle_mass, "Msun/h"),
        "velocity_rms": (velocity_rms, "km/s, peculiar, in three dimensions"),
        "omega_m": (box.omega_m, ""),
        "h": (box.h, ""),
    }
    if as_json:
        print_json({name: value for name, (value, _) in facts.items()})
        return
    for name, (value, unit) in facts.items():
        typer.echo(f"{name:15}{format(value, '.6g' if isinstance(value, float) else '')} {unit}".rstrip())
