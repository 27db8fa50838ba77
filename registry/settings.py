"""How MLflow and Optuna behave during dmreg's calls. Both take their settings only from the whole process."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import unquote

from ..store.process_state import shared_by_threads, using_log_level, using_variables

NO_TELEMETRY = {"MLFLOW_DISABLE_TELEMETRY": "true"}
# A user's own value of any of these holds.
DEFAULTS = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",  # or a refused connection takes four minutes to fail
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "10",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_LOGGING_LEVEL": "WARNING",
    "MLFLOW_SCORING_SERVER_REQUEST_TIMEOUT": "3600",
}


def credentials_in(uri: str) -> dict[str, str]:
    """The name and password in a server's URI, as MLflow's variables."""
    if not (parts := re.fullmatch(r"https?://([^:/]*)(?::(.*))?@.*", uri, re.DOTALL)):
        return {}
    return {"MLFLOW_TRACKING_USERNAME": unquote(parts[1]), "MLFLOW_TRACKING_PASSWORD": unquote(parts[2] or "")}


@shared_by_threads
@contextmanager
def library_settings() -> Iterator[None]:
    """A child process that starts meanwhile inherits them."""
    variables = {name: os.environ.get(name, value) for name, value in DEFAULTS.items()}
    credentials = credentials_in(os.environ.get("MLFLOW_TRACKING_URI", ""))
    with (
        using_variables(variables | NO_TELEMETRY | credentials),
        using_log_level("mlflow", variables["MLFLOW_LOGGING_LEVEL"].upper()),
        using_log_level("mlflow.store.db.utils", logging.CRITICAL),  # it prints the traceback of each error it raises
        using_log_level("alembic", logging.WARNING),
        using_log_level("optuna", logging.WARNING),
    ):
        yield
