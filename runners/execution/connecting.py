"""Starts or finds Dask workers: at a scheduler's address, or in Slurm jobs."""

import logging
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...specs.errors import RunError
from ...specs.slurm import Slurm
from ...store.process_state import using_log_level

if TYPE_CHECKING:
    from distributed import Client

LOOPBACK = "127.0.0.1"
CONNECT_SECONDS = 10
WORKER_SECONDS = 60
THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
# A stage holds its worker's thread for long, and dmreg itself sees that it fits in memory.
SETTINGS = {
    "distributed.scheduler.worker-ttl": None,
    "distributed.admin.tick.limit": "1h",
    "distributed.deploy.lost-worker-timeout": "2s",
    "distributed.nanny.pre-spawn-environ": {},
    **{f"distributed.worker.memory.{name}": False for name in ("target", "spill", "pause", "terminate")},
}

Say = Callable[[str], None]


@dataclass(frozen=True)
class WorkerOptions:
    """One of the two."""

    scheduler: str | None = None
    slurm: Slurm | None = None


@contextmanager
def connect(options: WorkerOptions, folder: Path, say: Say) -> Iterator["Client"]:
    """Once there is a worker. `folder` is private, and lasts as long as the command."""
    import dask.config
    from distributed import Client

    with dask.config.set(SETTINGS), using_log_level("distributed", logging.CRITICAL):
        if options.slurm is None:
            try:
                client = Client(options.scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
            except (OSError, ValueError) as error:
                raise RunError(f"There is no Dask scheduler at {options.scheduler}: {error}") from None
            with client:
                _wait(client, f"The scheduler at {options.scheduler} has no workers.", _for(WORKER_SECONDS))
                yield client
        else:
            with _slurm(options.slurm, folder) as jobs, Client(jobs, set_as_default=False) as client:
                logs = jobs.worker_spec[next(iter(jobs.worker_spec))]["options"]["log_directory"]
                say(f"Waiting for Slurm to start a worker. Its logs are in {logs}")
                _wait(client, f"Slurm's jobs ended before a worker started. See {logs}", lambda: _are_queued(jobs))
                jobs.adapt(minimum_jobs=options.slurm.jobs, maximum_jobs=options.slurm.jobs)  # replaces those that end
                yield client


def _for(seconds: float) -> Callable[[], bool]:
    deadline = time.monotonic() + seconds
    return lambda: time.monotonic() < deadline


def _wait(client: "Client", failure: str, has_hope: Callable[[], bool]) -> None:
    pause = 0.1
    while not client.scheduler_info(n_workers=-1)["workers"]:
        if not has_hope():
            raise RunError(failure)
        time.sleep(pause := min(1.3 * pause, 15))


@contextmanager
def _slurm(slurm: Slurm, folder: Path) -> Iterator[Any]:
    """The scheduler must be reachable from other machines, so all traffic is under TLS, with keys made here."""
    on_ctrl_c = signal.getsignal(signal.SIGINT)
    from dask_jobqueue.slurm import SLURMCluster

    from .without_http import SchedulerWithoutHttp, WorkerWithoutHttp

    # Importing it makes Ctrl-C a plain exit, with the status of success.
    if signal.getsignal(signal.SIGINT) is not on_ctrl_c:
        signal.signal(signal.SIGINT, on_ctrl_c)
    folder.chmod(0o700)
    address = (
        {"interface": slurm.interface}
        if slurm.interface and not slurm.host
        else {"host": slurm.host or socket.gethostname()}
    )
    arguments = ["--no-dashboard", "--dashboard-address", f"{LOOPBACK}:0"]
    if slurm.lifetime:
        arguments += ["--lifetime", f"{slurm.lifetime}s"]
    arguments += ["--worker-class", f"{WorkerWithoutHttp.__module__}.{WorkerWithoutHttp.__name__}"]
    arguments += ["--resources", "GPU=1"] * slurm.gpu + ["--host", LOOPBACK] * (slurm.host == LOOPBACK)
    try:
        jobs = SLURMCluster(
            job_name="dmreg",
            cores=1,
            processes=1,
            job_cpu=slurm.cores,
            memory=slurm.worker_memory,
            job_mem=slurm.sbatch_memory,
            walltime=slurm.walltime,
            queue=slurm.queue,
            account=slurm.account,
            interface=slurm.interface,
            nanny=False,
            job_extra_directives=[*["--gres=gpu:1"] * slurm.gpu, *slurm.job_extra_directives],
            job_script_prologue=[
                *slurm.job_script_prologue,
                *(f"export {name}={slurm.cores}" for name in THREAD_VARIABLES),
            ],
            worker_extra_args=arguments,
            log_directory=str(folder.parents[1] / "slurm"),
            security=True,
            shared_temp_directory=str(folder),
            scheduler_cls=SchedulerWithoutHttp,
            scheduler_options=address | {"dashboard": False, "dashboard_address": f"{LOOPBACK}:0"},
            silence_logs="critical",
        )
    except (OSError, RuntimeError, ValueError) as error:
        raise RunError(f"The scheduler did not start: {error.__cause__ or error}") from None
    with ExitStack() as stack:
        # Left to the garbage collector, these would outlive their folder, and complain.
        for name in ("ca_file", "cert", "key"):
            stack.enter_context(getattr(jobs, f"_job_{name}"))
        stack.enter_context(jobs)
        try:
            jobs.scale(jobs=slurm.jobs)
            jobs.sync(_submitted, jobs)
        except (OSError, RuntimeError) as error:
            raise RunError(f"Slurm did not take the jobs: {error}") from None
        yield jobs


async def _submitted(jobs: Any) -> None:
    await jobs


def _are_queued(jobs: Any) -> bool:
    numbers = ",".join(str(job.job_id) for job in jobs.workers.values())
    listed = subprocess.run(
        ["squeue", "--noheader", "--jobs", numbers], capture_output=True, errors="replace", check=False
    )
    # Only a clear answer ends the wait: a busy controller may give none.
    return bool(listed.stdout.strip()) or (listed.returncode != 0 and "Invalid job id" not in listed.stderr)
