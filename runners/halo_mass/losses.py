"""Losses, each with its way of reading a network's outputs as a mass and as probabilities of the mass bins."""

import math
from collections.abc import Iterable

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from .bins import MassBins
from .prior import Prior, class_of, in_sample

CALIBRATION_LEVELS = 32


class Loss(nn.Module):
    """Calling it on outputs (rows, n_outputs) and log masses (rows,) gives the sum of their losses."""

    n_outputs = 1

    def __init__(self, bins: MassBins, prior: Prior) -> None:
        super().__init__()
        self.bins = bins
        self.prior = prior

    def learns_from(self, log_mass: np.ndarray) -> np.ndarray:
        """Which labels count. NaN, a voxel with no label, never does."""
        raise NotImplementedError

    def log_mass(self, outputs: torch.Tensor) -> torch.Tensor:
        """The predicted log mass, given that the particle ends in a halo of the scored range."""
        raise NotImplementedError

    def probabilities(self, outputs: torch.Tensor) -> torch.Tensor:
        """(rows, classes)."""
        raise NotImplementedError

    def calibrate(self, examples: Iterable[tuple[torch.Tensor, np.ndarray]]) -> None:
        """Learns what else it needs from the trained network's outputs, and labels of all classes."""


class MassBinsLoss(Loss):
    log_prior: torch.Tensor
    class_log_mass: torch.Tensor

    def __init__(self, bins: MassBins, prior: Prior) -> None:
        super().__init__(bins, prior)
        self.n_outputs = bins.classes
        # Outputs are relative to the prior, so an untrained network predicts it.
        self.register_buffer("log_prior", torch.tensor(prior.probability).clamp(min=1e-12).log(), persistent=False)
        self.register_buffer("class_log_mass", torch.tensor(prior.log_mass), persistent=False)

    def learns_from(self, log_mass: np.ndarray) -> np.ndarray:
        return ~np.isnan(log_mass)

    def forward(self, outputs: torch.Tensor, log_mass: np.ndarray) -> torch.Tensor:
        classes = torch.from_numpy(class_of(log_mass, self.bins)).to(outputs.device)
        return functional.cross_entropy(outputs + self.log_prior, classes, reduction="sum")

    def log_mass(self, outputs: torch.Tensor) -> torch.Tensor:
        scored = self.bins.sample_classes
        # Transposed, since torch's softmax along rows shorter than 16 is ten times slower.
        return self.class_log_mass[scored] @ (outputs[:, scored] + self.log_prior[scored]).T.softmax(0)

    def probabilities(self, outputs: torch.Tensor) -> torch.Tensor:
        return (outputs + self.log_prior).softmax(1)


class PointLoss(Loss):
    """One output: the log mass, with the training range scaled to [−1, 1].

    It learns from scored particles only, so it cannot say whether a particle ends in a halo. A table of how often
    each class goes with each level of the output, counted on the training boxes, supplies that.
    """

    levels: torch.Tensor
    table: torch.Tensor

    def __init__(self, bins: MassBins, prior: Prior) -> None:
        super().__init__(bins, prior)
        self.centre = (prior.sample_max + prior.sample_min) / 2
        self.half_range = (prior.sample_max - prior.sample_min) / 2
        self.register_buffer("levels", torch.zeros(CALIBRATION_LEVELS - 1))
        self.register_buffer("table", torch.zeros(CALIBRATION_LEVELS, bins.classes))

    def scaled(self, outputs: torch.Tensor) -> torch.Tensor:
        return outputs[:, 0]

    def penalty(self, predicted: torch.Tensor, true: torch.Tensor) -> torch.Tensor:
        raise NotImplementedError

    def learns_from(self, log_mass: np.ndarray) -> np.ndarray:
        return in_sample(log_mass, self.bins)

    def forward(self, outputs: torch.Tensor, log_mass: np.ndarray) -> torch.Tensor:
        true = (torch.from_numpy(log_mass).to(outputs.device) - self.centre) / self.half_range
        return self.penalty(self.scaled(outputs), true).sum()

    def log_mass(self, outputs: torch.Tensor) -> torch.Tensor:
        return self.centre + self.half_range * self.scaled(outputs)

    def probabilities(self, outputs: torch.Tensor) -> torch.Tensor:
        return self.table[torch.bucketize(outputs[:, 0].contiguous(), self.levels)]

    def calibrate(self, examples: Iterable[tuple[torch.Tensor, np.ndarray]]) -> None:
        pairs = [(outputs[:, 0].cpu().numpy(), class_of(labels, self.bins)) for outputs, labels in examples]
        values, classes = (np.concatenate(column) for column in zip(*pairs, strict=True))
        levels = np.quantile(values, np.arange(1, CALIBRATION_LEVELS) / CALIBRATION_LEVELS).astype(np.float32)
        # The small start spreads a class that no example fell in evenly over the levels.
        counts = np.full((CALIBRATION_LEVELS, self.bins.classes), 1e-3)
        np.add.at(counts, (np.searchsorted(levels, values), classes), 1)
        # The examples give P(level | class). The prior is known better, from every particle.
        joint = counts / counts.sum(axis=0) * self.prior.probability
        self.levels.copy_(torch.from_numpy(levels))
        self.table.copy_(torch.from_numpy(joint / joint.sum(axis=1, keepdims=True)))


class MseLoss(PointLoss):
    def penalty(self, predicted: torch.Tensor, true: torch.Tensor) -> torch.Tensor:
        return (predicted - true) ** 2


class CauchyLoss(PointLoss):
    """The negative log of a Cauchy density truncated to [−1, 1]."""

    def __init__(self, bins: MassBins, prior: Prior, gamma: float) -> None:
        super().__init__(bins, prior)
        self.gamma = gamma

    def scaled(self, outputs: torch.Tensor) -> torch.Tensor:
        # Far outside the range this loss is flat, and a prediction there would never come back.
        return outputs[:, 0].tanh()

    def penalty(self, predicted: torch.Tensor, true: torch.Tensor) -> torch.Tensor:
        gamma = self.gamma
        inside = ((1 - predicted) / gamma).atan() - ((-1 - predicted) / gamma).atan()
        return math.log(gamma) + (((true - predicted) / gamma) ** 2).log1p() + inside.log()
