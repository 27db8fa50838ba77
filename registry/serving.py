"""A model behind MLflow's scoring protocol, on loopback."""

import os
import socket
from collections.abc import Callable

import uvicorn
from mlflow.pyfunc import scoring_server
from starlette.middleware.trustedhost import TrustedHostMiddleware

from ..specs.errors import InputError
from .loading import LoadedModel
from .ui import HOST


def serve(model: LoadedModel, port: int, on_ready: Callable[[str], None]) -> None:
    """Requests go to the pyfunc, which takes a table and never a path."""
    os.environ.setdefault("MLFLOW_SCORING_SERVER_REQUEST_TIMEOUT", "3600")
    app = scoring_server.init(model.pyfunc)
    # Without this, a web page could reach the port through a name of its own that points at loopback.
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=[HOST, "localhost"])
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        raise InputError(f"Port {port} cannot be used: {error.strerror}. Choose another with --port.") from None
    with listener:
        on_ready(f"http://{HOST}:{port}/invocations")
        uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
