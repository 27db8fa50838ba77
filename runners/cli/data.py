"""Commands on users' data files."""

from pathlib import Path
from typing import Annotated, Any

import typer

from ...specs.errors import InputError
from .options import Json
from .printing import print_json

Facts = dict[str, tuple[Any, str]]  # a value and its unit


def inspect(
    file: Annotated[Path, typer.Argument(help="A snapshot, any part of a split one, or a shear catalogue.")],
    as_json: Json = False,
) -> None:
    """Say how a snapshot or a shear catalogue is understood."""
    from ...store.formats.table import is_table

    _print_facts(_catalogue_facts(file) if is_table(file) else _snapshot_facts(file), as_json)


def score(
    predictions: Annotated[Path, typer.Argument(help="A submission, or a run's table of halos.")],
    truth: Annotated[Path, typer.Argument(help="The true halos, as in Training_halos.csv.")],
    as_json: Json = False,
) -> None:
    """Score halo positions with the Dark Worlds metric."""
    from ...store.formats.dark_worlds import for_skies, read_predictions, read_truth
    from ..lensing import score as metric

    truths = {sky: true for sky, true in read_truth(truth).items() if len(true.halos)}
    if not truths:
        raise InputError(f"{truth} holds no halos.")
    predicted = for_skies(read_predictions(predictions), truths, predictions)
    for sky, true in truths.items():
        if len(predicted[sky]) < len(true.halos):
            raise InputError(f"{predictions} is missing a halo of {sky}, which has {len(true.halos)}.")
    scores = metric.score(metric.halo_rows(predicted, truths))
    _print_facts({name: (value, "px" * (name == "F")) for name, value in scores.items()}, as_json)


def _print_facts(facts: Facts, as_json: bool) -> None:
    if as_json:
        print_json({name: value for name, (value, _) in facts.items()})
        return
    for name, (value, unit) in facts.items():
        typer.echo(f"{name:15}{format(value, '.6g' if isinstance(value, float) else '')} {unit}".rstrip())


def _snapshot_facts(file: Path) -> Facts:
    import numpy as np

    from ...store.formats.gadget import read_snapshot
    from ...store.formats.gadget_header import read_layout

    layout, snapshot = read_layout(file), read_snapshot(file)
    box, velocity_rms = snapshot.box, float(np.sqrt(3 * np.square(snapshot.velocities).mean(dtype=float)))
    return {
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


def _catalogue_facts(file: Path) -> Facts:
    from ...store.formats.dark_worlds import galaxies_of
    from ...store.formats.shear import ALIASES, catalogue_of, column_numbers
    from ...store.formats.table import read_table

    table = read_table(file)
    facts: Facts = {"format": ("shear catalogue", ""), "n_galaxies": (len(table.places), "")}
    if table.find(*ALIASES["ra"]) is None and table.find("x") is not None:
        facts["format"] = ("Dark Worlds sky", "")
        columns = dict(zip(("x", "y", "e1", "e2"), galaxies_of(table), strict=True))
    elif table.names:
        columns = catalogue_of(table)
        facts["columns"] = ({role: table.names[at] for role, at in column_numbers(table, None).items()}, "")
    else:
        columns = {f"column_{number + 1}": table.numbers(number) for number in range(len(table.columns))}
        facts["columns"] = (None, "(there is no header, so a spec must list them)")
    return facts | {name: ([float(values.min()), float(values.max())], "") for name, values in columns.items()}
