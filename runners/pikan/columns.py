"""The names of the tables' columns. Components are numbered from 1, except in one dimension."""

import numpy as np

from .model import Motion

JET = ("zeta{}", "dzeta{}_dtau", "d2zeta{}_dtau2")


def names_of(pattern: str, dimensions: int) -> list[str]:
    if dimensions == 1:
        return [pattern.format("")]
    return [pattern.format(axis + 1) for axis in range(dimensions)]


def vector_columns(pattern: str, vectors: np.ndarray) -> dict[str, np.ndarray]:
    """From (component, row)."""
    return dict(zip(names_of(pattern, len(vectors)), vectors, strict=True))


def jet_columns(jet: np.ndarray, suffix: str = "") -> dict[str, np.ndarray]:
    """From (order, component, row), with up to three orders."""
    columns = {}
    for pattern, vectors in zip(JET, jet, strict=False):
        columns |= vector_columns(pattern + suffix, vectors)
    return columns


def stream_columns(motion: Motion) -> dict[str, np.ndarray]:
    """∂ζ/∂q, and the density that it gives."""
    columns = {}
    for pattern, vectors in zip(names_of("dzeta{}_dq{{}}", len(motion.gradient)), motion.gradient, strict=True):
        columns |= vector_columns(pattern, vectors)
    return columns | {"stream_density": motion.stream_density}
