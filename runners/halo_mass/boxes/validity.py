"""The boxes that a model can be trusted on."""

from collections.abc import Iterator, Sequence

import numpy as np

from ....store.box import Box
from ..model import Design, Span, mean_square

TOLERANCE = 0.02  # of the redshift, particle spacing and cosmology
SCALE_TOLERANCE = 1.5  # a factor; boxes of one cosmology differ far less


def valid_range(design: Design) -> str:
    bins = design.bins
    ranges = ", ".join(f"{name} is {_in_words(span)}" for name, span, _ in _spans(design, design.box))
    return (
        f"A periodic box where {ranges}, each within {TOLERANCE:.0%}.\n"
        f"Its fields must vary within a factor of {SCALE_TOLERANCE} of the training boxes'.\n"
        f"log_mass holds for a particle that ends in a halo of {bins.sample_low:.2f} < log M < {bins.sample_high:.2f}."
    )


def unlike_box(design: Design, box: Box) -> Iterator[str]:
    for name, span, given in _spans(design, box):
        if given is not None and not span.low * (1 - TOLERANCE) <= given <= span.high * (1 + TOLERANCE):
            yield f"{name} is {given:.4g}, not {_in_words(span)}"


def unknown_in(design: Design, box: Box) -> Iterator[str]:
    """What `unlike_box` cannot compare."""
    if design.ranges.h is None:
        yield "h, since the training boxes state none"
    elif box.h is None:
        yield "h, since it is not given"


def unlike_fields(design: Design, channels: Sequence[np.ndarray]) -> Iterator[str]:
    image = design.recipe.image
    trained = zip(image.channel_names, design.scales, design.ranges.scales, strict=True)
    for channel, (name, scale, span) in zip(channels, trained, strict=True):
        found = mean_square(channel, image.size) ** 0.5
        if not span.low / SCALE_TOLERANCE <= found <= span.high * SCALE_TOLERANCE:
            yield f"its {name} varies {found / scale:.2g} times as much, so its amplitude or units differ"


def _spans(design: Design, box: Box) -> Iterator[tuple[str, Span, float | None]]:
    """Each quantity's range in training, and its value in `box`."""
    yield "1 + z", Span.of([1 + design.box.redshift]), 1 + box.redshift
    yield "the particle spacing in Mpc/h", Span.of([design.box.spacing]), box.spacing
    yield "Ω_m", design.ranges.omega_m, box.omega_m
    if design.ranges.h:
        yield "h", design.ranges.h, box.h


def _in_words(span: Span) -> str:
    return " to ".join(dict.fromkeys(f"{value:.4g}" for value in (span.low, span.high)))
