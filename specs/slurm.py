"""The file of `--cluster`, which says how to ask Slurm for workers. It is no part of a spec."""

from pathlib import Path

from pydantic import Field, ValidationError

from .errors import Problem, SpecError
from .layers import locate, merge_layers
from .messages import findings
from .reading import file_layers
from .section import Section


class Slurm(Section):
    jobs: int = Field(default=2, ge=1, le=10_000, description="Jobs at a time. Each is one worker.")
    cores: int = Field(default=4, ge=1, description="Of each job, and the threads of its stages.")
    memory: str = Field(default="16GB", pattern=r"^\d+(\.\d+)? ?[MGT]i?B$", description="Of each job, such as 16GB.")
    walltime: str = Field(
        default="04:00:00", pattern=r"^(\d+-)?\d+:\d\d:\d\d$", description="Of each job, as [days-]hh:mm:ss."
    )
    gpu: bool = Field(default=False, description="Whether each job asks for one GPU.")
    queue: str | None = Field(default=None, description="The partition.")
    account: str | None = Field(default=None, description="The account to charge.")
    host: str | None = Field(default=None, description="This machine's address for the nodes; by default its name.")
    interface: str | None = Field(default=None, description="The network to use, such as ib0.")
    job_extra_directives: list[str] = Field(default=[], description="Further options of sbatch.")
    job_script_prologue: list[str] = Field(default=[], description="Shell lines that run before the worker.")

    @property
    def lifetime(self) -> int:
        """The seconds after which a worker leaves, a little before Slurm would kill it."""
        days, _, clock = self.walltime.rpartition("-")
        hours, minutes, seconds = map(int, clock.split(":"))
        total = ((int(days or 0) * 24 + hours) * 60 + minutes) * 60 + seconds
        return total - min(120, total // 4)


def load_slurm(path: Path) -> Slurm:
    problems: list[Problem] = []
    layers = file_layers(path, problems)
    try:
        slurm = Slurm.model_validate(merge_layers(layers, Slurm))
    except ValidationError as error:
        found = [Problem(locate(layers, one.location, one.at_key), one.message) for one in findings(error, Slurm)]
        raise SpecError(*problems, *found) from None
    if problems:
        raise SpecError(*problems)
    return slurm
