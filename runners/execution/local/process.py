"""The driver's handle on one worker process."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from queue import SimpleQueue

# Unlike multiprocessing, this never runs the user's script again, so that needs no guard. The collector would keep
# visiting the millions of objects that importing torch makes.
START = f"""
import gc, sys
gc.set_threshold(100_000)
sys.path[:] = sys.argv[3:]
from {__package__}.worker import main
main(int(sys.argv[1]), int(sys.argv[2]))
"""
STDERR = 2
# Otherwise each training step faults its tensors in afresh, a small page at a time.
FEWER_PAGE_FAULTS = {
    "MALLOC_MMAP_THRESHOLD_": str(32 * 2**20),  # glibc keeps freed blocks up to this size,
    "MALLOC_TRIM_THRESHOLD_": str(256 * 2**20),  # and this much in all
    "THP_MEM_ALLOC_ENABLE": "1",  # torch asks for huge pages
}


class WorkerProcess:
    """Its own threads call `on_message`, and at last `on_end` with the cause in words."""

    def __init__(
        self,
        gpu: str | None,
        on_message: Callable[["WorkerProcess", object], None],
        on_end: Callable[["WorkerProcess", str], None],
    ) -> None:
        self.gpu = gpu
        self.functions: set[str] = set()  # those that it has imported
        self._on_message = on_message
        self._on_end = on_end
        self._outbox = SimpleQueue[object]()
        self._process: subprocess.Popen[bytes] | None = None
        self._is_killed = False
        self._thread = threading.Thread(target=self._live, daemon=True)
        self._thread.start()

    def send(self, message: object) -> None:
        """It does not wait for the worker to start, or to read."""
        self._outbox.put(message)

    def kill(self) -> None:
        self._is_killed = True
        if self._process:
            self._process.kill()

    def wait(self) -> None:
        self._thread.join()

    def _live(self) -> None:
        """Linux ends the process when this thread ends."""
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])  # the process inherits that
        try:
            cause = self._run()
        except Exception as error:
            cause = f"failed ({type(error).__name__}: {error})"
        self._on_end(self, cause)

    def _run(self) -> str:
        workers_incoming, outgoing = os.pipe()
        incoming, workers_outgoing = os.pipe()
        with Connection(incoming, writable=False) as messages, Connection(outgoing, readable=False) as orders:
            process = self._process = self._start(workers_incoming, workers_outgoing)
            writer = threading.Thread(target=self._write, args=[orders], daemon=True)
            writer.start()
            try:
                while not self._is_killed and (message := _receive(messages)):
                    self._on_message(self, message)
            finally:
                process.kill()
                status = process.wait()
                self._outbox.put(None)
                writer.join()
        if status >= 0:
            return f"ended with status {status}"
        if status == -signal.SIGKILL:
            return "was killed, as happens when memory runs out"
        return f"ended with the signal {signal.strsignal(-status)!r}"

    def _start(self, *pipes: int) -> subprocess.Popen[bytes]:
        variables = FEWER_PAGE_FAULTS | dict(os.environ) | ({"CUDA_VISIBLE_DEVICES": self.gpu} if self.gpu else {})
        command = [sys.executable, "-P", "-c", START, *map(str, pipes), *map(str, sys.path)]
        try:
            # What compiled code prints must not join the JSON on stdout.
            return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=STDERR, pass_fds=pipes, env=variables)
        finally:
            for pipe in pipes:
                os.close(pipe)

    def _write(self, orders: Connection) -> None:
        with suppress(BrokenPipeError):
            while message := self._outbox.get():
                orders.send(message)


def _receive(messages: Connection) -> object | None:
    try:
        return messages.recv()
    except (EOFError, OSError):
        return None
