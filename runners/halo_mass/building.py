"""Networks, losses and channels, found by the "module:name" that a spec's section gives."""

from typing import Any

import numpy as np

from ...store.snapshot import Particles
from .channels import Grid
from .recipe import Part


def resolve(name: str) -> Any:
    """Not by importlib: in a logged model, only this hook finds the source that the model carries."""
    module, _, attribute = name.partition(":")
    return getattr(__import__(module, fromlist=[attribute]), attribute)


def build(part: Part, *arguments: Any) -> Any:
    return resolve(part.implementation)(*arguments, **part.options)


def channel_field(function: str, particles: Particles, grid: Grid) -> np.ndarray:
    field = np.asarray(resolve(function)(particles, grid), np.float32)
    if field.shape not in [(components, *(grid.voxels,) * 3) for components in (1, 3)] or not np.isfinite(field).all():
        raise ValueError(f"{function} must give finite numbers in the shape (1 or 3, n, n, n), with n = {grid.voxels}")
    return field
