"""The pictures of a box and of its catalogue, and the numbers behind them."""

import io
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest

from dmreg.runners.halo_mass.figures.arms import FIRST_REPEAT, one_fit_figures
from dmreg.runners.halo_mass.tables import pictures
from dmreg.runners.halo_mass.tables.pictures import HaloPositions, Slice, box_table, halo_power
from dmreg.runners.pipeline.evaluation import Evaluation
from dmreg.runners.reporting.charts import WIDTH, shown_arms
from dmreg.store.box import Box
from dmreg.store.snapshot import Snapshot

SIZE = 32.0
BOX = Box(SIZE, 64**3, particle_mass=1e10, redshift=99, omega_m=0.3, h=0.7)
OF_CATALOGUES = {"halo_map", "halo_masses", "halo_power"}


def points(count, seed):
    return np.random.default_rng(seed).uniform(0, SIZE, (count, 3))


def test_random_points_have_the_power_of_shot_noise_and_no_correlation():
    table = halo_power([HaloPositions(SIZE, points(400, seed), points(100, seed + 9)) for seed in range(3)])
    scatter = 1 / np.sqrt(table["n_modes"])
    for name, count in {"true": 400, "pred": 100}.items():
        np.testing.assert_allclose(table[f"shot_{name}"], SIZE**3 / count)
        assert (abs(table[f"power_{name}"] * count / SIZE**3 - 1) < 4 * scatter).all()
    assert (abs(table["correlation"]) < 3 * scatter).all()


def test_the_longest_waves_agree_with_a_direct_sum():
    true = points(50, 0)
    predicted = np.vstack([true[:30], points(10, 1)])
    first = halo_power([HaloPositions(SIZE, true, predicted)]).iloc[0]
    a, b = (np.exp(-2j * np.pi * halos / SIZE).mean(axis=0) for halos in (true, predicted))
    power_a, power_b, cross = (SIZE**3 * (one * other.conj()).real.mean() for one, other in [(a, a), (b, b), (a, b)])
    expected = {"k": 2 * np.pi / SIZE, "n_modes": 3, "power_true": power_a, "power_pred": power_b}
    expected["correlation"] = cross / np.sqrt(power_a * power_b)
    assert first[list(expected)].to_dict() == pytest.approx(expected, rel=1e-4)


def test_a_shifted_copy_has_the_same_power_and_a_correlation_of_sinc():
    true = points(2000, 0)
    table = halo_power([HaloPositions(SIZE, true, (true + np.array([0.3, 0.4, 0])) % SIZE)])
    np.testing.assert_allclose(table["power_pred"], table["power_true"], rtol=1e-4)
    np.testing.assert_allclose(table["correlation"], np.sinc(table["k"] * 0.5 / np.pi), atol=0.015)
    assert table["correlation"].iloc[-1] < 0.5


@pytest.mark.parametrize(("voxels", "most_pixels"), [(8, 128), (5, 128), (16, 6)])
def test_a_slice_holds_the_field_at_its_pixels_and_their_nearest_particles(monkeypatch, voxels, most_pixels):
    monkeypatch.setattr(pictures, "MOST_PIXELS", most_pixels)
    rng = np.random.default_rng(0)
    lattice = np.array(list(product(np.arange(8) * SIZE / 8, repeat=3)))
    positions = rng.permutation(lattice + rng.normal(0, 0.5, lattice.shape)) % SIZE
    particles = Snapshot(replace(BOX, n_particles=8**3), np.arange(8**3), positions, 0 * positions)
    x, y, z = (np.indices((voxels,) * 3) + 0.5) * SIZE / voxels
    found = Slice.of(particles, x + 100 * y + 1e4 * z)
    centres = found.pixels[["x", "y", "z"]].to_numpy()
    assert len(np.unique(centres, axis=0)) == min(voxels, most_pixels) ** 2
    np.testing.assert_allclose(found.pixels["field"], centres @ [1, 100, 1e4])
    offsets = (centres[:, None] - positions + SIZE / 2) % SIZE - SIZE / 2
    np.testing.assert_array_equal(found.rows, np.linalg.norm(offsets, axis=2).argmin(axis=1))


