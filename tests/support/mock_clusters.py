"""Shear catalogues of NFW clusters, made with pyccl and astropy. Nothing here comes from dmreg.

Offsets and shears are complex numbers, with the real axis to the west and the imaginary axis to the north.
"""

from dataclasses import dataclass, replace
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pyccl
from astropy.coordinates import angular_separation, offset_by, position_angle
from scipy import fft, ndimage

H = 0.7
OMEGA_M = 0.3
SIGMA_8 = 0.8
ARCMIN = np.pi / 10_800
REDSHIFTS = np.linspace(0.01, 3, 600)
N_OF_Z = REDSHIFTS**2 * np.exp(-((REDSHIFTS / 0.55) ** 1.5))  # its mean is 0.83, and a tenth lies below 0.35

# The large-scale structure is drawn for sources at these redshifts, on a periodic patch of 5.1 degrees.
SLICES = (0.25, 0.5, 0.8, 1.2, 1.8, 3.0)
PIXELS = 1024
PIXEL = 0.3  # arcmin
FIELDS_ALONG_PATCH = 3  # 1.7 degrees apart, where their tangential shears are all but independent


@dataclass(frozen=True)
class Cluster:
    name: str = "mock"
    ra: float = 150.0
    dec: float = 30.0
    z: float = 0.3
    mass: float = 8e14  # M200c in Msun/h
    concentration: float = 4.0
    offset: complex = 0  # arcmin from (ra, dec) to the halo


@dataclass(frozen=True)
class Survey:
    density: float = 25  # galaxies in a square arcminute
    west: tuple[float, float] = (-16.5, 16.5)  # the field's edges, in arcmin from the cluster's (ra, dec)
    north: tuple[float, float] = (-16.5, 16.5)
    source_redshift: float | None = None  # of all galaxies, in place of N_OF_Z
    shape_noise: float = 0.25  # in each component of the ellipticity
    paired: bool = False  # galaxies face each other with opposite shapes, so that a ring's shape noise cancels
    distortions: bool = True  # or ellipticities
    bias: float = -0.03  # m at z = 0
    bias_slope: float = -0.04  # dm/dz
    bias_scales_shapes: bool = False  # whole, and not only the shear in them
    structure: bool = True
    boost: tuple[float, float] | None = None  # the amplitude, and the scale in Mpc/h, of the members' excess


@cache
def cosmology(omega_m=OMEGA_M):
    return pyccl.Cosmology(
        Omega_c=omega_m - 0.045,
        Omega_b=0.045,
        h=H,
        sigma8=SIGMA_8,
        n_s=0.96,
        transfer_function="eisenstein_hu",
        matter_power_spectrum="halofit",
    )


def mpc_per_arcmin(z):
    """Physical Mpc/h."""
    return H * ARCMIN * pyccl.angular_diameter_distance(cosmology(), 1 / (1 + z))


def inverse_critical_density(lens, sources):
    """In pc² / (h Msun), and 0 in the foreground."""
    inverse, behind = np.zeros(len(sources)), sources > lens + 1e-6
    if behind.any():
        critical = cosmology().sigma_critical(a_lens=1 / (1 + lens), a_source=1 / (1 + sources[behind]))
        inverse[behind] = 1e12 * H / critical
    return inverse


def surface_densities(cluster, radii):
    """Σ and ΔΣ in h Msun/pc², at radii in Mpc/h, all physical."""
    profile = pyccl.halos.HaloProfileNFW(
        mass_def="200c",
        concentration=pyccl.halos.ConcentrationConstant(cluster.concentration, mass_def="200c"),
        truncated=False,
        projected_analytic=True,
        cumul2d_analytic=True,
    )
    a, grid = 1 / (1 + cluster.z), np.geomspace(1e-4, 50, 1000)
    arguments = (cosmology(), grid / (H * a), cluster.mass / H, a)
    local, mean = profile.projected(*arguments), profile.cumul2d(*arguments)
    return [np.interp(np.log(radii), np.log(grid), one) / (1e12 * H * a**2) for one in (local, mean - local)]


