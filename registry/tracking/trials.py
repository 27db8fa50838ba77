"""The tags by which a study's runs can be told apart in MLflow."""

from collections.abc import Iterable, Sequence

from .records import BEST_TAG, SEARCHED_TAG, TESTED_TAG
from .store import TrackingStore, paged, runs_with_ids


def mark_searched(store: TrackingStore, study: str, run_ids: Iterable[str], fields: Sequence[str]) -> None:
    searched = ",".join(fields)
    for run in runs_with_ids(store, [store.experiment_id(study)], run_ids):
        if run.data.tags.get(SEARCHED_TAG) != searched:
            store.client.set_tag(run.info.run_id, SEARCHED_TAG, searched)


def mark_best(store: TrackingStore, study: str, run_id: str) -> None:
    """The best trial's own run, which saw validation data alone."""
    _move_tag(store, study, BEST_TAG, run_id)


def mark_tested(store: TrackingStore, study: str, run_id: str | None) -> None:
    """The best trial's run on the test data, which STUDY/best then names. None if that run failed."""
    _move_tag(store, study, TESTED_TAG, run_id)


def _move_tag(store: TrackingStore, study: str, tag: str, run_id: str | None) -> None:
    """The others lose it first, so that a kill never leaves two runs with it."""
    client, experiment_ids = store.client, [store.experiment_id(study)]
    holders = {run.info.run_id for run in paged(client.search_runs, experiment_ids, f"tags.`{tag}` = 'true'")}
    for holder in holders - {run_id}:
        client.delete_tag(holder, tag)
    if run_id and run_id not in holders:
        for run in runs_with_ids(store, experiment_ids, [run_id]):  # none, if the user has deleted it
            client.set_tag(run.info.run_id, tag, "true")
