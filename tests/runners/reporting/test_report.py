"""What the report says, and which notes and terms it shows."""

import html
import re

import pytest
from reports import LAPTOP, PHONE, needs_chromium, opened, visible_verdicts

from dmreg.runners import compare, run
from dmreg.runners.analysis.answer import Answer, Comparison, ConditionAnswer, Verdict
from dmreg.runners.analysis.places import Place, placed_notes
from dmreg.runners.analysis.question import Question
from dmreg.runners.halo_mass.kind import KIND as HALO_MASS
from dmreg.runners.lensing.kind import KIND as LENSING
from dmreg.runners.pikan.kind import KIND as PIKAN
from dmreg.runners.reporting.conclusion import conclusion
from dmreg.runners.reporting.markdown import answer_markdown
from dmreg.runners.reporting.terminal import print_answer
from dmreg.runners.reporting.terms import Glossary

CONTROL = "A control, with <b>half</b> the *slope*."
SPEC = f"""
kind: toy
name: t
description: Does the slope matter?
repeats: 2
arms:
  full: {{}}
  half: {{shrink: 0.5, description: "{CONTROL}"}}
  quiet: {{noise: 0.5, against: half, shrink: 0.999}}
grid: {{seed: [0, 10]}}
"""


def text_of(report):
    body = report.read_text().partition("<body>")[2]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", body)).split())


def test_the_report_goes_from_the_question_to_its_sources(write, capsys):
    result = run(write(SPEC), quiet=True)
    text = text_of(result.report)
    in_order = [
        "t Does the slope matter? half is worse than full under both conditions",
        "quiet is better than half under both conditions",
        f"half {CONTROL}",
        "worse The whole interval lies on the bad side",
        "margin The largest difference",
        result.answer_id,
        "numpy",
        *(outcome.run_id for outcome in result.outcomes),
        "kind: toy",
    ]
    places = [text.index(part) for part in in_order]
    assert places == sorted(places)
    assert "no_skill" not in text
    assert "<b>" not in result.report.read_text()

    print_answer(result.answer)
    assert f"half: {CONTROL}" in capsys.readouterr().out
    markdown = answer_markdown(result.answer, result.answer_id)
    assert "- half: A control, with &lt;b&gt;half&lt;/b&gt; the &#42;slope&#42;." in markdown

    compared = text_of(compare(["t/full/seed=0", "t/half/seed=0"]).report)
    assert re.match(r"Runs side by side t/half/seed=0 \S+ is worse than t/full/seed=0", compared)
    assert "Where this came from" not in compared


@pytest.mark.long
def test_a_note_under_a_grid_names_its_condition(write):
    spec = "kind: toy\narms: {a: {}, b: {seed: 1}}\ngrid: {shrink: [0, 1]}\nrepeats: 2"
    notes = run(write(spec), quiet=True).answer.notes
    assert "a at shrink=0 does not beat a model that ignores its input." in notes
    assert all("shrink=0" in note for note in notes)


@pytest.mark.long
def test_a_note_of_a_kinds_plan_names_its_condition(write):
    spec = "kind: pikan\ntime: {start: 0.5}\nchunks: {count: 2}\nreference: {sheets: 512}\ngrid: {time.end: [0.6, 0.7]}"
    result = run(write(spec), quiet=True)
    assert [note[:18] for note in result.answer.notes if "Errors are" in note] == [
        "At end=0.6: Errors",
        "At end=0.7: Errors",
    ]
    assert "default" not in text_of(result.report)


@pytest.mark.parametrize(
    ("holders", "expected"),
    [
        ("a1 b1 a2 b2", "Mind."),
        ("a2 b2", "At n=2: Mind."),
        ("b1 b2", "b: Mind."),
        ("a1 b2", "a at n=1; b at n=2: Mind."),
    ],
)
def test_a_note_names_the_places_of_which_it_is_true(holders, expected):
    notes = {Place(f"n={n}", arm): ["Mind."] if arm + n in holders else [] for n in "12" for arm in "ab"}
    assert placed_notes(notes) == [expected]


def test_an_inconclusive_verdict_gives_its_bounds_in_plain_numbers():
    comparison = Comparison("b", "a", {}, "F", 1468.2, -2668.4, 5603.1, Verdict.INCONCLUSIVE)
    answer = Answer(Question("t", LENSING.criterion(), []), [ConditionAnswer({}, [], [comparison])], [])
    assert conclusion(answer)[0].endswith("than a. The difference in F lies between -2670 and 5600.")


def test_a_term_is_defined_once_and_only_where_it_is_used():
    glossary = Glossary({"F": "A distance in px.", "G": "A bias.", "px": "A pixel.", "sky, skies": "A field."})
    assert set(glossary.take("ΔF, for Gauss")) == {"F", "px", "Δ"}
    assert set(glossary.take("Skies, with F and margins")) == {"sky, skies", "margin"}
    assert glossary.take("a farm") == {}


@pytest.mark.parametrize(("kind", "symbols"), [(HALO_MASS, ["A_s", "R²"]), (PIKAN, ["τ", "ζ"]), (LENSING, ["κ"])])
def test_each_kind_defines_its_metrics_and_symbols(kind, symbols):
    for word in [*kind.metrics, *symbols]:
        assert word in next(iter(Glossary(kind.terms).take(word))).split(", ")


@needs_chromium
@pytest.mark.long
@pytest.mark.parametrize("width", [PHONE, 1000, LAPTOP])
def test_the_verdicts_of_a_grid_with_long_names_are_in_sight(write, width):
    spec = SPEC.replace("full", "f" * 35).replace(" half", " " + "h" * 35)
    with opened(run(write(spec), quiet=True).report, width) as page:
        assert visible_verdicts(page) == ["baseline", "worse", "better"] * 2
        assert page.get_by_text("A control, with <b>half</b>").first.is_visible()
