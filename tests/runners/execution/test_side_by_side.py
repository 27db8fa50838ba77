"""The default workers, as real processes."""

import importlib.util
import json
import os
import shutil
import signal
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pytest
from helpers import SUPPORT, client, family_of, finish, have_ended, mlflow_runs, start, wait_for

from dmreg.runners import reproduce, run, study
from dmreg.runners.workflows.run import RunFailed
from dmreg.specs import use_plugin
from dmreg.specs.errors import RunError

WIDE = "kind: wide\nrepeats: 2\n"
PLUG_IN = SUPPORT / "wide_kind.py"


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    monkeypatch.setattr("dmreg.specs.plugins._in_use", {})
    use_plugin(PLUG_IN)


def fits(home):
    return {path.parent: json.loads(path.read_bytes()) for path in home.glob("cache/*/seen.json")}


def starts():
    return list(map(int, Path("starts").read_text().split())) if Path("starts").exists() else []


@pytest.mark.long
def test_a_fit_has_the_same_threads_in_a_worker_and_when_it_is_all_that_is_missing(write, home):
    spec = write(WIDE + "mischief: meet")
    first = run(spec, quiet=True)
    assert len(set(starts()) - {os.getpid()}) == 2
    assert [(seen["threads"], seen["libraries"]) for seen in fits(home).values()] == [(1, [1])] * 2

    lost = next(iter(fits(home)))
    for manifest in list(home.glob("cache/*/entry.json")):
        if manifest.parent == lost or json.loads(manifest.read_bytes())["about"]["function"] != "wide_kind:fit":
            shutil.rmtree(manifest.parent)
    assert run(spec, quiet=True).runs["mse"].tolist() == first.runs["mse"].tolist()
    assert (fits(home)[lost]["process"], fits(home)[lost]["libraries"]) == (os.getpid(), [1])
    assert os.environ["OMP_NUM_THREADS"] == "2"

    # Alone, the fit would get both cores, and so other numbers.
    assert reproduce(first.outcomes[0].run_id, quiet=True).agrees
    assert run(spec, ["repeats=1"], home="alone", quiet=True).runs["mse"][0] != first.runs["mse"][0]


def test_fits_that_do_not_fit_in_memory_together_take_turns_with_every_core(write, home, monkeypatch):
    monkeypatch.setattr("dmreg.runners.execution.local.backend.workers_memory", lambda: 1.5e9)
    run(write(WIDE + "memory: 0.5e+9"), quiet=True)
    assert [seen["threads"] for seen in fits(home).values()] == [2, 2]
    assert all(one[1] < other[0] for one, other in pairwise(sorted(seen["span"] for seen in fits(home).values())))


def test_a_kind_that_no_worker_could_import_runs_here(write, home, monkeypatch):
    file = write(PLUG_IN.read_text().replace("wide_kind", "hidden_kind"), "nowhere/hidden_kind.py")
    found = importlib.util.spec_from_file_location("hidden_kind", file)
    monkeypatch.setitem(sys.modules, "hidden_kind", module := importlib.util.module_from_spec(found))
    found.loader.exec_module(module)
    monkeypatch.setattr("dmreg.runners.pipeline.source.IMPORTED_NS", 2**63)
    monkeypatch.setattr("wide_kind.WideSpec.implementation", "hidden_kind:KIND")
    run(write(WIDE), quiet=True)
    assert [(seen["process"], seen["threads"]) for seen in fits(home).values()] == [(os.getpid(), 2)] * 2


@pytest.mark.long
def test_what_a_stage_prints_warns_and_raises_reaches_the_driver(write, capfd):
    spec = write(WIDE + "arms: {loud: {mischief: speak}, broken: {mischief: raise}}")
    with pytest.warns(UserWarning, match="warned by a stage"), pytest.raises(RunFailed) as failure:
        run(spec, quiet=True)
    assert os.getpid() not in starts()
    assert [one.error for one in failure.value.result.failed] == ["Fussy: 3 apples, in the stage: fit"] * 2
    printed = capfd.readouterr()
    assert (printed.out, printed.err.count("printed by a program")) == ("printed by a stage\n" * 2, 2)
    failed = next(record for record in mlflow_runs() if record.info.status == "FAILED")
    assert (
        'raise Fussy(3, "apples")' in Path(client().download_artifacts(failed.info.run_id, "traceback.txt")).read_text()
    )


@pytest.mark.long
def test_a_killed_worker_costs_its_stage_alone_until_it_keeps_dying(write, capfd):
    assert len(run(write(WIDE + "mischief: die once")).outcomes) == 2
    assert len(starts()) == 3
    assert "was killed, as happens when memory runs out. That stage starts again" in capfd.readouterr().err
    with pytest.raises(RunError, match=r"'fit' lost its worker 3 times. The last one was killed"):
        run(write(WIDE + "mischief: die"), quiet=True)


@pytest.mark.long
def test_a_study_gives_the_same_trials_when_it_is_resumed(write):
    search = "kind: wide\nsearch: {trials: 7, batch: 5, seed: 12, prune: true, space: {shrink: {low: -0.3, high: 3}}}"
    whole = study(write(search), home="whole", quiet=True)
    assert os.getpid() not in starts()
    assert set(whole.trials["state"]) == {"COMPLETE", "PRUNED", "FAIL"}
    study(write(search), trials=3, quiet=True)
    assert study(write(search), quiet=True).trials.drop(columns="run_id").equals(whole.trials.drop(columns="run_id"))


@pytest.mark.long
def test_a_script_needs_no_guard_and_json_stays_alone_on_stdout(write):
    client()
    spec = write(WIDE + "mischief: speak")
    lines = ["from dmreg import runners, specs", "print('began')", f"specs.use_plugin({str(PLUG_IN)!r})"]
    script = "\n".join([*lines, "runners.run('spec.yaml')"])
    done = subprocess.run([sys.executable, write(script, "script.py")], capture_output=True, text=True)
    assert (done.returncode, done.stdout.count("began"), len(set(starts()))) == (0, 1, 2), done.stderr
    done = finish(start("run", spec, "--set", "seed=7", "--plugin", PLUG_IN, "--json"))
    assert len(json.loads(done.stdout)["runs"]) == 2
    assert "printed by a stage" in done.stderr


@pytest.mark.long
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGHUP])
def test_workers_have_no_socket_and_end_with_the_command_even_in_compiled_code(write, how):
    client()
    process = start("run", write(WIDE + "mischief: hold the GIL"), "--plugin", PLUG_IN)
    try:
        wait_for(lambda: len(starts()) == 2)
        family = family_of(process)
        assert [link for worker in family[1:] for link in worker.net_connections("all")] == []
    finally:
        process.send_signal(how)
    done = finish(process)
    assert (done.returncode in (-how, 128 + how), "Traceback" in done.stderr) == (True, False), done.stderr
    wait_for(lambda: have_ended(family), seconds=5)