def field_tables(**columns):
    pixels = {"box": 4, "x": 16, "y": [8, 8, 24, 24], "z": [8, 24, 8, 24], "field": [0, 1, 2, 3], "channel": "density"}
    pixels |= {"log_mass_true": [12, np.nan, 13, 14], "log_mass_pred": [11.5, 12, 13, 13], "p_halo": [1, 0.6, 0.4, 1]}
    counts = {"n_true": [120, 2, 50], "n_pred": [110, 0, 0], "n_prior": [100, 0.25, 9], "in_chi2": [True, True, False]}
    return {
        "boxes": box_table([BOX, BOX], [4, 5]),
        "slice": pd.DataFrame(pixels | columns),
        "hmf_by_box": pd.DataFrame(counts),
    }


def catalogue_tables():
    """The slab is 12 < x < 20 of box 4. A pair lies across its face and the box's, and another pair outside it."""
    columns = ["box", "x", "y", "z", "mass"]
    true = pd.DataFrame([[4, 19.9, 0.1, 5, 1e14], [4, 16, 9, 9, 1e12], [4, 11.9, 2, 2, 1e13], [5, 16, 3, 3, 1e12]])
    predicted = pd.DataFrame([[4, 20.1, 31.9, 5, 1e13], [4, 12.1, 2, 2, 1e12], [4, 15, 20, 21, 1e11]])
    true.columns = predicted.columns = columns
    predicted = predicted.assign(true_halo=[0, 2, -1], true_mass=[1e14, 1e13, np.nan])
    power = pd.DataFrame(
        [[0.2, 400, 300, 50, 60, 0.9, 4], [2, 60, 90, 50, 60, 0.5, 99]], columns=pictures.POWER_COLUMNS
    )
    return field_tables() | {"halos": true, "predicted_halos": predicted, "halo_power": power}


def drawn(repeats=1, **arms):
    return one_fit_figures(shown_arms({arm: [Evaluation({}, {}, tables)] * repeats for arm, tables in arms.items()}))


def images(chart):
    return {" ".join(axes.get_title().split()): axes.images[0] for axes in chart.figure.axes if axes.images}


def test_the_slice_shows_no_halo_where_one_is_unlikely_and_has_one_scale():
    chart = drawn(a=field_tables())["slice"]
    given, true, predicted = images(chart).values()
    np.testing.assert_array_equal(given.get_array(), [[0, 2], [1, 3]])
    np.testing.assert_array_equal(true.get_array().filled(0), [[12, 13], [0, 14]])
    np.testing.assert_array_equal(predicted.get_array().filled(0), [[11.5, 0], [12, 13]])
    assert true.get_clim() == predicted.get_clim() == pytest.approx((11.5, 14), abs=0.11)
    assert "32 Mpc/h wide" in chart.caption
    assert "redshift 99" in chart.caption


def test_arms_share_a_panel_only_where_their_inputs_or_truths_are_the_same():
    other_input = field_tables(field=[3, 2, 1, 0])
    other_truth = field_tables(log_mass_true=[np.nan, 12, 13, 14])
    assert list(images(drawn(a=field_tables(), b=field_tables())["slice"]))[:2] == ["input: density", "true"]
    chart = drawn(a=field_tables(), b=other_input, c=other_truth)["slice"]
    found = [axes for axes in chart.figure.axes if axes.images]
    assert [axes.get_title() for axes in found] == [
        *("input 1: density", "input 2: density", "true", "predicted: a", "predicted: b"),
        *("input: density", "true", "predicted: c"),
    ]
    assert "Input 1 is that of a. Input 2 is that of b." in chart.caption
    assert found[5].get_subplotspec().is_first_col()
    assert [found[place].images[0].get_array().filled(0)[0, 0] for place in (2, 6)] == [12, 0]


