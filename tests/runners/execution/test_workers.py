import os
import signal
from pathlib import Path

import pytest
from distributed import LocalCluster
from helpers import SUPPORT, client, family_of, finish, have_ended, mlflow_runs, start, wait_for

from dmreg import specs
from dmreg.runners import run, study
from dmreg.runners.execution.worker import Description
from dmreg.runners.workflows.gc import collect_garbage
from dmreg.specs.errors import RunError
from dmreg.store.home import Home

ARMS = "kind: toy\nrepeats: 2\narms: {full: {}, half: {shrink: 0.5}}\n"
SEARCH = "kind: toy\nsearch: {trials: 7, batch: 5, seed: 12, prune: true, space: {shrink: {low: -0.3, high: 3}}}\n"


@pytest.fixture(scope="module")
def scheduler():
    """Workers in this process, which cost nothing to start."""
    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0", "processes": False}
    with LocalCluster(n_workers=2, threads_per_worker=1, memory_limit="2GB", **options) as cluster:
        yield cluster.scheduler_address


def test_a_study_on_workers_gives_the_trials_of_one_process(write, scheduler):
    alone = study(write(SEARCH), home="alone", quiet=True)
    study(write(SEARCH), trials=3, scheduler=scheduler, quiet=True)
    shared = study(write(SEARCH), scheduler=scheduler, quiet=True)
    assert set(alone.trials["state"]) == {"COMPLETE", "PRUNED", "FAIL"}
    assert shared.trials.drop(columns="run_id").equals(alone.trials.drop(columns="run_id"))
    assert shared.test.outcomes[0].metrics == alone.test.outcomes[0].metrics


def test_workers_are_checked_before_any_work(write, home, scheduler, monkeypatch):
    for about, expected in [
        ({"version": "0.0.1"}, "has dmreg 0.0.1, not"),
        ({"unseen": [Path("/scratch/drafts/1")]}, "cannot see /scratch"),
        ({"memory": -1}, "no worker has that"),
    ]:
        sound = Description(**{"version": "0.1.0", "unseen": [], "memory": 1e9} | about)
        monkeypatch.setattr("dmreg.runners.execution.worker.describe", lambda marks, sound=sound: sound)
        with pytest.raises(specs.InputError, match=expected):
            run(write(ARMS), scheduler=scheduler, quiet=True)
    assert not (home / "cache").exists()
    assert not list(home.glob("drafts/*"))


@pytest.mark.long
def test_a_killed_worker_costs_its_stage_alone_and_nothing_outlives_the_command(write, home):
    expected = run(write(ARMS), home="alone", quiet=True).runs["mse"].tolist()
    client()
    stall_once = (
        "import os, time\n"
        "def sleep(seconds, real=time.sleep):\n"
        "    if seconds == 60:\n"
        "        print(os.getpid(), file=open('stalled', 'a'))\n"
        "        seconds = 60 * (open('stalled').read().split()[0] == str(os.getpid()))\n"
        "    real(seconds)\n"
        "time.sleep = sleep"
    )
    path = f"{write(stall_once, 'machine/sitecustomize.py').parent}:{SUPPORT}"
    process = start("run", write(ARMS), "--workers", 2, TOY_STALL="1", PYTHONPATH=path)
    try:
        wait_for(lambda: sorted(record.info.status for record in mlflow_runs()) == ["FINISHED"] * 3 + ["RUNNING"])
        assert all("loss" in record.data.metrics for record in mlflow_runs())
        family = family_of(process)
        os.kill(int(Path("stalled").read_text().split()[0]), signal.SIGKILL)
    except BaseException:
        process.kill()
        raise
    done = finish(process)
    assert (done.returncode, "Traceback" in done.stderr) == (0, False), done.stderr
    assert len(Path("stalled").read_text().split()) == 5
    assert run(write(ARMS), quiet=True).runs["mse"].tolist() == expected
    assert len(mlflow_runs()) == 4
    wait_for(lambda: have_ended(family))


def test_a_shared_cache_serves_a_second_home_and_survives_its_gc(write, monkeypatch):
    Path("scratch").mkdir()
    Path("scratch").chmod(0o2770)
    monkeypatch.setenv("DMREG_CACHE", "scratch")
    before = os.umask(0o077)
    try:
        run(write(ARMS), home="ann", quiet=True)
    finally:
        os.umask(before)
    shared = list(Path("scratch").rglob("[!.]*"))
    assert {path.stat().st_mode & 0o777 for path in shared} == {0o770, 0o660}
    assert run(write(ARMS), ["repeats=3"], home="bob", quiet=True).runs["cached"].tolist() == [True, True, False] * 2
    assert collect_garbage(Home("bob"), everything=True).removed
    entries = sorted(Path("scratch").glob("cache/*"))
    assert run(write(ARMS), home="ann", quiet=True).runs["cached"].all()
    assert sorted(Path("scratch").glob("cache/*")) == entries
    collect_garbage(Home("ann"), everything=True)
    assert not list(Path("scratch").glob("cache/*"))


def test_the_job_that_slurm_is_given(write, home, monkeypatch):
    """Stand-ins for Slurm's commands take a job that never starts."""
    commands = {"sbatch": 'cp "$1" job.sh; echo Submitted batch job 7', "squeue": "", "scancel": "echo $1 >cancelled"}
    for name, script in commands.items():
        write(f"#!/bin/sh\n{script}\n", f"bin/{name}").chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path('bin').absolute()}:{os.environ['PATH']}")
    settings = "jobs: 1\ncores: 8\nwalltime: '1-00:00:00'\ngpu: true\nqueue: long\nhost: 127.0.0.1\n"
    settings += "memory: 64G\naccount: 0123\n"
    with pytest.raises(RunError, match="ended before a worker started"):
        run(write(ARMS), cluster=write(settings, "slurm.yaml"), quiet=True)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    script = Path("job.sh").read_text()
    expected = ["-p long", "--cpus-per-task=8", "--gres=gpu:1", "OMP_NUM_THREADS=8", "--lifetime 86280s", "GPU=1"]
    expected += ["--mem=64G\n", "--memory-limit 64.00GiB", "-A 0123\n"]
    assert [part for part in [*expected, " tls://127.0.0.1:", "--tls-key"] if part not in script] == []
    assert Path("cancelled").read_text() == "7\n"
    assert not list(home.glob("drafts/*"))
    with pytest.raises(specs.SpecError, match=r"slurm.yaml:1:1  core is not a field. Did you mean cores"):
        run(write(ARMS), cluster=write("core: 8", "slurm.yaml"))
