"""`dmreg cache gc`: free disk. MLflow keeps its own copies, so no removal can break a run or a model."""

import time
from dataclasses import dataclass

from ...registry.tracking.store import TrackingStore
from ...registry.tracking.writing import stage_keys_in_use
from ...store.cleaning import Stored, remove, stored
from ...store.home import Home

DAY = 86_400
CHECKPOINT_DAYS = 30
SUMMARY_PACKAGES = ("dmreg.runners.analysis.", "dmreg.runners.reporting.")


@dataclass(frozen=True)
class Sweep:
    removed: list[Stored]
    is_busy: bool = False  # another command is using the cache


def collect_garbage(home: Home, everything: bool = False, dry_run: bool = False) -> Sweep:
    """By default it keeps what a logged run was computed from, so that repeating that run still computes nothing."""
    cache_folder = home.cache_folder
    with cache_folder.in_use(alone=True) as is_free:
        if not is_free:
            return Sweep([], is_busy=True)
        entries = stored(cache_folder.root / "cache")
        own = set() if everything else _keys_of_logged_runs(home)
        kept = _with_summaries(own | cache_folder.claimed_by_others(home.writer), entries)
        doomed = [entry for entry in entries if entry.key not in kept]
        doomed += [draft for root in {cache_folder.root, home.root} for draft in stored(root / "drafts")]
        oldest = time.time() - CHECKPOINT_DAYS * DAY
        doomed += [one for one in stored(home.root / "checkpoints") if everything or one.made < oldest]
        if everything:
            doomed += stored(home.root / "compiled")
        if not dry_run:
            cache_folder.release(home.writer, own)
            remove(doomed)
        return Sweep(doomed)


def _keys_of_logged_runs(home: Home) -> set[str]:
    store = TrackingStore(home)
    with store.explained():
        return stage_keys_in_use(store)


def _with_summaries(kept: set[str], entries: list[Stored]) -> set[str]:
    """Answers, their figures and reports belong to no one run. Each stays as long as all that it was made from."""
    if not kept:
        return kept
    present = {entry.key for entry in entries}
    summaries = [entry for entry in entries if entry.function.startswith(SUMMARY_PACKAGES)]
    while more := {one.key for one in summaries if one.key not in kept and present.intersection(one.inputs) <= kept}:
        kept = kept | more
    return kept
