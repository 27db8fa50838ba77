"""What the shear shows without a model: Kaiser–Squires maps, a matched filter, and radial profiles."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import scipy.fft

from ...specs.errors import InputError
from ...store.formats.tables.columns import Question
from .sky import ARCSEC, CONVENTIONS, Sky, project

CELLS = 128  # along the longer side
SIGNIFICANT = 4.7  # noise alone peaks near 3.7 in a map
SIGNIFICANT_IN_SQUARE = 5.5  # skies in px come by the hundred, and noise passes 5 in about one of 300
LEAD = 1.0  # in S/N, by which another convention must beat the stated one
SKIES_CHECKED = 8
FILTER_CORE = 90  # arcsec


def _gridded(sky: Sky) -> tuple[np.ndarray, np.ndarray, float]:
    """Sums of w e1, w e2 and w² in square cells, (3, nx, ny); the first cell's centre; and their side."""
    x, y, e1, e2, weight = sky.galaxies.astype(float)
    corner = sky.bounds[:, 0]
    extent = np.ptp(sky.bounds, axis=1)
    side = extent.max() / CELLS
    edges = [
        low + side * np.arange(np.ceil(length / side - 1e-9) + 1) for low, length in zip(corner, extent, strict=True)
    ]
    sums = [np.histogram2d(x, y, edges, weights=weight * values)[0] for values in (e1, e2, weight)]
    return np.stack(sums), corner + side / 2, side


def _offsets() -> np.ndarray:
    """x + iy in cells, on a grid that is padded so that no convolution wraps round."""
    steps = scipy.fft.fftfreq(2 * CELLS, 1 / (2 * CELLS))
    return steps[:, None] + 1j * steps


