"""Starts or finds Dask workers: on this machine, at a scheduler's address, or in Slurm jobs."""

import logging
import os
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
from ...store.process_state import kept_variables, using_log_level, using_variables
from ..numerics.threads import thread_count
from .job import resolve_device

if TYPE_CHECKING:
    from distributed import Client

LOOPBACK = "127.0.0.1"
CONNECT_SECONDS = 10
WORKER_SECONDS = 60
THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
SET_BY_DASK = ("PYTHONHASHSEED", "__DASK_PARENT_PID")  # whenever it starts a worker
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
    count: int = 0  # unknown at a scheduler's address
    scheduler: str | None = None
    slurm: Slurm | None = None

    @property
    def is_local(self) -> bool:
        return not (self.scheduler or self.slurm)


@contextmanager
def connect(options: WorkerOptions, device: str, folder: Path, say: Say) -> Iterator["Client"]:
    """Once there is a worker. `folder` is private, and lasts as long as the command."""
    import dask.config
    from distributed import Client

    with dask.config.set(SETTINGS), using_log_level("distributed", logging.CRITICAL), kept_variables(*SET_BY_DASK):
        if options.scheduler:
            try:
                client = Client(options.scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
            except (OSError, ValueError) as error:
                raise RunError(f"There is no Dask scheduler at {options.scheduler}: {error}") from None
            with client:
                _wait(client, 1, f"The scheduler at {options.scheduler} has no workers.", _for(WORKER_SECONDS))
                yield client
        elif options.slurm:
            with _slurm(options.slurm, folder) as jobs, Client(jobs, set_as_default=False) as client:
                logs = jobs.worker_spec[next(iter(jobs.worker_spec))]["options"]["log_directory"]
                say(f"Waiting for Slurm to start a worker. Its logs are in {logs}")
                _wait(client, 1, f"Slurm's jobs ended before a worker started. See {logs}", lambda: _are_queued(jobs))
                jobs.adapt(minimum_jobs=options.slurm.jobs, maximum_jobs=options.slurm.jobs)  # replaces those that end
                yield client
        else:
            with _local(options.count, device, folder) as local, Client(local, set_as_default=False) as client:
                _wait(client, options.count, "The workers did not start.", _for(WORKER_SECONDS))
                yield client


def _for(seconds: float) -> Callable[[], bool]:
    deadline = time.monotonic() + seconds
    return lambda: time.monotonic() < deadline


def _wait(client: "Client", count: int, failure: str, has_hope: Callable[[], bool]) -> None:
    pause = 0.1
    while len(client.scheduler_info(n_workers=-1)["workers"]) < count:
        if not has_hope():
            raise RunError(failure)
        time.sleep(pause := min(1.3 * pause, 15))


def _local(count: int, device: str, folder: Path) -> Any:
    """The workers share the cores evenly, unless OMP_NUM_THREADS is set. Each GPU goes to one of them.

    Other users of the machine can reach loopback, so all traffic is under TLS, with keys made here.
    """
    from distributed import Nanny, Security, SpecCluster

    from .without_http import SchedulerWithoutHttp, WorkerWithoutHttp

    threads = thread_count() if "OMP_NUM_THREADS" in os.environ else max(1, thread_count() // count)
    security = Security.temporary()
    private = {"host": LOOPBACK, "protocol": "tls", "security": security}
    private |= {"dashboard": False, "dashboard_address": f"{LOOPBACK}:0"}
    gpus, workers = _gpus(device), {}
    for number in range(count):
        has_gpu = number < len(gpus)
        environment = dict.fromkeys(THREAD_VARIABLES, str(threads))
        environment |= {"CUDA_VISIBLE_DEVICES": gpus[number]} if has_gpu and gpus[number] else {}
        options = {"nthreads": 1, "memory_limit": 0, "local_directory": str(folder), "silence_logs": logging.CRITICAL}
        options |= {"env": environment, "resources": {"GPU": 1} if has_gpu else {}, "worker_class": WorkerWithoutHttp}
        workers[number] = {"cls": Nanny, "options": private | options}
    # numpy sizes its threads as it is imported, before a worker applies its own `env`.
    with using_variables(dict.fromkeys(THREAD_VARIABLES, str(threads))):
        return SpecCluster(workers, {"cls": SchedulerWithoutHttp, "options": private | {"port": 0}}, security=security)


def _gpus(device: str) -> list[str]:
    """What CUDA_VISIBLE_DEVICES must be for each GPU to use. A device that was named keeps its number."""
    if device == "auto" and not Path("/dev/nvidiactl").exists():
        return []  # spares importing torch
    if resolve_device(device) != "cuda":
        return [] if device in ("auto", "cpu") else [""]
    import torch

    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return visible.split(",") if visible else [str(number) for number in range(torch.cuda.device_count())]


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
