"""The connection to MLflow: the home's own store, or the one that MLFLOW_TRACKING_URI names."""

import os
import re
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import count, islice
from pathlib import Path
from typing import Any

import sqlalchemy
from filelock import Timeout
from mlflow import MlflowClient
from mlflow.entities import LifecycleStage, Run
from mlflow.exceptions import MlflowException
from requests import RequestException
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from ...specs.errors import InputError, RunError
from ...store.files import digest
from ...store.home import Home
from ..settings import credentials_in, library_settings
from .damage import is_corruption, require_sound
from .local_store import artifact_root, database_path, open_local_store

URI_VARIABLES = ("MLFLOW_TRACKING_URI", "DMREG_OPTUNA_STORAGE")
KEY_TAG, WRITER_TAG = "dmreg.run_key", "dmreg.writer"
SPEC_NAME_TAG = "dmreg.spec_name"  # on an experiment that could not take its spec's name
IDS_PER_SEARCH = 500
STORE_ERRORS = (MlflowException, RequestException, SQLAlchemyError, sqlite3.Error)


def without_credentials(text: str) -> str:
    """The password of the URI in use may hold anything, so it is cut as it was written."""
    for variable in URI_VARIABLES:
        if written := re.match(r"(?!sqlite|file)[\w+]+://([^:/]*:.*@)", os.environ.get(variable, ""), re.DOTALL):
            text = text.replace(written[1], "")
    text = re.sub(r"(?<=://)(?!/)[^\s?]*@", "", text)
    return re.sub(r"(?i)(?<=[?&;])(\w*(?:password|pwd|token|secret|odbc_connect)\w*)=[^&\s]*", r"\1=…", text)


@contextmanager
def explained(store: str, database: Path | None = None) -> Iterator[None]:
    """Every call to MLflow or Optuna belongs in here, where dmreg's settings for them hold.

    A fault of the store becomes a message that holds no password. `database` is the store's file, if it has one.
    """
    try:
        with library_settings():
            yield
    except STORE_ERRORS as error:
        if database and database.exists():
            with suppress(sqlite3.Error):  # whatever stops the check, such as a full disk, is reported below
                require_sound(database)
        # The database's own words, such as that its disk is full, are the clearest.
        inner: BaseException | None = error
        while inner and not isinstance(inner, DBAPIError):
            inner = inner.__cause__ or inner.__context__
        fault = inner.orig if isinstance(inner, DBAPIError) else error
        cause = without_credentials(str(fault)).strip().partition("\n")[0]
        if is_corruption(fault):
            raise RunError(f"{store} is damaged: {cause}\nThe cache is not affected.") from None
        raise RunError(f"{store} failed: {cause}\nNothing is lost: the same command goes on from here.") from None


def paged(search: Callable[..., Any], *arguments: Any) -> list[Any]:
    """All the pages of one of the client's searches."""
    found = list(page := search(*arguments))
    while page.token:
        found += (page := search(*arguments, page_token=page.token))
    return found


class TrackingStore:
    def __init__(self, home: Home) -> None:
        self.home = home
        self.uri = os.environ.get("MLFLOW_TRACKING_URI", "")
        self.is_local = not self.uri
        self.name = "the home's MLflow store" if self.is_local else f"MLflow at {without_credentials(self.uri)}"
        with self.explained():
            if self.is_local:
                self.uri = open_local_store(home)
            elif credentials_in(self.uri):
                # MLflow prints a server's URI in its messages, so the password reaches it through the settings.
                self.uri = without_credentials(self.uri)
            require_database(self.uri, "MLFLOW_TRACKING_URI")
            self.client = MlflowClient(self.uri, self.uri)
            # On a full disk this must not stop `cache gc`. The next command tries again.
            with suppress(*STORE_ERRORS if self.is_local else ()):
                self._close_dead_runs()

    def explained(self) -> AbstractContextManager[None]:
        return explained(self.name, database_path(self.home) if self.is_local else None)

    @property
    def records(self) -> Path:
        """Where the home remembers its runs in this store."""
        return self.home.root / "records" / ("local" if self.is_local else digest(self.name))

    def runs_of(self, key: str, experiment_id: str) -> list[Run]:
        return self.client.search_runs([experiment_id], f"tags.`{KEY_TAG}` = '{key}'", order_by=["start_time"])

    def is_ours(self, run: Run) -> bool:
        # A home's own store is copied with it, so every run there is this home's to close or continue.
        return self.is_local or run.data.tags.get(WRITER_TAG) == self.home.writer

    def _close_dead_runs(self) -> None:
        """A RUNNING run of this home whose lock is free has lost its process."""
        for marker in self.records.glob("running/[!.]*"):
            with suppress(Timeout, FileNotFoundError), self.home.lock(f"run-{marker.name}").acquire(blocking=False):
                for run in self.runs_of(marker.name, marker.read_text(encoding="utf-8")):
                    if run.info.status == "RUNNING" and self.is_ours(run):
                        self.client.set_terminated(run.info.run_id, "KILLED")
                marker.unlink()

    @property
    def public_uri(self) -> str:
        return without_credentials(self.uri)

    def experiments(self) -> dict[str, str]:
        """The IDs of those that are not deleted, by name. One that stands in for a deleted one goes by that name."""
        found = sorted(paged(self.client.search_experiments), key=lambda experiment: experiment.name)
        ids = {experiment.name: experiment.experiment_id for experiment in found}
        for experiment in found:
            spec_name = experiment.tags.get(SPEC_NAME_TAG)
            if spec_name and spec_name not in ids:
                ids[spec_name] = ids.pop(experiment.name)
        return ids

    def experiment_id(self, name: str) -> str:
        """Finds or creates the experiment for a spec's name."""
        experiment = self.client.get_experiment_by_name(name)
        if experiment is not None and experiment.lifecycle_stage == LifecycleStage.ACTIVE:
            return experiment.experiment_id
        with self.home.lock("mlflow"):
            return self.experiments().get(name) or self._create_experiment(name)

    def _create_experiment(self, spec_name: str) -> str:
        """A deleted experiment keeps its name, and cannot be renamed or restored without reviving all its runs."""
        # The tag makes the UI open on runs rather than on traces.
        tags = {"mlflow.experimentKind": "custom_model_development"}
        name = spec_name
        restarts = count(1)
        while self.client.get_experiment_by_name(name) is not None:
            name = f"{spec_name} (restart {next(restarts)})"
            tags[SPEC_NAME_TAG] = spec_name
        location = f"{artifact_root(self.home)}/{digest(name)}" if self.is_local else None
        return self.client.create_experiment(name, location, tags)


def runs_with_ids(store: TrackingStore, experiment_ids: list[str], run_ids: Iterable[str]) -> Iterator[Run]:
    """Those that are not deleted."""
    run_ids = filter(str.isalnum, run_ids)
    while batch := list(islice(run_ids, IDS_PER_SEARCH)):
        listed = ", ".join(f"'{run_id}'" for run_id in batch)
        yield from store.client.search_runs(experiment_ids, f"attributes.run_id IN ({listed})", max_results=len(batch))


def require_database(uri: str, variable: str) -> None:
    """MLflow would retry a database that is away for minutes."""
    if uri.startswith(("postgresql", "mysql")):
        try:
            engine = sqlalchemy.create_engine(uri, connect_args={"connect_timeout": 10}, poolclass=sqlalchemy.NullPool)
        except (ImportError, ValueError) as error:
            raise InputError(f"{variable} cannot be used: {without_credentials(str(error))}.") from None
        engine.connect().close()
