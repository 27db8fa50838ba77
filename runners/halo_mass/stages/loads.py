"""The check that the particle loads of users' boxes add little noise to the images."""

import json
from pathlib import Path

from pydantic import TypeAdapter

from ....store.snapshot import Snapshot
from ...pipeline.context import Context, Inputs, Params
from ..boxes.clean_band import Load, require_clean_band, require_right_speed, unchecked_in
from ..boxes.load_noise import measure_load_noise
from ..boxes.unchecked import unchecked_notes

LOAD: TypeAdapter[Load] = TypeAdapter(Load)


def measure(params: Params, inputs: Inputs, out: Path, context: Context) -> None:
    """One measurement serves every resolution."""
    (out / "load.json").write_bytes(LOAD.dump_json(measure_load_noise(Snapshot.load(inputs["seen"]))))


def judge(params: Params, inputs: Inputs, out: Path, context: Context) -> None:
    """The inputs are the folders of `measure`, by the label of their box."""
    loads = {label: LOAD.validate_json((inputs[label] / "load.json").read_bytes()) for label in params["boxes"]}
    require_right_speed(loads)
    require_clean_band(
        loads, params["resolution"], params["narrowest_box"], params["image_size"], params["least_image_size"]
    )
    gaps = {label: unchecked_in(load, params["resolution"], params["channels"]) for label, load in loads.items()}
    (out / "notes.json").write_text(json.dumps(unchecked_notes(gaps)))
