"""The fields that a run rounds to whole voxels. Each function gives a value that the run would use just as it is."""

from collections.abc import Iterable

from ....specs.halo_learning import IMAGE_POISSON
from ....specs.halo_mass import HaloMassSpec
from ..preview.training import CROP_SIDE
from ..recipe import Part, build, crop_shape


def resolution(spec: HaloMassSpec, box_sizes: Iterable[float]) -> float:
    """A voxel's side. Where that differs from box to box, no one number is truer than the spec's."""
    sides = {size / spec.image.voxels(size) for size in box_sizes}
    return sides.pop() if len(sides) == 1 else spec.image.resolution


def batch_size(spec: HaloMassSpec, training_box_sizes: Iterable[float]) -> int | None:
    """Training takes a whole number of crops, each a cube of voxels."""
    wanted = spec.training.batch_size
    if wanted and not spec.sees_images:
        return _settled(wanted, CROP_SIDE)
    if wanted is None or IMAGE_POISSON in spec.image.channels:  # whose crops are of one voxel
        return wanted
    network = build(Part(spec.model.implementation, spec.model.implementation_options()), spec.image.size, [False], 1)
    smallest_box = min(map(spec.image.voxels, training_box_sizes))
    return _settled(wanted, min(network.images_per_side, smallest_box // network.stride))


def _settled(wanted: int, widest: int) -> int:
    def used(asked: int) -> int:
        side, n_crops = crop_shape(asked, widest)
        return n_crops * side**3

    # A size that was rounded up may allow a larger crop, and so be rounded again.
    while used(wanted) != wanted:
        wanted = used(wanted)
    return wanted
