from pathlib import Path

import numpy as np
import torch

from ...pipeline.context import VALID_RANGE, Context, Inputs, Params
from ..bins import MassBins
from ..crops import LabelledBox, voxel_labels
from ..model import Design, Model, mean_square, new_model
from ..prior import Census, measure_prior
from ..training import train
from ..validity import valid_range
from .boxes import StoredBox


def run(params: Params, inputs: Inputs, out: Path, context: Context) -> None:
    boxes, validation = (
        [StoredBox.load(inputs, f"{split} {number}", params["image"]["channels"]) for number in range(params[split])]
        for split in ("train", "validation")
    )
    learned = None if validation else False  # whether the particles lie in the slab; None is either
    design, seed = _design(params, boxes, learned), params["seed"]
    torch.manual_seed(seed)
    model, rng = new_model(design).to(context.device), np.random.default_rng(seed)
    if isinstance(model, Model):
        fields = {id(box): model.stack(box.channels) for box in (*boxes, *validation)}

        def labelled(box: StoredBox, in_slab: bool | None) -> LabelledBox:
            chunks = ((voxel_of, log_mass) for voxel_of, log_mass, _ in box.particles(in_slab))
            return LabelledBox(fields[id(box)], voxel_labels(chunks, box.voxels, rng))

        train(
            model,
            [labelled(box, learned) for box in boxes],
            [labelled(box, None) for box in validation] or [labelled(box, True) for box in boxes],
            **params["training"],
            seed=seed,
            report=context.report,
            checkpoint=context.checkpoint / "training.safetensors",
        )
    model.save(out)
    (out / VALID_RANGE).write_text(valid_range(design), encoding="utf-8")


def _design(params: Params, boxes: list[StoredBox], in_slab: bool | None) -> Design:
    image, bins = params["image"], MassBins(**params["bins"])
    squares = np.array([[mean_square(channel, image["size"]) for channel in box.channels] for box in boxes])
    seen = {"omega_m": [box.box.omega_m for box in boxes], "h": [box.box.h for box in boxes if box.box.h]}
    seen |= {f"scale {name}": scales.tolist() for name, scales in zip(image["channels"], squares.T**0.5, strict=True)}
    return Design(
        params["model"],
        params["loss"],
        image,
        components=[len(channel) for channel in boxes[0].channels],
        scales=[float(square**0.5) or 1.0 for square in squares.mean(axis=0)],
        bins=bins,
        prior=measure_prior([_census(box, in_slab) for box in boxes], bins),
        box=boxes[0].box,
        final_redshift=params["final_redshift"],
        ranges={name: [min(values), max(values)] for name, values in seen.items() if values},
    )


def _census(box: StoredBox, in_slab: bool | None) -> Census:
    halos = box.targets
    kept = slice(None) if in_slab is None else halos.halo_in_slab == in_slab
    return Census(np.log10(halos.halo_mass[kept]), halos.halo_members[kept], box.count(in_slab), box.box.particle_mass)
