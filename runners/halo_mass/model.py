"""A network with all that it needs to read a box: its channels and their scales, its loss and its mass bins."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import nn

from ...store.box import Box
from .bins import MassBins
from .losses import build_loss
from .networks import build_network
from .prior import Prior


@dataclass(frozen=True)
class Design:
    """Everything about a model but its weights."""

    model: dict[str, Any]  # this, `loss` and `image` are the spec's sections
    loss: dict[str, Any]
    image: dict[str, Any]
    components: list[int]  # of each channel: 1, or 3 for a vector
    scales: list[float]  # of each channel, in the training boxes
    bins: MassBins
    prior: Prior
    box: Box  # the first that it was trained on

    @property
    def is_vector(self) -> list[bool]:
        return [count == 3 for count in self.components for _ in range(count)]


@dataclass(frozen=True)
class Prediction:
    log_mass: np.ndarray  # for each particle, given that it ends in a halo of the scored range
    p_halo: np.ndarray  # for each particle: that it ends in any resolved halo
    halo_counts: np.ndarray  # for each mass bin, expected among these particles


def channel_scale(boxes: Sequence[np.ndarray], size: int) -> float:
    """The rms of one channel (components, n, n, n) over boxes; for a vector, of its change over a quarter image."""
    lag = max(1, round(size / 4))
    squares = [np.mean((field - np.roll(field, lag, 1) if len(field) == 3 else field) ** 2) for field in boxes]
    return float(np.sqrt(np.mean(squares))) or 1.0


class Model(nn.Module):
    def __init__(self, design: Design) -> None:
        super().__init__()
        self.design = design
        self.loss = build_loss(design.loss, design.bins, design.prior)
        self.network = build_network(design.model, design.image["size"], design.is_vector, self.loss.n_outputs)

    def stack(self, channels: Sequence[np.ndarray]) -> np.ndarray:
        """One box's channels, each (components, n, n, n), as the network's scaled input (n, n, n, component)."""
        scaled = [channel / np.float32(scale) for channel, scale in zip(channels, self.design.scales, strict=True)]
        return np.stack([component for channel in scaled for component in channel], axis=-1, dtype=np.float32)

    @torch.no_grad()
    def predict(self, field: np.ndarray, voxel_of: np.ndarray) -> Prediction:
        """For the particles in the voxels `voxel_of`, which are flat indices into a stacked field."""
        self.eval()
        occupancy = np.bincount(voxel_of, minlength=len(field) ** 3)
        voxels = np.flatnonzero(occupancy)
        log_mass, p_halo = np.zeros((2, len(occupancy)), np.float32)
        particles, done = np.zeros(self.design.bins.classes), 0
        with exact_convolutions():
            for outputs in self.network.at_voxels(field, voxels):
                these, done = voxels[done : done + len(outputs)], done + len(outputs)
                probabilities = self.loss.probabilities(outputs).cpu()
                log_mass[these] = self.loss.log_mass(outputs).cpu().numpy()
                p_halo[these] = 1 - probabilities[:, 0].numpy()
                particles += (torch.from_numpy(occupancy[these]).double() @ probabilities.double()).numpy()
        halo_counts = (particles * self.design.prior.halos_per_particle)[1:]
        return Prediction(log_mass[voxel_of], p_halo[voxel_of], halo_counts)

    def save(self, folder: Path) -> None:
        (folder / "design.json").write_text(json.dumps(asdict(self.design), indent=1))
        (folder / "weights.safetensors").write_bytes(tensor_bytes(self.state_dict()))

    @classmethod
    def load(cls, folder: Path) -> "Model":
        saved = json.loads((folder / "design.json").read_bytes())
        parts = {
            "bins": MassBins(**saved["bins"]),
            "prior": Prior(**saved["prior"]),
            "box": Box(**saved["box"]),
        }
        model = cls(Design(**saved | parts))
        model.load_state_dict(safetensors.torch.load_file(folder / "weights.safetensors"))
        return model


def tensor_bytes(tensors: dict[str, torch.Tensor], metadata: dict[str, str] | None = None) -> bytes:
    return safetensors.torch.save({name: value.cpu().contiguous() for name, value in tensors.items()}, metadata)


def exact_convolutions() -> Any:
    """On a GPU: the same numbers on every run, in full float32."""
    return torch.backends.cudnn.flags(enabled=True, benchmark=False, deterministic=True, allow_tf32=False)
