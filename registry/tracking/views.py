"""The saved view that an experiment's runs open on in the UI."""

import json
import time
from collections.abc import Sequence
from typing import Any

from mlflow.entities import Run

from ...store.files import digest
from .columns import columns_for
from .records import KIND_TAG, LATEST_TAG, RunRecord
from .store import TrackingStore

VIEW_KEY = "dmreg"
VIEW_TAG = f"mlflow.sharedViewState.{VIEW_KEY}"
VIEW_NAME = "dmreg overview"
MAX_RUNS = 300  # the newest of them decide the columns


def save_view(store: TrackingStore, experiment_id: str) -> None:
    """Fits it to the runs as they are now. Once a user has saved over it, it is theirs and stays."""
    client = store.client
    state = json.dumps(_view_state(client.search_runs([experiment_id], max_results=MAX_RUNS)), separators=(",", ":"))
    saved = client.get_experiment(experiment_id).tags.get(VIEW_TAG)
    if saved is None or _is_outdated(saved, state):
        view = {"name": VIEW_NAME, "createdAt": int(time.time() * 1000), "state": state}
        client.set_experiment_tag(experiment_id, VIEW_TAG, json.dumps(view | {"dmreg": _mark(view)}))


def _is_outdated(saved: str, state: str) -> bool:
    """Only one of dmreg's can be."""
    try:
        view = json.loads(saved)
        return view["dmreg"] == _mark(view) and view["state"] != state
    except (ValueError, KeyError, TypeError):
        return False


def _mark(view: dict[str, Any]) -> str:
    return digest([view["name"], view["state"]])


def _view_state(rows: Sequence[Run]) -> dict[str, Any]:
    runs = [RunRecord.of(row) for row in rows if KIND_TAG in row.data.tags]
    columns = columns_for(runs, [row.data.tags for row in rows], [row.info.run_name or "" for row in rows])
    return {
        # The latest answer comes first, and then the newest run.
        "orderByKey": f"tags.`{LATEST_TAG}`",
        "orderByAsc": False,
        "selectedColumns": [column.id for column in columns],
        "columnOrder": [column.id for column in columns],
        "columnWidths": {column.id: column.width for column in columns},
    }
