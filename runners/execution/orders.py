"""A job as it travels to a worker, of this machine or of Dask."""

import pickle
import uuid
from dataclasses import dataclass
from pathlib import Path

from ...specs import use_plugin
from ...specs.plugins import plug_in_files
from .job import Job

MAX_STARTS = 3  # of a stage whose workers die


class WasStopped(Exception):
    """Stopped, as an error that a worker passes on."""


@dataclass(frozen=True)
class Order:
    name: str  # of its task
    plug_ins: list[Path]
    job: bytes  # pickled, since it may hold classes that only the plug-ins define

    @classmethod
    def of(cls, job: Job) -> "Order":
        return cls(f"stage-{uuid.uuid4().hex}", plug_in_files(), pickle.dumps(job))

    def open(self) -> Job:
        for path in self.plug_ins:
            use_plugin(path)
        return pickle.loads(self.job)
