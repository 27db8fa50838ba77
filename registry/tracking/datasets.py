"""The data that a run read, as the UI's Dataset column shows them."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from mlflow.entities import Dataset, DatasetInput, InputTag, Run
from mlflow.exceptions import MlflowException

from .store import TrackingStore

CONTEXT_TAG = "mlflow.data.context"
SOURCE_TYPE = "dmreg"
MAX_NAME_LENGTH = 200


@dataclass(frozen=True)
class RunData:
    use: str  # training, validation or test
    name: str
    digest: str  # equal for equal data
    origin: list[str]  # the names of the files that hold them, or of the stages that made them


def log_datasets(store: TrackingStore, run_id: str, datasets: Sequence[RunData]) -> None:
    """MLflow ignores those that the run has already."""
    inputs = [DatasetInput(_entity(data), [InputTag(CONTEXT_TAG, data.use)]) for data in datasets]
    if not inputs:
        return
    # Runs that start together would each create the dataset that they share, and MLflow would refuse all but one.
    with store.home.lock("datasets"):
        try:
            store.client.log_inputs(run_id, inputs)
        except MlflowException as error:
            if error.error_code != "BAD_REQUEST":
                raise
            store.client.log_inputs(run_id, inputs)  # another home's run came first


def _entity(data: RunData) -> Dataset:
    """The UI shows the profile, and not the source."""
    profile = json.dumps({"from": data.origin}, ensure_ascii=False)
    return Dataset(data.name[:MAX_NAME_LENGTH], data.digest, SOURCE_TYPE, json.dumps(data.origin), profile=profile)


def datasets_of(run: Run) -> list[RunData]:
    """Those that dmreg logged."""
    inputs = run.inputs.dataset_inputs if run.inputs else []
    found = [
        RunData(tag.value, one.dataset.name, one.dataset.digest, json.loads(one.dataset.source))
        for one in inputs
        for tag in one.tags
        if one.dataset.source_type == SOURCE_TYPE and tag.key == CONTEXT_TAG
    ]
    return sorted(found, key=lambda data: data.use)
