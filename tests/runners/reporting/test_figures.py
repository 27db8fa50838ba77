"""The figures of each kind, drawn from the results that a released version stored."""

import pkgutil
import tarfile
from dataclasses import replace

import numpy as np
import pytest
from helpers import REPOSITORY
from matplotlib.colors import to_hex, to_rgb
from matplotlib.text import Text
from reports import LAPTOP, PHONE, needs_chromium, opened, visible_verdicts

from dmreg.runners.analysis.arms import RunResults
from dmreg.runners.analysis.judging import judge
from dmreg.runners.analysis.question import Arm, Condition, Question, Repeat
from dmreg.runners.analysis.stages import contrast_tables
from dmreg.runners.halo_mass.figures.arms import figures, overview
from dmreg.runners.halo_mass.score import score
from dmreg.runners.pipeline.evaluation import Evaluation
from dmreg.runners.reporting.arguments import Section
from dmreg.runners.reporting.charts import DPI, STYLE, arm_style, shown_arms, style
from dmreg.runners.reporting.drawing import draw_arms, drawn_in
from dmreg.runners.reporting.forest import forest_plot
from dmreg.runners.reporting.html import PageParts, page

OWN_TABLES = {"halo_mass": "hmf", "pikan": "solution", "lensing": "maps"}
NAMES = [f"{word}_with_a_rather_long_name_of_its_own"[:35] for word in ("first", "second", "third", "fourth")]


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(REPOSITORY / "tests" / "fixtures" / "home-1.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return {
        kind: Evaluation.load(next(folder.glob(f"home/mlflow/**/tables/{table}.parquet")).parents[1])
        for kind, table in OWN_TABLES.items()
    }


def kind_named(name):
    return pkgutil.resolve_name(f"dmreg.runners.{name}.kind:KIND")


def answer_of(kind, evaluation):
    arms = [Arm(name, [Repeat(name)], seeds_vary=False) for name in NAMES]
    question = Question("t", kind.criterion(), [Condition(arms)], "", kind.metric_labels, [], kind.terms, kind.cite)
    return judge(question, pkgutil.resolve_name(kind.score), lambda repeat: RunResults(evaluation))


def hues(figure):
    """The colours of its lines and markers that are no grey."""
    colours = [to_rgb(line.get_color()) for axes in figure.axes for line in axes.lines]
    return {to_hex(colour).upper() for colour in colours if len(set(colour)) > 1}


def assert_clear(figure):
    """The legend lies inside the figure and off every panel, and no label is in small print."""
    figure.draw_without_rendering()
    assert not any(axes.get_legend() for axes in figure.axes)
    for legend in figure.legends:
        box = legend.get_window_extent()
        assert figure.bbox.contains(*box.min)
        assert figure.bbox.contains(*box.max)
        assert not any(box.overlaps(axes.get_tightbbox()) for axes in figure.axes)
    assert min(text.get_fontsize() for text in figure.findobj(Text) if text.get_text()) >= STYLE["font.size"]


# Without dmreg's style, as `export` draws them.
@pytest.mark.parametrize("name", OWN_TABLES)
def test_arms_keep_their_colours_and_long_names_cover_nothing(stored, name):
    kind = kind_named(name)
    arms = {arm: [stored[name]] for arm in NAMES} | {NAMES[1]: []}
    contrasts = contrast_tables(kind.contrasts, {arm: repeats for arm, repeats in arms.items() if repeats})
    charts = pkgutil.resolve_name(kind.figures)(shown_arms(arms), contrasts)
    colours = {NAMES[number]: arm_style(number)["color"] for number in (0, 2, 3)}
    for chart in charts.values():
        assert_clear(chart.figure)
        (legend,) = chart.figure.legends
        listed = {text.get_text() for text in legend.get_texts()} & set(NAMES)
        assert hues(chart.figure) == {colours[arm] for arm in listed} != set()


