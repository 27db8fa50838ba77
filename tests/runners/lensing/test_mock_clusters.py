"""Masses and their errors, on clusters that were made without dmreg. `pytest -s` prints the figures."""

from dataclasses import replace

import mock_clusters as mocks
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from weighing import DISTORTIONS, catalogue_spec, model_of, run_cluster, weigh

from dmreg.runners import run

pytestmark = pytest.mark.long

SURVEY = mocks.Survey()
CHANCE = 0.001  # that right errors fail a check whose bounds are taken from a distribution


def model_for(lens=None, sigma=None):
    cluster = mocks.Cluster()
    galaxies = mocks.galaxies(cluster, replace(SURVEY, density=5), np.random.default_rng(0))
    return model_of(run_cluster(cluster, galaxies, DISTORTIONS, lens, sigma))


def weighed(models, clusters, survey, rng):
    """For each model, the rows of `halos`, with the true mass."""
    rows = [
        [weigh(model, cluster, galaxies)["halos"].assign(truth=cluster.mass) for model in models]
        for cluster, galaxies in zip(clusters, mocks.fields(clusters, survey, rng), strict=True)
    ]
    return [pd.concat(halos, ignore_index=True) for halos in zip(*rows, strict=True)]


def bias_of(halos):
    """The sum of the reported masses over that of the true ones, less 1, and its standard error."""
    ratio = halos["mass"].sum() / halos["truth"].sum()
    error = stats.sem(halos["mass"] - ratio * halos["truth"]) / halos["truth"].mean()
    print(f"bias of {len(halos)} masses: {ratio - 1:+.2%} ± {error:.2%}")
    return ratio - 1, error


def coverage_of(halos):
    shares = [halos["truth"].between(halos[f"mass_low{end}"], halos[f"mass_high{end}"]).mean() for end in ("", "95")]
    print(f"the 68% and 95% intervals hold {shares[0]:.1%} and {shares[1]:.1%}")
    return shares


def pulls_of(halos):
    """Each miss over half the width of its 68% interval."""
    return 2 * (halos["mass"] - halos["truth"]) / (halos["mass_high"] - halos["mass_low"])


def assert_unit_scatter(pulls, name):
    least, most = np.sqrt(np.divide(stats.chi2.interval(1 - CHANCE, pulls.size), pulls.size))
    scatter = np.sqrt(np.mean(np.square(pulls)))
    print(f"{name}: {scatter:.2f} of the stated error, in {pulls.size} values")
    assert least < scatter < most


def test_200_clusters_are_weighed_without_bias_and_with_honest_intervals():
    rng = np.random.default_rng(0)
    (halos,) = weighed([model_for()], mocks.population(200, rng), SURVEY, rng)
    (bias, _), (within68, within95) = bias_of(halos), coverage_of(halos)
    assert abs(bias) < 0.03
    assert 0.62 <= within68 <= 0.74
    assert 0.91 <= within95 <= 0.98
    assert halos["chi2"].sum() / halos["dof"].sum() == pytest.approx(1, abs=0.1)


def test_without_noise_the_bias_is_under_two_percent():
    """Noise hides a bias of that size among 200 clusters. The fields are deep, so that the prior counts for little."""
    rng = np.random.default_rng(1)
    survey = replace(SURVEY, density=100, paired=True, structure=False)
    clusters = [replace(cluster, dec=75) for cluster in mocks.population(10, rng)]
    (halos,) = weighed([model_for({"large_scale_structure": False})], clusters, survey, rng)
    assert abs(bias_of(halos)[0]) < 0.02


def test_the_error_from_structure_is_the_scatter_of_clusters_without_shape_noise():
    rng = np.random.default_rng(2)
    (halos,) = weighed([model_for()], [mocks.Cluster()] * 45, replace(SURVEY, paired=True), rng)
    assert_unit_scatter((halos["mass"] - halos["truth"]) / halos["mass_error_lss"], "scatter from structure")


