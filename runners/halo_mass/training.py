"""Fits a model with Muon or Adam, and resumes from a checkpoint with the numbers of an unbroken run."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from ..numerics import checkpoints, muon
from ..numerics.precision import has_fast_bfloat16
from .crops import Batch, Crops, CropShape, LabelledBox
from .model import Model, exact_convolutions
from .prior import in_sample
from .recipe import crop_shape

WARM_UP = 0.05  # of the steps; the learning rate then falls linearly to zero
CURVE_POINTS = 20
MAX_STEPS_PER_POINT = 50
VALIDATION_BATCHES = 2
CALIBRATION_BATCHES = 60
CHECKPOINT_SECONDS = 30.0


@dataclass
class Progress:
    """All that a checkpoint holds beside its tensors."""

    steps_done: int = 0
    summed_loss: float = 0.0  # this and `n_labels` are since the curve's last point
    n_labels: int = 0
    curve: list[tuple[int, dict[str, float]]] = field(default_factory=list)  # steps, and their metrics

    def add_point(self, validation: dict[str, float]) -> None:
        train_loss = self.summed_loss / self.n_labels if self.n_labels else math.nan
        self.curve.append((self.steps_done, {"train_loss": train_loss} | validation))
        self.summed_loss = 0.0
        self.n_labels = 0


@dataclass(frozen=True)
class Schedule:
    steps: int
    seed: int
    learning_rate: float | None = None  # at its peak; by default the network's own
    report: Callable[[int, Mapping[str, float]], None] = lambda step, metrics: None
    checkpoint: Path | None = None
    optimiser: str | None = None  # by default the network's own
    needs_float32: bool = False


@dataclass(frozen=True)
class Habits:
    """How a network trains, where the Schedule does not say."""

    optimiser: str
    learning_rate: float  # of Adam
    weight_decay: float = 0.01


class Step(NamedTuple):
    loss: torch.Tensor  # summed over the labels
    n_labels: int
    batch_size: int  # divides the loss. The number of labels would give a sparse crop's particles more weight


def train(
    model: Model,
    boxes: Sequence[LabelledBox],
    validation: Sequence[LabelledBox],
    batch_size: int | None,
    schedule: Schedule,
) -> None:
    """Validation boxes give a curve to watch, and change nothing in the fit."""
    network = model.network
    loss = model.loss
    voxels = batch_size or network.batch_size
    smallest_box = min(len(box.field) for box in boxes)
    per_side, n_crops = crop_shape(voxels, min(network.images_per_side, smallest_box // network.stride))
    shape = CropShape(network.size, network.stride, per_side)
    is_vector = model.design.is_vector

    crops = Crops(boxes, is_vector, shape, loss.learns_from)
    watched = _watched_batches(Crops(validation, is_vector, shape, loss.learns_from), n_crops, schedule.seed)

    device = network.vector_mask.device
    in_bfloat16 = network.tolerates_bfloat16 and not schedule.needs_float32 and has_fast_bfloat16(device)

    def step(rng: np.random.Generator) -> Step:
        with torch.autocast("cpu", torch.bfloat16, enabled=in_bfloat16):
            outputs, labels = _outputs(model, crops.draw(n_crops, rng), loss.learns_from)
        return Step(loss(outputs.float(), labels), len(labels), voxels)

    habits = Habits(network.optimiser, network.learning_rate)
    optimise(network, step, lambda: _validation_metrics(model, watched), schedule, habits)
    rng = np.random.default_rng([schedule.seed, schedule.steps + 1])
    with exact_convolutions():
        _calibrate(model, Crops(boxes, is_vector, shape, np.isfinite), n_crops, rng)


def optimise(
    network: nn.Module,
    take_step: Callable[[np.random.Generator], Step],
    validate: Callable[[], dict[str, float]],
    schedule: Schedule,
    habits: Habits,
) -> None:
    device = next(network.parameters()).device
    steps = schedule.steps
    checkpoint = schedule.checkpoint
    optimiser = _optimiser(network, schedule, habits)
    peak_rate = optimiser.defaults["lr"]
    progress = Progress()
    if checkpoint and checkpoint.exists():
        progress = _resume(checkpoint, network, optimiser)
    for point in progress.curve:
        schedule.report(*point)
    steps_per_point = min(math.ceil(steps / CURVE_POINTS), MAX_STEPS_PER_POINT)
    saved_at = time.monotonic()
    with exact_convolutions():
        for step in range(progress.steps_done + 1, steps + 1):
            # Each step has its own seeds, so arms see the same crops and a resumed run needs no saved state.
            rng = np.random.default_rng([schedule.seed, step])
            _seed(int(rng.integers(2**63)), device)
            network.train()
            batch = take_step(rng)
            progress.summed_loss += batch.loss.item()
            progress.n_labels += batch.n_labels
            if not math.isfinite(progress.summed_loss):
                raise FloatingPointError(f"the loss is not finite at step {step}: lower training.learning_rate")
            optimiser.param_groups[0]["lr"] = peak_rate * min(step / (WARM_UP * steps), 1 - (step - 1) / steps)
            optimiser.zero_grad()
            (batch.loss / batch.batch_size).backward()
            optimiser.step()
            progress.steps_done = step
            if step % steps_per_point == 0 or step == steps:
                progress.add_point(validate())
                schedule.report(*progress.curve[-1])
            if checkpoint and time.monotonic() - saved_at > CHECKPOINT_SECONDS:
                _save(checkpoint, network, optimiser, progress)
                saved_at = time.monotonic()


def _seed(seed: int, device: torch.device) -> None:
    """torch.manual_seed would also queue a seed, with a stack trace, for each kind of device that is not in use."""
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.manual_seed_all(seed)


def _optimiser(network: nn.Module, schedule: Schedule, habits: Habits) -> torch.optim.Optimizer:
    """At its peak learning rate."""
    decay = habits.weight_decay
    if (schedule.optimiser or habits.optimiser) == "muon":
        muon.shrink_random_kernels(network)
        return muon.Muon(network.parameters(), schedule.learning_rate or muon.LEARNING_RATE, decay, schedule.steps)
    rate = schedule.learning_rate or habits.learning_rate
    return torch.optim.AdamW(network.parameters(), rate, (0.9, 0.99), weight_decay=decay, fused=True)


def _outputs(model: Model, batch: Batch, wanted: Callable[[np.ndarray], np.ndarray]) -> tuple[torch.Tensor, np.ndarray]:
    """The network's outputs (rows, output) and the labels (rows,), where the label is wanted."""
    device = model.network.vector_mask.device
    kept = np.flatnonzero(wanted(batch.labels))
    outputs = model.network(torch.from_numpy(batch.crops).to(device)).flatten(0, 3)
    return outputs.index_select(0, torch.from_numpy(kept).to(device)), batch.labels.ravel()[kept]


