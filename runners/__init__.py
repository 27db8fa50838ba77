"""How an experiment runs: the commands, the machinery that they share, and one folder for each kind."""

import importlib
import time
from typing import TYPE_CHECKING, Any

# A source file edited after this moment may differ from the module in memory.
IMPORTED_NS = time.time_ns()

if TYPE_CHECKING:
    from .workflows.bundle import bundle, import_bundle
    from .workflows.compare import compare
    from .workflows.export import export
    from .workflows.promote import promote, roll_back
    from .workflows.reproduce import reproduce
    from .workflows.run import run
    from .workflows.runs import runs
    from .workflows.show import answers, show
    from .workflows.study import study

__all__ = [
    "answers",
    "bundle",
    "compare",
    "export",
    "import_bundle",
    "promote",
    "reproduce",
    "roll_back",
    "run",
    "runs",
    "show",
    "study",
]
_SECOND_VERBS = {"answers": "show", "import_bundle": "bundle", "roll_back": "promote"}  # and the module of each


def __getattr__(name: str) -> Any:
    """Each verb is imported late, so that physics can be imported without the pipeline."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = _SECOND_VERBS.get(name, name)
    return getattr(importlib.import_module(f".workflows.{module}", __name__), name)
