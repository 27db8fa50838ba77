import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import REPOSITORY, SHARED_DATA, dmreg, mlflow_runs

from dmreg import specs
from dmreg.runners import run
from dmreg.runners.pikan import predict
from dmreg.runners.pikan.onedim.solution import Solution
from dmreg.runners.pipeline.plan import Plan
from dmreg.store.home import Home

QUICK = "kind: pikan\nchunks: {count: 6}\nmodel: {grid: {hidden: 48}}\nreference: {sheets: 2048, step: 1e-3}\n"


def example(name):
    return REPOSITORY / "specs" / f"{name}.yaml"


def fit_folder(spec, *overrides, home=None):
    plan = Plan(specs.load(spec, overrides), Home(home))
    return Home(home).root / "cache" / plan.graph.key(plan.runs[0].stages.fit)


@pytest.fixture(scope="module")
def collapse(tmp_path_factory):
    home = tmp_path_factory.mktemp("collapse")
    outcome = run(example("pikan_collapse"), home=home, quiet=True).outcomes[0]
    return outcome, fit_folder(example("pikan_collapse"), home=home)


@pytest.mark.shared_data
def test_defaults_agree_with_an_independent_solver(collapse):
    outcome, fit = collapse
    table = pd.read_csv(SHARED_DATA / "collapse" / "reference_collapse.csv").query("tau == 10")
    found = predict.load(fit)(table[["tau", "q"]], {})["solution"]
    for column, limit in (("zeta", 0.003), ("dzeta_dtau", 0.015)):
        assert abs(found[column] - table[column]).max() < limit * abs(table[column]).max()
    crossings = pd.read_parquet(outcome.tables["crossings"])
    expected = pd.read_csv(SHARED_DATA / "collapse" / "shell_crossings.csv")["tau"][:4]
    np.testing.assert_allclose(crossings["tau"][:4], expected, rtol=0.01)
    np.testing.assert_allclose(crossings["tau_reference"][:4], expected, rtol=0.01)


def test_the_tables_are_the_models_and_the_density_holds_all_mass(collapse):
    outcome, fit = collapse
    assert outcome.metrics["zeta_error"] < 0.003 < 1 < outcome.metrics["no_skill_zeta_error"]
    assert outcome.metrics["parameters"] == 20 * 396
    table = pd.read_parquet(outcome.tables["solution"]).sample(200, random_state=0)
    found = predict.load(fit)(table[["q", "tau"]], {})["solution"]
    pd.testing.assert_frame_equal(found, table[found.columns], rtol=0, atol=1e-12)
    np.testing.assert_allclose(pd.read_parquet(outcome.tables["density"]).groupby("tau")["density"].mean(), 1)


def test_a_streams_density_is_zeldovichs_before_shells_cross(collapse):
    q = np.linspace(-0.5, 0.5, 41)
    found = predict.load(collapse[1])(pd.DataFrame({"tau": 0.95, "q": q}), {})["solution"]
    np.testing.assert_allclose(found["dzeta_dq"], -0.95 * np.cos(2 * np.pi * q), atol=3e-4)
    np.testing.assert_allclose(found["stream_density"], 1 / (1 - 0.95 * np.cos(2 * np.pi * q)), rtol=2e-3)


def test_chunks_join_and_queries_outside_them_are_refused(collapse):
    solution, q = Solution.load(collapse[1]), np.linspace(-0.5, 0.5, 101)
    edges = np.array(solution.design.edges[1:-1])[:, None]
    np.testing.assert_allclose(solution(q, edges - 1e-9)[:2], solution(q, edges + 1e-9)[:2], atol=1e-8)
    np.testing.assert_allclose(solution(q + 3, 5), solution(q, 5), atol=1e-9)
    for tau in (0.89, 10.01, np.nan):
        with pytest.raises(specs.InputError, match=r"outside the trained times, 0\.9 to 10"):
            solution(q, tau)


@pytest.mark.parametrize(
    ("name", "overrides", "limit"),
    [
        pytest.param(
            "pikan_collapse",
            ["initial.modes=[{k: 1, amplitude: 0.7}, {k: 3, amplitude: 0.35}]"],
            0.005,
            marks=pytest.mark.long,
        ),
        pytest.param("pikan_merger", [], 0.01, marks=pytest.mark.long),
        ("pikan_lcdm", [], 0.01),
        pytest.param("pikan_backward", ["repeats=1"], 0.01, marks=pytest.mark.long),
    ],
)
def test_the_examples_are_accurate(name, overrides, limit):
    assert run(example(name), overrides, quiet=True).runs["zeta_error"].max() < limit
    ends = Solution.load(fit_folder(example(name), *overrides))(np.array([-0.5, 0.5]), 2.5)
    np.testing.assert_allclose(ends[:, 0], ends[:, 1], atol=1e-12)


