from dataclasses import replace

import astropy.units as u
import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from colossus.cosmology import cosmology
from colossus.halo.profile_nfw import NFWProfile
from colossus.utils import constants
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment
from scipy.signal import lfilter

from dmreg.runners.lensing import shear
from dmreg.runners.lensing.assumptions import Geometry, Priors
from dmreg.runners.lensing.inference.decisions import least_distance
from dmreg.runners.lensing.inference.diagnostics import mixing
from dmreg.runners.lensing.inference.priors import with_defaults
from dmreg.runners.lensing.inference.state import NOISE, SKY
from dmreg.runners.lensing.kind_catalogue import options_of
from dmreg.runners.lensing.maps import checked_sky, kaiser_squires
from dmreg.runners.lensing.model import Model, OwnCatalogue
from dmreg.runners.lensing.score import halo_rows, score
from dmreg.runners.lensing.simulator import lensed, simulate
from dmreg.runners.lensing.sky import ARCSEC, RADIAN, Sky, project
from dmreg.runners.lensing.tables import result_tables
from dmreg.runners.lensing.training import fit_priors
from dmreg.specs import InputError
from dmreg.specs.lensing import Catalogue, Distribution, Murray, Physical, Salimans, Simulated
from dmreg.store.formats.dark_worlds import Truth

DESIGN_GEOMETRY = Geometry(0.6, 1, 0.3)
CLUSTER_GEOMETRY = Geometry(0.3, 1, 0.3)
SCALES = shear.lens_scales(DESIGN_GEOMETRY)
ONE = np.ones(1, np.float32)
CORED = {"main_mass": {"fixed": 60}, "main_core": {"fixed": 240}, "sub_mass": {"fixed": 20}, "sub_core": {"fixed": 70}}


def model(method="physical", steps=3000, priors=None, real=False):
    samplers = {
        "physical": Physical(steps=steps, extension=1),
        "salimans": Salimans(steps=steps, extension=1),
        "murray": Murray(steps=steps, extension=1, core_variance=1),
    }
    given = Priors({name: Distribution(**prior) for name, prior in (priors or {}).items()})
    priors = with_defaults(given, method == "physical", real)
    if not real:
        return Model(samplers[method], DESIGN_GEOMETRY, priors, "distance", 0)
    catalogue = OwnCatalogue(options_of(Catalogue(path="a")), fingerprint="", used={})
    return Model(samplers[method], CLUSTER_GEOMETRY, priors, "distance", 0, catalogue)


def shear_of(places, halo, profile, scales=SCALES):
    out = np.empty((3, places.shape[1]), np.float32)
    shear.halo_shear(places.astype(np.float32), np.array(halo, float), profile, scales, out)
    return out.astype(float)


def colossus_lens():
    universe = cosmology.setCosmology(
        "lens", flat=True, H0=70, Om0=0.3, Ob0=0.05, sigma8=0.8, ns=1, relspecies=False, persistence=""
    )
    lens, source = (1000 * universe.comovingDistance(0, z) for z in (0.3, 1))
    return lens / 1.3, (constants.C / 1e5) ** 2 / (4 * np.pi * constants.G) * source / (lens / 1.3 * (source - lens))


@pytest.mark.parametrize(("mass", "concentration"), [(1e13, 10), (1e15, 3)])
def test_nfw_agrees_with_colossus(mass, concentration):
    distance, critical = colossus_lens()
    profile = NFWProfile(M=mass, c=concentration, z=0.3, mdef="200c")
    radii = profile.par["rs"] * np.geomspace(0.005, 100, 200)
    places = np.stack([radii / distance * RADIAN, 0 * radii])
    found = shear_of(places, [0, 0, mass, 0, concentration, 1, 0], shear.NFW, shear.lens_scales(CLUSTER_GEOMETRY))
    print(f"NFW shear within {abs(-found[0] * critical / profile.deltaSigma(radii) - 1).max():.4%}")
    np.testing.assert_allclose(-found[0], profile.deltaSigma(radii) / critical, rtol=1e-3)
    np.testing.assert_allclose(found[2], profile.surfaceDensity(radii) / critical, rtol=1e-3)


