from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch

from ...pipeline.context import VALID_RANGE, Context
from ..boxes.validity import valid_range
from ..crops import LabelledBox, voxel_labels
from ..model import Design, Model, Span, TrainingRanges, mean_square, new_model
from ..prior import Census, measure_prior
from ..training import train
from .boxes import Region, StoredBox

if TYPE_CHECKING:
    from ..arguments import Fit


def run(arguments: "Fit[Path]", out: Path, context: Context) -> None:
    boxes = [StoredBox.load(inputs) for inputs in arguments.train]
    validation = [StoredBox.load(inputs) for inputs in arguments.validation]
    region = Region.WHOLE_BOX if validation else Region.OUTSIDE_SLAB
    design = _design(arguments, boxes, region)
    torch.manual_seed(arguments.seed)
    model = new_model(design).to(context.device)
    if isinstance(model, Model):
        assert arguments.training
        rng = np.random.default_rng(arguments.seed)
        fields = [model.stack(box.channels) for box in boxes]
        learned = [_labelled(box, field, region, rng) for box, field in zip(boxes, fields, strict=True)]
        if validation:
            watched = [_labelled(box, model.stack(box.channels), Region.WHOLE_BOX, rng) for box in validation]
        else:
            watched = [_labelled(box, field, Region.SLAB, rng) for box, field in zip(boxes, fields, strict=True)]
        train(
            model,
            learned,
            watched,
            steps=arguments.training.steps,
            batch_size=arguments.training.batch_size,
            learning_rate=arguments.training.learning_rate,
            seed=arguments.seed,
            report=context.report,
            checkpoint=context.checkpoint / "training.safetensors",
        )
    model.save(out)
    (out / VALID_RANGE).write_text(valid_range(design), encoding="utf-8")


def _labelled(box: StoredBox, field: np.ndarray, region: Region, rng: np.random.Generator) -> LabelledBox:
    chunks = ((chunk.voxel, chunk.log_mass) for chunk in box.particles(region))
    return LabelledBox(field, voxel_labels(chunks, box.voxels, rng))


def _design(arguments: "Fit[Path]", boxes: list[StoredBox], region: Region) -> Design:
    size = arguments.recipe.image.size
    squares = np.array([[mean_square(channel, size) for channel in box.channels] for box in boxes])
    stated_h = [box.box.h for box in boxes if box.box.h]
    ranges = TrainingRanges(
        omega_m=Span.of([box.box.omega_m for box in boxes]),
        h=Span.of(stated_h) if stated_h else None,
        scales=[Span.of(scales.tolist()) for scales in squares.T**0.5],
    )
    return Design(
        arguments.recipe,
        components=[len(channel) for channel in boxes[0].channels],
        scales=[float(square**0.5) or 1.0 for square in squares.mean(axis=0)],
        bins=arguments.bins,
        prior=measure_prior([_census(box, region) for box in boxes], arguments.bins),
        box=boxes[0].box,
        ranges=ranges,
        final_redshift=arguments.final_redshift,
    )


def _census(box: StoredBox, region: Region) -> Census:
    halos = box.targets
    kept = region.holds(halos.halo_in_slab)
    return Census(np.log10(halos.halo_mass[kept]), halos.halo_members[kept], box.count(region), box.box.particle_mass)
