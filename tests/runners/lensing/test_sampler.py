"""The competition's formula for shapes, and the moves of the physical sampler."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import SHARED_DATA

from dmreg.runners.lensing import shear
from dmreg.runners.lensing.assumptions import Geometry, Priors
from dmreg.runners.lensing.inference.arcs import ARCS, find_arcs
from dmreg.runners.lensing.inference.competition import competition_log_likelihood, lost_share
from dmreg.runners.lensing.inference.priors import with_defaults
from dmreg.runners.lensing.inference.state import COMPETITION_ODDS, NFW_ODDS, SKY, STATE_SHAPE
from dmreg.runners.lensing.model import SAMPLES, Model
from dmreg.runners.lensing.simulator import lensed, simulate
from dmreg.runners.lensing.sky import Sky
from dmreg.specs.lensing import Physical, Simulated

GEOMETRY = Geometry(0.6, 1, 0.3)
SCALES = shear.lens_scales(GEOMETRY)
NOISE = 0.3 / 2**0.5


def model(steps, extension=1, nfw_share=None):
    priors = with_defaults(Priors(nfw_share=nfw_share), is_physical=True, is_real=False)
    return Model(Physical(steps=steps, extension=extension), GEOMETRY, priors, "distance", 0)


def intrinsic(rng, count):
    return rng.normal(0, NOISE, (count, 2)) @ [1, 1j]


def competition_shapes(s, g):
    numerator = (s + g) * (1 + g * s.conj())
    product = (g * s.conj()).real
    return numerator.real / (1 + product + abs(g * s) ** 2) + 1j * numerator.imag / (1 + 2 * product + abs(g * s) ** 2)


def isothermal_shear(places, halo):
    out = np.empty((3, places.shape[1]), np.float32)
    shear.halo_shear(places.astype(np.float32), halo, shear.ISOTHERMAL, SCALES, out)
    return (out[0] + 1j * out[1]) / (1 - out[2])


@pytest.mark.parametrize("g", [0.1j, 0.6, -0.4 + 0.5j, 0.8j, -1.3])
def test_the_competitions_likelihood_is_the_density_of_its_shapes(g):
    shapes = competition_shapes(intrinsic(np.random.default_rng(0), 200_000), g)
    seen = shapes[abs(shapes) < 1]
    drawn = np.histogram2d(seen.real, seen.imag, 10, [(-1, 1)] * 2)[0] / len(shapes)
    lens, none = np.float32([[g.real], [g.imag], [0]]), np.zeros((3, 1), np.float32)
    steps = (np.arange(200) + 0.5) / 100 - 1
    logs = [
        [competition_log_likelihood(np.float32([[0], [0], [a], [b], [1]]), lens, none, none, NOISE) for b in steps]
        for a in steps
    ]
    shares = np.exp(logs) * (np.hypot(steps, steps[:, None]) < 1) / (2 * np.pi * 100**2)
    assert drawn.max() > 0.02
    np.testing.assert_allclose(shares.reshape(10, 20, 10, 20).sum(axis=(1, 3)), drawn, atol=0.004)


@pytest.mark.parametrize("place", [(2000, 2000), (0, 2000), (100, 4100)])
def test_the_lost_share_is_that_of_the_shapes_beyond_one(place):
    rng = np.random.default_rng(0)
    halo = np.array([*place, 6e14, 0, 0, 0.8, 0.5])
    g = isothermal_shear(rng.uniform(0, 4200, (2, 400_000)), halo)
    lost = np.mean(abs(competition_shapes(intrinsic(rng, len(g)), g)) >= 1)
    assert lost_share(halo[None], SCALES) == pytest.approx(lost, rel=0.1)


@pytest.mark.parametrize("is_competition", [True, False])
def test_a_strong_lens_shows_which_formula_made_its_shapes(is_competition):
    rng = np.random.default_rng(0)
    halo = np.array([1800, 2300, 6e14, 0, 0, 0.7, 0.5])
    places = rng.uniform(0, 4200, (2, 700))
    s = intrinsic(rng, 700)
    if is_competition:
        shapes = competition_shapes(s, isothermal_shear(places, halo))
    else:
        shapes = lensed(places, s, halo[None], shear.ISOTHERMAL, SCALES)
    sky = Sky.of("", np.vstack([places, shapes.real, shapes.imag])[:, abs(shapes) < 1], 1)
    (finding,) = model(4000).locate([sky])
    assert np.mean(finding.chains[..., SKY, COMPETITION_ODDS] > 0) == pytest.approx(float(is_competition), abs=0.05)
    np.testing.assert_allclose(finding.places[0], halo[:2], atol=40)


@pytest.mark.shared_data
@pytest.mark.parametrize("number", [13, 37, 47])
def test_the_competitions_strong_lenses_follow_its_formula(number):
    path = SHARED_DATA / "lensing" / "dark_worlds" / "Train_Skies" / f"Training_Sky{number}.csv"
    sky = Sky.of("", np.loadtxt(path, delimiter=",", skiprows=1, usecols=[1, 2, 3, 4]).T, 1)
    assert np.mean(model(4000).locate([sky])[0].chains[..., SKY, COMPETITION_ODDS] > 0) > 0.9


@pytest.mark.long
def test_regions_are_honest_on_skies_made_with_the_competitions_formula():
    rng = np.random.default_rng(0)
    ranks = []
    for _ in range(300):
        mass, ratio, angle = rng.uniform([7e13, 0.5, 0], [7e14, 1, np.pi])
        halo = np.array([*rng.uniform(0, 4200, 2), mass, 0, 0, ratio, angle])
        places = rng.uniform(0, 4200, (2, 500))
        shapes = competition_shapes(intrinsic(rng, 500), isothermal_shear(places, halo))
        sky = Sky.of("", np.vstack([places, shapes.real, shapes.imag])[:, abs(shapes) < 1], 1)
        (finding,) = model(2500, nfw_share=0).locate([sky])
        distances = np.linalg.norm(finding.samples[:, 0, :2] - finding.places[0], axis=1)
        ranks.append(np.mean(distances < np.linalg.norm(halo[:2] - finding.places[0])))
    inner, outer = np.mean(np.less.outer(ranks, [0.68, 0.95]), axis=0)
    print("coverage", inner, outer)
    assert inner == pytest.approx(0.68, abs=0.06)
    assert outer == pytest.approx(0.95, abs=0.03)


def test_without_information_every_move_leaves_the_priors_as_they_are():
    sky = simulate(Simulated(halos=[3], density=[3, 3]), 0, SCALES)[0]
    sampler = model(60_000, nfw_share=0.3)
    sampler = replace(sampler, priors=replace(sampler.priors, competition_share=0))
    blind = sampler.target(sky)._replace(form=shear.REDUCED, efficiency=0 * sky.efficiency)
    states = sampler.sample([blind], [sky])[0].reshape(-1, *STATE_SHAPE)
    assert np.mean(states[:, SKY, NFW_ODDS] > 0) == pytest.approx(0.3, abs=0.035)
    for halo in range(3):
        for column in (shear.X, shear.Y, shear.MASS, shear.CONCENTRATION, shear.AXIS_RATIO, shear.ANGLE):
            shares = np.mean(states[:, halo, column, None] < blind.quantiles[halo, column, [128, 256, 384]], axis=0)
            np.testing.assert_allclose(shares, [0.25, 0.5, 0.75], atol=0.04)
    # Jumps favour the sides of the most stretched galaxies, and Hastings's ratio must undo that.
    gaps = np.linalg.norm(states[:, 1:3, None, :2] - sky.galaxies[:2].T, axis=-1)
    assert np.sum(gaps < 100) / (2 * SAMPLES) == pytest.approx(27 * np.pi * 100**2 / 4200**2, rel=0.25)


def test_a_halo_beside_an_arc_stretches_it_the_way_it_is_seen():
    galaxies = np.float32([[1000, 3000], [500, 2000], [0.1, 0.54], [0, -0.72], [1, 1]])
    arcs = np.empty((2 * ARCS, 4))
    find_arcs(galaxies, np.zeros((3, 2), np.float32), np.array([[0.0, 4200]] * 2), arcs)
    for row in arcs[:2]:
        halo = np.array([*4200 * (row[:2] + 100 * row[2:]), 5e13, 0, 0, 1, 0])
        assert np.angle(isothermal_shear(galaxies[:2], halo)[1]) == pytest.approx(np.angle(0.54 - 0.72j), abs=1e-3)


@pytest.mark.parametrize(("extension", "expected"), [(1, [1]), (4, [1, 4]), (10, [1, 4, 10]), (16, [1, 4, 16])])
def test_only_a_sky_whose_chains_disagree_gets_more_steps(monkeypatch, extension, expected):
    skies = [simulate(Simulated(halos=[1]), number, SCALES)[0] for number in range(2)]
    efforts = {"Sky1": [], "Sky2": []}

    def sample(self, targets, skies, effort=1, checkpoint=None):
        chains = np.random.default_rng(0).normal(size=(len(skies), 4, 100, *STATE_SHAPE))
        for sky, its_chains in zip(skies, chains, strict=True):
            efforts[sky.name].append(effort)
            if sky.name == "Sky2":
                its_chains[0] += 5
        return list(chains)

    monkeypatch.setattr(Model, "sample", sample)
    model(500, extension).locate(skies)
    assert efforts == {"Sky1": [1], "Sky2": expected}