def test_an_isothermal_halos_shear_and_convergence_come_from_one_potential():
    def at(dx, dy):
        return shear_of(np.array([[300.0 + dx], [-170.0 + dy]]), [0, 0, 3e14, 0, 0, 0.6, 0.4], shear.ISOTHERMAL)[:, 0]

    by_x, by_y = at(2, 0) - at(-2, 0), at(0, 2) - at(0, -2)
    np.testing.assert_allclose([by_x[2], by_y[2]], [by_x[0] + by_y[1], by_x[1] - by_y[0]], rtol=2e-3)


def test_the_likelihood_of_an_ellipticity_is_normalised():
    steps = np.linspace(-1, 1, 151)
    halo, none = np.float32([[0.3], [-0.2], [0.25]]), np.zeros((3, 1), np.float32)
    densities = [
        np.exp(
            shear.log_likelihood(np.float32([[0], [0], [a], [b], [1]]), ONE, halo, none, none, shear.LENSED, 0.2, 1.0)
        )
        for a in steps
        for b in steps
        if a * a + b * b < 1
    ]
    assert np.sum(densities) * (2 / 150) ** 2 / (2 * np.pi) == pytest.approx(1, abs=0.01)


def cored_sky(rng, halos, noise=0.05**0.5, count=400):
    places = rng.uniform(0, 4200, (2, count))
    shapes = rng.normal(0, noise, (2, count)) + sum(
        shear_of(places, [*halo, 1, 1, 0], shear.CORED)[:2] for halo in halos
    )
    return Sky.of(str(rng.random()), np.vstack([places, shapes]), len(halos))


@pytest.mark.parametrize("method", ["salimans", "murray"])
def test_samplers_give_the_posterior_that_a_grid_gives(method):
    sky = cored_sky(np.random.default_rng(3), [[1500, 2500, 30, 240]])
    x, y, e1, e2, _ = sky.galaxies.astype(float)
    grid = (np.indices((84, 84)).reshape(2, -1).T + 0.5) * 50
    offsets = x + 1j * y - (grid @ [1, 1j])[:, None]
    expected = -30 / np.maximum(abs(offsets), 240) * np.exp(2j * np.angle(offsets))
    log_odds = -np.sum(abs(e1 + 1j * e2 - expected) ** 2, axis=1) / 0.1
    odds = np.exp(log_odds - log_odds.max()) / np.exp(log_odds - log_odds.max()).sum()
    sampler = model(method, 20_000, CORED | {"main_mass": {"fixed": 30}})
    samples = sampler.locate([sky])[0].samples[:, 0, :2]
    found, exact = (
        np.histogram2d(*points.T, 7, [(0, 4200)] * 2, weights=w)[0] for points, w in ((samples, None), (grid, odds))
    )
    assert exact.max() < 0.9
    np.testing.assert_allclose(found / len(samples), exact, atol=0.04)


def test_guided_jumps_leave_a_second_halos_posterior_as_it_is():
    main = [1500, 2500, 60, 240]
    sky = cored_sky(np.random.default_rng(5), [main, [3000, 900, 20, 70]])
    pinned = CORED | {"main_x": {"fixed": 1500}, "main_y": {"fixed": 2500}}
    guided, plain = (
        np.histogram2d(*model(method, 40_000, pinned).locate([sky])[0].samples[:, 1, :2].T, 5, [(0, 4200)] * 2)[0]
        / 2000
        for method in ("salimans", "murray")
    )
    assert 0.1 < plain.max() < 0.9
    np.testing.assert_allclose(guided, plain, atol=0.04)


@pytest.mark.long
def test_regions_hold_the_truth_as_often_as_they_claim():
    design = Simulated(halos=[1])
    skies, truths = zip(*(simulate(design, number, SCALES) for number in range(300)), strict=True)
    halos = result_tables(model(steps=1500), model(steps=1500).locate(skies))["halos"]
    distance = np.linalg.norm(halos[["x", "y"]] - np.vstack([truth.halos for truth in truths]), axis=1)
    print("coverage", *(np.mean(distance < halos[name]) for name in ("radius68", "radius95")))
    assert np.mean(distance < halos["radius68"]) == pytest.approx(0.68, abs=0.06)
    assert np.mean(distance < halos["radius95"]) == pytest.approx(0.95, abs=0.03)


