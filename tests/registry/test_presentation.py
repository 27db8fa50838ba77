"""What dmreg stores so that the MLflow UI is readable, and that it leaves alone what users wrote there."""

import json
import math
from pathlib import Path

import mlflow.pyfunc
import pandas as pd
import pytest
from helpers import client, mlflow_runs
from hypothesis import given
from hypothesis import strategies as st
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from mlflow.protos.databricks_pb2 import PERMISSION_DENIED

from dmreg.registry.models.logging import model_name
from dmreg.registry.models.versions import show_all_as_registered
from dmreg.registry.tracking.notes import NOTE_TAG, Note, note_tags
from dmreg.registry.tracking.store import TrackingStore
from dmreg.registry.tracking.ui_tables import CELL_LENGTH, cell
from dmreg.registry.ui import runs_page
from dmreg.runners import promote, run, runs, study
from dmreg.runners.workflows.bundle import bundle, import_bundle
from dmreg.store.home import Home

VIEW = "mlflow.sharedViewState.dmreg"
LINE = {"kind": "toy", "name": "line", "description": "Does shrinking help?"}
ARMS = LINE | {"arms": {"plain": {"description": "Least squares."}, "half": {"shrink": 0.5}}}


def experiment(name="line", home=None):
    return client(home).get_experiment_by_name(name)


def columns(name="line", home=None):
    return json.loads(json.loads(experiment(name, home).tags[VIEW])["state"])["columnOrder"]


def description(run_id, home=None):
    return client(home).get_run(run_id).data.tags[NOTE_TAG]


def datasets(run_id, home=None):
    inputs = client(home).get_run(run_id).inputs.dataset_inputs
    return {one.tags[0].value: (one.dataset.name, one.dataset.digest) for one in inputs}


def page(name=None):
    return runs_page(TrackingStore(Home()), name)


@given(st.floats(allow_nan=False, allow_infinity=False, min_value=-1e300, max_value=1e300) | st.integers())
def test_a_cell_is_short_and_keeps_the_size_of_its_number(value):
    shown = cell(value)
    assert len(str(shown).removesuffix(".0")) <= CELL_LENGTH
    assert float(shown) == pytest.approx(value, rel=5e-3, abs=0)
    # A browser would write such a number in its own way, with more characters.
    assert isinstance(shown, str) or shown == 0 or 1e-3 <= abs(shown) < 1e10


def test_cells():
    values = [6.477912345e-11, 1.23456789e14, 2e-9, 0.1 + 0.2, 123456789, 0.0, math.nan, True, "text", [1e-20]]
    expected = ["6.4779e-11", "1.23457e14", "2e-9", 0.3, 123456789, 0, None, True, "text", ["1e-20"]]
    assert list(map(cell, values)) == expected


@given(st.text(), st.text().map(str.strip), st.integers(1, 3000))
def test_a_note_comes_apart_into_what_each_wrote(own, users, copies):
    note = Note.of(note_tags(own * copies, users))
    assert note.users == users
    assert (own * copies).strip().startswith(note.dmregs)
    assert note.is_edited == bool(users)


@pytest.mark.parametrize(
    ("text", "users"),
    [("Ours. Mine", "Mine"), ("Mine\nOurs.", "Mine"), ("Ou-rs.", "Ou-rs."), ("Mine", "Mine"), ("", "")],
)
def test_any_edit_of_a_description_is_kept(text, users):
    note = Note.of(note_tags("Ours.") | {NOTE_TAG: text})
    assert (note.users, note.changes_for("New.")) == (users, {})


def test_a_model_is_named_after_its_place_in_its_experiment():
    names = {"line": "line", "line/2": "line #2", "line/half/noise=0.5/1": "half noise=0·5 #1", "line/'%'": "model"}
    assert {name: model_name(name) for name in names} == names


