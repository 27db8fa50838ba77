"""What happened: runs and models in MLflow. No other package imports it."""

import importlib
from typing import TYPE_CHECKING, Any

from ..store.process_state import using_variables
from .settings import NO_TELEMETRY

if TYPE_CHECKING:
    from .models.loading import load_model

__all__ = ["load_model"]

# MLflow sets its telemetry up as it is imported.
with using_variables(NO_TELEMETRY):
    importlib.import_module("mlflow")


def __getattr__(name: str) -> Any:
    if name == "load_model":
        from .models.loading import load_model

        return load_model
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