def test_the_noise_is_inferred():
    sky = simulate(Simulated(shape_noise=0.1), 0, SCALES)[0]
    assert np.median(model().locate([sky])[0].chains[..., SKY, NOISE]) == pytest.approx(0.1 / 2**0.5, rel=0.08)


@pytest.mark.long
def test_noise_yields_no_halo_and_clear_halos_are_counted():
    noise = [simulate(Simulated(halos=[0], counts_known=False), n, SCALES)[0] for n in range(100)]
    empty = np.mean([len(finding.places) == 0 for finding in model(steps=1500).locate(noise)])
    print(f"no halo in {empty:.1%} of noise")
    assert empty >= 0.95
    rng, halos = np.random.default_rng(0), [[1000, 1000, 60, 240], [3000, 1500, 20, 70], [2000, 3300, 20, 70]]
    skies = [replace(cored_sky(rng, halos[:count], 0.03), halos=None) for count in range(4)]
    found = model("salimans", 12_000, CORED | {"noise": {"fixed": 0.03}}).locate(skies)
    assert [len(finding.places) for finding in found] == [0, 1, 2, 3]


def test_marginal_likelihood_recovers_the_priors_that_made_the_skies():
    rng = np.random.default_rng(0)
    halos = [[*rng.uniform(0, 4200, 2), 110 * np.exp(0.3 * rng.normal()), 240] for _ in range(60)]
    skies = [cored_sky(rng, [halo], 0.18) for halo in halos]
    truths = {sky.name: Truth(np.array([halo[:2]]), np.zeros(2)) for sky, halo in zip(skies, halos, strict=True)}
    start = model("salimans", 6000, CORED | {"main_mass": {"log_uniform": [40, 180]}})
    for known in (truths, {}):
        fitted = fit_priors(start, ["main_mass", "noise"], skies, known, 3, lambda *_: None)
        assert fitted.priors.distributions["main_mass"].log_normal == pytest.approx([110, 0.3], rel=0.15)
        assert fitted.priors.distributions["noise"].log_normal[0] == pytest.approx(0.18, rel=0.02)
    # A sky's own data must not reach the priors that it is predicted with.
    x, y, e1, e2, _ = skies[0].galaxies
    changed = [Sky.of(skies[0].name, np.stack([x, y, 1.3 * e1, 1.3 * e2]), 1), *skies[1:]]
    refitted = fit_priors(start, ["main_mass", "noise"], changed, {}, 3, lambda *_: None)
    assert refitted.priors != fitted.priors
    np.testing.assert_array_equal(refitted.target(changed[0]).quantiles, fitted.target(skies[0]).quantiles)


def cluster(ra, dec, seed=0, noise=0.25, count=2500, mass=8e14, efficiency=1):
    """Made on the sphere with astropy and colossus alone: +x is west."""
    rng, centre = np.random.default_rng(seed), SkyCoord(ra, dec, unit="deg")
    middle = centre.directional_offset_by(1 * u.rad, 1.5 * u.arcmin)
    galaxies = middle.directional_offset_by(
        rng.uniform(0, 2 * np.pi, count) * u.rad, 7 * rng.random(count) ** 0.5 * u.arcmin
    )
    distance, critical = colossus_lens()
    profile, radii = NFWProfile(M=mass, c=4, z=0.3, mdef="200c"), galaxies.separation(centre).rad * distance
    g = efficiency * profile.deltaSigma(radii) / (critical - efficiency * profile.surfaceDensity(radii))
    g = g / np.maximum(g**2, 1) * -np.exp(2j * (galaxies.position_angle(centre).rad + np.pi / 2))
    weight = rng.uniform(0.5, 2, count)
    g = g + noise / np.sqrt(weight) * (rng.normal(size=(count, 2)) @ [1, 1j])
    return {"ra": galaxies.ra.deg, "dec": galaxies.dec.deg, "g1": g.real, "g2": g.imag, "weight": weight}


@pytest.mark.parametrize(("ra", "dec"), [(150, 2), (0.01, -40), (10, 89.97), (200, -90)])
def test_a_cluster_is_found_anywhere_on_the_sphere(ra, dec):
    sky = checked_sky("cluster", cluster(ra, dec, noise=0.02), "west_north", 1)
    halo = result_tables(model(real=True), model(real=True).locate([sky]))["halos"].iloc[0]
    assert SkyCoord(halo["ra"], halo["dec"], unit="deg").separation(SkyCoord(ra, dec, unit="deg")).arcsec < 2
    assert (halo["m200c"], halo["concentration"]) == pytest.approx((8e14, 4), rel=0.06)
    peak = kaiser_squires(sky).sort_values("kappa_e").iloc[-1]
    assert np.hypot(peak["x"] - halo["x"], peak["y"] - halo["y"]) < 15
    assert kaiser_squires(sky)["kappa_b"].abs().max() < 0.2 * peak["kappa_e"]


