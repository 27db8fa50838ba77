"""The figures, table and pages of weighed clusters, from made-up results."""

import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.path import Path as Outline
from PIL import Image
from reports import LAPTOP, PHONE, needs_chromium, opened
from weighed import weighed

from dmreg.runners.analysis.arms import RunResults
from dmreg.runners.analysis.judging import judge
from dmreg.runners.analysis.question import Arm, Condition, Question, Repeat
from dmreg.runners.lensing.figures.arms import figures
from dmreg.runners.lensing.figures.pages import pages
from dmreg.runners.lensing.figures.regions import regions
from dmreg.runners.lensing.kind import KIND
from dmreg.runners.reporting.arguments import Section
from dmreg.runners.reporting.charts import shown_arms
from dmreg.runners.reporting.drawing import draw_arms, draw_pages
from dmreg.runners.reporting.html import PageParts, page
from dmreg.runners.reporting.latex import Source
from dmreg.runners.reporting.pages.printing import listing_tex, write_pdf
from dmreg.runners.reporting.pages.stored import picture_path

NAMES = ["A1703", "<b>x</b> & $y_{1$ 100% \\input{z}", "../=MACS J0416.1-2403", "all, stacked"]
SOURCE = Source("0" * 32)


def share_inside(region, points):
    return np.mean(sum(Outline(line).contains_points(points) for line in region.outlines) % 2)


@pytest.mark.parametrize("correlation", [0, -0.99])
@pytest.mark.parametrize("bend", [0, 0.5])
def test_the_regions_hold_their_shares_of_fresh_samples(correlation, bend):
    rng = np.random.default_rng(0)

    def draw(count):
        x, y = rng.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], count).T
        return np.column_stack([34 + 0.2 * x, y + bend * x**2])

    fresh = draw(2000)
    held = np.mean([[share_inside(region, fresh) for region in regions(draw(500))] for _ in range(10)], axis=0)
    assert held == pytest.approx([0.68, 0.95], abs=0.025)


def test_no_region_crosses_the_edge_of_a_prior():
    samples = abs(np.random.default_rng(0).normal(size=(500, 2)))
    assert min(line.min() for region in regions(samples) for line in region.outlines) >= 0


def with_table(evaluation, name, table):
    return replace(evaluation, tables={**evaluation.tables, name: table})


def test_a_fixed_concentration_gives_the_intervals_of_the_mass():
    one = weighed(NAMES[:1])
    one = with_table(one, "samples", one.tables["samples"].assign(mass_concentration=4.0))
    inner, outer, _ = figures(shown_arms({"a": [one]}), {})["mass"].figure.axes[0].lines
    fit = one.tables["halos"].iloc[0]
    for line, level in ((inner, ""), (outer, "95")):
        ends = [fit[f"mass_low{level}"] / 1e14, fit[f"mass_high{level}"] / 1e14]
        assert line.get_xdata()[[0, -1]] == pytest.approx(ends, rel=0.02)


def test_the_profile_shows_both_errors_the_fit_and_its_chi2():
    one = weighed(NAMES[:1])
    table = one.tables["profile"]
    tangential, cross = figures(shown_arms({"a": [one]}), {})["profile"].figure.axes
    total, shape, points, model, _ = (np.asarray(line.get_ydata()) for line in tangential.lines)
    assert total[1::3] - points == pytest.approx(table["error_total"].to_numpy())
    assert points - shape[::3] == pytest.approx(table["error"].to_numpy())
    assert (points.tolist(), model.tolist()) == (table["g_tangential"].tolist(), table["g_model"].tolist())
    assert cross.lines[1].get_ydata().tolist() == table["g_cross"].tolist()
    assert [text.get_text() for text in tangential.texts] == ["χ²/dof = 8.1/8"]


def test_a_run_from_before_mass_definitions_is_drawn_with_its_m200c():
    one = weighed(NAMES[:1])
    kept = [
        "sky",
        "halo",
        "ra",
        "m200c",
        "concentration",
        "radius_arcsec",
        "g_tangential",
        "g_cross",
        "g_model",
        "error",
    ]
    old = replace(one, tables={name: table.filter(kept) for name, table in one.tables.items()})
    charts = figures(shown_arms({"a": [old]}), {})
    (axes,) = charts["mass"].figure.axes
    assert "200c" in axes.get_xlabel()
    assert axes.lines[-1].get_xdata() == pytest.approx(old.tables["halos"]["m200c"] / 1e14)
    assert "large-scale" not in charts["profile"].caption


def test_each_mass_stands_beside_its_own_name_though_the_arms_have_other_clusters():
    arms = {"a": [weighed(["p", "q", "r"])], "b": [weighed(["s", "r"], 1, "200m")]}
    charts = figures(shown_arms(arms), {})
    assert list(charts) == ["masses", "stack", "stack_mass", "stack_correlation"]
    (axes,) = charts["masses"].figure.axes
    names = {round(label.get_position()[1]): label.get_text() for label in axes.get_yticklabels()}
    for line, (evaluation,) in zip(axes.lines, arms.values(), strict=True):
        drawn = {names[round(y)]: x * 1e14 for x, y in line.get_xydata()}
        assert drawn == pytest.approx(evaluation.tables["halos"].set_index("sky")["mass"].to_dict())
    assert "vir for a, 200m for b" in charts["masses"].caption
    correlation = charts["stack_correlation"].figure.axes[0].images[0].get_array()
    assert correlation[9, 8] == pytest.approx(5.4 / arms["a"][0].tables["stack"]["delta_sigma_error"][8:].prod())


