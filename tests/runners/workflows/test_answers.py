"""An answer is a record: it is shown, compared and exported from MLflow alone."""

import json
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest
from helpers import client, mlflow_runs
from typer.testing import CliRunner

from dmreg import specs
from dmreg.runners import answers, compare, export, promote, run, runs, show
from dmreg.runners.cli.app import app
from dmreg.runners.workflows.run import RunFailed
from dmreg.specs import InputError
from dmreg.store.files import sha256

SPEC = r"""
kind: toy
name: t
repeats: 2
arms:
  good: {description: The plain fit}
  near: {shrink: 0.9}
  '[50%_$a&b#\x{}~^é<>]': {shrink: 0.5, against: [good, near]}
"""
ODD = r"[50%_$a&b#\x{}~^é<>]"


def command(line):
    done = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recorded")
    (folder / "spec.yaml").write_text(SPEC, encoding="utf-8")
    run(folder / "spec.yaml", home=folder / "home", quiet=True)
    return folder


@pytest.fixture(autouse=True)
def copied(recorded, tmp_path):
    shutil.copytree(recorded, tmp_path, dirs_exist_ok=True)


def test_without_the_cache_show_prints_what_run_printed(home):
    printed, as_json = command("run spec.yaml"), json.loads(command("run spec.yaml --json"))
    command("cache gc --all")
    shutil.rmtree(home / "reports")
    assert not list(home.glob("cache/*"))
    assert command("show t") == command(f"show {as_json['answer_id'][:8]}") == printed
    shown = json.loads(command("show t --json"))
    assert as_json["answer_id"] in Path(shown["report"]).read_text(encoding="utf-8")
    assert len(pd.read_parquet(shown["runs"][0]["tables"]["line"])) == 300
    for one in [*shown["runs"], *as_json["runs"]]:
        one["tables"] = list(one["tables"])
    assert shown == as_json


def test_an_answer_is_recorded_once_and_is_no_run():
    again = run("spec.yaml", quiet=True)
    assert [one.id for one in answers()] == [again.answer_id]
    assert len(runs()) == 6
    assert set(runs()["answer_id"]) == {again.answer_id}


def test_an_arm_is_judged_against_the_arms_that_it_names():
    result = show("t")
    assert [(one.arm, one.baseline) for one in result.answer.comparisons] == [
        ("near", "good"),
        (ODD, "good"),
        (ODD, "near"),
    ]
    mse = result.runs.groupby("arm")["mse"].mean()
    assert result.answer.comparisons[-1].difference == pytest.approx(mse[ODD] - mse["near"])
    assert f"{ODD} is worse than near: its mse is higher by" in result.as_json()["conclusion"][-1]


@pytest.mark.parametrize("against", ["nea", "near", "[good, good]"])
def test_an_arm_is_judged_only_against_other_arms(against):
    with pytest.raises(InputError, match="must name other arms"):
        specs.load("spec.yaml", [f"arms.near.against={against}"])


def test_a_name_means_the_run_of_the_latest_answer():
    first = show("t")
    edited = run("spec.yaml", ["arms.near.shrink=0.6"], quiet=True)
    assert [one.id for one in answers("t")] == [edited.answer_id, first.answer_id]
    assert promote("t/near", "m", force=True).run_id == edited.outcomes[2].run_id != first.outcomes[2].run_id
    run("spec.yaml", quiet=True)
    assert show("t").answer_id == first.answer_id
    assert promote("t/near/0", "other").run_id == first.outcomes[2].run_id

    side_by_side = compare([first.answer_id[:8], edited.answer_id[:8]])
    assert side_by_side.differences == {"arms.near.shrink": ["0.9", "0.6"]}
    near = side_by_side.verdicts[0]
    assert near.comparisons == [first.answer.comparisons[0], edited.answer.comparisons[0]]
    assert near.comparisons[1].verdict == "worse" != near.comparisons[0].verdict
    assert "differs" in command(f"compare {first.answer_id} {edited.answer_id}")


def test_runs_shows_a_users_own_tags_and_notes():
    run_id = mlflow_runs()[0].info.run_id
    client().set_tag(run_id, "keep", "for the thesis")
    client().set_tag(run_id, "mlflow.note.content", "Looks odd")
    printed = command("runs")
    assert "keep=for the thesis" in printed
    assert "Looks odd" in printed
    assert "dmreg." not in printed


def test_an_answer_with_a_failed_run_is_kept_and_exported():
    with pytest.raises(RunFailed) as raised:
        run("spec.yaml", ["arms.near.shrink=-1"], quiet=True)
    assert show("t").answer == raised.value.result.answer
    assert [outcome.arm for outcome in show("t").failed] == ["near", "near"]
    export("t", "out")
    assert pd.read_csv("out/answer.csv")["verdict"].fillna("").tolist() == ["", "", "worse", ""]


def test_an_answer_that_lost_a_file_is_restored_by_its_spec(home):
    (lost,) = home.glob("mlflow/**/origin.json")
    lost.unlink()
    assert CliRunner().invoke(app, ["show", "t"]).exit_code != 0
    assert run("spec.yaml", quiet=True).answer == show("t").answer
    assert len(answers()) == 1


def test_every_exported_file_names_its_answer_and_its_spec_runs_again():
    command("cache gc --all")
    result = show("t")
    files = export("t", "out")
    assert {"answer.csv", "answer.tex", "answer.pdf", "report.html", "spec.yaml"} < {path.name for path in files}
    for path in files:
        assert result.answer_id.encode() in path.read_bytes(), path
    listed = json.loads(Path("out/sources.json").read_bytes())
    assert listed["sha256"] == {path.name: sha256(path) for path in files if path.name != "sources.json"}
    table = pd.read_csv("out/answer.csv", dtype=str)
    assert list(map(float, table["difference"].dropna())) == [one.difference for one in result.answer.comparisons]
    assert run("out/spec.yaml", quiet=True).answer_id == result.answer_id


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs Debian's texlive-latex-base")
@pytest.mark.parametrize("document", ["answer", "paper"])
def test_the_latex_table_compiles_alone_and_in_a_paper(document):
    export("t", "out")
    Path("out/paper.tex").write_text(
        r"\documentclass{article}\usepackage{graphicx}\begin{document}\input{answer}\typeout{AFTER}\end{document}"
    )
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "-jobname=made", document]
    done = subprocess.run(command, cwd="out", capture_output=True, text=True, errors="replace", check=False)
    assert done.returncode == 0, done.stdout
    assert "Output written on made.pdf (1 page" in done.stdout
    assert ("AFTER" in done.stdout) == (document == "paper")
    assert "Overfull" not in done.stdout


def test_an_inconclusive_verdict_says_what_would_settle_it():
    result = run("spec.yaml", ["arms.near.shrink=0.97", "compare.margin=0.001"], quiet=True)
    near = result.answer.comparisons[0]
    assert near.verdict == "inconclusive"
    assert near.advice.half_width < (near.high - near.low) / 2
    assert [one.advice for one in result.answer.comparisons[1:]] == [None, None]
    assert "near against good is limited by" in " ".join(command("show t").split())


def test_an_unknown_name_gets_a_hint():
    with pytest.raises(InputError, match=r"No experiment has the name.*'tt'"):
        show("tt")
