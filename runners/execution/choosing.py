"""From a command's options to its backend."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from ...specs.errors import InputError
from ...specs.slurm import load_slurm
from ...store.home import Home
from .backend import Backend
from .connecting import WorkerOptions
from .progress import Progress


@contextmanager
def open_backend(
    home: Home,
    *,
    quiet: bool,
    device: str = "auto",
    workers: int | None = None,
    scheduler: str | None = None,
    cluster: str | os.PathLike[str] | None = None,
) -> Iterator[Backend]:
    """While it is open, `cache gc` removes nothing."""
    progress = Progress(quiet)
    options = _worker_options(workers, scheduler, cluster)
    backend = Backend(home, progress, device) if options is None else _dask_backend(home, progress, device, options)
    with home.cache_folder.in_use(), closing(backend):
        yield backend


def _worker_options(
    workers: int | None, scheduler: str | None, cluster: str | os.PathLike[str] | None
) -> WorkerOptions | None:
    given = [option for option in (workers, scheduler, cluster) if option is not None]
    if not given:
        return None
    if len(given) > 1 or (workers is not None and workers < 1):
        raise InputError("Give only one of --workers (1 or more), --scheduler and --cluster.")
    if cluster is not None:
        slurm = load_slurm(Path(cluster))
        return WorkerOptions(slurm.jobs, slurm=slurm)
    return WorkerOptions(workers or 0, scheduler)


def _dask_backend(home: Home, progress: Progress, device: str, options: WorkerOptions) -> Backend:
    try:
        from .cluster import DaskBackend
    except ModuleNotFoundError as error:
        raise InputError(f"Workers need {error.name}. Install dmreg with its extra: dmreg[cluster].") from None
    return DaskBackend(home, progress, device, options)
