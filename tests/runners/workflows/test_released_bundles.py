"""A bundle that a released version wrote keeps opening, whole."""

import lzma
from pathlib import Path

import pandas as pd
import pytest
from helpers import REPOSITORY

from dmreg.runners import answers, compare, export, import_bundle, run, show
from dmreg.runners.workflows.bundle import FORMAT

STORED = (1.0187484389772343, 0.8651756253395455, 1.1723212526149231)  # the difference and its interval


def numbers(comparison):
    return comparison.difference, comparison.low, comparison.high


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_it_is_imported_shown_exported_and_compared(number):
    packed = REPOSITORY / "tests" / "fixtures" / f"bundle-{number}.zip.xz"
    Path("released.zip").write_bytes(lzma.decompress(packed.read_bytes()))
    imported = import_bundle("released.zip")
    assert (imported.name, imported.new_runs) == ("released", 4)
    assert [one.id for one in answers()] == [imported.answer_id]

    shown = show("released")
    (comparison,) = shown.answer.comparisons
    assert (comparison.verdict, numbers(comparison)) == ("worse", STORED)
    assert shown.as_json()["conclusion"] == ["poor is worse than good: its mse is higher by 1 (425%)."]
    assert [len(pd.read_parquet(one.tables["line"])) for one in shown.outcomes] == [300] * 4
    assert "Half the slope." in shown.report.read_text(encoding="utf-8")

    files = {path.name for path in export("released", "out")}
    assert files == {"answer.csv", "answer.pdf", "answer.tex", "line.csv", "report.html", "sources.json", "spec.yaml"}
    assert tuple(pd.read_csv("out/answer.csv").loc[1, ["difference", "low", "high"]]) == pytest.approx(STORED)

    judged_again = compare(["released/good", "released/poor"]).answer
    assert numbers(judged_again.comparisons[0]) == pytest.approx(STORED, rel=1e-12)
    today = run("out/spec.yaml", ["name=today"], quiet=True)
    side_by_side = compare([imported.answer_id, today.answer_id])
    assert list(side_by_side.differences) == ["name"]
    assert [change.differs for change in side_by_side.verdicts] == [False]