def _convolved(field: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    return scipy.fft.ifft2(scipy.fft.fft2(field, kernel.shape) * scipy.fft.fft2(kernel))[: len(field), : field.shape[1]]


def _tangential(offsets: np.ndarray) -> np.ndarray:
    """Times e1 + i e2, it gives the tangential and the cross component about the origin of `offsets`."""
    return np.where(offsets == 0, 0, -np.exp(-2j * np.angle(offsets)))


def kaiser_squires(sky: Sky) -> pd.DataFrame:
    """The convergence's E and B modes, smoothed with a Gaussian that holds about 40 galaxies.

    In Fourier space κ_E + i κ_B = exp(−2iφ) (γ1 + i γ2), where φ is the angle of the wave vector.
    """
    (e1, e2, _), first, side = _gridded(sky)
    per_cell = sky.galaxies.shape[1] / e1.size
    k = _offsets() * np.pi / CELLS
    variance = max(40 / (4 * np.pi * per_cell), 2**2)
    kernel = scipy.fft.ifft2(-_tangential(k) * np.exp(-(abs(k) ** 2) * variance / 2))
    kappa = _convolved((e1 + 1j * e2) / per_cell, kernel).ravel()
    x, y = (first[:, None] + side * np.indices(e1.shape).reshape(2, -1)) / sky.unit
    return pd.DataFrame({"sky": sky.name, "x": x, "y": y, "kappa_e": np.real(kappa), "kappa_b": np.imag(kappa)})


def peak_significance(sky: Sky) -> float:
    """The highest S/N of a filter shaped like a cored halo's tangential shear, over positions and three sizes."""
    (e1, e2, squared_weight), _, _ = _gridded(sky)
    offsets = _offsets()
    peaks = []
    for core in (1.5, 4, 10):
        profile = np.exp(-((abs(offsets) / (12 * core)) ** 2)) / np.maximum(abs(offsets), core)
        signal = np.real(_convolved(e1 + 1j * e2, profile * _tangential(offsets)))
        variance = np.real(_convolved(squared_weight, profile**2))
        peaks.append(np.max(signal / np.sqrt(np.maximum(variance, 1e-3 * variance.max()))))
    if sky.noise == 0:
        return 0.0
    return float(max(peaks) * np.sqrt(np.mean(sky.galaxies[4] ** 2.0)) / sky.noise)


def filtered(offsets: np.ndarray, shapes: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """The signal and variance of a filter shaped like a cored halo's shear, at the origin of `offsets` in arcsec."""
    factors = weights / np.maximum(abs(offsets), FILTER_CORE)
    tangential = -np.real(shapes * offsets.conj() ** 2) / (abs(offsets) ** 2 + 1e-30)
    return float(factors @ tangential), float(factors**2 @ abs(shapes) ** 2 / 2)


def significance_at(sky: Sky, place: np.ndarray) -> float:
    x, y, e1, e2, weight = sky.galaxies.astype(float)
    signal, variance = filtered((x - place[0] + 1j * (y - place[1])) / ARCSEC, e1 + 1j * e2, weight * sky.efficiency)
    return signal / math.sqrt(variance)


def checked_sky(name: str, catalogue: dict[str, np.ndarray], stated: str, halos: int | None) -> Sky:
    """The catalogue on its plane, unless its signal appears only under a convention other than the `stated` one."""
    skies = {convention: [project(name, catalogue, convention, halos)] for convention in CONVENTIONS}
    check_convention(name, _mean_peaks(skies), stated, SIGNIFICANT)
    return skies[stated][0]


def checked_square_skies(skies: Sequence[Sky], stated: str) -> list[Sky]:
    """Likewise for skies in px. They share one convention, so a sample of them shows it."""

    def under(convention: str, sky: Sky) -> Sky:
        signs = np.array([1, 1, *CONVENTIONS[convention], 1], np.float32)
        return replace(sky, galaxies=sky.galaxies * signs[:, None])

    sample = skies[:: math.ceil(len(skies) / SKIES_CHECKED)]
    name = skies[0].name if len(skies) == 1 else f"The set of {len(skies)} skies"
    signed = {convention: [under(convention, sky) for sky in sample] for convention in CONVENTIONS}
    check_convention(name, _mean_peaks(signed), stated, SIGNIFICANT_IN_SQUARE)
    return [under(stated, sky) for sky in skies]


def _mean_peaks(skies: Mapping[str, Sequence[Sky]]) -> dict[str, float]:
    return {name: float(np.mean([peak_significance(sky) for sky in group])) for name, group in skies.items()}


def require_convention(stated: str) -> None:
    if stated not in CONVENTIONS:
        raise InputError(f"The convention is {stated!r}. Choose from {', '.join(CONVENTIONS)}.")


def check_convention(name: str, peaks: Mapping[str, float], stated: str, significant: float) -> None:
    """`peaks` is the S/N under each convention."""
    require_convention(stated)
    best = max(peaks, key=lambda convention: peaks[convention])
    if peaks[best] > max(significant, peaks[stated] + LEAD):
        raise Question(
            f"{name} shows a halo only under another sign convention: its S/N is {peaks[best]:.1f} as {best}, "
            f"but {peaks[stated]:.1f} as {stated}. Check the signs of the two components, "
            f"and add `convention: {best}` under `skies`."
        )


def radial_profile(sky: Sky, centre: np.ndarray, predicted: np.ndarray, bins: int = 12) -> pd.DataFrame:
    """Weighted means in rings round `centre`. `predicted` is the model's g1 + i g2 at each galaxy."""
    x, y, e1, e2, weight = sky.galaxies.astype(float)
    offsets = x - centre[0] + 1j * (y - centre[1])
    radius = abs(offsets)
    turn = _tangential(offsets)
    ring = np.digitize(radius, np.geomspace(np.sort(radius)[10], radius.max() * 1.001, bins))
    filled = np.bincount(ring) > 0

    def mean(values: np.ndarray) -> np.ndarray:
        return np.bincount(ring, weight * values)[filled] / np.bincount(ring, weight)[filled]

    observed = (e1 + 1j * e2) * turn
    return pd.DataFrame(
        {
            "sky": sky.name,
            "radius_arcsec": mean(radius) / sky.unit,
            "n_galaxies": np.bincount(ring)[filled],
            "g_tangential": mean(observed.real),
            "g_cross": mean(observed.imag),
            "error": sky.noise / np.sqrt(np.bincount(ring, weight)[filled]),
            "g_model": mean(np.real(predicted * turn)),
        }
    )