@cache
def _structure_filters():
    """What turns white noise into each slice's convergence, and that into shear."""
    tracers = [pyccl.CMBLensingTracer(cosmology(), z_source=z) for z in SLICES]  # the convergence of one plane
    multipoles = np.geomspace(50, 6e4, 60)
    spectra = np.array([pyccl.angular_cl(cosmology(), *pair, multipoles) for pair in product(tracers, tracers)])
    factors = np.linalg.cholesky(spectra.T.reshape(-1, len(SLICES), len(SLICES)))
    cycles = fft.fftfreq(PIXELS)[:, None] + 1j * fft.rfftfreq(PIXELS)
    logs = np.log(np.maximum(2 * np.pi * abs(cycles) / (PIXEL * ARCMIN), 1))
    # Reading the grid by linear interpolation smooths it by this window.
    scale = 1 / (PIXEL * ARCMIN * (np.sinc(cycles.real) * np.sinc(cycles.imag)) ** 2)
    mixing = [
        [(scale * np.interp(logs, np.log(multipoles), factors[:, i, j], left=0)).astype("f4") for j in range(i + 1)]
        for i in range(len(SLICES))
    ]
    spin = np.exp(2j * np.angle(cycles)).astype("c8")
    return mixing, (1, spin.real, spin.imag)


def structure_patch(rng):
    """A Gaussian field's convergence and two shears, as (slice, 3, west, north)."""
    mixing, spins = _structure_filters()
    noise = fft.rfft2(rng.standard_normal((len(SLICES), PIXELS, PIXELS), dtype="f4"))
    modes = [sum(factor * white for factor, white in zip(row, noise, strict=False)) for row in mixing]
    return np.array([[fft.irfft2(one * spin) for spin in spins] for one in modes])


def _structure_at(patch, offsets, redshifts):
    """Each galaxy's convergence and shear, interpolated between the slices in distance."""
    nodes = pyccl.comoving_radial_distance(cosmology(), 1 / (1 + np.array([0, *SLICES])))
    distances = pyccl.comoving_radial_distance(cosmology(), 1 / (1 + redshifts))
    places = [np.interp(distances, nodes, np.arange(-1, len(SLICES))), offsets.real / PIXEL, offsets.imag / PIXEL]
    # Slice −1 is the observer, where the constant 0 is right.
    kappa, first, second = (
        ndimage.map_coordinates(patch[:, part], places, order=1, mode="grid-constant") for part in range(3)
    )
    return kappa, first + 1j * second


def _scatter(survey, count, rng):
    return rng.uniform(*survey.west, count) + 1j * rng.uniform(*survey.north, count)


def _members(cluster, survey, rng):
    """Places of unlensed galaxies, whose density is B(R) − 1 times the sources'."""
    from clmm.utils import compute_nfw_boost  # which takes seconds to import

    amplitude, scale = survey.boost
    edges = np.linspace(0, np.hypot(np.ptp(survey.west), np.ptp(survey.north)), 5000)
    middles = (edges[1:] + edges[:-1]) / 2
    excess = compute_nfw_boost(middles * mpc_per_arcmin(cluster.z), scale, amplitude) - 1
    radii = np.repeat(middles, rng.poisson(survey.density * excess * np.pi * np.diff(edges**2)))
    places = cluster.offset + radii * np.exp(2j * np.pi * rng.random(len(radii)))
    return places[(np.clip(places.real, *survey.west) + 1j * np.clip(places.imag, *survey.north)) == places]


def _own_shapes(survey, count, rng):
    shapes = np.ones(count, complex)
    while (too_long := abs(shapes) > 0.9).any():
        shapes[too_long] = rng.normal(0, survey.shape_noise, (too_long.sum(), 2)) @ [1, 1j]
    return shapes


def _on_sky(cluster, offsets, shapes):
    """RA and Dec, and the shapes turned to each galaxy's own west and north."""
    centre, outward = np.radians([cluster.ra, cluster.dec]), np.angle(offsets) - np.pi / 2
    ra, dec = offset_by(*centre, outward, abs(offsets) * ARCMIN)
    turn = position_angle(ra.rad, dec.rad, *centre).rad - outward
    return ra.deg, dec.deg, shapes * np.exp(2j * turn)


