"""Fits a model that sees images. What every fit does before and after its training is here too."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch

from ....store.box import Box
from ...pipeline.context import VALID_RANGE, Context
from ..boxes.labels import Region
from ..boxes.validity import valid_range
from ..coverage import CountErrors, Coverage, Span, TrainingRanges
from ..crops import LabelledBox, voxel_labels
from ..model import Design, Model, mean_square, new_model
from ..predictor import Predictor
from ..prior import Census, measure_prior
from ..tables.mass_function import measure_count_errors
from ..training import Schedule, train
from .boxes import PredictedBox, StoredBox
from .scoring import VALIDATION, Scores

if TYPE_CHECKING:
    from ....specs.halo_mass import Training
    from ..arguments import Fit, FitData


@dataclass(frozen=True)
class Split:
    boxes: list[StoredBox]
    region: Region

    @classmethod
    def load(cls, data: "FitData[Path]") -> tuple["Split", "Split"]:
        """What a model learns from, and what is held out."""
        boxes = [StoredBox(inputs) for inputs in data.train]
        if not data.validation:
            return cls(boxes, Region.OUTSIDE_SLAB), cls(boxes, Region.SLAB)
        return cls(boxes, Region.WHOLE_BOX), cls([StoredBox(inputs) for inputs in data.validation], Region.WHOLE_BOX)


def run(arguments: "Fit[Path]", out: Path, context: Context) -> None:
    learned, held_out = Split.load(arguments.data)
    image = arguments.recipe.image
    squares = np.array([[mean_square(channel, image.size) for channel in box.channels] for box in learned.boxes])
    design = Design(
        arguments.recipe,
        components=[len(channel) for channel in learned.boxes[0].channels],
        scales=[float(square**0.5) or 1.0 for square in squares.mean(axis=0)],
    )
    spans = {name: Span.of(scales.tolist()) for name, scales in zip(image.channel_names, squares.T**0.5, strict=True)}
    torch.manual_seed(arguments.seed)
    model = new_model(design, coverage_of(arguments.data, learned, spans)).to(context.device)
    if isinstance(model, Model):
        assert arguments.training
        schedule = schedule_of(arguments.training, arguments.seed, context)
        train(model, *_labelled(model, learned, held_out, arguments.seed), arguments.training.batch_size, schedule)
    finish(model, held_out, out)


def coverage_of(data: "FitData[Path]", learned: Split, scales: dict[str, Span]) -> Coverage:
    """Its errors are Poisson's, until `finish` has measured them."""
    boxes = [stored.box for stored in learned.boxes]
    stated_h = [box.h for box in boxes if box.h]
    censuses = [_census(stored, learned.region, boxes[0]) for stored in learned.boxes]
    return Coverage(
        data.bins,
        measure_prior(censuses, data.bins),
        boxes[0],
        TrainingRanges(Span.of([box.omega_m for box in boxes]), Span.of(stated_h) if stated_h else None, scales),
        learned_mass=sum(census.n_particles * census.particle_mass for census in censuses),
        heaviest_trained=max(float(census.log_mass.max(initial=0)) for census in censuses),
        count_errors=CountErrors([1.0] * len(data.bins.centres), 0),
        final_redshift=data.final_redshift,
        least_resolved=data.least_resolved,
    )


def schedule_of(training: "Training", seed: int, context: Context) -> Schedule:
    checkpoint = context.checkpoint / "training.safetensors"
    return Schedule(
        training.steps,
        seed,
        training.learning_rate,
        context.report,
        checkpoint,
        training.optimiser,
        needs_float32=training.precision == "float32",
    )


def finish(model: Predictor, held_out: Split, out: Path) -> None:
    """Scores it on the held-out boxes, measures the errors of its counts there, and saves it."""
    scores = Scores(model.coverage, held_out.region)
    for place, box in enumerate(held_out.boxes):
        scores.add(PredictedBox.of(model, box, held_out.region, place))
    scores.sums(model.counts()).save(out / VALIDATION)
    model.coverage = replace(model.coverage, count_errors=measure_count_errors(model.coverage, scores.counts))
    model.save(out)
    (out / VALID_RANGE).write_text(valid_range(model.coverage), encoding="utf-8")


def _labelled(model: Model, learned: Split, held_out: Split, seed: int) -> tuple[list[LabelledBox], list[LabelledBox]]:
    rng = np.random.default_rng(seed)

    def labelled(split: Split, fields: list[np.ndarray]) -> list[LabelledBox]:
        return [
            LabelledBox(field, voxel_labels((chunk[:2] for chunk in box.particles(split.region)), box.voxels, rng))
            for box, field in zip(split.boxes, fields, strict=True)
        ]

    fields = [model.stack(box.channels) for box in learned.boxes]
    if held_out.region is Region.SLAB:
        return labelled(learned, fields), labelled(held_out, fields)
    return labelled(learned, fields), labelled(held_out, [model.stack(box.channels) for box in held_out.boxes])


def _census(box: StoredBox, region: Region, first: Box) -> Census:
    halos = box.targets
    kept = region.holds(halos.halo_in_slab)
    particle_mass = box.box.particle_mass_like(first)
    return Census(np.log10(halos.halo_mass[kept]), halos.halo_members[kept], box.count(region), particle_mass)