@pytest.mark.parametrize(("given", "extra"), [("acceleration", "acceleration.npy"), ("density", "density.npy")])
def test_a_backward_fit_is_given_the_late_state_alone(write, home, given, extra):
    spec = write(QUICK + f"time: {{start: 1.3, end: 0.9}}\nbackward: {{given: {given}}}")
    run(spec, quiet=True)
    plan = Plan(specs.load(spec), Home())
    fit = plan.runs[0].stages.fit
    (known,) = (home / "cache" / plan.graph.key(stage) for stage in fit.inputs.values())
    assert {path.name for path in known.iterdir()} == {"entry.json", "state.npy", extra}
    assert set(np.load(known / "state.npy")[0]) == {1.3}
    assert "amplitude" not in str(fit.params)


def test_a_forward_fit_does_not_depend_on_the_reference(write):
    assert fit_folder(write(QUICK)) == fit_folder(write(QUICK), "reference.sheets=512", "output.points=9")


def test_a_table_gives_the_result_of_its_modes_and_runs_backward_too(write):
    q = np.linspace(0, 1, 129)
    shape = -np.sin(2 * np.pi * q + 1) / (2 * np.pi)
    table = pd.DataFrame({"Q": q, "Zeta": 0.9 * shape, "dzeta_dtau": shape}).sample(frac=1, random_state=0)
    table.to_csv("state.csv", sep=";", decimal=",", index=False)
    spec = write(QUICK + "time: {start: 0.9, end: 2}\noutput: {times: [2]}")
    from_table, from_modes = (
        run(spec, [initial], quiet=True).outcomes[0].tables["solution"]
        for initial in ("initial.table=state.csv", "initial.modes=[{k: 1, amplitude: 1, phase: 1}]")
    )
    np.testing.assert_allclose(pd.read_parquet(from_table)["zeta"], pd.read_parquet(from_modes)["zeta"], atol=5e-4)
    shutil.copyfile(from_modes, "late.parquet")
    back = ["initial.table=late.parquet", "time={start: 2, end: 0.9}", "output={times: [0.9], points: 129}"]
    early = pd.read_parquet(run(spec, back, quiet=True).outcomes[0].tables["solution"])
    np.testing.assert_allclose(early["zeta"], -0.9 * np.sin(2 * np.pi * early["q"] + 1) / (2 * np.pi), atol=2e-3)


@pytest.mark.parametrize("setting", ["convergence.max_error=9", "convergence.max_residual=9"])
def test_a_run_that_did_not_converge_fails_and_says_where(write, setting):
    done = dmreg("run", write(QUICK.replace("count: 6", "count: 2")), "--set", setting)
    assert (done.returncode, done.stdout) == (1, "")
    assert "did not converge" in done.stderr
    assert "chunk " in done.stderr
    assert "optimiser.steps" in done.stderr
    assert [record.info.status for record in mlflow_runs()] == ["FAILED"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("initial: {modes: [{k: 1, amplitude: 2}]}\ntime: {start: 0.9}", "cross at τ = 0.5"),
        ("initial: {modes: [{k: 1, amplitude: 0}]}", "add up to nothing"),
        ("time: {start: 5, end: 3}", "Lower time.end"),
        ("output: {times: [11]}", "outside the solved times"),
        ("chunks: {count: 3, edges: [2]}", "not both"),
        ("initial: {table: t.csv}", "needs time.start"),
        ("model: {widths: [64, 64]}", "too large for levenberg_marquardt"),
        ("arms: {a: {backward.given: density}}", "changes nothing"),
        ("initial: {table: half.csv}\ntime: {start: 1}", "must cover the box"),
        ("initial: {table: half.csv}\ntime: {start: 2}", "no rows at time.start"),
    ],
)
def test_refusals_name_the_cause(write, text, expected):
    Path("half.csv").write_text("tau,q,zeta,dzeta_dtau\n" + "".join(f"1,{q / 100},{q},1\n" for q in range(50)))
    with pytest.raises(specs.InputError, match=expected):
        run(write(f"kind: pikan\n{text}"), quiet=True)


def test_the_default_start_is_before_shells_cross(write):
    assert (
        specs.load(write("kind: pikan\ninitial: {modes: [{k: 1, amplitude: 1}, {k: 2, amplitude: 1}]}")).start == 0.45
    )


def test_planning_imports_nothing_heavy():
    script = (
        "import sys; from dmreg import specs; from dmreg.runners.pikan.kind import plan\n"
        "plan(specs.load(sys.argv[1]), 0); print('numpy' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script, example("pikan_backward")], text=True) == "False\n"


def test_a_long_input_is_read_whole_and_its_bad_line_is_named(tmp_path):
    points = pd.DataFrame(np.random.default_rng(0).random((30_000, 3)), columns=["Q", "other", "tau"])
    points.to_csv(tmp_path / "long.csv", index=False, sep=";", decimal=",")
    points.to_parquet(tmp_path / "long.parquet")
    for name in ("long.csv", "long.parquet"):
        np.testing.assert_array_equal(predict.read_input(tmp_path / name, tmp_path)[0], points[["tau", "Q"]])
    with (tmp_path / "long.csv").open("a") as file:
        file.write("0,1;0,2;late\n")
    with pytest.raises(specs.InputError, match="tau is not a finite number in line 30002"):
        predict.read_input(tmp_path / "long.csv", tmp_path)
