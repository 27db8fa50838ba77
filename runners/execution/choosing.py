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
from .local.backend import LocalBackend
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
    given = [option for option in (workers, scheduler, cluster) if option is not None]
    if len(given) > 1 or (workers is not None and workers < 1):
        raise InputError("Give only one of --workers (1 or more), --scheduler and --cluster.")
    progress = Progress(quiet)
    if cluster is not None:
        backend = _dask_backend(home, progress, device, WorkerOptions(slurm=load_slurm(Path(cluster))))
    elif scheduler is not None:
        backend = _dask_backend(home, progress, device, WorkerOptions(scheduler=scheduler))
    elif workers == 1:
        backend = Backend(home, progress, device)
    else:
        backend = LocalBackend(home, progress, device, workers)
    with home.cache_folder.in_use(), closing(backend):
        yield backend


def _dask_backend(home: Home, progress: Progress, device: str, options: WorkerOptions) -> Backend:
    try:
        from .cluster import DaskBackend
    except ModuleNotFoundError as error:
        raise InputError(
            f"Workers on other machines need {error.name}. Install dmreg with its extra: dmreg[cluster]."
        ) from None
    return DaskBackend(home, progress, device, options)
