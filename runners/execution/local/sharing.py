"""How many threads each stage gets.

The last digits of a result depend on its threads. So they follow from the whole plan and the machine, and never from
what is cached or running.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field

from ...pipeline.stage import Cost, Stage
from .machine import PROCESS_BYTES, Machine

WORTH_SECONDS = 8  # less work than this beside other work does not repay the workers' imports
MINOR_SHARE = 0.1  # a stage takes no more cores than it needs to stay within this share of the plan's time
LEAST_BUSY = 0.8  # of the cores. Below it, stages that scale are quicker one after another
LEAST_SECONDS = 1e-3


@dataclass(frozen=True)
class Work:
    """All the stages of a plan."""

    stages: Mapping[str, Stage]  # by key, inputs first
    key_of: Callable[[Stage], str]
    copies: Mapping[str, int] = field(default_factory=dict)  # of those that each trial of a batch has for itself

    def seconds(self, key: str) -> float:
        return self.stages[key].cost.seconds * self.copies.get(key, 1)

    def needs(self, key: str) -> list[str]:
        return [needed for needed in map(self.key_of, self.stages[key].needs) if needed in self.stages]

    @property
    def total_seconds(self) -> float:
        return sum(map(self.seconds, self.stages))

    @property
    def is_worth_workers(self) -> bool:
        """Whether enough of it lies off its longest chain of stages."""
        ends: dict[str, float] = {}
        for key, stage in self.stages.items():
            ends[key] = stage.cost.seconds + max((ends[needed] for needed in self.needs(key)), default=0)
        return self.total_seconds - max(ends.values(), default=0) >= WORTH_SECONDS

    def peers(self) -> list[list[str]]:
        """Groups of stages that have one function, and of which none needs another."""
        depths: dict[str, Counter[str]] = {}  # the most stages of each function on a path to that key
        groups = defaultdict(list)
        for key, stage in self.stages.items():
            depth = Counter[str]()
            for needed in self.needs(key):
                depth |= depths[needed]
            depth[stage.function] += 1
            depths[key] = depth
            groups[stage.function, depth[stage.function]].append(key)
        return list(groups.values())


class Shares:
    """A stage divides the cores with as many of its peers as have work to keep it company, and fit in memory."""

    def __init__(self, work: Work, machine: Machine) -> None:
        self._machine = machine
        self._minor_seconds = MINOR_SHARE * work.total_seconds
        self._threads: dict[str, int] = {}
        self._peer_counts = Counter[str]()  # by function
        for group in work.peers():
            seconds = sum(map(work.seconds, group))
            self._threads |= {key: self._share(work.stages[key].cost, seconds) for key in group}
            self._peer_counts |= {work.stages[group[0]].function: sum(work.copies.get(key, 1) for key in group)}
        sharing = [key for key, threads in self._threads.items() if threads < machine.cores]
        self.are_worth_workers = work.is_worth_workers and _seconds(work, sharing) >= WORTH_SECONDS

    def threads(self, key: str, stage: Stage) -> int:
        """A stage from outside the plan, such as a trial's, is taken to have as many peers as those in the plan."""
        if key in self._threads:
            return self._threads[key]
        return self._share(stage.cost, self._peer_counts[stage.function] * stage.cost.seconds)

    def _share(self, cost: Cost, peers_seconds: float) -> int:
        machine = self._machine
        company = max(peers_seconds, self._minor_seconds) / max(cost.seconds, LEAST_SECONDS)
        limits = [machine.cores, round(company), int(machine.memory // (cost.memory + PROCESS_BYTES))]
        if cost.gpu and machine.gpus:
            # Its peers wait for a GPU. Even with one GPU, half the cores are left to the stages that feed it.
            limits.append(max(2, len(machine.gpus)))
        together = max(1, min(limits))
        threads = machine.cores // together
        if cost.scales and cost.seconds >= self._minor_seconds:
            rounds = math.ceil(round(company) / together)
            if round(company) * threads < LEAST_BUSY * rounds * machine.cores:
                return machine.cores
        return threads


def _seconds(work: Work, keys: Collection[str]) -> float:
    return sum(map(work.seconds, keys))
