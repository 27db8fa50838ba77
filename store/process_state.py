"""Settings of the whole process, which dmreg changes only while it works. The process may be a user's notebook."""

import logging
import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any


def shared_by_threads(
    change: Callable[[], AbstractContextManager[None]],
) -> Callable[[], AbstractContextManager[None]]:
    """The first to enter makes the change, and the last to leave undoes it, in whatever order they leave."""
    lock = threading.RLock()
    undo = ExitStack()
    users = 0

    @contextmanager
    def shared() -> Iterator[None]:
        nonlocal users
        with lock:
            if users == 0:
                undo.enter_context(change())
            users += 1
        try:
            yield
        finally:
            with lock:
                users -= 1
                if users == 0:
                    undo.close()

    return shared


@contextmanager
def kept_variables(*names: str) -> Iterator[None]:
    """Afterwards these environment variables are as they were, set or not."""
    before = {name: os.environ.get(name) for name in names}
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def using_variables(values: Mapping[str, str]) -> Iterator[None]:
    with kept_variables(*values):
        os.environ.update(values)
        yield


@contextmanager
def using_attribute(owner: Any, name: str, value: Any) -> Iterator[None]:
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


@contextmanager
def using_log_level(name: str, level: int | str) -> Iterator[None]:
    logger = logging.getLogger(name)
    before = logger.level
    logger.setLevel(level)
    used = logger.level
    try:
        yield
    finally:
        # A library that was first imported meanwhile has set its own level.
        if logger.level == used:
            logger.setLevel(before)


@contextmanager
def without_own_warnings() -> Iterator[None]:
    """Hides those of this thread. Another thread may be passing on a stage's."""
    own = threading.get_ident()
    show = warnings.showwarning

    def show_others(*arguments: Any, **options: Any) -> None:
        if threading.get_ident() != own:
            show(*arguments, **options)

    with using_attribute(warnings, "showwarning", show_others):
        yield


@contextmanager
def kept_random_state() -> Iterator[None]:
    """Afterwards the global generators of numpy and torch go on where they were. It does not import torch."""
    import numpy as np

    with ExitStack() as undo:
        undo.callback(np.random.set_state, np.random.get_state())
        if torch := sys.modules.get("torch"):
            if torch.cuda.is_initialized():
                undo.callback(torch.cuda.set_rng_state_all, torch.cuda.get_rng_state_all())
            else:
                undo.callback(torch.cuda.manual_seed_all, torch.initial_seed())
            undo.callback(torch.set_rng_state, torch.get_rng_state())
        else:
            undo.callback(_unseed_torch)
        yield


def _unseed_torch() -> None:
    if torch := sys.modules.get("torch"):
        torch.seed()
