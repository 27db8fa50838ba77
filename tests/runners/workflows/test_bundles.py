"""A bundle carries an answer, whole or not at all, into another home."""

import hashlib
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import SUPPORT, client, mlflow_runs

from dmreg.registry import load_model
from dmreg.runners import answers, bundle, compare, export, import_bundle, promote, run, runs, show
from dmreg.specs import InputError
from dmreg.store.sealed_zip import SEAL_BYTES, extract_sealed, write_sealed

SPEC = {"kind": "toy", "name": "t", "repeats": 2, "arms": {"good": {}, "poor": {"shrink": 0.5}}}


@pytest.fixture(scope="module")
def sent(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sender")
    result = run(SPEC, home=folder / "home", quiet=True)
    client(folder / "home").set_tag(result.outcomes[0].run_id, "keep", "yes")
    file = bundle("t", folder / "t.zip", home=folder / "home")
    shutil.rmtree(folder / "home")
    return result, file


def nothing_is_recorded():
    return client().search_experiments(filter_string="name != 'Default'") == []


def test_in_an_empty_home_it_shows_compares_promotes_and_predicts(sent, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(SUPPORT))
    result, file = sent
    imported = import_bundle(file)
    assert (imported.answer_id, imported.is_new, imported.new_runs) == (result.answer_id, True, 4)
    assert show("t").answer == result.answer
    assert [one.metrics for one in show("t").outcomes] == [one.metrics for one in result.outcomes]
    (comparison,) = compare(["t/good", "t/poor"]).answer.comparisons
    assert comparison.high == pytest.approx(result.answer.comparisons[0].high)
    # The report lists the IDs that the runs had in the sender's home.
    assert promote(result.outcomes[0].run_id[:8], "m").version == 1
    assert load_model("m@champion").predict(pd.DataFrame({"x": [1.0]}))["y"][0] == pytest.approx(2, abs=0.1)
    assert runs()["tags.keep"].dropna().tolist() == ["yes"]
    assert Path("out/answer.tex") in export("t", "out")


def test_importing_it_twice_or_passing_it_on_adds_nothing(sent):
    import_bundle(sent[1])
    before = [record.info.run_id for record in mlflow_runs()]
    for file in (sent[1], bundle("t", "passed-on.zip")):
        again = import_bundle(file)
        assert (again.is_new, again.new_runs) == (False, 0)
    assert [record.info.run_id for record in mlflow_runs()] == before
    assert len(answers()) == 1


def test_any_cut_or_changed_byte_is_noticed(sent):
    whole = sent[1].read_bytes()
    rng = np.random.default_rng(0)
    for place in [0, len(whole) - 1, len(whole) - 65, *rng.integers(len(whole), size=10)]:
        for damaged in (whole[:place], whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :], whole + b"\n"):
            Path("damaged.zip").write_bytes(damaged)
            with pytest.raises(InputError, match="cut or altered"):
                import_bundle("damaged.zip")
    assert nothing_is_recorded()


@pytest.mark.parametrize(
    "member", ["runs/3/files/rows.parquet", "runs/3/model/MLmodel", "runs/3/run.json", "answer/answer.json"]
)
def test_a_bundle_that_was_packed_again_with_a_bad_file_is_refused_whole(sent, member, tmp_path):
    (folder := tmp_path / "unpacked").mkdir()
    extract_sealed(sent[1], folder)
    assert (folder / member).is_file()
    (folder / member).write_bytes(b"{}")
    write_sealed(folder, Path("repacked.zip"))
    with pytest.raises(InputError, match="nothing was imported"):
        import_bundle("repacked.zip")
    assert nothing_is_recorded()


@pytest.mark.parametrize("name", ["../" * 12 + "{folder}/escaped", "{folder}/escaped", "..\\escaped"])
def test_no_member_is_written_outside(name, tmp_path):
    with zipfile.ZipFile("bad.zip", "w") as zipped:
        zipped.writestr(zipfile.ZipInfo(name.format(folder=tmp_path)), "text")
        zipped.comment = bytes(SEAL_BYTES)
    file = Path("bad.zip")
    content = file.read_bytes()[:-SEAL_BYTES]
    file.write_bytes(content + hashlib.sha256(content).hexdigest().encode())
    with pytest.raises(InputError, match="outside its folder"):
        import_bundle(file)
    assert not list(tmp_path.rglob("*escaped"))


def test_a_bundle_replaces_no_file_of_the_users(sent):
    import_bundle(sent[1])
    Path("thesis.zip").write_text("mine")
    with pytest.raises(InputError, match="--force"):
        bundle("t", "thesis.zip")
    assert Path("thesis.zip").read_text() == "mine"
