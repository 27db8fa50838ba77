"""The boxes that a model can be trusted on."""

from collections.abc import Iterator, Mapping

from ....store.box import Box
from ..coverage import Coverage, Span

TOLERANCE = 0.02  # of the redshift, particle spacing and cosmology
SCALE_TOLERANCE = 1.5  # a factor; boxes of one cosmology differ far less


def valid_range(coverage: Coverage) -> str:
    ranges = ", ".join(f"{name} is {_in_words(span)}" for name, span, _ in _spans(coverage, coverage.box))
    prior = coverage.prior
    lines = [
        f"A periodic box where {ranges}, each within {TOLERANCE:.0%}.",
        f"Its fields must vary within a factor of {SCALE_TOLERANCE} of the training boxes'.",
        f"It predicts the halos at z = {coverage.final_redshift:.3g}.",
        f"log_mass holds for a particle that ends in a halo of {prior.sample_min:.2f} ≤ log M ≤ {prior.sample_max:.2f}:"
        " training scored no others.",
        f"Training saw no halo above log M = {coverage.heaviest_trained:.2f}. The hmf table marks any bin beyond.",
    ]
    if not coverage.is_resolved.all():
        lines.append(f"The training boxes' force makes too few halos below log M = {coverage.least_resolved:.2f}.")
    return "\n".join(lines)


def unlike_box(coverage: Coverage, box: Box) -> Iterator[str]:
    for name, span, given in _spans(coverage, box):
        if given is not None and not span.low * (1 - TOLERANCE) <= given <= span.high * (1 + TOLERANCE):
            yield f"{name} is {given:.4g}, not {_in_words(span)}"


def unknown_in(coverage: Coverage, box: Box) -> Iterator[str]:
    """What `unlike_box` cannot compare."""
    if coverage.ranges.h is None:
        yield "h, since the training boxes state none"
    elif box.h is None:
        yield "h, since it is not given"


def unlike_fields(coverage: Coverage, scales: Mapping[str, float]) -> Iterator[str]:
    """`scales` say how much each field of a box varies."""
    for name, found in scales.items():
        span = coverage.ranges.scales[name]
        if not span.low / SCALE_TOLERANCE <= found <= span.high * SCALE_TOLERANCE:
            usual = (span.low + span.high) / 2 or 1
            yield f"its {name} varies {found / usual:.2g} times as much, so its amplitude or units differ"


def _spans(coverage: Coverage, box: Box) -> Iterator[tuple[str, Span, float | None]]:
    """Each quantity's range in training, and its value in `box`."""
    yield "1 + z", Span.of([1 + coverage.box.redshift]), 1 + box.redshift
    yield "the particle spacing in Mpc/h", Span.of([coverage.box.spacing]), box.spacing
    yield "Ω_m", coverage.ranges.omega_m, box.omega_m
    if coverage.ranges.h:
        yield "h", coverage.ranges.h, box.h


def _in_words(span: Span) -> str:
    return " to ".join(dict.fromkeys(f"{value:.4g}" for value in (span.low, span.high)))