def test_intervals_of_shape_noise_alone_are_too_narrow_in_a_deep_field():
    rng = np.random.default_rng(3)
    models = [model_for(), model_for({"large_scale_structure": False})]
    whole, partial = weighed(models, mocks.population(36, rng), replace(SURVEY, shape_noise=0.08, density=12), rng)
    assert coverage_of(whole)[1] > 0.8
    assert coverage_of(partial)[1] < 0.7


def test_the_errors_hold_where_the_field_cuts_the_outer_rings():
    """Structure is most of the error, and a part of a ring feels its largest scales too."""
    rng = np.random.default_rng(6)
    survey = replace(SURVEY, west=(-2, 16.5), north=(-3, 16.5), shape_noise=0.05)
    (halos,) = weighed([model_for()], mocks.population(36, rng), survey, rng)
    assert_unit_scatter(pulls_of(halos), "scatter in a cut field")
    assert halos["chi2"].sum() / halos["dof"].sum() == pytest.approx(1, abs=0.25)


def test_a_prior_on_the_centre_makes_up_for_missing_it():
    rng = np.random.default_rng(4)
    clusters = mocks.population(12, rng, miscentring=0.7)
    survey = replace(SURVEY, density=10, shape_noise=0.03, structure=False)
    lens = {"large_scale_structure": False}
    free, fixed = weighed([model_for(lens, sigma=42), model_for(lens)], clusters, survey, rng)
    assert abs(bias_of(free)[0]) < 0.03
    assert_unit_scatter(pulls_of(free), "scatter with a free centre")
    assert abs(fixed["mass"] / fixed["truth"] - 1).mean() > 2 * abs(free["mass"] / free["truth"] - 1).mean()
    misses = [
        abs(complex(halo.x, halo.y) - 60 * cluster.offset)
        for halo, cluster in zip(free.itertuples(), clusters, strict=True)
    ]
    assert (misses < free["radius95"]).sum() >= 9


def test_a_stacks_covariance_is_its_scatter():
    """The noise is low, so that structure is most of the covariance in the outer rings."""
    rng = np.random.default_rng(5)
    clusters = [replace(cluster, mass=6e14, concentration=4) for cluster in mocks.population(3, rng)]
    survey, count = replace(SURVEY, density=5, shape_noise=0.03), 24
    fields = list(mocks.fields(clusters * count, survey, rng))
    catalogues = [pd.concat(fields[start : start + 3], ignore_index=True) for start in range(0, len(fields), 3)]
    catalogues[0].to_parquet("wide.parquet")
    mocks.cluster_table(clusters).to_csv("clusters.csv", index=False)
    skies = DISTORTIONS | {"clusters": "clusters.csv", "radii": [0.3, 2], "radii_unit": "Mpc/h"}
    model = model_of(run(catalogue_spec("wide.parquet", skies, {}), quiet=True).outcomes[0])
    stacks = [model.predict_tables(catalogue) for catalogue in catalogues]

    profiles = np.array([one["stack"]["delta_sigma"] for one in stacks])
    departures = (profiles - profiles.mean(axis=0)) * np.sqrt(count / (count - 1))
    stated = pd.concat(one["stack_covariance"] for one in stacks).groupby(["i", "j"]).mean()
    covariance, shape = (stated[name].unstack().to_numpy() for name in ("covariance", "shape"))
    assert_unit_scatter(np.linalg.solve(np.linalg.cholesky(covariance), departures.T), "the stack's scatter")
    assert np.mean(departures**2 / shape.diagonal()) > 1.5
    crosses = np.array([one["stack"]["delta_sigma_cross"] for one in stacks])
    assert_unit_scatter(crosses / np.sqrt(shape.diagonal()), "the scatter of its cross part")
    fits = pd.concat(one["stack_fit"] for one in stacks)
    assert_unit_scatter(pulls_of(fits.assign(truth=6e14)), "the scatter of its mass")
