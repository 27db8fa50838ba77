"""The connection to MLflow: the home's own store, or the one that MLFLOW_TRACKING_URI names."""

import os
import re
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar
from urllib.parse import unquote, urlsplit

from mlflow import MlflowClient
from mlflow.entities import LifecycleStage
from mlflow.exceptions import MlflowException
from mlflow.store.entities import PagedList
from sqlalchemy.exc import SQLAlchemyError

from ..specs.errors import RunError
from ..store.files import digest
from ..store.home import Home
from .local_store import artifact_root, open_local_store

Item = TypeVar("Item")


def without_credentials(text: str) -> str:
    return re.sub(r"(?<=://)[^/\s]*@", "", text)


def paged(search: Callable[..., PagedList[Item]], *arguments: Any) -> list[Item]:
    """All the pages of one of the client's searches."""
    found = list(page := search(*arguments))
    while page.token:
        found += (page := search(*arguments, page_token=page.token))
    return found


class Tracking:
    def __init__(self, home: Home) -> None:
        self.home = home
        self.uri = os.environ.get("MLFLOW_TRACKING_URI", "")
        self.is_local = not self.uri
        self.name = "the home's MLflow store" if self.is_local else f"MLflow at {without_credentials(self.uri)}"
        with self.explained():
            self.uri = open_local_store(home) if self.is_local else _credentials_to_environment(self.uri)
            self.client = MlflowClient(self.uri, self.uri)

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turns a fault of the store into a message that holds no password."""
        try:
            yield
        except (MlflowException, SQLAlchemyError, sqlite3.Error) as error:
            cause = without_credentials(str(error).strip().partition("\n")[0])
            raise RunError(
                f"{self.name} failed: {cause}\nNothing is lost: the same command goes on from here."
            ) from None

    @property
    def public_uri(self) -> str:
        return without_credentials(self.uri)

    def experiments(self) -> dict[str, str]:
        """IDs by name."""
        return {experiment.name: experiment.experiment_id for experiment in paged(self.client.search_experiments)}

    def experiment_id(self, name: str) -> str:
        """Finds or creates an experiment."""
        experiment = self.client.get_experiment_by_name(name)
        if experiment is None:
            with self.home.lock("mlflow"):
                experiment = self.client.get_experiment_by_name(name)
                if experiment is None:
                    location = f"{artifact_root(self.home)}/{digest(name)}" if self.is_local else None
                    # The tag makes the UI open on runs rather than on traces.
                    tags = {"mlflow.experimentKind": "custom_model_development"}
                    return self.client.create_experiment(name, location, tags)
        if experiment.lifecycle_stage == LifecycleStage.DELETED:
            # A deleted experiment keeps its name, so no new one can take it.
            self.client.restore_experiment(experiment.experiment_id)
        return experiment.experiment_id


def _credentials_to_environment(uri: str) -> str:
    """MLflow prints a server's URI in its messages, password and all."""
    parts = urlsplit(uri)
    if parts.scheme not in ("http", "https") or parts.username is None:
        return uri
    os.environ["MLFLOW_TRACKING_USERNAME"] = unquote(parts.username)
    os.environ["MLFLOW_TRACKING_PASSWORD"] = unquote(parts.password or "")
    return without_credentials(uri)
