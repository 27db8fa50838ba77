"""A web server on loopback. It runs in the command's own process, so it cannot outlive the command."""

import signal
import socket
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from starlette.types import ASGIApp

from ..specs.errors import InputError

HOST = "127.0.0.1"
SHUTDOWN_SECONDS = 5


def listen(port: int) -> socket.socket:
    """Requests wait on it until `answer_requests` is called."""
    try:
        return socket.create_server((HOST, port))
    except OSError as error:
        raise InputError(f"Port {port} cannot be used: {error.strerror}. Choose another with --port.") from None


def answer_requests(app: ASGIApp, listener: socket.socket) -> None:
    """Until a signal ends it. Requests are not logged, since an address may hold a secret."""
    config = uvicorn.Config(
        app,
        log_level="warning",
        access_log=False,
        lifespan="off",
        ws="none",
        timeout_graceful_shutdown=SHUTDOWN_SECONDS,
    )
    _Server(config).run([listener])


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """SIGHUP too. An exit raised during a request would be taken for that request's error."""
        with super().capture_signals():
            before = signal.getsignal(signal.SIGHUP)
            if before != signal.SIG_IGN:
                signal.signal(signal.SIGHUP, self.handle_exit)
            try:
                yield
            finally:
                signal.signal(signal.SIGHUP, before)
