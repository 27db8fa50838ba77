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
from ...store.formats.shear.catalogue import has_galaxies, open_table
from ...store.formats.shear.settings import parse_settings
from ...store.formats.table import choose_source, has_table, read_table
from ...store.formats.tables.columns import Question, Table, frame_table
from ..listing import some_of
from .clusters.weigher import Weigher
from .maps import SIGNIFICANT, checked_square_skies, peak_significance
from .model import Model
from .new_cluster import UNCHECKED, WEIGHING_PARAMS, Request, catalogue_tables, is_centred
from .new_input import settings_for
from .sky import Sky
from .tables import result_tables

INPUT = Path("The input")

Tables = dict[str, pd.DataFrame]


def load(folder: Path) -> Callable[[pd.DataFrame | Path, Mapping[str, Any]], Tables]:
    return partial(predict, Model.load(folder), weigher=Weigher.load(folder))


def predict(
    model: Model, galaxies: pd.DataFrame | Path, params: Mapping[str, Any], weigher: Weigher | None = None
) -> Tables:
    """`galaxies` is a table or its file, which is read and checked as a run's skies are.

    A column `sky` divides it into skies, and a column `halos` gives each one's number of halos.
    """
    name = Path(galaxies.name.removesuffix(".gz")).stem if isinstance(galaxies, Path) else "input"
    if isinstance(galaxies, pd.DataFrame) and galaxies.empty:
        raise InputError("There are no galaxies.")
    try:
        if model.catalogue is None:
            return _of_square_skies(model, galaxies, name, params)
        requests = _requests(model, weigher, galaxies, name, params)
        parts = [catalogue_tables(model, weigher, request) for request in requests]
    except Question as question:
        raise InputError(f"{question}\nA model takes each such line as a param: `NAME: VALUE` is NAME=VALUE.") from None
    names = dict.fromkeys(name for part in parts for name in part)
    return {name: pd.concat([part[name] for part in parts if name in part], ignore_index=True) for name in names}


def _of_square_skies(model: Model, galaxies: pd.DataFrame | Path, name: str, params: Mapping[str, Any]) -> Tables:
    lens_redshift = params.get("lens_redshift")
    source_redshift = params.get("source_redshift")
    if lens_redshift is not None or source_redshift is not None:
        if lens_redshift is None or source_redshift is None or not 0 < lens_redshift < source_redshift:
            raise InputError("Give both lens_redshift and source_redshift, with the sources beyond the lens.")
        geometry = replace(model.geometry, lens_redshift=lens_redshift, source_redshift=source_redshift)
        model = replace(model, geometry=geometry)
    given = parse_settings(params)
    if unusable := [param for param in params if param in (*given, *WEIGHING_PARAMS) and param != "units"]:
        raise InputError(f"The param {unusable[0]} is for shear catalogues, and this model knows skies in px.")
    table = read_table(galaxies, "e1") if isinstance(galaxies, Path) else frame_table(INPUT, galaxies)
    skies = [
        Sky.of(sky, galaxies_of(rows, given.get("units")), _halo_count(model, rows, params))
        for sky, rows in _by_sky(table, plain_sky(name)).items()
    ]
    findings = model.locate(checked_square_skies(skies, params.get("convention", "west_north")))
    empty = [finding.sky for finding in findings if not len(finding.places)]
    if unchecked := [sky.name for sky in empty if peak_significance(sky) <= SIGNIFICANT]:
        logging.getLogger(__name__).warning(UNCHECKED, some_of(unchecked))
    return result_tables(model, findings)


def _requests(
    model: Model, weigher: Weigher | None, galaxies: pd.DataFrame | Path, name: str, params: Mapping[str, Any]
) -> list[Request]:
    own = model.catalogue
    assert own
    given = parse_settings(params)
    used = own.used
    if "source_redshift" in params:
        used = {role: column for role, column in used.items() if role != "z"}
    convention = params.get("convention", own.options.convention)

    def request(sky: str, table: Table) -> Request:
        settings = settings_for(table, own.settings, used, given)
        return Request(sky, table, settings, convention, _halo_count(model, table, params), params)

    if isinstance(galaxies, pd.DataFrame):
        table = frame_table(INPUT, galaxies)
    else:
        opening = replace(own.settings, **given)
        if "table" not in given and not has_table(galaxies, opening.table):
            opening = replace(opening, table=None)
        if is_centred(weigher, params):
            outline = choose_source(galaxies, opening.label, lambda table: has_galaxies(table, opening)).outline
            if outline.find("sky") is None and outline.find("halos") is None:
                unread = request(name, outline)
                return [replace(unread, data=galaxies, settings=replace(unread.settings, table=opening.table))]
        table = open_table(galaxies, opening)
    return [request(sky, rows) for sky, rows in _by_sky(table, name).items()]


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
