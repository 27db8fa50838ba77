"""Whether a stage runs on a GPU or on the CPU. Choosing never imports torch: a card is tried in another process."""

import json
import os
import re
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path

from ...specs.errors import InputError, RunError

# One exists wherever a driver is loaded: NVIDIA's, on WSL, on a Jetson, and AMD's, which torch also calls cuda.
DRIVER_FILES = ("/dev/nvidiactl", "/dev/dxg", "/dev/nvmap", "/dev/kfd")
TRIAL = (sys.executable, "-P", str(Path(__file__).with_name("card_trial.py")))
TRIAL_SECONDS = 180  # importing torch from a cluster's file system can take a minute
WORKSPACE = 5e8  # bytes that cuDNN, cuFFT and torch's allocator take beside a stage's tensors
ANY_ROOM = -WORKSPACE  # a need that every working card meets
# cuBLAS, cuDNN and cuFFT report a full card in their own words.
OUT_OF_MEMORY = re.compile(r"(CUDA|HIP)( error:)? out of memory|CU(BLAS|DNN|FFT)_\w*ALLOC(ATION)?_FAILED")


@dataclass(frozen=True)
class Card:
    """What its trial found."""

    number: int
    count: int = 0  # of all the cards that torch sees
    model: str = ""
    free: float = 0  # bytes
    fault: str = ""  # empty if it works

    @property
    def device(self) -> str:
        return f"cuda:{self.number}"

    def objection(self, need: float) -> str:
        """Why it cannot take a stage whose tensors need so many bytes. Empty if it can."""
        label = f"{self.device} ({self.model})" if self.model else self.device
        if self.fault:
            return f"{label} failed its trial: {self.fault}" if self.number < self.count else self.fault
        if need + WORKSPACE > self.free:
            return f"{label} has {self.free / 1e9:.1f} GB free, and they need about {(need + WORKSPACE) / 1e9:.1f} GB"
        return ""


def try_card(number: int) -> Card:
    if reason := _plainly_none():
        return Card(number, fault=reason)
    try:
        ended = subprocess.run([*TRIAL, str(number)], capture_output=True, timeout=TRIAL_SECONDS, check=False)
        printed = ended.stdout
        last_words = "".join(f": {line[:200]}" for line in ended.stderr.decode(errors="replace").splitlines()[-1:])
        unfinished = f"the process that tried CUDA ended with status {ended.returncode}{last_words}"
    except subprocess.TimeoutExpired as error:
        printed = error.stdout or b""
        unfinished = f"CUDA gave no answer in {TRIAL_SECONDS} s"
    found = {}
    for line in printed.splitlines():
        if line.startswith(b'{"'):  # a library may print too
            found |= json.loads(line)
    if "free" not in found:
        found.setdefault("fault", unfinished)
    return Card(number, **found)


def _plainly_none() -> str:
    """Why no card needs trying. Empty if one does."""
    if not any(map(os.path.exists, DRIVER_FILES)):
        return "this machine has no driver for CUDA devices"
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return "CUDA_VISIBLE_DEVICES hides all CUDA devices"
    if version("torch").endswith("+cpu"):
        return "this PyTorch was built without support for CUDA devices"
    return ""


@dataclass(frozen=True)
class Placement:
    """Where one stage is to run."""

    device: str = "cpu"
    is_forced: bool = False  # by the user, so that the CPU may not stand in


