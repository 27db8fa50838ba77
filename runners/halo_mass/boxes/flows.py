"""What a snapshot's velocities say beside its density."""

import numpy as np
import pandas as pd
import scipy.fft

from ....store.snapshot import Particles
from ..channels import Grid, band_limited, mass_and_momentum
from ..fourier import wavevectors

MAX_MODES = 128  # a side
SPEED_EDGES = np.geomspace(0.1, 1e4, 101)  # km/s


def cross_spectra(particles: Particles) -> pd.DataFrame:
    """Shells of k in h/Mpc, with the sums of |δ|², |θ|² and Re δ θ* over their modes, for θ = −∇·[(1 + δ) v].

    The normalised cross power, NCP = δθ / √(δδ θθ), is 1 in linear theory.
    """
    box = particles.box
    side = min(round(box.size / box.spacing), MAX_MODES)
    density, *momentum = scipy.fft.rfftn(band_limited(particles, mass_and_momentum, Grid(side)), axes=(1, 2, 3))
    k = wavevectors(side, box.size)
    inflow = -1j * sum(along * component for along, component in zip(k, momentum, strict=True))
    fundamental = 2 * np.pi / box.size
    shells = np.arange(1, (side - 1) // 2)
    shell = np.rint(np.sqrt(sum(along**2 for along in k)) / fundamental).astype(int).ravel()
    products = {"density": (density, density), "inflow": (inflow, inflow), "cross": (density, inflow)}
    sums = {name: np.bincount(shell, (a * np.conj(b)).real.ravel())[shells] for name, (a, b) in products.items()}
    return pd.DataFrame({"k": shells * fundamental} | sums)


def speed_counts(particles: Particles) -> pd.DataFrame:
    speeds = (np.linalg.norm(chunk.velocities, axis=1) for chunk in particles.chunks())
    counts = sum(np.histogram(speed, SPEED_EDGES)[0] for speed in speeds)
    return pd.DataFrame({"speed_low": SPEED_EDGES[:-1], "speed_high": SPEED_EDGES[1:], "n_particles": counts})