def test_the_map_keeps_a_matched_pair_together():
    (axes,) = drawn(a=catalogue_tables())["halo_map"].figure.axes
    true, predicted = axes.collections
    np.testing.assert_allclose(true.get_offsets(), [[0.1, 5], [9, 9]])
    np.testing.assert_allclose(predicted.get_offsets(), [[-0.1, 5], [20, 21]])
    particles_inside = np.pi / 6 * (true.get_widths() / 2) ** 3 * 200 * 64**3 / SIZE**3
    np.testing.assert_allclose(particles_inside, [1e4, 100])


def test_mass_against_mass_shows_the_matched_the_missed_and_the_false():
    chart = drawn(a=catalogue_tables())["halo_masses"]
    matched, missed, false, _, large, _ = chart.figure.axes[0].lines
    np.testing.assert_allclose(matched.get_xydata(), [[14, 13], [13, 12]])
    assert (set(missed.get_xdata()), set(false.get_ydata())) == ({12}, {11})
    assert large.get_xdata()[0] == pytest.approx(np.log10(100.5e10))
    assert "2 matched, 2 missed and 1 false" in chart.caption
    assert "100 particles" in chart.caption


def test_the_power_is_drawn_with_its_ratio_and_correlation():
    _, ratio, correlation = drawn(a=catalogue_tables())["halo_power"].figure.axes
    assert list(ratio.lines[-1].get_ydata()) == [0.75, 1.5]
    assert list(correlation.lines[-1].get_ydata()) == [0.9, 0.5]


def test_departures_from_the_prior_are_of_the_scored_bins_in_poisson_errors():
    (axes,) = drawn(a=field_tables())["hmf_by_box"].figure.axes
    np.testing.assert_allclose(axes.lines[0].get_xydata(), [[2, 1], [1.75, -0.25]])


def test_each_arm_is_in_the_figures_whose_tables_it_has():
    assert not drawn(old={})
    assert set(drawn(field=field_tables())) == {"slice", "hmf_by_box"}
    charts = drawn(repeats=2, old={}, field=field_tables(), groups=catalogue_tables())
    assert set(charts) == {"slice", "hmf_by_box", *OF_CATALOGUES}
    assert [axes.get_title() for axes in charts["halo_map"].figure.axes] == ["groups"]
    assert all(FIRST_REPEAT in chart.caption for chart in charts.values())
    assert not any(FIRST_REPEAT in chart.caption for chart in drawn(a=catalogue_tables()).values())


def as_pdf(chart):
    content = io.BytesIO()
    chart.figure.savefig(content, format="pdf")
    assert chart.figure.get_figwidth() == WIDTH
    return content.getvalue()


def test_a_catalogue_with_no_halos_is_drawn():
    tables = catalogue_tables() | field_tables(p_halo=0, log_mass_true=np.nan)
    tables["predicted_halos"] = tables["predicted_halos"][:0]
    tables["halo_power"] = halo_power([HaloPositions(SIZE, points(4, 0), points(0, 0))])
    charts = drawn(a=tables)
    assert "halo_power" not in charts
    assert "0 matched, 4 missed and 0 false" in charts["halo_masses"].caption
    assert all(as_pdf(chart) for chart in charts.values())


def test_a_million_halos_make_small_pdfs():
    rng = np.random.default_rng(0)
    count = 10**6
    true = pd.DataFrame(20 * points(count, 0), columns=["x", "y", "z"])
    true = true.assign(box=4, mass=2e11 * (1 + rng.pareto(1.2, count)))
    predicted = true.assign(
        true_halo=true.index, true_mass=true["mass"], mass=true["mass"] * rng.lognormal(0, 0.2, count)
    )
    boxes = box_table([replace(BOX, size=20 * SIZE, n_particles=1280**3)], [4])
    charts = drawn(a={"halos": true, "predicted_halos": predicted, "boxes": boxes})
    assert set(charts) == {"halo_map", "halo_masses"}
    assert all(len(as_pdf(chart)) < 500_000 for chart in charts.values())
