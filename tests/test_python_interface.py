from pathlib import Path

import numpy as np
import pytest

from dmreg import specs
from dmreg.registry import load_model
from dmreg.runners import run, runs


def test_a_dict_is_a_spec(write):
    write("kind: pikan\nchunks: {count: 3}\ntime: {start: 1, end: 2}", "base.yaml")
    written = {"extends": "base.yaml", "name": "n", "initial.table": Path("t.csv"), "grid": {"seed": np.arange(2)}}
    same = write("extends: base.yaml\nname: n\ninitial.table: t.csv\ngrid: {seed: [0, 1]}")
    assert specs.load(written, ["repeats=2"]) == specs.load(same, ["repeats=2"])
    with pytest.raises(specs.SpecError, match=r"Did you mean chunks\.count"):
        specs.load({"kind": "pikan", "chunks": {"cuont": 3}})
    with pytest.raises(specs.SpecError, match="not plain"):
        specs.load({"kind": "pikan", "name": object()})


def test_logged_runs_are_a_data_frame_and_their_models_load():
    assert runs().empty
    result = run({"kind": "toy", "name": "t", "arms": {"a": {}, "b": {"shrink": 0.5}}}, quiet=True)
    logged = runs("t").set_index("name")
    assert logged["params.shrink"].to_dict() == {"t/b": "0.5", "t/a": "1.0"}
    assert logged.loc[["t/a", "t/b"], "mse"].tolist() == result.runs["mse"].tolist()
    assert runs(arm="b", status="finished")["run_id"].tolist() == [result.outcomes[1].run_id]

    whole, half = load_model(logged.loc["t/a", "run_id"]), load_model("runs:/t/b")
    assert half.predict({"x": [2, 4]})["y"].tolist() == pytest.approx(whole.predict({"x": [1, 2]})["y"].tolist())
    with pytest.raises(specs.InputError, match="do not make a table"):
        half.predict({"x": [1, 2], "z": [1]})
    with pytest.raises(specs.InputError, match="runs:/RUN"):
        load_model("t")
