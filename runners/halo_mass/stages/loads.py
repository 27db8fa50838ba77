"""The check that the particle loads of users' boxes add little noise to the images."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import TypeAdapter

from ....store.snapshot import Snapshot
from ...pipeline.context import Context
from ..boxes.clean_band import Load, require_clean_band, require_right_speed, unchecked_in
from ..boxes.load_noise import Unmeasured, measure_load_noise
from ..boxes.unchecked import unchecked_notes

if TYPE_CHECKING:
    from ..arguments import JudgeLoads, JudgeSpeeds, MeasureLoad

LOAD: TypeAdapter[Load] = TypeAdapter(Load)


def measure(arguments: "MeasureLoad[Path]", out: Path, context: Context) -> None:
    """One measurement serves every resolution."""
    (out / "load.json").write_bytes(LOAD.dump_json(measure_load_noise(Snapshot.load(arguments.seen))))


def judge(arguments: "JudgeLoads[Path]", out: Path, context: Context) -> None:
    loads = _read(arguments.loads)
    require_right_speed(loads)
    require_clean_band(
        loads, arguments.resolution, arguments.narrowest_box, arguments.image_size, arguments.least_image_size
    )
    gaps = {label: unchecked_in(load, arguments.resolution, arguments.channels) for label, load in loads.items()}
    (out / "notes.json").write_text(json.dumps(unchecked_notes(gaps)))


def judge_speeds(arguments: "JudgeSpeeds[Path]", out: Path, context: Context) -> None:
    """A preview moves the very particles that the simulation did, so a glass's noise does it no harm."""
    loads = _read(arguments.loads)
    require_right_speed(loads)
    gaps = {
        label: [f"whether the velocities have the right unit, since {load}"]
        for label, load in loads.items()
        if isinstance(load, Unmeasured)
    }
    (out / "notes.json").write_text(json.dumps(unchecked_notes(gaps)))


def _read(folders: dict[str, Path]) -> dict[str, Load]:
    return {label: LOAD.validate_json((folder / "load.json").read_bytes()) for label, folder in folders.items()}
