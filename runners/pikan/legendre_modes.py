"""How a loss weighs the equation's error over a chunk of time."""

import numpy as np
from numpy.polynomial import legendre


def mode_weights(nodes: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    """From values at quadrature `nodes` to `count` Legendre modes, of which the low ones weigh most."""
    modes = np.arange(count)[:, None]
    return legendre.legvander(nodes, count - 1).T * weights / 2 * np.sqrt(2 * modes + 1) / (1 + modes)
