"""Each arm and condition is drawn with its own truth."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from dmreg.runners.halo_mass.figures import paper
from dmreg.runners.halo_mass.figures.arms import figures, overview
from dmreg.runners.halo_mass.figures.convergence import convergence
from dmreg.runners.halo_mass.figures.hmf import mass_function, response
from dmreg.runners.halo_mass.figures.plotting import Boxes, with_centres
from dmreg.runners.pipeline.evaluation import Evaluation
from dmreg.runners.reporting.charts import ArmName

FIRST, SECOND = ArmName("first", 0), ArmName("second", 1)
FITS = {"tinker": 1, "sheth_tormen": 1.1, "press_schechter": 1.5}


def hmf(scale=1.0, start=12.0, volume=1e6, predicted=1.1, prior=0.9, **columns):
    """Eight bins of dn/dlog M = 0.01 × scale × (M / 1e12)⁻¹. The other counts are multiples of the true ones."""
    edges = start + 0.2 * np.arange(9)
    true = volume * 0.01 * scale / np.log(10) * -np.diff(10 ** (12 - edges))
    table = pd.DataFrame({"log_mass_low": edges[:-1], "log_mass_high": edges[1:], "theory_extrapolated": False})
    for name, factor in {"true": 1, "pred": predicted, "prior": prior, "theory": 1.2, **FITS}.items():
        table[f"n_{name}"] = factor * true
        table[f"n_{name}_error"] = np.sqrt(factor * true)
        table[f"dn_dlog10m_{name}"] = factor * true / volume / 0.2
    return with_centres(table.assign(deviation=0.0, **columns))


def has_curve(axes, values):
    curves = (np.asarray(line.get_ydata(), float) for line in axes.lines)
    return any(len(curve) == len(values) and np.allclose(curve, values, rtol=1e-6, atol=0) for curve in curves)


def labels(chart):
    return [text.get_text() for text in chart.figure.legends[0].get_texts()]


def test_each_arm_has_its_own_truth_prior_and_theory():
    arms = {FIRST: hmf(), SECOND: hmf(scale=3, start=12.1, predicted=0.7, prior=0.6)}
    found = mass_function(arms).figure.axes
    for density, ratio, (arm, table) in zip(found[::2], found[1::2], arms.items(), strict=True):
        assert density.get_title() == arm
        for name in ("true", "pred", "prior", "theory"):
            assert has_curve(density, table[f"dn_dlog10m_{name}"])
        for name in ("pred", "prior", "theory"):
            assert has_curve(ratio, table[f"n_{name}"] / table["n_true"])
    deviation = paper.deviation(arms).figure.axes[0]
    assert all(has_curve(deviation, table["dn_dlog10m_true"]) for table in arms.values())


def test_arms_with_one_truth_share_a_panel_but_not_their_priors():
    chart = mass_function({FIRST: hmf(), SECOND: hmf(prior=0.5)})
    _, ratio = chart.figure.axes
    assert has_curve(ratio, [0.9] * 8)
    assert has_curve(ratio, [0.5] * 8)
    assert {"the prior: first", "the prior: second"} <= set(labels(chart))


def test_the_figures_of_accuracy_give_each_arm_its_own_prior_and_range():
    def evaluation(start, mse_prior):
        table = hmf(start=start)
        masses = dict.fromkeys(["true_mean", "pred_median", "pred_p16", "pred_p84"], table["centre"])
        accuracy = table.filter(like="log_mass").assign(n_particles=9, mse=0.1, r2=0.5, mse_prior=mse_prior, **masses)
        return Evaluation({}, {}, {"hmf": table, "accuracy": accuracy})

    first = evaluation(12, 0.3)
    charts = figures({FIRST: [first, replace(first), replace(first)], SECOND: [evaluation(13, 0.4)]}, {})
    assert all(has_curve(charts["accuracy"].figure.axes[0], [prior] * 8) for prior in (0.3, 0.4))
    assert "12.00 < log M < 13.60 for first; 13.00 < log M < 14.60 for second" in charts["mass"].caption
    assert len(figures({FIRST: [first] * 3, SECOND: [first]}, {})["hmf"].figure.axes) == 2


def test_bins_that_are_not_resolved_or_trained_are_marked_and_explained():
    table = hmf(resolved=np.arange(8) >= 3, trained=np.arange(8) < 6)
    for chart in (mass_function({FIRST: table}), response({"a": {FIRST: table}, "b": {FIRST: hmf()}})):
        spans = {
            patch.get_label(): (patch.get_x(), patch.get_x() + patch.get_width())
            for patch in chart.figure.axes[0].patches
        }
        assert spans == {"not resolved": pytest.approx((12, 12.6)), "beyond training": pytest.approx((13.2, 13.6))}
        assert set(spans) <= set(labels(chart))
        assert "shaded" in chart.caption
        assert "hatched" in chart.caption
    for unmarked in (hmf(), hmf(resolved=True, trained=True)):
        chart = mass_function({FIRST: unmarked})
        assert not chart.figure.axes[0].patches
        assert "shaded" not in chart.caption


def test_an_empty_bin_breaks_the_priors_line_and_turns_a_prediction_into_an_arrowhead():
    is_filled = np.arange(8) != 5
    table = hmf(predicted=1.0 * is_filled, prior=1.0 * is_filled)
    chart = mass_function({FIRST: table})
    density = chart.figure.axes[0]
    (prior,) = (line for line in density.lines if line.get_label() == "the prior")
    np.testing.assert_array_equal(np.isfinite(prior.get_ydata()), is_filled)
    np.testing.assert_allclose(density.lines[-1].get_xydata(), [[13.1, density.get_ylim()[0]]])
    assert "arrowhead" in chart.caption
    assert "arrowhead" not in mass_function({FIRST: hmf()}).caption


def test_the_response_is_at_equal_mass_whatever_the_bins_and_the_volume():
    other = hmf(scale=2, start=11.93, volume=3e6, predicted=1.65)
    ratio = response({"a": {FIRST: hmf()}, "b": {FIRST: other}}).figure.axes[1]
    (truth,) = ratio.containers
    predicted = ratio.lines[-1].get_ydata()
    assert np.isnan(predicted[0]), "the first condition does not reach down to this bin"
    np.testing.assert_allclose(np.asarray(truth.lines[0].get_ydata(), float)[1:], 2, rtol=0.01)
    np.testing.assert_allclose(predicted[1:], 3, rtol=0.01)


def test_the_response_says_whose_noise_it_carries_and_which_condition_has_no_ratio():
    conditions = {"a": {FIRST: hmf()}, "b": {FIRST: hmf(scale=2)}}
    caption = response(conditions).caption
    assert "carries the noise of the counts at a," in caption
    assert "no ratio" not in caption
    apart = {"heavy": {FIRST: hmf(start=14, volume=1e9)}, "sparse": {FIRST: hmf(volume=1e3)}}
    assert "no ratio at heavy or at sparse," in response(conditions | apart).caption


def test_the_grey_band_is_in_the_legend():
    assert "Poisson error" in labels(mass_function({FIRST: hmf()}))


def test_counts_are_divided_by_the_fit_for_their_own_masses(monkeypatch):
    monkeypatch.setattr("dmreg.runners.halo_mass.figures.arms.MAX_CONDITIONS", 0)
    table = hmf()
    stored = table.filter(regex=f"^log_mass|_(true|{'|'.join(FITS)})$")
    chart = overview({"a": {FIRST: [Evaluation({}, {}, {"hmf": table, "convergence": stored})]}}, {})["convergence"]
    density, ratio = chart.figure.axes
    assert has_curve(density, table["dn_dlog10m_theory"])
    np.testing.assert_allclose(np.asarray(ratio.containers[0].lines[0].get_ydata(), float), [1 / 1.2] * 8)
    assert has_curve(ratio, [1.5 / 1.2] * 8)
    assert any("Watson" in label for label in labels(chart))
    assert np.ptp(ratio.get_ylim()) < 1


def test_sparse_bins_have_no_bar_and_only_precise_ones_widen_the_ratios_axis():
    def drawn(table):
        return convergence([Boxes(table, "", 0, ())])

    sparse = hmf(volume=1e4)
    density, ratio = drawn(sparse).figure.axes
    bars = [bar for bar in density.containers[0].lines[2][0].get_segments() if len(bar)]
    assert len(bars) == len(ratio.containers[0].lines[0].get_xdata()) == (sparse["n_true"] >= 5).sum() == 3
    noisy, precise = (drawn(one.assign(dn_dlog10m_theory=4 * one["dn_dlog10m_true"])) for one in (sparse, hmf()))
    assert has_curve(noisy.figure.axes[1], [noisy.figure.axes[1].get_ylim()[0]] * 3)
    assert "arrowhead" in noisy.caption
    assert precise.figure.axes[1].get_ylim()[0] < 0.25
    assert "arrowhead" not in precise.caption
    assert "has no fit" in drawn(hmf(dn_dlog10m_theory=np.nan)).caption


def test_six_conditions_differ_in_more_than_the_shape_of_their_markers():
    styles = [Boxes(hmf(), "", number, ()).points for number in range(6)]
    assert len({(style["color"], style.get("markerfacecolor")) for style in styles}) == 6
