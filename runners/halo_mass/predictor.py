"""What every model of this kind has, and what it predicts of a box."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from ..numerics.checkpoints import tensor_bytes
from .coverage import Coverage
from .preview.groups import Catalogue

COVERAGE = "coverage.json"
WEIGHTS = "weights.safetensors"


@dataclass(frozen=True)
class Prediction:
    """A *site* is a voxel, whose particles all get its values, or for a preview model a particle."""

    log_mass: np.ndarray  # for each site: given that a particle ends in a halo of the scored range
    p_halo: np.ndarray  # likewise: that it ends in any resolved halo
    halo_counts: np.ndarray  # for each mass bin, expected among these particles
    catalogue: Catalogue | None = None


class Predictor(nn.Module):
    design: Any  # a dataclass of all else about it but its weights
    design_file: str

    def __init__(self, coverage: Coverage) -> None:
        super().__init__()
        self.coverage = coverage

    def counts(self) -> dict[str, int]:
        return {"parameters": sum(weight.numel() for weight in self.parameters())}

    def save(self, folder: Path) -> None:
        for name, part in ((self.design_file, self.design), (COVERAGE, self.coverage)):
            (folder / name).write_text(json.dumps(asdict(part), indent=1), encoding="utf-8")
        (folder / WEIGHTS).write_bytes(tensor_bytes(self.state_dict()))