def test_no_condition_takes_an_arms_colour(stored):
    evaluation = stored["halo_mass"]
    evaluation = replace(evaluation, tables={**evaluation.tables, "convergence": evaluation.tables["hmf"]})
    arms = {arm: [evaluation] for arm in NAMES[:2]}
    d = contrast_tables(kind_named("halo_mass").contrasts, arms)
    charts = overview({f"n={n}": shown_arms(arms) for n in range(3)}, {f"n={n}": d for n in range(3)})
    first, second = (arm_style(number)["color"] for number in range(2))
    found = {name: hues(chart.figure) for name, chart in charts.items()}
    assert found == {"convergence": set(), "r2": {first, second}, "hmf": {first, second}, "d": {second}}
    for chart in charts.values():
        assert_clear(chart.figure)


@pytest.mark.parametrize("repeats", [1, 2])
def test_the_caption_of_r2_explains_a_missing_bar(stored, repeats):
    chart = overview({"n=1": shown_arms({"a": [stored["halo_mass"]] * repeats})}, {})["r2"]
    has_bar = np.isfinite(chart.figure.axes[0].lines[0].get_xdata()).all()
    assert has_bar == (repeats > 1) == ("no bar" not in chart.caption)


def test_no_two_arms_share_a_colour():
    assert len({arm_style(number)["color"].upper() for number in range(100)}) == 100


def test_a_lone_arm_is_not_called_default(stored, tmp_path):
    draw_arms(kind_named("halo_mass").figures, {"default": [stored["halo_mass"]]}, {}, tmp_path)
    for drawn in drawn_in(tmp_path):
        assert "model" in drawn.labels
        assert "default" not in drawn.labels


def test_the_r2_panel_ends_at_the_r2_of_the_table(stored):
    evaluation = stored["halo_mass"]
    panel = figures(shown_arms({"a": [evaluation]}), {})["accuracy"].figure.axes[1]
    assert panel.lines[-1].get_ydata()[-1] == pytest.approx(score(evaluation.rows)["r2"], abs=1e-5)


def test_the_headings_of_the_forest_plot_fit_and_cover_no_interval(stored):
    with style():
        figure = forest_plot(answer_of(kind_named("halo_mass"), stored["halo_mass"]))
        assert_clear(figure)
    (axes,) = figure.axes
    points = axes.transData.transform(np.vstack([line.get_xydata() for line in axes.lines]))
    assert len(axes.texts) == len(points) == 3
    for box in (heading.get_window_extent() for heading in axes.texts):
        assert box.x1 <= figure.bbox.x1
        assert not any(box.y0 - 4 < y < box.y1 + 4 for _, y in points)


@needs_chromium
@pytest.mark.long
@pytest.mark.parametrize("name", OWN_TABLES)
def test_a_kinds_report_is_legible_on_a_phone_and_a_laptop(stored, name, tmp_path):
    kind = kind_named(name)
    draw_arms(kind.figures, {arm: [stored[name]] for arm in NAMES}, {}, tmp_path)
    report = tmp_path / "report.html"
    report.write_text(page(answer_of(kind, stored[name]), PageParts([Section("", tmp_path, tmp_path)])), "utf-8")
    # The stored run is older than these metrics, so its report has no use for their terms.
    newer = {"hmf_chi2", "completeness", "purity", "mass_scatter", "zeta_rms_error"} & kind.metrics.keys()
    assert newer <= {word for term in kind.terms for word in term.split(", ")}
    for width in (PHONE, LAPTOP):
        with opened(report, width) as shown:
            assert len(visible_verdicts(shown)) == len(NAMES)
            assert shown.get_by_text(kind.cite[0]).is_visible()
            defined = {word for term in shown.locator("dt").all_inner_texts() for word in term.split(", ")}
            assert defined >= {*kind.metrics, "margin"} - newer
            assert not defined & {"A_s", *newer}
            images = shown.locator("img").all()
            assert len(images) == len(drawn_in(tmp_path)) + 1
            for image in images:
                box = image.bounding_box()
                inches = image.evaluate("image => image.naturalWidth") / DPI
                assert STYLE["font.size"] / 72 * box["width"] / inches >= 10
                assert box["x"] + box["width"] <= width
