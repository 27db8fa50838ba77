"""Fits a model with Adam, and resumes from a checkpoint with the numbers of an unbroken run."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
import torch

from ..numerics import checkpoints
from .crops import Crops, LabelledBox
from .model import Model, exact_convolutions
from .prior import in_sample

WARM_UP = 0.05  # of the steps; the learning rate then falls linearly to zero
CURVE_POINTS = 20
VALIDATION_BATCHES = 2
CALIBRATION_BATCHES = 60
CHECKPOINT_SECONDS = 30.0

# The steps done, the summed loss and labels since the curve's last point, and the curve.
Progress = tuple[int, float, int, list[tuple[int, dict[str, float]]]]
START: Progress = 0, 0.0, 0, []


def train(
    model: Model,
    boxes: Sequence[LabelledBox],
    validation: Sequence[LabelledBox],
    *,
    steps: int,
    seed: int,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    report: Callable[[int, Mapping[str, float]], None] = lambda step, metrics: None,
    checkpoint: Path | None = None,
) -> None:
    """Validation boxes give a curve to watch, and change nothing in the fit."""
    network, loss = model.network, model.loss
    peak_rate, batch_size = learning_rate or network.learning_rate, batch_size or network.batch_size
    smallest_box = min(len(box.field) for box in boxes)
    per_side = max(1, min(network.images_per_side, smallest_box // network.stride, int(batch_size ** (1 / 3) + 1e-9)))
    n_crops = round(batch_size / per_side**3)

    def crops_of(boxes: Sequence[LabelledBox], wanted: Callable[[np.ndarray], np.ndarray]) -> Crops:
        return Crops(boxes, model.design.is_vector, (network.size, network.stride, per_side), wanted)

    def outputs_of(
        batch: tuple[np.ndarray, np.ndarray], wanted: Callable[[np.ndarray], np.ndarray]
    ) -> tuple[torch.Tensor, np.ndarray]:
        device, (crops, labels) = network.vector_mask.device, batch
        kept = np.flatnonzero(wanted(labels))
        outputs = network(torch.from_numpy(crops).to(device)).flatten(0, 3)
        return outputs[torch.from_numpy(kept).to(device)], labels.ravel()[kept]

    @torch.no_grad()
    def validation_metrics() -> dict[str, float]:
        """`watched_mse` means the same under every loss, so a study can prune by it."""
        model.eval()
        examples = [outputs_of(batch, loss.learns_from) for batch in watched]
        if not (count := sum(len(labels) for _, labels in examples)):
            return {}
        misses = np.concatenate(
            [
                (loss.log_mass(outputs).cpu().numpy() - labels)[in_sample(labels, loss.bins)]
                for outputs, labels in examples
            ]
        )
        return {
            "validation_loss": sum(loss(*example).item() for example in examples) / count,
            "watched_mse": float(np.mean(misses**2)) if len(misses) else math.nan,
        }

    crops, held_out = crops_of(boxes, loss.learns_from), crops_of(validation, loss.learns_from)
    rng = np.random.default_rng([seed, 0])
    watched = [held_out.draw(n_crops, rng) for _ in range(VALIDATION_BATCHES if len(held_out.anchors) else 0)]
    optimiser = torch.optim.AdamW(network.parameters(), peak_rate, betas=(0.9, 0.99), fused=True)
    done, total, count, curve = _resume(checkpoint, model, optimiser) if checkpoint and checkpoint.exists() else START
    curve, saved_at = list(curve), time.monotonic()
    for point in curve:
        report(*point)
    with exact_convolutions():
        for step in range(done + 1, steps + 1):
            # Each step has its own seeds, so arms see the same crops and a resumed run needs no saved state.
            rng = np.random.default_rng([seed, step])
            torch.manual_seed(rng.integers(2**63))
            model.train()
            outputs, labels = outputs_of(crops.draw(n_crops, rng), loss.learns_from)
            batch_loss = loss(outputs, labels)
            total, count = total + batch_loss.item(), count + len(labels)
            if not math.isfinite(total):
                raise FloatingPointError(f"the loss is not finite at step {step}: lower training.learning_rate")
            optimiser.param_groups[0]["lr"] = peak_rate * min(step / (WARM_UP * steps), 1 - (step - 1) / steps)
            optimiser.zero_grad()
            # Not the mean over this batch's labels, which would give a sparse crop's particles more weight.
            (batch_loss / batch_size).backward()
            optimiser.step()
            if step % min(math.ceil(steps / CURVE_POINTS), 50) == 0 or step == steps:
                curve.append((step, {"train_loss": total / count if count else math.nan} | validation_metrics()))
                total, count = 0.0, 0
                report(*curve[-1])
            if checkpoint and time.monotonic() - saved_at > CHECKPOINT_SECONDS:
                _save(checkpoint, model, optimiser, (step, total, count, curve))
                saved_at = time.monotonic()
        model.eval()
        everywhere, rng = crops_of(boxes, np.isfinite), np.random.default_rng([seed, steps + 1])
        with torch.no_grad():
            loss.calibrate(outputs_of(everywhere.draw(n_crops, rng), np.isfinite) for _ in range(CALIBRATION_BATCHES))


def _save(path: Path, model: Model, optimiser: torch.optim.Optimizer, progress: Progress) -> None:
    moments = {f"adam {number}": state for number, state in optimiser.state_dict()["state"].items()}
    checkpoints.save(path, progress, {"model": model.state_dict()} | moments)


def _resume(path: Path, model: Model, optimiser: torch.optim.Optimizer) -> Progress:
    progress, parts = checkpoints.load(path)
    model.load_state_dict(parts["model"])
    for number, weight in enumerate(optimiser.param_groups[0]["params"]):
        # The fused optimiser needs each moment laid out in memory as its weight is.
        optimiser.state[weight] = {
            name: saved.to(weight.device) if name == "step" else torch.empty_like(weight).copy_(saved)
            for name, saved in parts.get(f"adam {number}", {}).items()
        }
    return progress
