"""Which stage starts next. It is plain bookkeeping, with no process and no lock."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from ...pipeline.stage import Cost
from .machine import PROCESS_BYTES, Machine

URGENCY = 1.5  # costs are rough, so a long chain starts somewhat before its last chance


@dataclass(eq=False)
class Item:
    function: str
    cost: Cost
    threads: int
    needs: list["Item"] = field(default_factory=list)  # those that have not ended
    needed_by: list["Item"] = field(default_factory=list)
    chain_seconds: float = 0  # of the longest chain of stages that starts with it
    rank: int = 0
    must_run_alone: bool = False


class Schedule:
    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.running: set[Item] = set()
        self._ready: set[Item] = set()
        self._unfinished: set[Item] = set()
        self._added = 0
        self._seconds_left = 0.0
        self._seen_through: set[str] = set()  # the functions of the stages that have ended

    def add(self, item: Item, after: Iterable[Item]) -> None:
        item.rank = self._added
        self._added += 1
        item.needs = [needed for needed in dict.fromkeys(after) if needed in self._unfinished]
        for needed in item.needs:
            needed.needed_by.append(item)
        _lengthen(item, item.cost.seconds)
        self._unfinished.add(item)
        self._seconds_left += item.cost.seconds
        if not item.needs:
            self._ready.add(item)

    def start_next(self) -> Item | None:
        """The first that fits beside those that run. Alone, any stage fits."""
        untried = {item.function for item in self.running} - self._seen_through
        slack = self._seconds_left / self.machine.cores / URGENCY

        def order(item: Item) -> tuple[bool, float, int]:
            # The first stage of a function may be compiling code, which a later one finds ready. Otherwise runs end
            # one after another, until a chain is so long that it would be left to run alone at the end.
            urgent_seconds = item.chain_seconds if item.chain_seconds * item.threads > slack else 0
            return item.function in untried, -urgent_seconds, item.rank

        if sum(item.threads for item in self.running) >= self.machine.cores:
            return None
        chosen = next((item for item in sorted(self._ready, key=order) if self._fits(item)), None)
        if chosen:
            self._ready.remove(chosen)
            self.running.add(chosen)
        return chosen

    def put_back(self, item: Item) -> None:
        self.running.remove(item)
        self._ready.add(item)

    def finish(self, item: Item) -> None:
        self._remove(item)
        self._seen_through.add(item.function)
        for later in item.needed_by:
            later.needs.remove(item)
            if not later.needs and later in self._unfinished:
                self._ready.add(later)

    def fail(self, item: Item) -> list[Item]:
        """Drops it and all that need it, and returns them."""
        if item not in self._unfinished:
            return []
        self._remove(item)
        return [item, *(dropped for later in item.needed_by for dropped in self.fail(later))]

    def uses_gpu(self, item: Item) -> bool:
        return item.cost.gpu and bool(self.machine.gpus)

    @property
    def room_for_idle_workers(self) -> int:
        return max(0, int((self.machine.memory - _memory(self.running)) // PROCESS_BYTES))

    def _fits(self, item: Item) -> bool:
        together = [*self.running, item]
        return not self.running or (
            not any(one.must_run_alone for one in together)
            and sum(one.threads for one in together) <= self.machine.cores
            and _memory(together) <= self.machine.memory
            and sum(map(self.uses_gpu, together)) <= len(self.machine.gpus)
        )

    def _remove(self, item: Item) -> None:
        for group in (self.running, self._ready, self._unfinished):
            group.discard(item)
        self._seconds_left -= item.cost.seconds


def _memory(items: Iterable[Item]) -> float:
    return sum(item.cost.memory + PROCESS_BYTES for item in items)


def _lengthen(item: Item, chain_seconds: float) -> None:
    if chain_seconds > item.chain_seconds:
        item.chain_seconds = chain_seconds
        for needed in item.needs:
            _lengthen(needed, chain_seconds + needed.cost.seconds)
