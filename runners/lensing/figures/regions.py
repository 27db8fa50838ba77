"""The 68% and 95% regions of a posterior in two quantities, from its samples."""

from dataclasses import dataclass

import numpy as np
from contourpy import contour_generator
from scipy.ndimage import gaussian_filter, map_coordinates

SHARES = (0.68, 0.95)
LINE_WIDTHS = (1.4, 0.7)
BINS = 64
PADDING = 0.3  # of the range that holds 98% of the samples, on each side
SMOOTHING = 10  # in bins, times n^(−1/6). For a Gaussian this is about Scott's rule
LEAST_SAMPLES = 20


@dataclass(frozen=True)
class Region:
    outlines: list[np.ndarray]  # each (points, 2)
    line_width: float


def regions(samples: np.ndarray) -> list[Region]:
    """The densest regions that hold each of SHARES. `samples` is (n, 2). None where they lie on a line."""
    if len(samples) < LEAST_SAMPLES or np.ptp(np.percentile(samples, [1, 99], axis=0), axis=0).min() == 0:
        return []
    # Smoothing follows the samples' own axes, so that it does not fatten a narrow, tilted posterior.
    variances, directions = np.linalg.eigh(np.corrcoef(samples.T))
    if variances[0] < 1e-9:
        return []
    mean, deviation = samples.mean(axis=0), samples.std(axis=0)
    turned = (samples - mean) / deviation @ directions
    low, high = np.percentile(turned, [1, 99], axis=0)
    origin = low - PADDING * (high - low)
    step = (1 + 2 * PADDING) * (high - low) / (BINS - 1)
    cells = (turned - origin) / step
    counts, *_ = np.histogram2d(*cells.T, bins=BINS, range=[(-0.5, BINS - 0.5)] * 2)
    width = SMOOTHING * len(samples) ** (-1 / 6)
    density = np.pad(gaussian_filter(counts, width, mode="constant")[1:-1, 1:-1], 1)  # so that every outline closes
    # A level is set by the samples above it, each without its own part in the density, and so smoothing widens nothing.
    at_samples = map_coordinates(density, cells.T, order=1) - 1 / (2 * np.pi * width**2)
    contours = contour_generator(z=density.T, line_type="Separate")
    found = []
    for share, line_width in zip(SHARES, LINE_WIDTHS, strict=True):
        level = max(float(np.quantile(at_samples, 1 - share)), 1e-9)
        lines = [(np.asarray(line) * step + origin) @ directions.T * deviation + mean for line in contours.lines(level)]
        # Nor may it carry a region over the edge of a prior.
        found.append(Region([line.clip(samples.min(axis=0), samples.max(axis=0)) for line in lines], line_width))
    return found
