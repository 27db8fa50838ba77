"""Which of many positions lie within a circle on the sky."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Circle:
    name: str  # for messages
    ra: float  # degrees
    dec: float  # degrees
    radius: float  # degrees


class SkyIndex:
    """Positions in degrees, sorted by declination, so that a circle looks only at its own band."""

    def __init__(self, ra: np.ndarray, dec: np.ndarray) -> None:
        self._order = np.argsort(dec)
        self._ra, self._dec = ra[self._order], dec[self._order]

    def within(self, circle: Circle) -> np.ndarray:
        """The indices of the positions, in rising order."""
        reach = circle.radius * (1 + 1e-9)  # the band must not decide a case that rounding leaves open
        start, stop = np.searchsorted(self._dec, [circle.dec - reach, circle.dec + reach])
        east = self._ra[start:stop] - circle.ra
        east -= 360 * np.round(east / 360)
        box = np.flatnonzero(abs(east) <= _half_width(circle.dec, reach))
        east, dec, centre = np.radians(east[box]), np.radians(self._dec[start + box]), np.radians(circle.dec)
        haversine = np.sin((dec - centre) / 2) ** 2 + np.cos(dec) * np.cos(centre) * np.sin(east / 2) ** 2
        inside = haversine <= np.sin(np.radians(min(circle.radius, 180)) / 2) ** 2
        return np.sort(self._order[start + box[inside]])


def _half_width(dec: float, radius: float) -> float:
    """How far a circle reaches in right ascension, in degrees."""
    if abs(dec) + radius >= 90:
        return 180
    return float(np.degrees(np.arcsin(np.sin(np.radians(radius)) / np.cos(np.radians(dec)))))