def _watched_batches(held_out: Crops, n_crops: int, seed: int) -> list[Batch]:
    if not len(held_out.anchors):
        return []
    rng = np.random.default_rng([seed, 0])
    return [held_out.draw(n_crops, rng) for _ in range(VALIDATION_BATCHES)]


@torch.no_grad()
def _validation_metrics(model: Model, watched: list[Batch]) -> dict[str, float]:
    """`watched_mse` means the same under every loss, so a study can prune by it."""
    model.eval()
    loss = model.loss
    examples = [_outputs(model, batch, loss.learns_from) for batch in watched]
    count = sum(len(labels) for _, labels in examples)
    if not count:
        return {}
    misses = np.concatenate(
        [(loss.log_mass(outputs).cpu().numpy() - labels)[in_sample(labels, loss.bins)] for outputs, labels in examples]
    )
    return {
        "validation_loss": sum(loss(*example).item() for example in examples) / count,
        "watched_mse": float(np.mean(misses**2)) if len(misses) else math.nan,
    }


@torch.no_grad()
def _calibrate(model: Model, crops: Crops, n_crops: int, rng: np.random.Generator) -> None:
    model.eval()
    model.loss.calibrate(_outputs(model, crops.draw(n_crops, rng), np.isfinite) for _ in range(CALIBRATION_BATCHES))


def _save(path: Path, network: nn.Module, optimiser: torch.optim.Optimizer, progress: Progress) -> None:
    moments = {f"moments {number}": state for number, state in optimiser.state_dict()["state"].items()}
    checkpoints.save(path, asdict(progress), {"network": network.state_dict()} | moments)


def _resume(path: Path, network: nn.Module, optimiser: torch.optim.Optimizer) -> Progress:
    progress, parts = checkpoints.load(path)
    network.load_state_dict(parts["network"])
    for number, weight in enumerate(optimiser.param_groups[0]["params"]):
        # The fused optimiser needs each moment laid out in memory as its weight is.
        optimiser.state[weight] = {
            name: saved.to(weight.device) if name == "step" else torch.empty_like(weight).copy_(saved)
            for name, saved in parts.get(f"moments {number}", {}).items()
        }
    return Progress(**progress)
