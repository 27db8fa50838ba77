"""How an experiment runs: the pipeline, the command line, and one folder for each kind."""

import time
from typing import TYPE_CHECKING, Any

# A source file edited after this moment may differ from the module in memory.
IMPORTED_NS = time.time_ns()

if TYPE_CHECKING:
    from .pipeline.driver import run

__all__ = ["run"]


def __getattr__(name: str) -> Any:
    # Imported late, so that physics can be imported without the pipeline.
    if name == "run":
        from .pipeline.driver import run

        return run
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
