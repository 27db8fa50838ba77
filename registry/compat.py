"""Every use of a name that MLflow does not document. tests/registry/test_compat.py holds a contract for each."""

import importlib
from typing import Any

import sqlalchemy
from mlflow.store.model_registry.sqlalchemy_store import SqlAlchemyStore as RegistryDatabase
from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore as TrackingDatabase
from mlflow.tracking._tracking_service.utils import _artifact_repos_cache
from mlflow.utils.validation import MAX_PARAM_VAL_LENGTH

MAX_PARAM_LENGTH: int = MAX_PARAM_VAL_LENGTH
# MLflow accepts only absolute artifact paths, and keeps them in these tables and columns.
PATH_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "storage_location"),
    ("model_versions", "source"),
)
# The UI keeps these in the browser. Without them a chat panel covers the verdicts, and a run opens among LLM tools.
BROWSER_PREFERENCES = {
    "mlflow.assistant.fab.autoOpenedOnFirstLoad_v1": True,
    "mlflow.workflowType_v1": "machine_learning",
}


def create_database(uri: str, artifact_root: str) -> sqlalchemy.Engine:
    """A client cannot say where the default experiment's files go."""
    return TrackingDatabase(uri, artifact_root).engine


def forget_store(uri: str) -> None:
    """Drops what MLflow remembers of a store whose home may have been copied, or whose file may have been replaced."""
    # It knows where each run's files lie by the run's ID alone, which a copy of a home shares with the original.
    _artifact_repos_cache.clear()
    for database in (TrackingDatabase, RegistryDatabase):
        if engine := database._engine_map.get(uri):
            engine.dispose()


def ui_variables(uri: str, artifact_root: str) -> dict[str, str]:
    """What `mlflow server` would pass to its application. They must be set while that is imported and runs."""
    return {
        "_MLFLOW_SERVER_FILE_STORE": uri,
        "_MLFLOW_SERVER_REGISTRY_STORE": uri,
        "_MLFLOW_SERVER_ARTIFACT_ROOT": artifact_root,
        "_MLFLOW_SGI_NAME": "uvicorn",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "MLFLOW_ENABLE_AI_GATEWAY": "false",
    }


def ui_application() -> Any:
    return importlib.import_module("mlflow.server.fastapi_app").app


def scoring_application(model: Any) -> Any:
    """MLflow's scoring protocol round a pyfunc model."""
    return importlib.import_module("mlflow.pyfunc.scoring_server").init(model)


def score_request(model: Any, body: bytes, content_type: str) -> Any:
    """The answer to one request of that protocol, with a `response`, a `status` and a `mimetype`."""
    scoring_server = importlib.import_module("mlflow.pyfunc.scoring_server")
    return scoring_server.invocations(body, content_type, model, model.metadata.get_input_schema())
