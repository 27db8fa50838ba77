"""A model applied to new galaxies."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...specs.errors import InputError
from ...specs.units import MAX_HALOS
from ...store.formats.dark_worlds import galaxies_of, plain_sky
from ...store.formats.shear.catalogue import catalogue_of, open_table
from ...store.formats.shear.settings import parse_settings
from ...store.formats.table import has_table, read_table
from ...store.formats.tables.columns import Question, Table, frame_table
from ..listing import some_of
from .maps import SIGNIFICANT, checked_sky, checked_square_skies, peak_significance
from .model import Model
from .new_input import settings_for
from .sky import Sky
from .tables import result_tables

Tables = dict[str, pd.DataFrame]


def load(folder: Path) -> Callable[[pd.DataFrame | Path, Mapping[str, Any]], Tables]:
    return partial(predict, Model.load(folder))


def predict(model: Model, galaxies: pd.DataFrame | Path, params: Mapping[str, Any]) -> Tables:
    """`galaxies` is a table or its file, which is read and checked as a run's skies are.

    A column `sky` divides it into skies, and a column `halos` gives each one's number of halos.
    """
    lens_redshift = params.get("lens_redshift")
    source_redshift = params.get("source_redshift")
    has_redshifts = lens_redshift is not None or source_redshift is not None
    if has_redshifts:
        if lens_redshift is None or source_redshift is None or not 0 < lens_redshift < source_redshift:
            raise InputError("Give both lens_redshift and source_redshift, with the sources beyond the lens.")
        geometry = replace(model.geometry, lens_redshift=lens_redshift, source_redshift=source_redshift)
        model = replace(model, geometry=geometry, hides_masses=False)
    try:
        skies = _skies(model, galaxies, params)
    except Question as question:
        raise InputError(f"{question}\nA model takes each such line as a param: `NAME: VALUE` is NAME=VALUE.") from None
    # A redshift belongs to one cluster, so another cluster's masses need its own.
    if model.catalogue and not has_redshifts and any(sky.fingerprint != model.catalogue.fingerprint for sky in skies):
        model = replace(model, hides_masses=True)
    findings = model.locate(skies)
    empty = [finding.sky for finding in findings if not len(finding.places)]
    if unchecked := [sky.name for sky in empty if peak_significance(sky) <= SIGNIFICANT]:
        message = "Not checked for %s: the sign convention, which only a detection can show."
        logging.getLogger(__name__).warning(message, some_of(unchecked))
    return result_tables(model, findings)


def _skies(model: Model, galaxies: pd.DataFrame | Path, params: Mapping[str, Any]) -> list[Sky]:
    given = parse_settings(params)
    name = Path(galaxies.name.removesuffix(".gz")).stem if isinstance(galaxies, Path) else "input"
    table = _table(model, galaxies, given)
    if model.catalogue is None:
        if unusable := [setting for setting in given if setting != "units"]:
            raise InputError(f"The param {unusable[0]} is for shear catalogues, and this model knows skies in px.")
        skies = [
            Sky.of(sky, galaxies_of(rows, given.get("units")), _halo_count(model, rows, params))
            for sky, rows in _by_sky(table, plain_sky(name)).items()
        ]
        return checked_square_skies(skies, params.get("convention", "west_north"))
    settings = settings_for(table, model.catalogue.settings, model.catalogue.used, given)
    convention = params.get("convention", model.catalogue.options.convention)
    skies = []
    for sky, rows in _by_sky(table, name).items():
        catalogue = catalogue_of(rows, settings)
        if catalogue.unused or len(catalogue.galaxies["ra"]) < catalogue.rows or catalogue.calibration != 1:
            logging.getLogger(__name__).warning("%s: %s", sky, catalogue.summary)
        skies.append(checked_sky(sky, catalogue.galaxies, convention, _halo_count(model, rows, params)))
    return skies


def _table(model: Model, galaxies: pd.DataFrame | Path, given: Mapping[str, Any]) -> Table:
    if isinstance(galaxies, pd.DataFrame):
        if galaxies.empty:
            raise InputError("There are no galaxies.")
        return frame_table(Path("The input"), galaxies)
    if model.catalogue is None:
        return read_table(galaxies, "e1")
    settings = replace(model.catalogue.settings, **given)
    if "table" not in given and not has_table(galaxies, settings.table):
        settings = replace(settings, table=None)
    return open_table(galaxies, settings)


def _by_sky(table: Table, default_name: str) -> dict[str, Table]:
    column = table.find("sky")
    if column is None:
        return {default_name: table}
    names = np.array(table.texts(column))
    return {str(name): table.rows(names == name) for name in pd.unique(names)}


def _halo_count(model: Model, table: Table, params: Mapping[str, Any]) -> int | None:
    halos = model.catalogue.options.halos if model.catalogue else None
    if (column := table.find("halos")) is not None:
        halos = table.values(column)[0]
    halos = params.get("halos", halos)
    if halos is None and not model.has_posterior:
        raise InputError(f"{model.method.type} cannot choose the number of halos. Give the param halos.")
    if halos not in (None, *range(MAX_HALOS + 1)):
        raise InputError(f"halos is {halos}, and must be 0 to {MAX_HALOS}.")
    return None if halos is None else int(halos)


def read_input(path: Path, folder: Path) -> tuple[Path, dict[str, Any]]:
    """The file is left for `predict` to read, since the params say how."""
    return path, {}
