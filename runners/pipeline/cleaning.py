"""Frees disk. MLflow keeps its own copies, so no removal from the cache can break a run or a model."""

import time
from dataclasses import dataclass

from ...registry.recorder import stage_keys_in_use
from ...registry.tracking import Tracking
from ...store.cleaning import Stored, remove, stored
from ...store.home import Home

DAY = 86_400
CHECKPOINT_DAYS = 30


@dataclass(frozen=True)
class Sweep:
    removed: list[Stored]
    is_busy: bool = False  # another command is using the cache


def collect_garbage(home: Home, everything: bool = False, dry_run: bool = False) -> Sweep:
    """By default it keeps what a logged run was computed from, so that repeating that run still computes nothing."""
    with home.using_cache(alone=True) as is_free:
        if not is_free:
            return Sweep([], is_busy=True)
        entries, kept = stored(home), set()
        if not everything:
            tracking = Tracking(home)
            with tracking.explained():
                kept = stage_keys_in_use(tracking)
            # Comparisons, their figures and reports belong to no one run.
            summaries, keys = (
                [entry for entry in entries if entry.function.startswith(f"{__package__}.")],
                {entry.key for entry in entries},
            )
            while more := {
                entry.key for entry in summaries if entry.key not in kept and keys.intersection(entry.inputs) <= kept
            }:
                kept |= more
        doomed = [entry for entry in entries if entry.key not in kept] + stored(home, "drafts")
        doomed += [
            one for one in stored(home, "checkpoints") if everything or time.time() - one.made > CHECKPOINT_DAYS * DAY
        ]
        doomed += stored(home, "compiled") if everything else []
        if not dry_run:
            remove(doomed)
        return Sweep(doomed)
