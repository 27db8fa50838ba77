"""What a running stage may ask of the pipeline."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

VALID_RANGE = "valid_range.txt"  # a fit may leave this file, for the model's card

Params = dict[str, Any]
Inputs = Mapping[str, Path]  # the folder of each input stage, and the path of each input file


@dataclass(frozen=True)
class Context:
    """What a stage gets beside its parameters and its output folder."""

    report: Callable[[int, Mapping[str, float]], None]  # the steps done, and any metrics at that step
    checkpoint: Path  # a folder that outlives a kill, and is deleted once the stage is stored
    device: str  # "cpu" unless the stage's cost asks for a GPU
