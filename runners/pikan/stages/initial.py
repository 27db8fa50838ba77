from pathlib import Path

from ....store.formats.sheet import read_sheet
from ...pipeline.context import Context, Inputs, Params
from ..universe import Background, State, zeldovich


def from_modes(params: Params, inputs: Inputs, out: Path, context: Context) -> None:
    zeldovich(params["modes"], Background(**params["background"]), params["tau"]).save(out)


def from_table(params: Params, inputs: Inputs, out: Path, context: Context) -> None:
    State(params["tau"], *read_sheet(inputs["table"], params["tau"])).save(out)
