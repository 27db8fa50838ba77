"""The times that a plan chooses: the edges of the chunks, and those of the tables."""

import math

from ...specs.pikan import USUAL_START, PikanSpec

MIN_CHUNKS, MAX_CHUNKS = 16, 200
CHUNKS_PER_DECADE = 19  # in one dimension
USUAL_SPAN = 10 / USUAL_START  # of τ, which the default resolution of one dimension suits


def chunk_edges(spec: PikanSpec) -> list[float]:
    """In the order of solving."""
    start, end = spec.start, spec.time.end
    chunks = spec.chunks
    if chunks.edges is not None:
        inside = [tau for tau in chunks.edges if min(start, end) * 1.0001 < tau < max(start, end) / 1.0001]
        return [start, *sorted(inside, reverse=spec.is_backward), end]
    count = chunks.count or min(max(MIN_CHUNKS, round(_usual_chunks(spec))), MAX_CHUNKS)
    return _spaced(start, end, count, chunks.spacing or _usual_spacing(spec))


def output_times(spec: PikanSpec) -> list[float]:
    start, end = spec.start, spec.time.end
    between = [float(f"{tau:.3g}") for tau in _spaced(start, end, 3, _usual_spacing(spec))[1:-1]]
    times = sorted(set(spec.output.times or [*between, end]))
    # Rounding may have moved one outside the solved times.
    early, late = sorted([start, end])
    return [min(max(tau, early), late) for tau in times]


def _usual_chunks(spec: PikanSpec) -> float:
    if spec.dimensions > 1:
        return spec.usual.chunks * spec.time.end / spec.initial.collapse_time
    # Late in a long run, matter falls through the halo ever faster, and chunks must be shorter.
    early, late = sorted([spec.start, spec.time.end])
    span = late / early
    return CHUNKS_PER_DECADE * math.log10(span) * max(1, span / USUAL_SPAN) ** 0.5


def _usual_spacing(spec: PikanSpec) -> str:
    return "geometric" if spec.dimensions == 1 else spec.usual.spacing


def _spaced(start: float, end: float, count: int, spacing: str) -> list[float]:
    if spacing == "quadratic":
        return [start, *(squared**0.5 for squared in _spaced(start**2, end**2, count, "linear")[1:-1]), end]
    if spacing == "linear":
        return [start + (end - start) * step / count for step in range(count)] + [end]
    return [start * (end / start) ** (step / count) for step in range(count)] + [end]
