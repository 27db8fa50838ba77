"""What a study leaves in MLflow and in the home, also after a resume or an upgrade."""

import optuna
import pandas as pd
import pytest
from helpers import mlflow_runs

from dmreg import specs
from dmreg.registry.studies import CODE_PART, FINGERPRINT, VERSION
from dmreg.registry.tracking.reading import open_reader
from dmreg.runners import answers, export, promote, run, show, study
from dmreg.store.outputs import LEDGER, drafts_for

SEARCH = "kind: toy\nname: line\nshrink: 0.1\nsearch: {trials: 2, space: {shrink: {low: 0, high: 2}}}\n"


def tagged(tag):
    return {record.info.run_name: record.data.tags[tag] for record in mlflow_runs() if tag in record.data.tags}


def id_of(name):
    with open_reader(None) as reader:
        return reader.find(name).id


def test_a_resume_moves_the_marks_the_names_and_the_answer(write):
    spec = write(SEARCH)
    first = study(spec, quiet=True)
    assert tagged("dmreg.best") == {f"line/trial-{first.best['number']}": "true"}
    old_history = first.figures["history"].read_bytes()
    folder = first.best_spec.parent
    with drafts_for(folder, lambda path: False) as drafts:
        (drafts / "pareto.png").write_text("of an earlier search")
    (folder / "mine.png").write_text("the user's")

    resumed = study(spec, trials=6, quiet=True)
    assert resumed.best["number"] != first.best["number"]
    assert tagged("dmreg.best") == {f"line/trial-{resumed.best['number']}": "true"}
    assert tagged("dmreg.searched") == {f"line/trial-{number}": "shrink" for number in range(6)}
    assert id_of("line") == id_of("line/best") == resumed.best["run_id"]
    assert {path.stem for path in folder.glob("*.png")} == {*resumed.figures, "mine"}

    assert study(spec, quiet=True).test.answer_id == show("line").answer_id == resumed.test.answer_id
    assert [answer.id for answer in answers("line")] == [resumed.test.answer_id, first.test.answer_id]
    files = {path.name: path for path in export("line", "out")}
    assert files["study_history.png"].read_bytes() == resumed.figures["history"].read_bytes() != old_history
    table = pd.read_csv(files["study_trials.csv"])
    assert table["validation_mse"].tolist() == pytest.approx(resumed.trials["value"].tolist())
    assert table["trial"][table["outcome"] == "best"].tolist() == [resumed.best["number"]]
    assert specs.load(files["spec.yaml"]).search.trials == 6
    page = files["report.html"].read_text()
    assert "<td>best</td>" in page
    assert "against one searched field" in page


@pytest.mark.long
def test_the_best_keeps_its_name_when_the_spec_is_run_as_it_stands(write):
    study(write(SEARCH), quiet=True)
    best = study(write(SEARCH), trials=6, quiet=True).best["run_id"]
    assert promote("line", "m").version == 1
    plain = run(write(SEARCH), quiet=True).outcomes[0].run_id
    assert (id_of("line"), id_of("line/best")) == (plain, best)
    assert plain != best


def as_if_upgraded(result):
    stored = optuna.load_study(study_name=result.name, storage=result.storage)
    stored.set_user_attr(FINGERPRINT, stored.user_attrs[FINGERPRINT] | {CODE_PART: "other", "base spec": "other"})
    stored.set_user_attr(VERSION, None)
    for unknown_then in (result.best_spec.with_name(LEDGER), result.table, result.figures["objective_by_shrink"]):
        unknown_then.unlink()


@pytest.mark.long
def test_another_versions_study_resumes_only_if_its_results_are_the_same(write):
    spec = write(SEARCH)
    first = study(spec, quiet=True)
    as_if_upgraded(first)
    with pytest.raises(specs.InputError, match=r"Trial 0 had validation_mse = .* and now has .*--set name="):
        study(spec, ["noise=0.51"], trials=3, quiet=True)
    resumed = study(spec, trials=3, quiet=True)
    assert resumed.trials["value"].tolist()[:2] == first.trials["value"].tolist()
    assert {path.stem for path in first.best_spec.parent.glob("*.png")} == set(resumed.figures)
    with pytest.raises(specs.InputError, match="The base spec changed"):
        study(spec, ["noise=0.51"], quiet=True)
