"""What a released version stored keeps opening, whole."""

import json
import tarfile
from pathlib import Path

import optuna
import pandas as pd
import pytest
from helpers import REPOSITORY, client, mlflow_runs

from dmreg.registry import load_model
from dmreg.registry.studies import storage_url
from dmreg.runners import compare, export, promote, runs, show
from dmreg.specs import InputError
from dmreg.store.cache import Cache
from dmreg.store.home import FORMAT, Home


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_its_runs_studies_models_and_cache_open(number, home):
    with tarfile.open(REPOSITORY / "tests" / "fixtures" / f"home-{number}.tar.xz") as archive:
        archive.extractall(home.parent, filter="data")
    records = {record.info.run_name: record for record in mlflow_runs()}
    assert sorted(records) == ["halo_mass", "lensing", "pikan", "pikan/trial-0"]
    (trial,) = optuna.load_study(study_name="pikan", storage=storage_url(Home())).trials
    assert trial.value == records["pikan/trial-0"].data.metrics["validation_residual"]
    assert [bool(Cache(Home()).get(entry.name)) for entry in home.glob("cache/*")] == [True] * 4
    for kind in ("halo_mass", "pikan", "lensing"):
        assert {path.suffix for path in export(kind, kind)} == {".pdf", ".csv", ".json"}
        example = Path(client().download_artifacts(records[kind].info.run_id, "example", kind))
        given, expected = (pd.read_parquet(example / f"{name}.parquet") for name in ("input", "output"))
        found = load_model(f"{kind}@champion").predict(given, json.loads((example / "params.json").read_text()))
        # A chain takes another path on another processor, and then agrees only to its Monte Carlo error.
        slack = {"rtol": 0.05} if kind == "lensing" else {"rtol": 1e-3, "atol": 1e-4}
        pd.testing.assert_frame_equal(found[expected.columns], expected, check_dtype=False, **slack)
    assert sorted(runs()["name"]) == sorted(records)
    assert compare(["pikan", "pikan/trial-0"]).differences["arm"] == ["default", "trial-0"]
    assert promote("pikan", "again").version == 1
    with pytest.raises(InputError, match="`dmreg run` of its spec records one"):
        show("pikan")
    named = [name for name in runs("halo_mass").columns if name.endswith("_mse")]
    assert "no_skill_mse" in named
    assert "baseline_mse" not in named