def test_runs_are_described_and_what_users_write_stays_theirs_in_every_home(monkeypatch):
    plain, half = (outcome.run_id for outcome in run(ARMS, quiet=True).outcomes)
    first = "Does shrinking help?\n\nThis is the arm plain. Least squares. It is repeat 0, with seed 0."
    assert description(plain) == first
    assert datasets(plain) == datasets(half)
    assert set(datasets(plain)) == {"training", "validation", "test"}
    assert len({digest for _, digest in datasets(plain).values()}) == 3
    assert runs("line")["note"].tolist() == ["", ""]
    assert not runs("line").filter(like="tags.").size
    assert "whether half is better or worse than plain" in experiment().tags[NOTE_TAG]
    leading = ["attributes.`Run Name`", "runDateAndNestInfo", "tags.`arm`", "metrics.`mse`", "tags.`verdict`"]
    assert columns()[:6] == [*leading, "params.`shrink`"]

    client().set_tag(plain, NOTE_TAG, f"{first}\n\nFor figure 2.")
    client().set_experiment_tag(experiment().experiment_id, NOTE_TAG, "My thesis.")
    own_view = json.dumps({"name": "mine", "createdAt": 1, "state": "{}"})
    client().set_experiment_tag(experiment().experiment_id, VIEW, own_view)
    run(ARMS | {"description": "Reworded?"}, quiet=True)
    assert page().endswith("viewStateShareKey=dmreg")
    assert (experiment().tags[NOTE_TAG], experiment().tags[VIEW]) == ("My thesis.", own_view)
    assert description(plain) == f"{first}\n\nFor figure 2."
    assert description(half).startswith("Reworded?")

    import_bundle(bundle("line", "line.dmreg"), "second")
    imported = runs("line", home="second").set_index("arm")
    assert imported["note"].to_dict() == {"plain": "For figure 2.", "half": ""}
    for arm, original in {"plain": plain, "half": half}.items():
        copy = imported.loc[arm, "run_id"]
        assert (description(copy, "second"), datasets(copy, "second")) == (description(original), datasets(original))
    assert columns(home="second")[:5] == leading

    for home, run_id in {None: half, "second": imported.loc["half", "run_id"]}.items():
        logged = client(home).search_logged_models([experiment(home=home).experiment_id])
        assert sorted(model.name for model in logged) == ["half", "plain"]
        monkeypatch.setattr("mlflow.tracking._tracking_service.utils._tracking_uri", client(home).tracking_uri)
        model = mlflow.pyfunc.load_model(f"runs:/{run_id}/model")
        assert model.predict(pd.DataFrame({"x": [1.0]}))["y"][0] == pytest.approx(1, abs=0.1)


def test_the_ui_opens_on_what_was_last_asked_and_a_cached_run_writes_only_that(monkeypatch):
    run(LINE, quiet=True)
    run(LINE | {"name": "other"}, quiet=True)
    assert page().startswith(f"#/experiments/{experiment('other').experiment_id}/")

    written = []
    with monkeypatch.context() as patch:
        for name in ("log_batch", "log_inputs", "set_experiment_tag", "delete_tag", "get_experiment"):
            patch.setattr(MlflowClient, name, lambda *arguments, name=name, **options: written.append(name))
        run(LINE, quiet=True)
    assert written == []
    assert page().startswith(f"#/experiments/{experiment().experiment_id}/")

    client().create_run(experiment("other").experiment_id)  # as by a command that is still at work
    assert page().startswith(f"#/experiments/{experiment('other').experiment_id}/")

    def refuse(*arguments):
        raise MlflowException("Permission denied", PERMISSION_DENIED)

    client().delete_experiment_tag(experiment().experiment_id, VIEW)
    monkeypatch.setattr(MlflowClient, "set_experiment_tag", refuse)
    assert "viewStateShareKey" not in page("line")


@pytest.mark.long
def test_the_view_follows_the_runs_and_marks_one_answer_as_the_latest():
    first = run(LINE, quiet=True)
    assert not [name for name in columns() if name.startswith("params")]
    other = run(LINE, ["noise=1", "repeats=2"], quiet=True)
    assert [name for name in columns() if name.startswith("params")] == ["params.`noise`"]
    assert datasets(first.outcomes[0].run_id)["test"] != datasets(other.outcomes[0].run_id)["test"]
    run(LINE, quiet=True)
    (latest,) = client().search_runs([experiment().experiment_id], "tags.`dmreg.latest` = 'true'")
    answer_id = first.as_json()["answer_id"]
    assert latest.data.tags["dmreg.answer_id"] == answer_id
    assert experiment().tags[NOTE_TAG].startswith(f"Answer {answer_id[:8]}: The test mse is")


@pytest.mark.long
def test_a_study_opens_on_its_searched_fields_and_its_best_trial():
    study(LINE | {"search": {"trials": 2, "space": {"shrink": {"low": 0.8, "high": 1.2}}}}, quiet=True)
    trial = next(record.info.run_id for record in mlflow_runs() if record.info.run_name == "line/trial-0")
    assert set(datasets(trial)) == {"training", "validation"}
    client().set_tag(trial, "dmreg.best", "true")
    client().set_tag(trial, "dmreg.searched", "shrink")
    page()
    expected = ["params.`shrink`", "metrics.`validation_mse`", "metrics.`mse`", "tags.`dmreg.best`"]
    assert columns()[3:7] == expected


@pytest.mark.long
def test_a_promoted_model_is_shown_as_registered_and_a_forced_promotion_says_so():
    plain, half = (outcome.run_id for outcome in run(ARMS, quiet=True).outcomes)
    promote(half, "m")
    promote(plain, "m")
    assert "Forced" not in client().get_model_version("m", "1").description
    assert promote(half, "m", force=True).forced
    assert "Forced past these gates" in client().get_model_version("m", "1").description
    assert "Forced past these gates" in Path(client().download_artifacts(half, "model_card.md", ".")).read_text()

    model_id = client().get_run(half).outputs.model_outputs[0].model_id

    def versions():
        return json.loads(client().get_logged_model(model_id).tags["mlflow.modelVersions"])

    assert versions() == [{"name": "m", "version": "1"}]
    client().delete_logged_model_tag(model_id, "mlflow.modelVersions")  # as dmreg 0.1 left it
    show_all_as_registered(TrackingStore(Home()))
    assert versions() == [{"name": "m", "version": "1"}]
