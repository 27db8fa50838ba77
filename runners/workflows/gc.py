"""Frees disk. MLflow keeps its own copies, so no removal from the cache can break a run or a model."""

import time
from dataclasses import dataclass

from ...registry.tracking.store import Tracking
from ...registry.tracking.writing import stage_keys_in_use
from ...store.cleaning import Stored, remove, stored
from ...store.home import Home

DAY = 86_400
CHECKPOINT_DAYS = 30
SUMMARY_PACKAGES = ("dmreg.runners.pipeline.", "dmreg.runners.analysis.")


@dataclass(frozen=True)
class Sweep:
    removed: list[Stored]
    is_busy: bool = False  # another command is using the cache


def collect_garbage(home: Home, everything: bool = False, dry_run: bool = False) -> Sweep:
    """By default it keeps what a logged run was computed from, so that repeating that run still computes nothing."""
    shelf = home.shelf
    with shelf.in_use(alone=True) as is_free:
        if not is_free:
            return Sweep([], is_busy=True)
        entries, own = stored(shelf.root / "cache"), set()
        if not everything:
            tracking = Tracking(home)
            with tracking.explained():
                own = stage_keys_in_use(tracking)
        kept, keys = own | shelf.claimed_by_others(home.writer), {entry.key for entry in entries}
        # Comparisons, their figures and reports belong to no one run.
        summaries = [entry for entry in entries if kept and entry.function.startswith(SUMMARY_PACKAGES)]
        while more := {one.key for one in summaries if one.key not in kept and keys.intersection(one.inputs) <= kept}:
            kept |= more
        doomed = [entry for entry in entries if entry.key not in kept]
        doomed += [draft for root in {shelf.root, home.root} for draft in stored(root / "drafts")]
        oldest = time.time() - CHECKPOINT_DAYS * DAY
        doomed += [one for one in stored(home.root / "checkpoints") if everything or one.made < oldest]
        doomed += stored(home.root / "compiled") if everything else []
        if not dry_run:
            shelf.release(home.writer, own)
            remove(doomed)
        return Sweep(doomed)
