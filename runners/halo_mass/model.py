"""A network with all that it needs to read a box: its channels and their scales, its loss and its mass bins."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ...store.box import Box
from ...store.process_state import shared_by_threads, using_attribute
from ..numerics.background import growth_factor
from .coverage import Coverage
from .crops import SYMMETRIES, turn, turn_voxels
from .losses import Loss
from .networks import Network, WithImagePoisson
from .predictor import Prediction, Predictor
from .prior import class_of
from .recipe import Recipe, build

SYMMETRY_STEP = 19  # coprime with 48, so that the first few symmetries differ in both their axes and their signs


@dataclass(frozen=True)
class Design:
    """How a model reads a box."""

    recipe: Recipe
    components: list[int]  # of each channel: 1, or 3 for a vector
    scales: list[float]  # of each channel, in the training boxes

    @property
    def is_vector(self) -> list[bool]:
        return [count == 3 for count in self.components for _ in range(count)]

    def first_component(self, channel: str) -> int:
        """Where a channel starts in the network's input."""
        return sum(self.components[: self.recipe.image.channel_names.index(channel)])


def mean_square(channel: np.ndarray, size: int) -> float:
    """Of one channel (components, n, n, n); for a vector, of its change over a quarter image."""
    if len(channel) == 3:
        channel = channel - np.roll(channel, max(1, round(size / 4)), 1)
    return float(np.mean(channel**2))


def occupancy(chunks: Iterable[np.ndarray], voxels: int) -> np.ndarray:
    """The particles in each voxel, from the flat voxel index of each."""
    return np.asarray(sum(np.bincount(voxel_of, minlength=voxels**3) for voxel_of in chunks))


class FieldPredictor(Predictor):
    """A model that sees images. A particle gets the values of its voxel."""

    design: Design
    design_file = "design.json"

    def __init__(self, design: Design, coverage: Coverage) -> None:
        super().__init__(coverage)
        self.design = design

    def stack(self, channels: Sequence[np.ndarray]) -> np.ndarray:
        """One box's channels, each (components, n, n, n), as the network's scaled input (n, n, n, component)."""
        scaled = [channel / np.float32(scale) for channel, scale in zip(channels, self.design.scales, strict=True)]
        return np.stack([component for channel in scaled for component in channel], axis=-1, dtype=np.float32)

    def predict(self, field: np.ndarray, occupancy: np.ndarray, box: Box) -> Prediction:
        """`occupancy` counts the particles of interest in each voxel of a stacked field, and is flat."""
        raise NotImplementedError


class Model(FieldPredictor):
    def __init__(self, design: Design, coverage: Coverage) -> None:
        super().__init__(design, coverage)
        recipe = design.recipe
        assert recipe.loss
        self.loss: Loss = build(recipe.loss, coverage.bins, coverage.prior)

        def network(is_vector: list[bool]) -> Network:
            built = build(recipe.network, recipe.image.size, is_vector, self.loss.n_outputs)
            return built.to(memory_format=torch.channels_last_3d)

        solved = [channel.name for channel in recipe.image.channels if channel.is_solved_per_image]
        if solved:
            self.network: Network = WithImagePoisson(design.is_vector, design.first_component(solved[0]), network)
        else:
            self.network = network(design.is_vector)

    @torch.no_grad()
    def predict(self, field: np.ndarray, occupancy: np.ndarray, box: Box) -> Prediction:
        self.eval()
        voxels = np.flatnonzero(occupancy)
        log_mass, p_halo = np.zeros((2, len(occupancy)), np.float32)
        particles = np.zeros(self.coverage.bins.classes)
        done = 0
        with exact_convolutions():
            for outputs in self._outputs(field, voxels):
                these = voxels[done : done + len(outputs)]
                done += len(outputs)
                probabilities = self.loss.probabilities(outputs).cpu()
                log_mass[these] = self.loss.log_mass(outputs).cpu().numpy()
                p_halo[these] = 1 - probabilities[:, 0].numpy()
                particles += (torch.from_numpy(occupancy[these]).double() @ probabilities.double()).numpy()
        mass = particles * self.coverage.particle_mass_in(box)
        return Prediction(log_mass, p_halo, (mass * self.coverage.prior.halos_per_mass)[1:])

    def _outputs(self, field: np.ndarray, voxels: np.ndarray) -> Iterable[torch.Tensor]:
        count = self.design.recipe.symmetries
        if count == 1 or not len(voxels):
            return self.network.at_voxels(field, voxels)
        total = self.network.vector_mask.new_zeros(len(voxels), self.loss.n_outputs)
        for symmetry in (SYMMETRY_STEP * number % len(SYMMETRIES) for number in range(count)):
            moved = turn_voxels(voxels, len(field), symmetry)
            order = np.argsort(moved)
            outputs = self.network.at_voxels(turn(field, symmetry, self.design.is_vector), moved[order])
            total[torch.from_numpy(order).to(total.device)] += torch.cat(list(outputs))
        return (total / count).split(2**16)


class PressSchechter(FieldPredictor):
    """It learns nothing, so a halo holds just the particles that make up its mass."""

    def predict(self, field: np.ndarray, occupancy: np.ndarray, box: Box) -> Prediction:
        design = self.design
        bins = self.coverage.bins
        scale = design.scales[design.recipe.image.channel_names.index("density")]
        early, late = (growth_factor(1 / (1 + z), box.omega_m) for z in (box.redshift, self.coverage.final_redshift))
        linear = field[..., design.first_component("density")] * np.float32(scale * late / early)
        log_mass = build(design.recipe.network, linear, box, bins.edges[0]).ravel()
        halos = np.bincount(
            class_of(log_mass, bins), occupancy * box.matter_per_particle / 10.0**log_mass, bins.classes
        )
        return Prediction(
            log_mass.clip(bins.sample_low, bins.sample_high), (log_mass > 0).astype(np.float32), halos[1:]
        )


def new_model(design: Design, coverage: Coverage) -> FieldPredictor:
    return PressSchechter(design, coverage) if design.recipe.loss is None else Model(design, coverage)


@shared_by_threads
@contextmanager
def exact_convolutions() -> Iterator[None]:
    """The same numbers on every run, in full float32, whatever the process has told torch."""
    backends: Any = torch.backends
    cudnn = backends.cudnn
    mkldnn = backends.mkldnn
    with ExitStack() as undo:
        for name, value in {"enabled": True, "benchmark": False, "deterministic": True}.items():
            undo.enter_context(using_attribute(cudnn, name, value))
        # A precision that is not set follows the more general one, and reads as that. So the general ones come first,
        # and only one that then differs is set: putting any other back would stop it from following.
        for level in (backends, cudnn, cudnn.conv, backends.cuda.matmul, mkldnn.conv, mkldnn.matmul):
            if level.fp32_precision != "ieee":
                undo.enter_context(using_attribute(level, "fp32_precision", "ieee"))
        yield
