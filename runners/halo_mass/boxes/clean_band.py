"""Whether voxels are wide enough to keep a particle load's noise out of the density, and which would be."""

from collections.abc import Collection, Iterator, Mapping
from itertools import count

from ....specs.errors import InputError
from ...listing import some_of
from .load_noise import LoadNoise, Unmeasured, WrongSpeed

# The rms noise over the rms signal. A tenth is 1% of the density's variance, and takes about that share from the
# variance of log M that the density explains. That is under 1 dex², so the loss is under the margin of 0.01 dex².
MAX_NOISE = 0.1
COUNTED_CHANNELS = ("voxel_counts", "voxel_velocity")

Load = LoadNoise | WrongSpeed | Unmeasured


def is_noisy(load: Load, resolution: float) -> bool:
    """A lattice adds no noise, whatever else may set its δ apart from its ∇·v."""
    return isinstance(load, LoadNoise) and not load.is_lattice and load.share(resolution) > MAX_NOISE


def noise_in_words(load: LoadNoise, resolution: float) -> str:
    share = load.share(resolution)
    amount = f"{share:.1%} of its signal" if share < 1 else "stronger than its signal"
    return (
        f"with voxels of {resolution:g} Mpc/h, the density's noise from a glass or another uneven particle load is "
        f"{amount}, over the limit of {MAX_NOISE:.0%}"
    )


def speed_in_words(load: WrongSpeed) -> str:
    return f"the velocities are {load.factor:.2g} times those that linear theory gives the density"


def require_right_speed(loads: Mapping[str, Load]) -> None:
    """`loads` are those of all the spec's boxes, by label."""
    wrong = {label: load for label, load in loads.items() if isinstance(load, WrongSpeed)}
    if not wrong:
        return
    first, *others = wrong
    message = f"In {first}, {speed_in_words(wrong[first])}, so the velocity unit seems wrong."
    if others:
        message += f" It also seems wrong in {some_of(others)}."
    raise InputError(
        f"{message} Gadget's files hold the peculiar velocity over √a, in km/s unless they state another unit. "
        "Correct the files, or where they state no unit, set simulation.units.velocity_unit."
    )


def unchecked_in(load: Load, resolution: float, channels: Collection[str]) -> Iterator[str]:
    question = "whether the particle load, such as a glass, adds noise to the density"
    if isinstance(load, Unmeasured):
        yield f"{question}, since {load}"
    elif isinstance(load, WrongSpeed):
        yield f"{question}, since {speed_in_words(load)}"
    elif load.is_lattice:
        if load.share(resolution) > MAX_NOISE:
            yield f"why the density and the velocities disagree by over {MAX_NOISE:.0%}, although the load is a lattice"
    elif counted := [name for name in COUNTED_CHANNELS if name in channels]:
        yield f"the noise that counting particles in voxels adds to {' and '.join(counted)}"


def finest_clean_resolution(loads: Collection[Load], resolution: float, widest: float) -> float | None:
    """The least from `resolution` to `widest` at which no load is noisy, to three digits, as a spec would give it."""
    for step in count(1):
        candidate = float(f"{resolution * 1.005**step:.3g}")
        if candidate > widest:
            break
        if not any(is_noisy(load, candidate) for load in loads):
            return candidate
    return None


def require_clean_band(
    loads: Mapping[str, Load], resolution: float, narrowest_box: float, image_size: int, least_image_size: int
) -> None:
    """`loads` are those of all the spec's boxes, by label."""
    noisy = {label: load for label, load in loads.items() if isinstance(load, LoadNoise) and is_noisy(load, resolution)}
    if not noisy:
        return
    worst = max(noisy.values(), key=lambda load: load.share(resolution))
    cause = (
        f"In {some_of(list(noisy))}, {noise_in_words(worst, resolution)}. "
        "The velocities do not share that noise, so they would seem to help for a false reason."
    )
    clean = finest_clean_resolution(loads.values(), resolution, narrowest_box / least_image_size)
    if clean is None:
        raise InputError(
            f"{cause} No safe image.resolution leaves the box the {least_image_size} voxels that the model needs. "
            "Use a later snapshot as `initial`, or boxes that start from a lattice."
        )
    remedy = "For the finest voxels that are safe, add this line to the spec, in place of any resolution that it has:"
    remedy += f"\nimage.resolution: {clean:g}"
    if (voxels := round(narrowest_box / clean)) < image_size:
        largest_odd = (voxels - 1) // 2 * 2 + 1
        remedy += (
            f"\nThe box is then only {voxels} voxels wide, so set the image's size too:\nimage.size: {largest_odd}"
        )
    raise InputError(f"{cause} {remedy}")
