"""The stages that check a user's boxes together, once each has been read."""

from itertools import chain

from ....specs.halo_mass import HaloMassSpec
from ...pipeline.stage import Stage
from ..arguments import CheckDistinct, JudgeLoads, JudgeSpeeds, ListUnpaired, MeasureLoad, PairedBox
from ..stages.costs import load_cost
from .sources import Sources


def distinct_check(sources: Sources) -> Stage:
    boxes = [
        PairedBox(split, source.pairing.stage, source.pairing.outcome_file)
        for split, listed in sources.items()
        for source in listed
        if source.pairing
    ]
    return Stage.of("check that boxes differ", CheckDistinct(boxes))


def unpaired_list(sources: Sources) -> Stage:
    pairings = {source.label: source.pairing.stage for source in chain(*sources.values()) if source.pairing}
    return Stage.of("list unchecked boxes", ListUnpaired(pairings))


def load_check(spec: HaloMassSpec, sources: Sources) -> Stage:
    every = list(chain(*sources.values()))
    loads = {
        source.label: Stage.of(f"measure the load of {source.label}", MeasureLoad(source.seen), load_cost(source.box))
        for source in every
    }
    if not spec.sees_images:
        return Stage.of("check the velocities", JudgeSpeeds(loads))
    arguments = JudgeLoads(
        loads,
        resolution=spec.image.resolution,
        channels=spec.image.channels,
        image_size=spec.image.size,
        least_image_size=spec.least_image_size,
        narrowest_box=min(source.box.size for source in every),
    )
    return Stage.of("check the particle loads", arguments)
