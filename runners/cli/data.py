"""Commands on users' data files."""

from pathlib import Path
from typing import Annotated, Any

import typer

from ...specs.errors import InputError
from ..reporting.terminal import Facts, print_json
from ..text import printable
from .options import Json


def _unstated(meaning: str) -> Any:
    return typer.Option(min=1e-30, max=1e30, help=f"{meaning}, for a snapshot that does not state it.")


def _setting(meaning: str) -> Any:
    return typer.Option(help=f"For a shear catalogue, as in a spec: {meaning}.")


def inspect(
    file: Annotated[Path, typer.Argument(help="A snapshot, a halo catalogue, any part of one, or a shear catalogue.")],
    length_unit: Annotated[float | None, _unstated("Mpc/h in a stored length")] = None,
    mass_unit: Annotated[float | None, _unstated("Msun/h in a stored mass")] = None,
    velocity_unit: Annotated[float | None, _unstated("km/s in a stored velocity")] = None,
    omega_m: Annotated[float | None, _unstated("Ω_m")] = None,
    h: Annotated[float | None, _unstated("H0 over 100 km/s/Mpc")] = None,
    box_size: Annotated[float | None, _unstated("The box's side in Mpc/h")] = None,
    table: Annotated[str | None, _setting("a FITS extension, or a path in HDF5")] = None,
    columns: Annotated[list[str] | None, _setting("such as ra,dec,g1,g2 or g1=e1,g2=e2")] = None,
    units: Annotated[list[str] | None, _setting("such as ra=rad,dec=rad")] = None,
    shapes: Annotated[str | None, _setting("shear, ellipticity or distortion")] = None,
    response: Annotated[str | None, _setting("a number or a column")] = None,
    where: Annotated[list[str] | None, _setting("a condition such as 'flags == 0'. May be repeated")] = None,
    ignore: Annotated[list[str] | None, _setting("a column to leave unused. May be repeated")] = None,
    as_json: Json = False,
) -> None:
    """Say how dmreg reads a file. It may be a snapshot, a halo catalogue or a shear catalogue."""
    from ...store.formats.halos.opening import find_catalogue
    from ...store.formats.snapshots.header import Units
    from ...store.formats.table import is_table
    from .simulation_facts import halo_facts, snapshot_facts

    lists = {"columns": columns, "units": units, "where": where, "ignore": ignore}
    options = {name: ",".join(values) for name, values in lists.items() if values}
    options |= {name: text for name, text in {"table": table, "shapes": shapes, "response": response}.items() if text}
    catalogue = find_catalogue(file)
    if not catalogue and is_table(file):
        from .shear_facts import shear_facts

        facts = shear_facts(file, options)
    elif options and file.exists():
        raise InputError(f"--{next(iter(options))} is for a table of galaxies, and {file} is none.")
    elif catalogue:
        facts = halo_facts(catalogue)
    else:
        facts = snapshot_facts(file, Units(length_unit, mass_unit, velocity_unit, omega_m, h, box_size))
    _print_facts(facts, as_json)


def score(
    predictions: Annotated[Path, typer.Argument(help="A submission, or a run's table of halos.")],
    truth: Annotated[Path, typer.Argument(help="The true halos, as in Training_halos.csv.")],
    as_json: Json = False,
) -> None:
    """Compute the Dark Worlds metric. It scores predicted halo positions against the true ones."""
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
    _print_facts({name: (value, "px" if name == "F" else "") for name, value in scores.items()}, as_json)


def _print_facts(facts: Facts, as_json: bool) -> None:
    if as_json:
        print_json({name: value for name, (value, _) in facts.items()})
        return
    for name, (value, unit) in facts.items():
        shown = "" if value is None else format(value, ".6g" if isinstance(value, float) else "")
        typer.echo(printable(f"{name:15}{f'{shown} {unit}'.strip()}"))
