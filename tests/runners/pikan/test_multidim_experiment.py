import numpy as np
import pandas as pd
import pytest
import torch
from helpers import REPOSITORY

from dmreg import specs
from dmreg.registry import load_model
from dmreg.runners import promote, run, study
from dmreg.runners.pikan.kind import plan
from dmreg.specs.errors import RunError

PLANE = {"modes": [{"k": [1, 0], "amplitude": 1}, {"k": [0, 1], "amplitude": 0.8}]}
SMALL = {
    "kind": "pikan",
    "name": "plane",
    "initial": PLANE,
    "time": {"end": 1.3},
    "chunks": {"count": 10},
    "collocation": {"points": 64},
    "reference": {"particles": 128},
    "output": {"times": [1.3], "points": 17},
}


def test_a_run_is_promoted_and_its_model_gives_the_tables_and_a_torch_module(tmp_path):
    outcome = run(SMALL, quiet=True).outcomes[0]
    tables = {name: pd.read_parquet(path) for name, path in outcome.tables.items()}
    errors = tables["errors"].iloc[-1]
    for name in ("zeta_error", "zeta_rms_error", "velocity_error"):
        assert outcome.metrics[name] == max(errors[f"measured_{name}"], errors[f"reference_{name}"])
    assert errors["reference_zeta_rms_error"] > 0
    assert outcome.metrics["zeta_rms_error"] < 0.005 < 0.05 < outcome.metrics["no_skill_zeta_rms_error"]
    crossings = tables["crossings"]
    assert crossings[["n", "axis"]].to_numpy().tolist() == [[1, 1], [2, 2]]
    np.testing.assert_allclose(crossings["tau"], crossings["tau_reference"], rtol=0.04)
    np.testing.assert_allclose(tables["density"][["density", "density_reference"]].mean(), 1, rtol=1e-3)
    assert 0 < tables["caustics"]["x1"].abs().min() < 0.1

    promote("plane", "plane")
    model = load_model("plane@champion")
    table = tables["solution"]
    table[["q2", "tau", "q1"]].to_csv(tmp_path / "points.csv", index=False)
    found = model.predict(tmp_path / "points.csv")
    pd.testing.assert_frame_equal(found, table[found.columns], rtol=1e-7, atol=1e-9)
    q = torch.tensor(table[["q1", "q2"]].to_numpy(), requires_grad=True)
    (slope,) = torch.autograd.grad(model.torch_module()(q, 1.3)[:, 0].sum(), q)
    np.testing.assert_allclose(slope, found[["dzeta1_dq1", "dzeta1_dq2"]], atol=1e-10)
    with pytest.raises(specs.InputError, match="outside the trained times"):
        model.torch_module()(q, 1.4)
    with pytest.raises(specs.InputError, match="q2"):
        model.predict({"tau": 1, "q1": 0.1})


def test_arms_within_the_references_own_error_get_that_error_and_are_not_called_equivalent():
    early = {"time": {"end": 0.5}, "chunks": {"count": 3}, "output": {"times": [0.5], "points": 5}}
    coarse = {"collocation": {"points": 32}, "reference": {"particles": 32}}
    result = run(SMALL | early | coarse | {"arms": {"a": {}, "b": {"model.widths": [4]}}, "repeats": 2}, quiet=True)
    own_error = pd.read_parquet(result.outcomes[0].tables["errors"])["reference_zeta_error"].iloc[-1]
    assert set(result.runs["zeta_error"]) == {own_error}
    assert result.comparisons["verdict"].tolist() == ["inconclusive"]


def test_the_fit_sees_nothing_of_the_reference():
    fit, other = (plan(specs.load(SMALL, changes), 0).fit for changes in ([], ["reference.particles=64"]))
    assert not fit.inputs
    assert fit.params == other.params


@pytest.mark.long
@pytest.mark.parametrize(
    "initial",
    [
        {"modes": [{"k": [0, 0, 1], "amplitude": 1}]},
        {"modes": [{"k": [1, 0, 0], "amplitude": 0.7}, {"k": [0, 1, 1], "amplitude": 0.5, "phase": 1}]},
        {"gaussian": {"seed": 4, "smoothing": 0.12, "sigma": 0.5}},
    ],
)
def test_other_starts_under_lcdm_are_accurate(initial):
    changes = {"initial": initial, "background": {"omega_m": 0.3, "today": 2}, "collocation": {"points": 32}}
    changes |= {"reference": {"particles": 64}} if "modes" in initial else {}
    if len(initial.get("modes", ())) == 2:
        changes["model"] = {"widths": [16]}
    metrics = run(SMALL | changes, quiet=True).outcomes[0].metrics
    assert metrics["zeta_rms_error"] < 0.01


@pytest.mark.long
def test_a_study_finds_that_a_narrow_kan_is_worse():
    found = study(SMALL | {"search": {"trials": 2, "space": {"model.widths": {"choices": [[2], [12]]}}}}, quiet=True)
    assert found.best["params"] == {"model.widths": [12]}


@pytest.mark.long
def test_the_example_in_two_dimensions_is_accurate():
    assert run(REPOSITORY / "specs" / "pikan_2d.yaml", quiet=True).outcomes[0].metrics["zeta_rms_error"] < 0.003


def test_a_reference_that_is_too_coarse_cannot_pass_a_run():
    with pytest.raises(RunError, match=r"N-body run cannot check convergence\.max_error"):
        run(SMALL, ["reference.particles=16", "convergence.max_error=0.005"], quiet=True)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ("initial.modes=[{k: [1, 0], amplitude: 1}, {k: 1, amplitude: 1}]", "same number of axes"),
        ("initial.modes=[{k: [0, 0], amplitude: 1}]", "no wave"),
        ("initial.modes=[{k: [1, 2], amplitude: 1}, {k: [-1, -2], amplitude: -1}]", "add up to nothing"),
        ("initial.modes=[{k: [1, 0, 0, 0], amplitude: 1}]", r"modes\[0\]\.k must have at most 3"),
        ("initial.modes=[{k: [9, 0], amplitude: 1}]", "model.grid.q of at least 36"),
        ("initial.gaussian.seed=1", "not both"),
        ("time.start=3", "backward only in one dimension"),
        ("constraints=soft", "only in one dimension"),
        ("reference.sheets=512", "only in one dimension"),
        ("model.widths=[4, 4]", "one hidden layer"),
        ("model.type=mlp", "lbfgs or adam"),
        ("model.grid.q=60", "a third more collocation.points"),
        ("collocation.times=2", "collocation.times no less"),
        ("output.points=4000", "over the limit"),
        ("grid={time.start: [0.5, 0.9]}", "changes nothing"),
    ],
)
def test_refusals_name_the_cause(change, expected):
    with pytest.raises(specs.InputError, match=expected):
        specs.load(SMALL, [change])
