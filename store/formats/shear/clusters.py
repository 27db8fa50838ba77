"""A sample of clusters: a table of names, centres and redshifts."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from ....specs.errors import InputError
from ..table import read_table
from ..tables.columns import Table
from .roles import ALIASES

# Where a table has several of these, the first counts.
COLUMNS = {
    "name": ("name", "cluster", "cluster_name", "id", "cluster_id", "mem_match_id", "object", "target"),
    "ra": (*ALIASES["ra"], "ra_cl", "cluster_ra", "right_ascension"),
    "dec": (*ALIASES["dec"], "dec_cl", "cluster_dec", "declination"),
    "z": ("redshift", "z_cl", "z_cluster", "cluster_z", "z_lens", "z_lambda", "z"),
}
MAX_REDSHIFT = 5


@dataclass(frozen=True)
class Cluster:
    name: str
    ra: float  # degrees
    dec: float  # degrees
    redshift: float


def read_clusters(path: Path) -> list[Cluster]:
    table = read_table(path, *COLUMNS["ra"])
    columns = {role: table.find(*aliases) for role, aliases in COLUMNS.items()}
    if missing := [role for role, column in columns.items() if column is None]:
        raise InputError(
            f"{path} has no column that is plainly {' or '.join(missing)}. {table.contents}. "
            "A table of clusters needs a header with name, ra, dec and z."
        )
    name, ra, dec, z = (table.require(*aliases) for aliases in COLUMNS.values())
    names = _names(table, name)
    ras, decs = table.position(ra, dec)
    redshifts = table.numbers(z)
    is_bad = (redshifts <= 0) | (redshifts > MAX_REDSHIFT)
    table.refuse(is_bad, f"{table.name(z)} is no cluster's redshift, above 0 and at most {MAX_REDSHIFT},")
    return [Cluster(*row) for row in zip(names, ras.tolist(), decs.tolist(), redshifts.tolist(), strict=True)]


def _names(table: Table, column: int) -> list[str]:
    names = table.texts(column)
    is_empty = pd.isna(table.columns[column]).reshape(len(names), -1).any(axis=1) | (np.array(names) == "")
    table.refuse(is_empty, f"{table.name(column)} is empty")
    # Names become file names, and some systems ignore their case.
    folded = pd.Series([name.casefold() for name in names])
    if folded.duplicated().any():
        first = int(folded.duplicated().argmax())
        table.refuse((folded == folded[first]).to_numpy(), f"each cluster needs its own name, but {names[first]} is")
    return names
