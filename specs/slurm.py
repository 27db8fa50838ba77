"""The file of `--cluster`, which says how to ask Slurm for workers. It is no part of a spec."""

import re
from pathlib import Path

from pydantic import Field, ValidationError, field_validator

from .errors import Problem, SpecError
from .loading.layers import locate, merge_layers
from .loading.messages import findings
from .loading.reading import file_layers
from .section import Section

TEXT_FIELDS = ("memory", "walltime", "queue", "account", "host", "interface")
SBATCH_MEMORY = re.compile(r"(?P<number>\d+)(?P<prefix>[KMGT]?)", re.IGNORECASE)
MEMORY = re.compile(r"\d+(\.\d+)? ?[KMGT](i?B)?", re.IGNORECASE)
TIME = re.compile(r"((?P<days>\d+)-)?(?P<clock>\d+(:\d+){0,2})")
NO_TIME_LIMIT = ("-1", "infinite", "unlimited")


class Slurm(Section):
    jobs: int = Field(default=2, ge=1, le=10_000, description="Jobs at a time. Each is one worker.")
    cores: int = Field(default=4, ge=1, description="Of each job, and the threads of its stages.")
    memory: str = Field(default="16GB", description="Of each job, such as 64G. A bare number is in megabytes.")
    walltime: str = Field(default="04:00:00", description="Of each job, in any form that sbatch's --time takes.")
    gpu: bool = Field(default=False, description="Whether each job asks for one GPU.")
    queue: str | None = Field(default=None, description="The partition.")
    account: str | None = Field(default=None, description="The account to charge.")
    host: str | None = Field(default=None, description="This machine's address for the nodes; by default its name.")
    interface: str | None = Field(default=None, description="The network to use, such as ib0.")
    job_extra_directives: list[str] = Field(default=[], description="Further options of sbatch.")
    job_script_prologue: list[str] = Field(default=[], description="Shell lines that run before the worker.")

    @field_validator("memory")
    @classmethod
    def _is_memory(cls, text: str) -> str:
        if not (SBATCH_MEMORY.fullmatch(text) or MEMORY.fullmatch(text)):
            raise ValueError(f"is {text}, but must be a size such as 64G, 500M or 16GB")
        return text

    @field_validator("walltime")
    @classmethod
    def _is_time(cls, text: str) -> str:
        if not (TIME.fullmatch(text) or text.lower() in NO_TIME_LIMIT):
            raise ValueError(f"is {text}, but must be mm, mm:ss, hh:mm:ss, days-hh, days-hh:mm or days-hh:mm:ss")
        return text

    @property
    def sbatch_memory(self) -> str | None:
        """The value of --mem. None for a form that Dask rounds up to one, such as 1.5 GiB."""
        return self.memory.upper() if SBATCH_MEMORY.fullmatch(self.memory) else None

    @property
    def worker_memory(self) -> str:
        """As Dask spells it. Slurm's K, M, G and T are powers of 1024."""
        if self.memory.isdigit():
            return f"{self.memory}MiB"
        return self.memory if self.memory.upper().endswith("B") else f"{self.memory}iB"

    @property
    def lifetime(self) -> int | None:
        """The seconds after which a worker leaves, a little before Slurm would kill it. None with no limit."""
        if not (time := TIME.fullmatch(self.walltime)):
            return None
        numbers = [int(number) for number in time["clock"].split(":")]
        starts_with_hours = time["days"] is not None or len(numbers) == 3
        units = (3600, 60, 1) if starts_with_hours else (60, 1)
        total = 86400 * int(time["days"] or 0) + sum(n * unit for n, unit in zip(numbers, units, strict=False))
        if total == 0:
            return None
        return total - min(120, total // 4)


def load_slurm(path: Path) -> Slurm:
    problems: list[Problem] = []
    layers = file_layers(path, problems, TEXT_FIELDS)
    try:
        slurm = Slurm.model_validate(merge_layers(layers, Slurm))
    except ValidationError as error:
        found = [Problem(locate(layers, one.location, one.at_key), one.message) for one in findings(error, Slurm)]
        raise SpecError(*problems, *found) from None
    if problems:
        raise SpecError(*problems)
    return slurm
