"""How an experiment runs: the pipeline, the command line, and one folder for each kind."""

import importlib
import time
from typing import TYPE_CHECKING, Any

# A source file edited after this moment may differ from the module in memory.
IMPORTED_NS = time.time_ns()

if TYPE_CHECKING:
    from .workflows.compare import compare
    from .workflows.export import export
    from .workflows.promote import promote, roll_back
    from .workflows.reproduce import reproduce
    from .workflows.run import run
    from .workflows.study import study

__all__ = ["compare", "export", "promote", "reproduce", "roll_back", "run", "study"]

# Imported late, so that physics can be imported without the pipeline.
_MODULES = {
    "compare": "side_by_side",
    "export": "exporting",
    "promote": "promoting",
    "reproduce": "reproducing",
    "roll_back": "promoting",
    "run": "driver",
    "study": "study",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f".pipeline.{_MODULES[name]}", __name__), name)
