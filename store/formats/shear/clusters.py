"""A sample of clusters: a table of names, centres and redshifts."""

from dataclasses import dataclass
from pathlib import Path

from ..table import read_table
from .roles import ALIASES


@dataclass(frozen=True)
class Cluster:
    name: str
    ra: float  # degrees
    dec: float  # degrees
    redshift: float


def read_clusters(path: Path) -> list[Cluster]:
    table = read_table(path, *ALIASES["ra"])
    ra, dec = table.position(table.require(*ALIASES["ra"]), table.require(*ALIASES["dec"]))
    names = table.texts(table.require("name", "cluster", "id"))
    redshifts = table.numbers(table.require("z", "redshift", "z_lambda", "z_cl"))
    return [Cluster(*row) for row in zip(names, ra.tolist(), dec.tolist(), redshifts.tolist(), strict=True)]
