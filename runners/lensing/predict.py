"""A model applied to new galaxies."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...specs.errors import InputError
from ...store.formats.dark_worlds import MAX_HALOS, galaxies_of, plain_sky
from ...store.formats.shear import catalogue_of
from ...store.formats.table import frame_table, read_table
from .maps import checked_sky
from .model import Model
from .sky import Sky
from .tables import result_tables

Tables = dict[str, pd.DataFrame]


def load(folder: Path) -> Callable[[pd.DataFrame, Mapping[str, Any]], Tables]:
    return partial(predict, Model.load(folder))


def predict(model: Model, galaxies: pd.DataFrame, params: Mapping[str, Any]) -> Tables:
    """`galaxies` has x, y, e1 and e2, or for a model of real catalogues ra, dec, g1, g2 and perhaps weight.

    A column `sky` divides it into skies, and a column `halos` gives each one's number of halos.
    """
    redshifts = {"redshift": params.get("lens_redshift"), "source_redshift": params.get("source_redshift")}
    if any(value is not None for value in redshifts.values()):
        if not 0 < (redshifts["redshift"] or 0) < (redshifts["source_redshift"] or 0):
            raise InputError("Give both lens_redshift and source_redshift, with the sources beyond the lens.")
        model = replace(model, lens=model.lens | redshifts)
    groups = galaxies.groupby("sky", sort=False, dropna=False) if "sky" in galaxies else [("input", galaxies)]
    skies = [_sky(model, str(name), rows, params) for name, rows in groups]
    if not skies or not len(galaxies):
        raise InputError("There are no galaxies.")
    # A redshift belongs to one cluster, so another cluster's masses need its own.
    if (
        model.catalogue
        and not redshifts["redshift"]
        and any(sky.fingerprint != model.catalogue["sky"] for sky in skies)
    ):
        model = replace(model, hides_masses=True)
    return result_tables(model, model.locate(skies))


def _sky(model: Model, name: str, rows: pd.DataFrame, params: Mapping[str, Any]) -> Sky:
    table, usual = frame_table(Path(name), rows), model.catalogue and model.catalogue["halos"]
    halos = params.get("halos", rows["halos"].iloc[0] if "halos" in rows else usual)
    if halos is None and "chains" not in model.method:
        raise InputError(f"{model.method['type']} cannot choose the number of halos. Give the param halos.")
    if halos not in (None, *range(MAX_HALOS + 1)):
        raise InputError(f"halos is {halos}, and must be 0 to {MAX_HALOS}.")
    halos = None if halos is None else int(halos)
    if model.catalogue is None:
        return Sky.of(name, galaxies_of(table), halos)
    return checked_sky(name, catalogue_of(table), params.get("convention", model.catalogue["convention"]), halos)


def read_input(path: Path, folder: Path) -> tuple[pd.DataFrame, dict[str, Any]]:
    """A file is read as the model's own was."""
    catalogue, table = Model.load(folder).catalogue, read_table(path)
    if catalogue is None:
        frame = pd.DataFrame(np.transpose(galaxies_of(table)), columns=["x", "y", "e1", "e2"])
    else:
        frame = pd.DataFrame(catalogue_of(table, catalogue["columns"]))
    column = table.find("sky")
    frame["sky"] = table.texts(column) if column is not None else path.stem if catalogue else plain_sky(path.stem)
    column = table.find("halos")
    return frame if column is None else frame.assign(halos=table.numbers(column)), {}
