"""One field of galaxies, on a plane. Lengths are in the competition's px everywhere: 4,200 to 3 arcminutes."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from ...specs.errors import InputError
from ...store.formats.dark_worlds import SIDE

ARCSEC = SIDE / 180  # px
RADIAN = ARCSEC * 180 * 3600 / np.pi
MAX_RADIUS = 3.0  # degrees
# What turns g1 and g2 into those of a frame with +x west and +y north.
CONVENTIONS = {"west_north": (1, 1), "east_north": (1, -1), "north_east": (-1, -1), "north_west": (-1, 1)}


@dataclass(frozen=True)
class Sky:
    name: str
    galaxies: np.ndarray  # (5, N) float32: x, y, e1, e2, and a weight whose mean is 1
    halos: int | None = None  # where their number is known
    centre: tuple[float, float] | None = None  # RA and Dec in degrees of x = y = 0, for a real catalogue
    # (N,) float32: each galaxy's β = D_ls / D_s over that of the model's source redshift, and 0 in the foreground.
    efficiency: np.ndarray = field(kw_only=True)

    @classmethod
    def of(cls, name: str, columns: np.ndarray, halos: int | None, centre: tuple[float, float] | None = None) -> "Sky":
        """From x, y, e1, e2, and perhaps weight and then efficiency.

        The galaxies are sorted, so that no result depends on their order.
        """
        ones = np.ones(columns.shape[1])
        weight = columns[4] / columns[4].mean() if len(columns) > 4 else ones
        efficiency = columns[5] if len(columns) > 5 else ones
        rows = np.vstack([columns[:4], weight, efficiency]).astype(np.float32)
        rows = np.ascontiguousarray(rows[:, np.lexsort(rows[::-1])])
        return cls(name, rows[:5], halos, centre, efficiency=rows[5])

    @property
    def bounds(self) -> np.ndarray:
        """(x or y, least or greatest)."""
        if self.centre is None:
            return np.array([[0, SIDE]] * 2)
        return np.stack([self.galaxies[:2].min(axis=1), self.galaxies[:2].max(axis=1)], axis=1).astype(float)

    @property
    def unit(self) -> float:
        """The px in the unit that users see: arcsec for a real catalogue."""
        return 1.0 if self.centre is None else ARCSEC

    @property
    def noise(self) -> float:
        """The σ of one component at unit weight, such that a weighted mean gets its true error."""
        _, _, e1, e2, weight = self.galaxies.astype(float)
        return float(np.sqrt(np.sum(weight**2 * (e1**2 + e2**2)) / (2 * weight.sum())))

    @property
    def fingerprint(self) -> str:
        """Knows a sky by where its galaxies are, under any name and in any order."""
        return hashlib.sha256(np.sort(np.round(self.galaxies[:2] / 10).astype(np.int64)).tobytes()).hexdigest()[:16]


def _frame(ra: np.ndarray | float, dec: np.ndarray | float) -> np.ndarray:
    """Unit vectors to the west, the north and outward, (3, 3, …)."""
    ra, dec = np.radians(ra), np.radians(dec)
    west = [np.sin(ra), -np.cos(ra), 0 * ra]
    north = [-np.sin(dec) * np.cos(ra), -np.sin(dec) * np.sin(ra), np.cos(dec)]
    return np.array([west, north, [np.cos(dec) * np.cos(ra), np.cos(dec) * np.sin(ra), np.sin(dec)]])


def _angles(vector: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    x, y, z = vector
    return np.degrees(np.arctan2(y, x)) % 360, np.degrees(np.arctan2(z, np.hypot(x, y)))


def on_plane(
    centre: tuple[float, float], catalogue: Mapping[str, np.ndarray], convention: str
) -> tuple[np.ndarray, np.ndarray]:
    """Each galaxy's x + iy in px and g1 + i g2, on the plane that touches the sky at `centre`."""
    west, _, outward = _frame(catalogue["ra"], catalogue["dec"])
    axes = _frame(*centre)
    x, y, depth = axes @ outward
    # Each shear is measured from its own galaxy's west, which near a pole is far from the plane's.
    turn = axes[0] @ west + 1j * (axes[1] @ west)
    signs = CONVENTIONS[convention]
    shear = (signs[0] * catalogue["g1"] + 1j * signs[1] * catalogue["g2"]) * turn / turn.conj()
    return (x + 1j * y) / depth * RADIAN, shear


def project(
    name: str,
    catalogue: dict[str, np.ndarray],
    convention: str,
    halos: int | None,
    origin: tuple[float, float] | None = None,
) -> Sky:
    """A catalogue on a tangent plane, with +x west and +y north. It may have the column `efficiency`.

    The plane touches the sky at `origin`, RA and Dec in degrees, which is by default the catalogue's middle.
    """
    is_used = catalogue["weight"] > 0
    ra, dec, g1, g2, weight = (catalogue[key][is_used] for key in ("ra", "dec", "g1", "g2", "weight"))
    efficiency = catalogue["efficiency"][is_used] if "efficiency" in catalogue else np.ones(len(ra))
    outward = _frame(ra, dec)[2]
    middle_ra, middle_dec = (round(float(angle), 6) for angle in _angles(outward.mean(axis=1)))
    centre = origin or (middle_ra, middle_dec)
    x, y, depth = _frame(*centre) @ outward
    if depth.min() < np.cos(np.radians(MAX_RADIUS)):
        point = "centre" if origin else "middle"
        raise InputError(f"{name} has galaxies over {MAX_RADIUS:g}° from its {point}. Cut out one field, in degrees.")
    if min(np.ptp(x), np.ptp(y)) * RADIAN < ARCSEC or not np.hypot(g1, g2).any():
        raise InputError(f"{name} has no area or no shear. Check its columns.")
    places, shear = on_plane(centre, {"ra": ra, "dec": dec, "g1": g1, "g2": g2}, convention)
    columns = np.stack([np.real(places), np.imag(places), np.real(shear), np.imag(shear), weight, efficiency])
    return Sky.of(name, columns, halos, centre)


def celestial(centre: tuple[float, float], x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """RA and Dec in degrees of points on the plane."""
    return _angles(_frame(*centre).T @ np.stack([x / RADIAN, y / RADIAN, np.ones_like(x)]))
