"""The boxes that a model can be trusted on."""

from collections.abc import Iterator, Sequence

import numpy as np

from ...store.box import Box
from .model import Design, mean_square

TOLERANCE = 0.02  # of the redshift, particle spacing and cosmology
SCALE_TOLERANCE = 1.5  # a factor; boxes of one cosmology differ far less


def valid_range(design: Design) -> str:
    bins, ranges = design.bins, ", ".join(f"{name} is {_span(*span)}" for name, span, _ in _spans(design, design.box))
    return (
        f"A periodic box where {ranges}, each within {TOLERANCE:.0%}.\n"
        f"Its fields must vary within a factor of {SCALE_TOLERANCE} of the training boxes'.\n"
        f"log_mass holds for a particle that ends in a halo of {bins.sample_low:.2f} < log M < {bins.sample_high:.2f}."
    )


def unlike_box(design: Design, box: Box) -> Iterator[str]:
    for name, (low, high), given in _spans(design, box):
        if given is not None and not low * (1 - TOLERANCE) <= given <= high * (1 + TOLERANCE):
            yield f"{name} is {given:.4g}, not {_span(low, high)}"


def unknown_in(design: Design, box: Box) -> Iterator[str]:
    """What `unlike_box` cannot compare."""
    if "h" not in design.ranges:
        yield "h, since the training boxes state none"
    elif box.h is None:
        yield "h, since it is not given"


def unlike_fields(design: Design, channels: Sequence[np.ndarray]) -> Iterator[str]:
    for name, scale, channel in zip(design.image["channels"], design.scales, channels, strict=True):
        (low, high), found = design.ranges[f"scale {name}"], mean_square(channel, design.image["size"]) ** 0.5
        if not low / SCALE_TOLERANCE <= found <= high * SCALE_TOLERANCE:
            yield f"its {name} varies {found / scale:.2g} times as much, so its amplitude or units differ"


def _spans(design: Design, box: Box) -> Iterator[tuple[str, list[float], float | None]]:
    """Each quantity's range in training, and its value in `box`."""
    yield "1 + z", [1 + design.box.redshift] * 2, 1 + box.redshift
    yield "the particle spacing in Mpc/h", [design.box.spacing] * 2, box.spacing
    yield "Ω_m", design.ranges["omega_m"], box.omega_m
    if "h" in design.ranges:
        yield "h", design.ranges["h"], box.h


def _span(low: float, high: float) -> str:
    return " to ".join(dict.fromkeys(f"{value:.4g}" for value in (low, high)))
