"""What `inspect` says of a table of galaxies."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ...specs.errors import InputError
from ...store.formats.dark_worlds import galaxies_of
from ...store.formats.shear.catalogue import catalogue_of, open_table
from ...store.formats.shear.roles import ALIASES
from ...store.formats.shear.settings import Settings, parse_settings
from ...store.formats.tables.columns import Question, Table
from ..reporting.terminal import Facts


def shear_facts(file: Path, options: Mapping[str, str]) -> Facts:
    settings = Settings(**parse_settings(options))
    try:
        return _facts(open_table(file, settings), settings)
    except Question as question:
        raise InputError(
            f"{question}\ninspect takes each such line as an option: `NAME: VALUE` is --NAME 'VALUE'."
        ) from None


def _facts(table: Table, settings: Settings) -> Facts:
    facts: Facts = {"format": ("shear catalogue", ""), "n_galaxies": (len(table.places), "")}
    if not table.names and settings == Settings():
        facts["columns"] = (None, "(there is no header, so a spec must list them)")
        return facts | _ranges({f"column_{n + 1}": table.numbers(n, None) for n in range(len(table.columns))})
    if settings.columns is None and _is_square_sky(table):
        if settings != Settings(table=settings.table, units=settings.units):
            raise InputError(f"{table.path} is a Dark Worlds sky, which takes only --table and --units.")
        facts["format"] = ("Dark Worlds sky", "")
        return facts | _ranges(dict(zip(("x", "y", "e1", "e2"), galaxies_of(table, settings.units), strict=True)))
    names_redshifts = "z" in (settings.columns or ()) and "z" not in settings.ignore
    catalogue = catalogue_of(table, settings, needs_shear=False, needs_redshifts=names_redshifts)
    facts["n_galaxies"] = (len(catalogue.galaxies["ra"]), "")
    facts["n_rows"] = (catalogue.rows, "")
    if table.label:
        facts["table"] = (table.label, "")
    facts["columns"] = (catalogue.used, "")
    facts["unused"] = (catalogue.unused, "")
    if catalogue.shapes is None:
        facts["shapes"] = (None, "(not named as shear, so a spec must add `shapes`: shear, ellipticity or distortion)")
    else:
        facts["shapes"] = (catalogue.shapes, "")
        facts["calibration"] = (catalogue.calibration, "(shape over shear)")
    galaxies = catalogue.galaxies
    facts |= _ranges({name: values for name, values in galaxies.items() if name != "calibration"})
    if "z" in galaxies:
        facts["mean_z"] = (float(np.average(galaxies["z"], weights=galaxies["weight"])), "(weighted)")
    return facts


def _is_square_sky(table: Table) -> bool:
    has_ra = any(name.casefold() == "ra" for name in table.names) or table.find(*ALIASES["ra"]) is not None
    return not has_ra and table.find("x", "x_px", "x_arcsec", "x_arcmin") is not None


def _ranges(columns: Mapping[str, np.ndarray]) -> Facts:
    return {name: ([float(values.min()), float(values.max())], "") for name, values in columns.items()}