class Devices:
    """One command's choices. Each card is tried once, so no choice depends on which stages happen to be running."""

    def __init__(self, request: str, say: Callable[[str], None] = lambda message: None) -> None:
        if not re.fullmatch(r"auto|cpu|cuda(:[0-9]+)?", request):
            raise InputError(f"--device is {request!r}. Choose from auto, cpu, cuda, cuda:N.")
        self.request = request
        self._say = say
        self._cards: dict[int, Card] = {}
        self._said: set[bool] = set()
        self._lock = threading.Lock()

    def check(self) -> None:
        """Refuses a card that was asked for by name, and does not work."""
        if self.request.startswith("cuda"):
            self.place(0)

    def place(self, need: float) -> Placement:
        """For a stage that can use a GPU, and whose tensors there take about `need` bytes."""
        if self.request == "cpu":
            return Placement()
        if self.request != "auto":
            card = self._named_card()
            # The need is only an estimate, which the user may know to be too high.
            if objection := card.objection(ANY_ROOM):
                raise InputError(f"--device is {self.request}, but {objection}.")
            return Placement(card.device, is_forced=True)
        cards = []
        for card in self.cards():
            if not card.objection(need):
                return Placement(card.device)
            cards.append(card)
        some_work = any(not card.fault for card in cards)
        if some_work not in self._said:
            self._said.add(some_work)
            objections = "; ".join(card.objection(need) for card in cards)
            self._say(f"Using the CPU{' for the larger stages' if some_work else ''}: {objections}.")
        return Placement()

    def for_workers(self, needs: Iterable[float]) -> list[Card]:
        """The cards that may share these stages: all of one model, so that it does not matter which takes which."""
        self.check()
        if self.request == "cpu":
            return []
        if self.request.startswith("cuda:"):
            return [self._named_card()]
        cards = list(self.cards())
        if self.request == "cuda":
            needs = [*needs, ANY_ROOM]
        for need in sorted(set(needs), reverse=True):
            if roomy := [card for card in cards if not card.objection(need)]:
                return [card for card in roomy if card.model == roomy[0].model]
        return []

    def _named_card(self) -> Card:
        return self._card(int(self.request.partition(":")[2] or 0))

    def cards(self) -> Iterator[Card]:
        """In order. Each is tried only when it is reached."""
        first = self._card(0)
        yield first
        yield from map(self._card, range(1, first.count))

    def _card(self, number: int) -> Card:
        with self._lock:
            if number not in self._cards:
                self._cards[number] = try_card(number)
            return self._cards[number]


def _tell(message: str) -> None:
    """A stage has no progress bar of its own. A worker of this machine passes its stderr on."""
    print(message, file=sys.stderr, flush=True)


@cache
def workers_own(request: str) -> Devices:
    """For a worker on another machine, whose cards the command cannot try."""
    return Devices(request, _tell)


def run_placed(name: str, placement: Placement, checkpoint: Path, work: Callable[[str, Path], None]) -> str:
    """Calls work(device, its checkpoint's folder), and again on the CPU if the card's memory runs out.

    A card keeps its checkpoints apart from the CPU's, so a stage's numbers all come from one of the two. Returns which.
    """
    checkpoint.mkdir(parents=True, exist_ok=True)
    if placement.device != "cpu":
        on_card = checkpoint / "cuda"
        if not placement.is_forced and any(path != on_card for path in checkpoint.iterdir()):
            _tell(f"{name!r} goes on with the CPU, on which it began.")
        elif _fits_on_card(placement.device, on_card, work):
            return "cuda"
        elif placement.is_forced:
            raise RunError(f"The GPU ran out of memory in {name!r}. Free some, or use --device auto or cpu.")
        else:
            _tell(f"The GPU ran out of memory in {name!r}, which starts again on the CPU.")
    work("cpu", checkpoint)
    return "cpu"


def _fits_on_card(device: str, checkpoint: Path, work: Callable[[str, Path], None]) -> bool:
    checkpoint.mkdir(exist_ok=True)
    try:
        work(device, checkpoint)
    except RuntimeError as error:
        if not OUT_OF_MEMORY.search(str(error)):
            raise
        return False
    finally:
        _give_memory_back()
    return True


def _give_memory_back() -> None:
    """torch keeps what it has freed, which another process then cannot have."""
    if torch := sys.modules.get("torch"):
        with suppress(RuntimeError):  # it would hide the error that broke the card
            torch.cuda.empty_cache()