def galaxies(cluster, survey, rng, patch=None, place=0j):
    """One field: ra, dec, e1, e2, z and m. `place` is its middle on the patch of structure, in arcmin."""
    count = round(survey.density * np.ptp(survey.west) * np.ptp(survey.north))
    if survey.paired:
        count //= 2
    offsets = _scatter(survey, count, rng)
    is_source = np.ones(count, bool)
    if survey.boost:
        members = _members(cluster, replace(survey, density=survey.density / 2) if survey.paired else survey, rng)
        offsets, is_source = np.append(offsets, members), np.append(is_source, np.zeros(len(members), bool))
    # Members get the sources' redshifts too: they are the ones whose redshifts were measured wrongly.
    redshifts = np.interp(rng.random(len(offsets)), np.cumsum(N_OF_Z) / N_OF_Z.sum(), REDSHIFTS)
    if survey.source_redshift:
        redshifts[:] = survey.source_redshift
    own = _own_shapes(survey, len(offsets), rng)
    if survey.paired:
        offsets, own = np.append(offsets, 2 * cluster.offset - offsets), np.append(own, -own)
        redshifts, is_source = np.tile(redshifts, 2), np.tile(is_source, 2)

    from_halo = offsets - cluster.offset
    sigma, delta_sigma = surface_densities(cluster, abs(from_halo) * mpc_per_arcmin(cluster.z))
    strength = np.where(is_source, inverse_critical_density(cluster.z, redshifts), 0)
    kappa, gamma = strength * sigma, -strength * delta_sigma * np.exp(2j * np.angle(from_halo))
    if patch is not None:
        more_kappa, more_gamma = _structure_at(patch, place + offsets, np.where(is_source, redshifts, cluster.z))
        kappa, gamma = kappa + more_kappa, gamma + more_gamma

    bias = survey.bias + survey.bias_slope * redshifts
    g = gamma / (1 - kappa)
    if not survey.bias_scales_shapes:
        g *= 1 + bias
    shapes = (own + g) / (1 + g.conj() * own)  # Seitz and Schneider 1997
    shapes = np.where(abs(g) > 1, 1 / np.where(shapes == 0, 1, shapes).conj(), shapes)
    if survey.distortions:
        shapes = 2 * shapes / (1 + abs(shapes) ** 2)
    if survey.bias_scales_shapes:
        shapes *= 1 + bias
    ra, dec, shapes = _on_sky(cluster, offsets, shapes)
    return pd.DataFrame({"ra": ra, "dec": dec, "e1": shapes.real, "e2": shapes.imag, "z": redshifts, "m": bias})


def fields(clusters, survey, rng):
    """Each cluster's galaxies in turn."""
    middles = (np.arange(FIELDS_ALONG_PATCH) + 0.5) * PIXELS * PIXEL / FIELDS_ALONG_PATCH
    places, patch = [complex(*place) for place in product(middles, middles)], None
    for number, cluster in enumerate(clusters):
        if survey.structure and number % len(places) == 0:
            patch = structure_patch(rng)
        yield galaxies(cluster, survey, rng, patch, places[number % len(places)])


def population(count, rng, miscentring=0.0, spacing=0.8):
    """Clusters on a grid `spacing` degrees apart, across RA = 0. `miscentring` is in arcmin, on each axis."""
    side = int(np.ceil(np.sqrt(count)))
    return [
        Cluster(
            name=f"c{number:03}",
            ra=spacing * (number % side - side // 2) % 360,
            dec=spacing * (number // side - side // 2),
            z=rng.uniform(0.2, 0.5),
            mass=np.exp(rng.uniform(np.log(2e14), np.log(1.5e15))),
            concentration=rng.lognormal(np.log(4), 0.3),
            offset=complex(*rng.normal(0, miscentring, 2)),
        )
        for number in range(count)
    ]


def wide_catalogue(clusters, survey, rng):
    """A mosaic of the clusters' fields, in no order. No cluster lenses another's field."""
    return pd.concat(fields(clusters, survey, rng)).sample(frac=1, random_state=rng, ignore_index=True)


def cluster_table(clusters):
    return pd.DataFrame([vars(cluster) for cluster in clusters])[["name", "ra", "dec", "z"]]


def separations(cluster, galaxies):
    """In arcmin, from the cluster's (ra, dec)."""
    places = np.radians(galaxies[["ra", "dec"]].to_numpy().T)
    return angular_separation(*np.radians([cluster.ra, cluster.dec]), *places) / ARCMIN
