"""The physics of weighing a cluster, against colossus, astropy, and sums over every galaxy."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from astropy.cosmology import FlatLambdaCDM
from colossus.cosmology import cosmology
from colossus.halo.mass_defs import changeMassDefinition
from colossus.halo.profile_nfw import NFWProfile
from scipy.interpolate import CubicSpline
from scipy.special import jv, softmax

from dmreg.runners.lensing.assumptions import Radii, Weighing
from dmreg.runners.lensing.clusters import distances, nfw
from dmreg.runners.lensing.clusters.centres import trial_centres
from dmreg.runners.lensing.clusters.field import Field, Galaxies
from dmreg.runners.lensing.clusters.posterior import HaloPriors, fitted_grid
from dmreg.runners.lensing.clusters.power import nonlinear_power
from dmreg.runners.lensing.clusters.rings import Averager, Rings, ring_edges, ring_of, rotated, shape_noise
from dmreg.runners.lensing.clusters.structure import (
    MULTIPOLES,
    POWER_REDSHIFTS,
    WAVENUMBERS,
    convergence_power,
    structure_covariance,
)
from dmreg.runners.lensing.clusters.weighing import Balance, used_galaxies
from dmreg.runners.lensing.inference.edges import edges_met
from dmreg.specs.lensing import Boost, Distribution
from dmreg.store.formats.shear import redshifts
from dmreg.store.formats.shear.clusters import Cluster

CLUSTER = Cluster("a", 0, 0, 0.3)
HALO = (np.array([1e15]), np.array([4.0]))
EDGES = ring_edges(42, 600)
WEIGHING = Weighing(Radii(0.7, 10, "arcmin"))
PRIORS = HaloPriors(Distribution(root_uniform=[1e11, 1e16]), Distribution(log_uniform=[1, 30]))
UNIVERSE = FlatLambdaCDM(100, 0.3)
# Of about the true size and shape.
POWER = np.outer((1 + POWER_REDSHIFTS) ** -2.0, 3e4 * (WAVENUMBERS / 0.02) / (1 + (WAVENUMBERS / 0.02) ** 2.3))


@pytest.fixture(autouse=True)
def _colossus():
    cosmology.setCosmology("mock", flat=True, H0=100, Om0=0.3, Ob0=0.05, sigma8=0.8, ns=0.96, relspecies=False)


def field_of(count=4000, noise=0.25, sources=None, seed=0):
    rng = np.random.default_rng(seed)
    ra, dec = rng.uniform(-1 / 6, 1 / 6, (2, count))
    g1, g2 = rng.normal(0, noise, (2, count))
    columns = {"ra": ra, "dec": dec, "g1": g1, "g2": g2, "weight": rng.uniform(0.5, 2, count)}
    galaxies = Galaxies(columns | {"z": rng.gamma(3, 0.3, count)})
    return used_galaxies(Field.of(CLUSTER, galaxies, sources, "west_north", 0.3), WEIGHING)


@cache
def true_profile():
    """ln Σ and ln ΔΣ against ln R, in Msun/h and kpc/h."""
    profile, radii = NFWProfile(M=1e15, c=4, z=0.3, mdef="200c"), np.geomspace(30, 3000, 40)
    return CubicSpline(np.log(radii), np.log([profile.surfaceDensity(radii), profile.deltaSigma(radii)]), axis=1)


def true_shear(field, efficiencies, halo=0j):
    offsets = field.places - halo
    lens = UNIVERSE.angular_diameter_distance(0.3).to_value("kpc")
    radii = np.radians(abs(offsets) / 3600) * lens
    per_density = efficiencies * lens / 1.6625e15  # c²/4πG in Msun/kpc
    density, excess = np.exp(true_profile()(np.log(radii)))
    g = excess * per_density / (1 - density * per_density)
    return -g * (offsets / abs(offsets)) ** 2


def modelled(field, boost=None, halo=None):
    averager = Averager(field, EDGES, (5, 700), boost)
    return averager.matrix(0, halo) @ averager.response.at_nodes(*HALO)[0]


def measured(field, shapes):
    return Rings.of(replace(field, shapes=shapes), 0, EDGES, noise=1).tangential


def test_distances_agree_with_astropy():
    z = np.array([0.01, 0.3, 1, 5, 20])
    np.testing.assert_allclose(distances.comoving_distance(z, 0.3), UNIVERSE.comoving_distance(z).value, rtol=1e-5)
    np.testing.assert_allclose(distances.efficiency(800, np.array([0, 800, 1600])), [0, 0, 0.5])


@pytest.mark.parametrize("definition", ["200c", "200m", "500c", "vir"])
@pytest.mark.parametrize("redshift", [0.1, 1.0])
def test_mass_definitions_agree_with_colossus(definition, redshift):
    m200c, c200c = np.array([1e13, 5e14, 3e15]), np.array([1.0, 4, 25])
    mass, _, concentration = changeMassDefinition(m200c, c200c, redshift, "200c", definition)
    found = nfw.redefined(m200c, c200c, nfw.overdensity(definition, redshift, 0.3))
    np.testing.assert_allclose(found, [mass, concentration], rtol=1e-3)


def test_the_rings_model_is_the_mean_over_galaxies_with_their_own_redshifts():
    field = field_of()
    np.testing.assert_allclose(modelled(field), measured(field, true_shear(field, field.efficiencies)), rtol=2e-3)
    missed = true_shear(field, field.efficiencies, halo=10 - 5j)
    np.testing.assert_allclose(modelled(field, halo=10 - 5j), measured(field, missed), rtol=3e-3)


def test_a_distribution_of_redshifts_is_averaged_over_and_not_replaced_by_its_mean():
    z, shares = np.array([0.1, 0.4, 0.8, 3]), np.array([0.4, 0.2, 0.2, 0.2])
    field = field_of(sources=redshifts.Distribution(z, shares))
    betas = np.maximum(1 - (UNIVERSE.comoving_distance(0.3) / UNIVERSE.comoving_distance(z)).value, 0)
    expected = measured(field, shares @ [true_shear(field, beta) for beta in betas])
    np.testing.assert_allclose(modelled(field), expected, rtol=3e-3)
    assert measured(field, true_shear(field, shares @ betas))[0] < 0.92 * expected[0]


def test_a_boost_is_a_third_of_its_amplitude_at_its_scale():
    field = field_of()
    radius = Rings.of(field, 0, EDGES, noise=1).radii[4] * field.mpc_per_arcsec
    ratio = modelled(field) / modelled(field, Boost(amplitude=0.6, scale=radius))
    assert ratio[4] == pytest.approx(1.2, abs=0.005)


def test_distortions_saturate_as_lensed_galaxies_do():
    field = field_of(60_000, noise=0.2)
    own = field.shapes / np.maximum(abs(field.shapes) / 0.95, 1)
    g = true_shear(field, field.efficiencies)

    def distortion(ellipticity):
        return 2 * ellipticity / (1 + abs(ellipticity) ** 2)

    scale = 2 - np.mean(abs(distortion(own)) ** 2)
    turned = [own * np.exp(1j * angle) for angle in np.arange(8) * np.pi / 4]
    shapes = np.array([distortion((one + g) / (1 + g.conj() * one)) / scale for one in turned])
    expected = measured(field, shapes.mean(axis=0))
    np.testing.assert_allclose(modelled(replace(field, shapes=shapes[0], distortion_scale=scale)), expected, rtol=0.01)
    assert modelled(field)[0] > 1.02 * expected[0]


def test_the_signal_does_not_inflate_the_noise():
    field = field_of(noise=0.02)
    lensed = replace(field, shapes=field.shapes + true_shear(field, field.efficiencies))
    assert shape_noise(lensed, EDGES) == pytest.approx(shape_noise(field, EDGES), rel=0.05)
    assert np.std(lensed.shapes) > 1.5 * np.std(field.shapes)


@pytest.mark.long
@pytest.mark.parametrize("angle", [np.pi, np.pi / 3])
def test_the_covariance_of_whole_and_of_cut_rings_is_the_sum_over_pairs_of_galaxies(angle):
    field = field_of(round(1400 * np.pi / angle))
    field = field.only((abs(np.angle(field.places)) <= angle) & (abs(field.places) > 200))
    edges = np.geomspace(200, 600, 4)
    multipoles = np.geomspace(2, 2e5, 2500)
    spectrum = np.interp(multipoles, MULTIPOLES, convergence_power(POWER, *field.source_distances(), 0.3))
    steps = np.linspace(0, 1200, 150)
    measure = spectrum * multipoles**2 * np.log(multipoles[1] / multipoles[0]) / (2 * np.pi)
    apart = field.places[:, None] - field.places
    plus, minus = (
        np.interp(abs(apart), steps, jv(order, np.outer(np.radians(steps / 3600), multipoles)) @ measure)
        for order in (0, 4)
    )
    turn = rotated(field.places, np.ones(1))
    pairs = (plus * np.outer(turn, turn.conj()) + minus * np.outer(turn, turn) * np.exp(4j * np.angle(apart))).real / 2
    # Each galaxy with itself adds what only a sparse mock shows.
    np.fill_diagonal(pairs, 0)
    weights = np.eye(3)[:, ring_of(abs(field.places), edges)] * field.lensing_weights
    weights /= weights.sum(axis=1, keepdims=True)
    expected = weights @ pairs @ weights.T
    found = structure_covariance(field, edges, POWER)
    np.testing.assert_allclose(found, expected, atol=0.06 * expected.max())


@pytest.mark.long
def test_the_convergence_spectrum_agrees_with_pyccl():
    import pyccl

    universe = pyccl.Cosmology(Omega_c=0.252, Omega_b=0.048, h=0.7, n_s=0.96, sigma8=0.7)
    z = np.linspace(0.01, 3, 300)
    counts = z**2 * np.exp(-((z / 0.7) ** 1.5))
    tracer = pyccl.WeakLensingTracer(universe, dndz=(z, counts))
    shown = (MULTIPOLES > 30) & (MULTIPOLES < 2e4)
    found = convergence_power(
        nonlinear_power(0.3, 0.7), distances.comoving_distance(z, 0.3), counts / counts.sum(), 0.3
    )
    np.testing.assert_allclose(found[shown], pyccl.angular_cl(universe, tracer, tracer, MULTIPOLES[shown]), rtol=0.04)


@pytest.mark.parametrize("width", [0.3, 0.003])
def test_the_grid_finds_a_wide_or_a_narrow_tilted_posterior(width):
    priors = HaloPriors(Distribution(log_uniform=[1e12, 1e17]), Distribution(log_uniform=[0.1, 100]))
    covariance = width**2 * np.array([[1, -0.8], [-0.8, 1]])

    def log_likelihood(m200c, concentration):
        offsets = np.log([m200c / 3e14, concentration / 4])
        return -np.sum(offsets * np.linalg.solve(covariance, offsets), axis=0) / 2

    grid = fitted_grid(priors, log_likelihood)
    m200c, concentration, _ = grid.draw(log_likelihood(*grid.halos)[:, None], np.random.default_rng(0))
    samples = np.log([m200c / 3e14, concentration / 4])
    np.testing.assert_allclose(samples.mean(axis=1), 0, atol=0.03 * width)
    np.testing.assert_allclose(np.cov(samples), covariance, rtol=0.04)


def test_trial_centres_give_the_product_of_two_gaussians():
    def log_evidence(centres):
        return -(abs(centres - (30 - 20j)) ** 2) / (2 * 5**2)

    centres, log_weights = trial_centres(30, log_evidence)
    chances = softmax(log_weights + log_evidence(centres))
    shrinking = 30**2 / (30**2 + 5**2)
    assert chances @ centres == pytest.approx((30 - 20j) * shrinking, abs=0.3)
    assert chances @ abs(centres - chances @ centres) ** 2 / 2 == pytest.approx(5**2 * shrinking, rel=0.08)


def test_the_share_of_large_scale_structure_is_what_it_adds_to_the_variance():
    field = field_of(20_000)
    # Opposite pairs have no net shape, so both posteriors peak at the truth.
    both = field.only(np.tile(np.arange(len(field.places)), 2))
    both = replace(both, shapes=np.append(field.shapes, -field.shapes) + true_shear(both, both.efficiencies))
    alone, whole = (
        Balance(both, WEIGHING, PRIORS, power).at_centre(np.random.default_rng(0)).masses for power in (None, POWER)
    )
    assert np.median(whole.mass) == pytest.approx(1e15, rel=0.01)
    assert alone.fit.structure_share == 0
    assert whole.fit.structure_share > 0.2
    assert whole.fit.structure_share == pytest.approx(1 - alone.mass.var() / whole.mass.var(), abs=0.06)


def test_only_an_edge_that_cuts_the_posterior_is_named():
    samples = np.random.default_rng(0).normal(10, 1, 4000)
    assert list(edges_met("c", samples[samples < 11], Distribution(uniform=[1, 11]))) == ["c (upper)"]
    assert list(edges_met("c", samples[samples > 9], Distribution(log_uniform=[9, 30]))) == ["c (lower)"]
    assert list(edges_met("c", samples[samples < 13], Distribution(uniform=[1, 13]))) == []
