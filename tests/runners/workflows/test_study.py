import json
import shutil
import time

import optuna
import pytest
from helpers import SUPPORT, dmreg, dmreg_json, finish, mlflow_runs, start, wait_for

from dmreg import specs
from dmreg.runners import run, study
from dmreg.runners.workflows.search.proposals import propose
from dmreg.runners.workflows.search.space import Space

SEARCH = "kind: toy\nname: line\nsearch: {trials: 4, space: {shrink: {low: -0.3, high: 2}}}\n"


def outcomes(records):
    return [(record["number"], record["state"], record["params"], record["value"]) for record in records]


def test_a_study_finds_the_optimum_on_validation_data_and_tests_only_that(write):
    result = study(write(SEARCH), trials=14, quiet=True)
    assert result.best["params"]["shrink"] == pytest.approx(1, abs=0.15)
    assert set(result.trials["state"]) == {"COMPLETE", "FAIL"}
    assert result.trials["shrink"].is_unique
    records = {record.info.run_id: record for record in mlflow_runs()}
    assert [run_id for run_id, record in records.items() if "mse" in record.data.metrics] == [result.best["run_id"]]
    for trial in result.records:
        assert records[trial["run_id"]].data.metrics.get("validation_mse") == trial["value"]
    (again,) = run(result.best_spec, quiet=True).outcomes
    assert (again.cached, again.run_id) == (True, result.best["run_id"])
    assert optuna.load_study(study_name=result.name, storage=result.storage).best_value == result.best["value"]
    assert [name for name, path in result.figures.items() if path.stat().st_size] == ["history", "objective_by_shrink"]


@pytest.mark.long
def test_a_killed_study_ends_as_an_unbroken_one(write, tmp_path):
    spec = write(SEARCH.replace("trials: 4", "trials: 13, prune: true"))
    unbroken = study(spec, home=tmp_path / "other", quiet=True)
    assert "PRUNED" in set(unbroken.trials["state"])
    study(spec, trials=2, quiet=True)
    for runs_begun, environment in ((4, {"TOY_STALL": "1"}), (10, {})):
        process = start("study", spec, **environment)
        wait_for(lambda runs_begun=runs_begun: len(mlflow_runs()) >= runs_begun)
        time.sleep(0.1)
        process.kill()
        assert finish(process).returncode == -9
    resumed = dmreg_json("study", spec)
    assert outcomes(resumed["trials"]) == outcomes(unbroken.records)
    assert resumed["best"] in resumed["trials"]
    assert "RUNNING" not in {record.info.status for record in mlflow_runs()}
    names = [record.info.run_name for record in mlflow_runs() if "trial" in record.info.run_name]
    assert sorted(names) == sorted(f"line/trial-{number}" for number in range(13))


def test_a_changed_study_is_refused_with_the_way_to_start_anew(write, tmp_path):
    spec = write(SEARCH.replace("-0.3", "0"))
    study(spec, trials=1, quiet=True)
    for change, part in [
        ("search.space.shrink.high=3", "search space"),
        ("search.objective=[mse, terms]", "objective"),
        ("noise=1", "base spec"),
    ]:
        with pytest.raises(specs.InputError, match=f"The {part} changed.*--set name="):
            study(spec, [change], quiet=True)
    edited = shutil.copytree(SUPPORT, tmp_path / "edited") / "toy_kind.py"
    edited.write_text(edited.read_text().replace("200", "201"))
    done = dmreg("study", spec, PYTHONPATH=str(edited.parent))
    assert (done.returncode, done.stderr[:22]) == (2, "The stage code changed")
    assert len(study(spec, ["noise=1", "name=other", "description=new"], trials=1, quiet=True).records) == 1


def test_a_changed_input_file_is_refused(write):
    write("q,zeta,dzeta_dtau\n" + "".join(f"{n / 32},{n % 2}e-4,0\n" for n in range(32)), "state.csv")
    small = "time: {start: 1, end: 1.1}\nchunks: {count: 1}\nconvergence: {max_error: 9, max_residual: 9}\n"
    spec = write(
        f"kind: pikan\ninitial: {{table: state.csv}}\n{small}search.space.optimiser.steps: {{choices: [1, 2]}}"
    )
    study(spec, trials=1, quiet=True)
    write("q,zeta,dzeta_dtau\n" + "".join(f"{n / 32},{n % 2}e-3,0\n" for n in range(32)), "state.csv")
    with pytest.raises(specs.InputError, match="The input data changed"):
        study(spec, quiet=True)


def test_several_objectives_give_a_pareto_front_and_a_small_space_is_not_repeated(write):
    spec = write("kind: toy\nsearch: {objective: [mse, terms], space: {shrink: {choices: [0.2, 0.5, 1, 3]}}}")
    result = study(spec, trials=4, quiet=True)
    assert sorted(result.trials["shrink"]) == [0.2, 0.5, 1, 3]
    assert (result.pareto, result.best["params"], result.best["value"][1]) == (
        [result.best["number"]],
        {"shrink": 1},
        1,
    )
    assert result.figures["pareto"].exists()


def test_each_type_of_field_gets_its_distribution(write):
    space = {
        "model.widths": {"choices": [[2], [4, 4]]},
        "chunks.count": {"low": 8, "high": 32, "step": 4},
        "convergence.max_residual": {"low": 1, "high": 100, "log": True},
        "optimiser": {"choices": [{"type": "adam"}, {"type": "lbfgs", "steps": 3}]},
    }
    space = Space(specs.load(write(json.dumps({"kind": "pikan", "search": {"space": space}}))))
    values = space.values(propose(space, [], ["minimize"]))
    assert [type(value) for value in values.values()] == [list, int, float, dict]
    assert values["chunks.count"] % 4 == 0


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("kind: toy\nsearch.space.noise: {low: 0.1, high: 1}", "noise changes the validation targets"),
        ("kind: halo_mass\nsearch.space.sample.max_log_mass: {low: 13, high: 14}", "changes the validation targets"),
        ("kind: halo_mass\nsearch.space.simulation.test: {choices: [[7], [8]]}", "changes the test data"),
        ("kind: pikan\nsearch.space.time.end: {low: 2, high: 5}", "changes the validation targets"),
        (
            "kind: pikan\nsearch: {objective: zeta_error, space: {seed: {low: 1, high: 2}}}",
            "Choose from residual, param",
        ),
        ("kind: halo_mass\nsearch.space.image.size: {low: 7, high: 15}", "tries image.size = 8, but .*odd"),
        ("kind: halo_mass\nsearch.space.image.sise: {low: 7, high: 15}", "Did you mean image.size"),
        ("kind: toy\nsearch.space.shrink: {low: 2, high: 1}", "low that is below"),
        (SEARCH + "arms: {a: {}}", "no arms or grid"),
        ("kind: toy", "nothing to search"),
    ],
)
def test_refusals_come_before_any_work(write, home, text, expected):
    with pytest.raises(specs.InputError, match=expected):
        study(write(text), quiet=True)
    assert not (home / "cache").exists()
