"""Commands on users' data files."""

from pathlib import Path
from typing import Annotated, Any

import typer

from ...specs.errors import InputError
from ..text import printable
from .options import Json
from .printing import Facts, print_json


def _unstated(meaning: str) -> Any:
    return typer.Option(min=1e-30, max=1e30, help=f"{meaning}, for a snapshot that does not state it.")


def inspect(
    file: Annotated[Path, typer.Argument(help="A snapshot, a halo catalogue, any part of one, or a shear catalogue.")],
    length_unit: Annotated[float | None, _unstated("Mpc/h in a stored length")] = None,
    mass_unit: Annotated[float | None, _unstated("Msun/h in a stored mass")] = None,
    velocity_unit: Annotated[float | None, _unstated("km/s in a stored velocity")] = None,
    omega_m: Annotated[float | None, _unstated("Ω_m")] = None,
    h: Annotated[float | None, _unstated("H0 over 100 km/s/Mpc")] = None,
    as_json: Json = False,
) -> None:
    """Say how a snapshot, a halo catalogue or a shear catalogue is understood."""
    from ...store.formats.halos import find_catalogue
    from ...store.formats.header import Units
    from ...store.formats.table import is_table
    from .simulation_facts import halo_facts, snapshot_facts

    if catalogue := find_catalogue(file):
        facts = halo_facts(catalogue)
    elif is_table(file):
        facts = _shear_facts(file)
    else:
        facts = snapshot_facts(file, Units(length_unit, mass_unit, velocity_unit, omega_m, h))
    _print_facts(facts, as_json)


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
        shown = "" if value is None else format(value, ".6g" if isinstance(value, float) else "")
        typer.echo(printable(f"{name:15}{f'{shown} {unit}'.strip()}"))


def _shear_facts(file: Path) -> Facts:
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