def test_arms_with_other_centres_are_drawn_on_one_plane():
    def found_at(x, y, ra, dec):
        halos = pd.DataFrame([{"sky": "s", "halo": 1, "x": x, "y": y, "ra": ra, "dec": dec, "radius95": 0}])
        galaxies = pd.DataFrame({"sky": "s", "x": [-500, 500], "y": [-500, 500], "e1": 0.1, "e2": 0})
        return [replace(weighed(["s"]), tables={"halos": halos, "galaxies": galaxies})]

    arms = {"blind": found_at(200, 100, 10, 60), "centred": found_at(0, 0, 10.01, 60.01)}
    blind, centred = figures(shown_arms(arms), {})["posterior"].figure.axes[0].lines
    assert blind.get_xydata().tolist() == [[200, 100]]
    # 0.01° of RA at Dec 60° is 18″ to the east.
    assert centred.get_xydata()[0] == pytest.approx([182, 136], abs=0.05)


def test_a_page_keeps_nothing_of_the_one_before(tmp_path):
    sample = weighed(NAMES[:2])
    turned = with_table(sample, "halos", sample.tables["halos"][::-1])
    for name, evaluation in (("one", sample), ("other", turned)):
        (tmp_path / name).mkdir()
        draw_pages(KIND.pages, {"a": [evaluation]}, tmp_path / name)
    for panel in range(2):
        first, second = (picture_path(tmp_path / "one", entry, panel) for entry in range(2))
        assert first.read_bytes() == picture_path(tmp_path / "other", 1, panel).read_bytes() != second.read_bytes()
        assert first.stat().st_size < 16_000
        assert Image.open(first).convert("RGB").getpixel((0, 0)) == (255, 255, 255)


def test_one_cluster_has_no_pages():
    assert pages(shown_arms({"a": [weighed(NAMES[:1])]})) is None


def test_the_table_gives_each_number_with_two_digits_of_its_error():
    sample = weighed(NAMES[:2])
    numbers = {"mass": 8.14e14, "mass_low": 6.92e14, "mass_high": 9.51e14, "mass_error_shape": 1.04e14}
    halos = sample.tables["halos"].assign(**numbers, at_prior_edge=["", "concentration"])
    sample = with_table(sample, "skies", pd.DataFrame({"sky": [*NAMES[:2], "far"]}))
    found = pages(shown_arms({"default": [with_table(sample, "halos", halos)]}))
    listing = found.listing
    cells = {one.label: str(cell) for one, cell in zip(listing.columns, listing.entries[1].rows[0].cells, strict=True)}
    assert (cells["Mvir"], cells["σ shape"], cells["prior's edge"]) == ("8.1 +1.4 −1.2", "1.0", "concentration")
    assert listing.legend.endswith("Not weighed: far.")
    assert "σ centre" not in cells
    assert "{A1703} & {$8.1^{+1.4}_{-1.2}$}" in listing_tex(listing, "t", SOURCE)
    assert found.numbers.to_numpy().tolist() == halos.drop(columns="halo").to_numpy().tolist()
    assert found.numbers["c200c_low"].tolist() == halos["concentration_low"].tolist()


@pytest.mark.long
@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs LaTeX and poppler")
def test_names_stay_text_in_latex_and_pdf_and_no_row_falls_off_a_page(tmp_path):
    def text_of(name):
        return subprocess.run(["pdftotext", "-layout", name, "-"], capture_output=True, text=True, check=True).stdout

    many = pages(shown_arms({"default": [weighed([*NAMES, *(f"c{number}x" for number in range(70))])]}))
    (tmp_path / "t.tex").write_text(listing_tex(many.listing, "t", SOURCE), encoding="utf-8")
    log = subprocess.run(["pdflatex", "-halt-on-error", "t.tex"], capture_output=True, text=True, check=True).stdout
    assert "too large" not in log
    table = text_of("t.pdf")
    assert re.findall(r"c(\d+)x", table) == list(map(str, range(70)))
    assert set(re.findall(r"Table (\d)", table)) == {"1"}
    assert "100% \\input{z}" in table

    write_pdf(pages(shown_arms({"a": [weighed(NAMES)], "b": [weighed(NAMES, 1)]})), tmp_path / "p.pdf", SOURCE)
    assert [sheet.strip().splitlines()[0] for sheet in text_of("p.pdf").split("\f")[:-1]] == NAMES


@needs_chromium
@pytest.mark.long
def test_each_name_in_the_report_leads_to_its_page(tmp_path):
    arms = {"default": [weighed(NAMES)]}
    draw_arms(KIND.figures, arms, {}, tmp_path)
    draw_pages(KIND.pages, arms, tmp_path)
    question = Question.of(KIND, "t", KIND.criterion(), [Condition([Arm("default", [Repeat("t")], False)])])
    answer = judge(question, lambda rows: {}, lambda repeat: RunResults(arms["default"][0]))
    report = tmp_path / "report.html"
    report.write_text(page(answer, PageParts([Section("", tmp_path, tmp_path)])), "utf-8")
    for width in (PHONE, LAPTOP):
        with opened(report, width) as shown:
            assert shown.evaluate("document.documentElement.scrollWidth") <= width
            mass = shown.locator(".listing tbody td").first.bounding_box()
            assert mass["x"] + mass["width"] <= width
            assert shown.locator(".listing a").all_inner_texts() == NAMES
            for name, link in zip(NAMES, shown.locator(".listing a").all(), strict=True):
                link.click()
                assert shown.locator(":target h2").inner_text() == name
                assert shown.locator(":target img").count() == 2
