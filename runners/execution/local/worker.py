"""What runs in a worker process. It computes one stage at a time, and ends with its driver."""

import ctypes
import io
import os
import signal
import sys
import threading
import time
import warnings
from collections.abc import Mapping
from contextlib import suppress
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any

from ....specs.errors import Stopped
from ...pipeline.source import Sources
from ..orders import Order, WasStopped
from .messages import Failed, Finished, Printed, SentError, Stepped, Stop, StreamName, Warned

PROGRESS_SECONDS = 0.2  # between the steps that only move a bar
PR_SET_PDEATHSIG = 1


class Driver:
    """The worker's ends of the pipes."""

    def __init__(self, incoming: int, outgoing: int) -> None:
        for descriptor in (incoming, outgoing):
            os.set_inheritable(descriptor, False)
        self._incoming = Connection(incoming, writable=False)
        self._outgoing = Connection(outgoing, readable=False)
        self._sending = threading.RLock()
        self._process = os.getpid()
        self.orders = SimpleQueue[Order]()
        self.stopped: set[str] = set()
        threading.Thread(target=self._listen, daemon=True).start()

    @property
    def is_reachable(self) -> bool:
        """False in a process that a stage has forked."""
        return os.getpid() == self._process

    def send(self, message: object) -> None:
        with self._sending:
            try:
                self._outgoing.send(message)
            except BrokenPipeError:
                os._exit(0)

    def _listen(self) -> None:
        with suppress(EOFError, OSError):
            while message := self._incoming.recv():
                if isinstance(message, Stop):
                    self.stopped.add(message.name)
                else:
                    self.orders.put(message)
        os._exit(0)


class ForwardedStream(io.RawIOBase):
    """The driver prints it, since its own streams may be a notebook's, or lie under progress bars."""

    def __init__(self, driver: Driver, name: StreamName) -> None:
        self._driver = driver
        self._name: StreamName = name

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return 2

    def write(self, content: Any) -> int:
        if not self._driver.is_reachable:
            return os.write(self.fileno(), content)
        self._driver.send(Printed(self._name, bytes(content).decode(errors="replace")))
        return len(content)


def main(incoming: int, outgoing: int) -> None:
    # Ctrl-C reaches the whole process group, and it is for the driver to act on. It has been blocked until now.
    signal.signal(signal.SIGINT, lambda number, frame: None)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
    if sys.platform == "linux":
        # A closed pipe ends a worker too, but not while compiled code holds the GIL.
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    driver = Driver(incoming, outgoing)
    _forward_output(driver)
    sources = Sources()
    while True:
        outcome = _work(driver.orders.get(), driver, sources)
        sys.stdout.flush()
        sys.stderr.flush()
        driver.send(outcome)


def _work(order: Order, driver: Driver, sources: Sources) -> Finished | Failed:
    next_progress = 0.0

    def hear(step: int, metrics: Mapping[str, float]) -> None:
        nonlocal next_progress
        if metrics or time.monotonic() >= next_progress:
            next_progress = time.monotonic() + PROGRESS_SECONDS
            driver.send(Stepped(step, dict(metrics)))
        if order.name in driver.stopped:
            raise Stopped

    try:
        return Finished(*order.open().perform(sources, hear))
    except Stopped:
        return Failed(SentError.of(WasStopped()))
    except BaseException as error:
        return Failed(SentError.of(error))


def _forward_output(driver: Driver) -> None:
    def stream(name: StreamName) -> io.TextIOWrapper:
        forwarded = io.BufferedWriter(ForwardedStream(driver, name))
        return io.TextIOWrapper(forwarded, "utf-8", "backslashreplace", line_buffering=True)

    def show(message: Warning | str, category: type[Warning], filename: str, lineno: int, *_: object) -> None:
        if driver.is_reachable:
            warning = message if isinstance(message, Warning) else category(message)
            driver.send(Warned(SentError.of(warning), filename, lineno))

    sys.stdout = stream("stdout")
    sys.stderr = stream("stderr")
    warnings.showwarning = show
