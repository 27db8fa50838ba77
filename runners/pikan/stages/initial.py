from pathlib import Path
from typing import TYPE_CHECKING

from ....store.formats.sheet import read_sheet
from ...pipeline.context import Context
from ..universe import Background, State, zeldovich

if TYPE_CHECKING:
    from ..arguments import StateFromModes, StateFromTable


def from_modes(arguments: "StateFromModes", out: Path, context: Context) -> None:
    zeldovich(arguments.modes, Background.of(arguments.background), arguments.tau).save(out)


def from_table(arguments: "StateFromTable[Path]", out: Path, context: Context) -> None:
    State(arguments.tau, *read_sheet(arguments.table, arguments.tau)).save(out)
