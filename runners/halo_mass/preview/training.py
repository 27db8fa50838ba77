"""Fits the network of `preview_cnn` to crops of the initial lattice."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional

from ..boxes.labels import Region, Targets
from ..recipe import PREVIEW_BATCH_SIZE, crop_shape
from ..simulation.centres import periodic_centres
from ..training import Habits, Schedule, Step, optimise
from .features import EMPTY, Features, offsets_to
from .network import MARGIN, Outputs, PreviewNetwork

CROP_SIDE = 16
HABITS = Habits("adam", learning_rate=0.01, weight_decay=0.05)
SIZE_WEIGHT = 3.0  # of the squared error of log mass, beside the cross-entropy of membership
HALO_RADIUS = 0.15  # in spacings, of a halo of one particle; it grows as the cube root of the mass
WATCHED_CROPS = 8
SCALING_ROWS = 2**18


@dataclass(frozen=True)
class LabelledPreview:
    features: Features
    targets: Targets
    particle_mass: float
    region: Region  # where the particles that count lie

    @cached_property
    def centres(self) -> np.ndarray:
        """Where the members of each true halo lie in the preview. The last row is for particles in none."""
        features = self.features
        found = periodic_centres(features.positions, self.targets.halo, len(self.targets.halo_mass), features.size)
        return np.vstack([found, np.zeros((1, 3), np.float32)])

    def counts(self, rows: np.ndarray) -> np.ndarray:
        return (rows != EMPTY) & self.region.mask(self.targets.in_slab[rows])

    def truth(self, rows: np.ndarray, device: torch.device) -> Outputs:
        """What a perfect network would give, but for 0 or 1 in place of the logit."""
        halo = self.targets.halo[rows]
        log_size = np.where(halo >= 0, self.targets.log_mass[rows] - np.log10(self.particle_mass), 0)
        offset = offsets_to(self.centres[halo], self.features.positions[rows], self.features.size)
        columns = (halo >= 0, log_size, offset)
        return Outputs(*(torch.tensor(np.asarray(column), dtype=torch.float32, device=device) for column in columns))


class Crop(NamedTuple):
    box: LabelledPreview
    occupants: np.ndarray  # a cube, with its margins


def train(
    network: PreviewNetwork,
    boxes: Sequence[LabelledPreview],
    validation: Sequence[LabelledPreview],
    batch_size: int | None,
    schedule: Schedule,
) -> None:
    """Validation boxes give a curve to watch, and change nothing in the fit."""
    side, n_crops = crop_shape(batch_size or PREVIEW_BATCH_SIZE, CROP_SIDE)
    scalars = boxes[0].features.scalars
    network.scale_to(scalars[:: max(1, len(scalars) // SCALING_ROWS)])
    watched = _draw(validation, CROP_SIDE, WATCHED_CROPS, np.random.default_rng([schedule.seed, 0]))

    def step(rng: np.random.Generator) -> Step:
        outputs, truth = _outputs(network, _draw(boxes, side, n_crops, rng))
        return Step(_loss(outputs, truth), len(truth.membership), n_crops * side**3)

    @torch.no_grad()
    def validate() -> dict[str, float]:
        outputs, truth = _outputs(network, watched)
        misses = (outputs.log_size - truth.log_size)[truth.membership > 0]
        if not len(misses):
            return {}
        loss = _loss(outputs, truth).item() / len(truth.membership)
        return {"validation_loss": loss, "watched_mse": misses.square().mean().item()}

    optimise(network, step, validate, schedule, HABITS)


def _draw(boxes: Sequence[LabelledPreview], side: int, count: int, rng: np.random.Generator) -> list[Crop]:
    """Each under one of the 48 symmetries of the cube. The scalars have no direction, so only their places turn."""
    sizes = np.array([box.features.occupant.size for box in boxes])
    crops = []
    for number in rng.choice(len(boxes), count, p=sizes / sizes.sum()):
        occupant = boxes[number].features.occupant
        steps = np.arange(side + 2 * MARGIN)
        along = [(rng.integers(len(occupant)) + rng.choice([-1, 1]) * steps) % len(occupant) for _ in range(3)]
        crops.append(Crop(boxes[number], occupant[np.ix_(*along)].transpose(rng.permutation(3))))
    return crops


def _outputs(network: PreviewNetwork, crops: Sequence[Crop]) -> tuple[Outputs, Outputs]:
    """The network's and the true ones, of the particles that count."""
    device = network.mean.device
    context = network.context(torch.stack([network.encoded(crop.box.features, crop.occupants) for crop in crops]))
    inner = (slice(MARGIN, -MARGIN),) * 3
    outputs, truths = [], []
    for (box, occupants), of_cells in zip(crops, context.chunk(len(crops)), strict=True):
        rows = occupants[inner].ravel()
        kept = np.flatnonzero(box.counts(rows))
        outputs.append(network(box.features, rows[kept], of_cells.index_select(0, torch.from_numpy(kept).to(device))))
        truths.append(box.truth(rows[kept], device))
    return _joined(outputs), _joined(truths)


def _joined(parts: Sequence[Outputs]) -> Outputs:
    return Outputs(*map(torch.cat, zip(*parts, strict=True)))


def _loss(outputs: Outputs, truth: Outputs) -> torch.Tensor:
    """Summed over particles. The offset's error is in halo radii, and is not squared.

    So a particle between two halos is sent to the likelier one, and not half way, where it would join them.
    """
    membership = functional.binary_cross_entropy_with_logits(outputs.membership, truth.membership, reduction="sum")
    size_error = (outputs.log_size - truth.log_size).square()
    radius = HALO_RADIUS * 10 ** (truth.log_size / 3)
    offset_error = ((outputs.offset - truth.offset).square().sum(dim=1) / radius**2 + 0.01).sqrt()
    return membership + truth.membership @ (SIZE_WEIGHT * size_error + offset_error)
