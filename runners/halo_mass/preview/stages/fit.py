from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch

from ....pipeline.context import Context
from ...boxes.labels import Region
from ...coverage import Span
from ...stages.boxes import StoredBox
from ...stages.fit import Split, coverage_of, finish, schedule_of
from ..calibration import Lesson, calibrate
from ..model import FLOW, Odds, PreviewCnn, PreviewDesign, PreviewFof, flow_strength, new_preview_model
from ..training import LabelledPreview, train

if TYPE_CHECKING:
    from ...arguments import FitPreview


def run(arguments: "FitPreview[Path]", out: Path, context: Context) -> None:
    learned, held_out = Split.load(arguments.data)
    scales = {FLOW: Span.of([flow_strength(box.seen) for box in learned.boxes])}
    torch.manual_seed(arguments.seed)
    model = new_preview_model(PreviewDesign(arguments.recipe), coverage_of(arguments.data, learned, scales))
    model.to(context.device)
    if isinstance(model, PreviewCnn):
        assert arguments.training
        schedule = schedule_of(arguments.training, arguments.seed, context)
        train(
            model.network,
            _labelled(model, learned),
            _labelled(model, held_out),
            arguments.training.batch_size,
            schedule,
        )
        candidates = (model.guess(box.features).candidates for box in learned.boxes)
    else:
        assert isinstance(model, PreviewFof)
        candidates = (model.candidates(box.preview) for box in learned.boxes)
    lessons = (
        Lesson(of_box, box.targets, model.coverage.particle_mass_in(box.box), learned.region)
        for of_box, box in zip(candidates, learned.boxes, strict=True)
    )
    calibration = calibrate(lessons, model.linking_lengths, arguments.min_members - 0.5)
    model.design = replace(model.design, calibration=calibration)
    if isinstance(model, PreviewFof):
        model.design = replace(model.design, odds=_odds(model, learned.boxes, learned.region))
    finish(model, held_out, out)


def _labelled(model: PreviewCnn, split: Split) -> list[LabelledPreview]:
    return [
        LabelledPreview(box.features, box.targets, model.coverage.particle_mass_in(box.box), split.region)
        for box in split.boxes
    ]


def _odds(model: PreviewFof, boxes: Sequence[StoredBox], region: Region) -> Odds:
    counts = np.zeros((2, 2))  # by whether a particle is in a predicted halo, and whether in a true one
    summed_log_size = 0.0
    for box in boxes:
        kept = region.holds(box.targets.in_slab)
        is_predicted = model.catalogue(model.candidates(box.preview), box.preview).halo_of[kept] >= 0
        is_true = box.targets.halo[kept] >= 0
        counts += np.bincount(2 * is_predicted + is_true, minlength=4).reshape(2, 2)
        strays = box.targets.log_mass[kept][is_true & ~is_predicted]
        summed_log_size += np.sum(strays - np.log10(model.coverage.particle_mass_in(box.box)), dtype=float)
    p_outside, p_inside = counts[:, 1] / np.maximum(counts.sum(axis=1), 1)
    return Odds(float(p_inside), float(p_outside), float(summed_log_size / max(counts[0, 1], 1)))
