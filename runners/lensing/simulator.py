"""Skies of the Observing Dark Worlds design."""

import numpy as np

from ...specs.lensing import Simulated
from ...store.formats.dark_worlds import SIDE, Truth
from .inference.priors import DESIGN, quantiles
from .shear import ISOTHERMAL, MASS, NFW, halo_shear, reduced
from .sky import Sky

AREA = 9  # square arcminutes


def lensed(
    places: np.ndarray, intrinsic: np.ndarray, halos: np.ndarray, profile: int, scales: np.ndarray
) -> np.ndarray:
    """The complex ellipticities e = (e_s + g) / (1 + g* e_s) of galaxies at `places` (2, N) in px.

    e_s is `intrinsic`, and g the reduced shear of `halos` (halos, HALO_VALUES).
    """
    shears = np.zeros((len(halos), 3, places.shape[1]), np.float32)
    for halo, shear in zip(halos, shears, strict=True):
        halo_shear(np.ascontiguousarray(places, np.float32), halo, profile, scales, shear)
    g1, g2 = reduced(*shears.sum(axis=0))
    g = g1 + 1j * g2.astype(float)
    return (intrinsic + g) / (1 + g.conj() * intrinsic)


def simulate(design: Simulated, number: int, scales: np.ndarray, stream: int = 0) -> tuple[Sky, Truth]:
    """The sky of this `number`, for `scales` from `lens_scales`. Each `stream` has its own skies."""
    rng = np.random.default_rng([design.seed, stream, number])
    count = design.halos[number % len(design.halos)]

    def draw(name: str) -> float:
        return float(quantiles(DESIGN.distributions[name], rng.random(1))[0])

    halos = np.array(
        [
            [*rng.uniform(0, SIDE, 2), draw(mass), 0, draw("concentration"), draw("axis_ratio"), rng.uniform(0, np.pi)]
            for mass in ("main_m200", "sub_m200", "sub_m200")
        ]
    )[:count]
    profile = NFW if rng.choice(design.profiles) == "nfw" else ISOTHERMAL
    sparsest, densest = design.density
    galaxies = round(AREA * rng.uniform(sparsest, densest))
    places = rng.uniform(0, SIDE, (2, galaxies))
    intrinsic = rng.normal(0, design.shape_noise / 2**0.5, (2 * galaxies + 20, 2)) @ [1, 1j]
    shapes = lensed(places, intrinsic[abs(intrinsic) < 1][:galaxies], halos, profile, scales)
    sky = Sky.of(
        f"Sky{number + 1}",
        np.vstack([places, np.real(shapes), np.imag(shapes)]),
        count if design.counts_known else None,
    )
    reference = np.average(halos[:, :2], axis=0, weights=halos[:, MASS]) if count else np.zeros(2)
    return sky, Truth(halos[:, :2], reference, halos[:, MASS])
