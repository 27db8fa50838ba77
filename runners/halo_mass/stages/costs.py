"""Rough costs of the stages that a network needs, for `dmreg plan` and the progress bars."""

from ....specs.halo_learning import IMAGE_POISSON, ImageNetwork, Network, PaperCnn, PressSchechter
from ....specs.halo_mass import HaloMassSpec
from ....store.box import Box
from ...pipeline.stage import Cost
from ..recipe import DEFAULT_BATCH_SIZE, FIELD_BATCH_SIZE, IMAGE_CNN_BATCH_SIZE

CHUNK_BYTES = 4e8  # of a stage that goes through the particles
TIMED_SIZE = 15  # of the image, and
TIMED_WIDTH = 16  # of the network, whose steps were timed


def channel_cost(channel: str, box: Box, voxels: int) -> Cost:
    components = _components(channel)
    values = components * voxels**3
    return Cost(2.5e-8 * box.n_particles * components, CHUNK_BYTES + 80 * values, 4 * values)


def load_cost(box: Box) -> Cost:
    return Cost(0.3 + 2e-8 * box.n_particles, CHUNK_BYTES)


def flows_cost(boxes: list[Box]) -> Cost:
    return Cost(3e-7 * _particles(boxes), 1e9)


def fit_cost(spec: HaloMassSpec, boxes: list[Box]) -> Cost:
    voxels = sum(spec.image.voxels(box.size) ** 3 for box in boxes)
    components = sum(map(_components, spec.image.channels))
    seconds = 1 + 2e-8 * _particles(boxes) + spec.training.steps * _step_seconds(spec)
    memory = 2 * CHUNK_BYTES + voxels * (8 * components + 16)
    return Cost(seconds, memory, 1e6, gpu=True, steps=spec.training.steps, gpu_memory=_training_bytes(spec))


def evaluation_cost(spec: HaloMassSpec, boxes: list[Box]) -> Cost:
    model = spec.model
    voxels = max(spec.image.voxels(box.size) for box in boxes) ** 3
    symmetries = model.symmetries if isinstance(model, Network) else 1
    passes = model.scored_particles / 150 if isinstance(model, ImageNetwork) else voxels / 15_000
    seconds = symmetries * passes * (_step_seconds(spec) or 0.02) * len(boxes)
    memory = 2 * CHUNK_BYTES + voxels * (80 if symmetries == 1 else 400)
    return Cost(
        seconds + 1e-7 * _particles(boxes), memory, gpu=True, steps=len(boxes), gpu_memory=_inference_bytes(spec, boxes)
    )


def _training_bytes(spec: HaloMassSpec) -> float:
    """Of a step's tensors."""
    model = spec.model
    size = spec.image.size
    width = getattr(model, "width", TIMED_WIDTH)
    if isinstance(model, PaperCnn):
        return size**3 * (1e4 + 800 * (spec.training.batch_size or DEFAULT_BATCH_SIZE))
    if isinstance(model, ImageNetwork):
        return size**3 * (4 * width + 200) * (spec.training.batch_size or IMAGE_CNN_BATCH_SIZE)
    crops = (spec.training.batch_size or FIELD_BATCH_SIZE) / 512
    return crops * (size + 28) ** 3 * (4 * width + 50)


def _inference_bytes(spec: HaloMassSpec, boxes: list[Box]) -> float:
    """Of one pass's tensors, and of the outputs that symmetries are summed in."""
    model = spec.model
    size = spec.image.size
    if isinstance(model, ImageNetwork) or not isinstance(model, Network):
        return _training_bytes(spec)
    side = max(spec.image.voxels(box.size) for box in boxes)
    slab = max(2 * size * (side + 2 * size) * (side + size), 2**18)
    summed = 0 if model.symmetries == 1 else 400 * side**3
    return 64 * getattr(model, "width", TIMED_WIDTH) * slab + summed


def _particles(boxes: list[Box]) -> int:
    return sum(box.n_particles for box in boxes)


def _components(channel: str) -> int:
    return 3 if "velocity" in channel and channel != IMAGE_POISSON else 1


def _step_seconds(spec: HaloMassSpec) -> float:
    """Scaled from the default of each network."""
    model = spec.model
    size = spec.image.size / TIMED_SIZE
    width = (getattr(model, "width", TIMED_WIDTH) / TIMED_WIDTH) ** 1.5

    def batches(default: int) -> float:
        return (spec.training.batch_size or default) / default

    if isinstance(model, PressSchechter):
        return 0
    if isinstance(model, PaperCnn):
        return 0.15 * size**3 * batches(DEFAULT_BATCH_SIZE)
    if isinstance(model, ImageNetwork):
        timed = 0.05 if IMAGE_POISSON in spec.image.channels else 0.015
        return timed * size**3 * width * batches(IMAGE_CNN_BATCH_SIZE)
    return 0.008 * size**1.7 * width * batches(FIELD_BATCH_SIZE)
