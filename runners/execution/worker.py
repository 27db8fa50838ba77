"""What runs on a Dask worker. It talks to the driver through a folder of the home, and never to MLflow."""

import json
import threading
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ...specs.errors import RunError, Stopped
from ...store.cache import Entry
from ..pipeline.source import PROJECT, Sources
from .job import Job
from .resources import memory_limit

MAX_FRESH_STARTS = 3

# Stages seed torch's one generator, so a worker with several threads still takes them one at a time.
_one_at_a_time = threading.Lock()
_sources = Sources()


class WasStopped(Exception):
    """Stopped, as an error that Dask passes on."""


def describe(marks: list[Path]) -> dict[str, Any]:
    unseen = [str(mark.parents[1]) for mark in marks if not mark.is_dir()]
    return {"version": version(PROJECT), "unseen": unseen, "memory": memory_limit()}


def work(job: Job, post: Path, *_after: object) -> tuple[Entry, bool]:
    """Each step goes in `post` as a line. A file beside it that ends in .stop ends the stage."""
    if not post.parent.is_dir():
        raise RunError(f"A worker cannot see {post.parent}. Workers must share the home's file system.")
    starts = post.read_text(encoding="utf-8").splitlines().count("") if post.exists() else 0
    if starts >= MAX_FRESH_STARTS and not any(job.checkpoint.glob("*")) and not job.cache.has(job.key):
        raise RunError(
            f"The stage {job.stage.name!r} lost its worker {starts} times. Give workers more time or memory."
        )
    with _one_at_a_time, post.open("a", buffering=1, encoding="utf-8") as lines:
        lines.write("\n")

        def hear(step: int, metrics: Mapping[str, float]) -> None:
            lines.write(json.dumps([step, metrics]) + "\n")
            if post.with_suffix(".stop").exists():
                raise Stopped

        try:
            return job.perform(_sources, hear)
        except Stopped:
            raise WasStopped from None