def test_each_galaxy_is_lensed_by_its_own_efficiency_about_the_given_origin():
    efficiency = np.random.default_rng(1).uniform(-0.3, 1.2, 2500).clip(0)
    catalogue = cluster(150, 2, noise=0.01, efficiency=efficiency) | {"efficiency": efficiency}
    sky = project("cluster", catalogue, "west_north", 1, origin=(150, 2))
    fixed = model(real=True, steps=900, priors={"main_x": {"fixed": 0}, "main_y": {"fixed": 0}})
    halo = fixed.locate([sky])[0].samples[:, 0].mean(axis=0)
    assert (halo[shear.MASS], halo[shear.CONCENTRATION]) == pytest.approx((8e14, 4), rel=0.04)


@pytest.mark.long
def test_masses_are_unbiased():
    skies = [project("", cluster(150, 2, seed, noise=0.1, count=1000), "west_north", 1) for seed in range(40)]
    halos = result_tables(model(real=True), model(real=True, steps=900).locate(skies))["halos"]
    bias = np.log(halos["m200c"] / 8e14)
    print(f"mass bias {bias.mean():.3f} ± {bias.sem():.3f}")
    assert abs(bias.mean()) < 2.5 * bias.sem() < 0.06
    assert np.mean((halos["m200c_low"] < 8e14) & (halos["m200c_high"] > 8e14)) == pytest.approx(0.68, abs=0.18)


@pytest.mark.parametrize(
    ("signs", "meant"), [((1, -1), "east_north"), ((-1, -1), "north_east"), ((-1, 1), "north_west")]
)
def test_a_wrong_convention_stops_and_names_the_right_one(signs, meant):
    right = cluster(150, 2)
    flipped = right | {"g1": signs[0] * right["g1"], "g2": signs[1] * right["g2"]}
    with pytest.raises(InputError, match=f"another sign convention.* as {meant}"):
        checked_sky("cluster", flipped, "west_north", 1)
    np.testing.assert_array_equal(
        checked_sky("", flipped, meant, 1).galaxies, project("", right, "west_north", 1).galaxies
    )


def test_lensing_stretches_galaxies_tangentially():
    east = lensed(np.array([[60 * ARCSEC], [0]]), np.zeros(1), np.array([[0, 0, 5e14, 0, 4, 1, 0]]), shear.NFW, SCALES)
    assert east[0].real < 0
    assert east[0].imag == 0


@given(st.integers(0, 10**6), st.integers(1, 3))
def test_the_metric_matches_halos_as_scipy_does_and_survives_a_hit(seed, count):
    true, guess = np.random.default_rng(seed).uniform(0, 4200, (2, count, 2))
    distances, truths = np.linalg.norm(true[:, None] - guess, axis=2), {"a": Truth(true, true.mean(axis=0))}
    assert score(halo_rows({"a": guess}, truths))["F"] == pytest.approx(
        distances[linear_sum_assignment(distances)].mean()
    )
    assert score(halo_rows({"a": true[::-1]}, truths))["F"] == 0


def test_the_least_distance_is_a_median_whatever_the_labels():
    rng = np.random.default_rng(0)
    samples = rng.normal([[500, 500], [3000, 3000]], 20, (1000, 2, 2))
    samples[:200, 0] = [500, 2000]
    samples[::3] = samples[::3, ::-1]
    np.testing.assert_allclose(least_distance(samples), [[500, 508], [3000, 3000]], atol=4)


def test_diagnostics_know_an_autoregressive_chain():
    chains = lfilter([1], [1, -0.8], np.random.default_rng(0).normal(size=(4, 20_000, 1)), axis=1)
    assert mixing(chains) == pytest.approx((1, 80_000 * 0.2 / 1.8), rel=0.1)
    chains[0] += 3
    assert mixing(chains)[0] > 1.2
