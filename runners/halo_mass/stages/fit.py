from pathlib import Path

import numpy as np
import torch

from ...pipeline.context import Context, Inputs, Params
from ...pipeline.kind import VALID_RANGE
from ..bins import MassBins
from ..crops import LabelledBox, voxel_labels
from ..model import Design, Model, channel_scale
from ..predict import valid_range
from ..prior import measure_prior
from ..training import train
from .boxes import StoredBox


def run(params: Params, inputs: Inputs, out: Path, context: Context) -> None:
    image, bins, seed = params["image"], MassBins(**params["bins"]), params["seed"]
    boxes, validation = (
        [StoredBox.load(inputs, f"{split} {number}", image["channels"]) for number in range(params[split])]
        for split in ("train", "validation")
    )
    everything = slice(None)
    learned = [(box, everything if validation else ~box.targets.in_slab) for box in boxes]
    held_out = [(box, everything) for box in validation] or [(box, box.targets.in_slab) for box in boxes]
    design = Design(
        params["model"],
        params["loss"],
        image,
        components=[len(channel) for channel in boxes[0].channels],
        scales=[channel_scale(fields, image["size"]) for fields in zip(*(box.channels for box in boxes), strict=True)],
        bins=bins,
        prior=measure_prior((box.targets.log_mass[rows] for box, rows in learned), bins, boxes[0].box.particle_mass),
        box=boxes[0].box,
    )
    torch.manual_seed(seed)
    model, rng = Model(design).to(context.device), np.random.default_rng(seed)
    fields = {id(box): model.stack(box.channels) for box in (*boxes, *validation)}

    def labelled(box: StoredBox, rows: slice | np.ndarray) -> LabelledBox:
        field = fields[id(box)]
        return LabelledBox(field, voxel_labels(box.voxel_of[rows], box.targets.log_mass[rows], len(field), rng))

    train(
        model,
        [labelled(*part) for part in learned],
        [labelled(*part) for part in held_out],
        **params["training"],
        seed=seed,
        report=context.report,
        checkpoint=context.checkpoint / "training.safetensors",
    )
    model.save(out)
    (out / VALID_RANGE).write_text(valid_range(design), encoding="utf-8")
