"""What a test without truth measured: in the answer, and in MLflow."""

import json
import math
import re
from dataclasses import replace

import pytest
import toy_kind
from hypothesis import given
from hypothesis import strategies as st
from weighed import NO_ROWS

from dmreg.runners.analysis.answer import Answer, Measurement
from dmreg.runners.analysis.arms import RunResults
from dmreg.runners.analysis.judging import judge
from dmreg.runners.analysis.question import Arm, Condition, Question, Repeat
from dmreg.runners.analysis.scores import Scores
from dmreg.runners.analysis.scoring import score_run
from dmreg.runners.pipeline.arguments import ScoreRun
from dmreg.runners.pipeline.evaluation import Evaluation
from dmreg.runners.reporting.conclusion import conclusion
from dmreg.runners.reporting.html import PageParts, page
from dmreg.runners.reporting.latex import answer_frame, answer_tex
from dmreg.runners.reporting.markdown import answer_markdown
from dmreg.runners.reporting.measured import with_interval
from dmreg.runners.reporting.terminal import print_answer

KIND = replace(toy_kind.KIND, measurements={"mass": "M in Msun/h"}, measurement_legend="Medians.")


def measuring(mass, **fields):
    numbers = {"mass": mass * 1e14, "mass_low": (mass - 1.2) * 1e14, "mass_high": (mass + 1.4) * 1e14}
    return Evaluation(NO_ROWS, NO_ROWS, measurements=numbers, **{"findings": [f"It weighs {mass}."]} | fields)


def answer_of(**arms):
    """None is a repeat that failed."""
    tests = {f"{arm}{number}": test for arm, repeats in arms.items() for number, test in enumerate(repeats)}
    repeats = {name: Repeat(name, absence=None if test else "failed") for name, test in tests.items()}
    asked = [Arm(arm, [repeats[f"{arm}{n}"] for n in range(len(own))], True) for arm, own in arms.items()]
    question = Question.of(KIND, "t", KIND.criterion(), [Condition(asked)])
    return judge(question, lambda rows: {}, lambda repeat: RunResults(tests[repeat.name]))


def every_text(answer, capsys):
    print_answer(answer)
    html = page(answer, PageParts([])).partition('<div class="conclusion">')[2]
    return {
        "terminal": capsys.readouterr().out,
        "markdown": answer_markdown(answer, "0" * 32),
        "html": re.sub("<[^>]*>", "", html).strip(),
        "tex": answer_tex(answer, "0" * 32).partition(r"\caption[]{")[2],
    }


def test_an_answer_opens_with_its_findings_once_however_many_repeats(capsys):
    answer = answer_of(default=[measuring(mass, notes=["Mind the edge."]) for mass in (8.1, 8.3, 8.0)])
    for text in every_text(answer, capsys).values():
        assert text.startswith("It weighs 8.1.")
        assert text.count("It weighs") == text.count("Mind the edge.") == 1
        assert "first of 3 repeats. Repeats differ by at most 3e+13 in M in Msun/h." in text
        assert "truth" not in text


def test_of_the_other_repeats_notes_only_the_new_ones_are_given():
    notes = [["χ² is 5.8.", "A1 is faint."], ["χ² is 5.9.", "A2 is faint."], ["χ² is 6.0.", "A2 is faint."]]
    answer = answer_of(t=[measuring(8.1, notes=own) for own in notes])
    assert answer.notes == ["t0: χ² is 5.8.", "t0: A1 is faint.", "t1, t2: A2 is faint."]


def test_arms_have_a_table_of_measurements_and_no_verdicts(capsys):
    answer = answer_of(inner=[measuring(8.1)], outer=[measuring(11.5)], broken=[None])
    assert answer.notes[:2] == ["inner: It weighs 8.1.", "outer: It weighs 11.5."]
    assert answer.notes[2].startswith("broken is left out")
    least, greatest = "8.1e14 [6.9e14, 9.5e14]", "1.15e15 [1.03e15, 1.29e15]"
    for text in every_text(answer, capsys).values():
        plain = text.replace("&#91;", "[").replace("&#93;", "]")
        assert plain.startswith(f"M in Msun/h runs from {least} (inner) to {greatest} (outer).")
        assert plain.count(least) == plain.count(greatest) == 2
        assert not re.search("none|verdict|truth", plain.partition("Terms")[0])
    frame = answer_frame(answer)
    assert list(frame) == ["condition", "arm", "repeats", "mass", "mass_low", "mass_high"]
    assert frame["mass_high"].tolist() == pytest.approx([9.5e14, 12.9e14, math.nan], nan_ok=True)


def test_without_findings_it_opens_with_the_numbers():
    answer = answer_of(default=[measuring(8.1, findings=[])])
    assert conclusion(answer) == ["M in Msun/h = 8.1e14 [6.9e14, 9.5e14]."]


def test_an_answer_stored_before_measurements_opens_with_its_notes(tmp_path, capsys):
    answer_of(default=[Evaluation(NO_ROWS, NO_ROWS, notes=["Halo 1: heavy."])]).save(tmp_path)
    stored = json.loads((tmp_path / "answer.json").read_text())
    del stored["findings"], stored["conditions"][0]["arms"][0]["measurements"]
    del stored["question"]["measurement_labels"], stored["question"]["measurement_legend"]
    (tmp_path / "answer.json").write_text(json.dumps(stored))
    for text in every_text(Answer.load(tmp_path), capsys).values():
        assert "Halo 1: heavy." in text.partition("There is no truth")[0]


def scored(folder, measurements):
    rows = {"unit": [0, 1], "error": [1.0, 3.0]}
    Evaluation(rows, rows, measurements=measurements).save(folder)
    score_run(ScoreRun(KIND.score, folder, None, KIND.criterion()), folder, None)
    return Scores.load(folder).metrics


def test_finite_measurements_join_the_metrics(tmp_path):
    assert scored(tmp_path, {"mass": 2, "c": math.nan}) == {"mse": 5, "no_skill_mse": 5, "mass": 2}


def test_a_measurement_cannot_replace_a_metric(tmp_path):
    with pytest.raises(ValueError, match="name of a metric: mse"):
        scored(tmp_path, {"mse": 0})


@given(st.floats(-50, 50), st.floats(0.001, 10), st.floats(0.001, 10), st.integers(-20, 20))
def test_an_interval_reads_back_to_a_twentieth_of_its_half_width(value, below, above, power):
    numbers = [number * 10.0**power for number in (value, value - below, value + above)]
    read = [float(number) for number in re.split(r"[\[\], ]+", with_interval(Measurement(*numbers)).rstrip("]"))]
    assert read == pytest.approx(numbers, rel=0, abs=0.051 * (numbers[2] - numbers[1]) / 2)
