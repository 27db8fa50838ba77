"""Optuna's storage, in a home or on PostgreSQL. It holds finished trials only, so a kill leaves none RUNNING."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any

import optuna
import sqlalchemy
from optuna.storages import RDBStorage

from ..specs.errors import InputError
from ..store.files import digest
from ..store.home import Home
from .tracking.damage import require_sound
from .tracking.local_store import open_database
from .tracking.store import require_database

FINGERPRINT = "dmreg.fingerprint"
VERSION = "dmreg.version"  # dmreg 0.1 did not record it
CODE_PART = "stage code"


@dataclass(frozen=True)
class Fingerprint:
    """What decides a study's trials."""

    parts: Mapping[str, str]  # a hash of each. Those after CODE_PART change with it
    version: str  # of dmreg


def storage_url(home: Home) -> str:
    if url := os.environ.get("DMREG_OPTUNA_STORAGE"):
        if not url.startswith("postgresql"):
            raise InputError("DMREG_OPTUNA_STORAGE must be a PostgreSQL URL, such as postgresql://user@host/optuna.")
        require_database(url, "DMREG_OPTUNA_STORAGE")
        with _advisory_lock(url, "tables"):
            try:
                RDBStorage(url).engine.dispose()
            except RuntimeError as error:  # a team's database is not one user's to migrate
                raise InputError(f"DMREG_OPTUNA_STORAGE: {error}") from None
        return url
    with home.lock("optuna"):
        database = home.root / "optuna" / "optuna.db"
        url = open_database(database, optuna.__version__, lambda url: RDBStorage(url).engine)
        require_sound(database)
        storage = RDBStorage(url, skip_compatibility_check=True)
        if storage.get_current_version() != storage.get_head_version():
            storage.upgrade()
    return url


def alone_with(home: Home, url: str, name: str) -> AbstractContextManager[Any]:
    """A second command on the same study waits, in whichever home it runs."""
    return _advisory_lock(url, name) if url.startswith("postgresql") else home.lock(f"study-{digest(name)}")


@contextmanager
def _advisory_lock(url: str, name: str) -> Iterator[None]:
    """PostgreSQL frees it when the connection ends."""
    engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool, isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        connection.execute(sqlalchemy.text("SELECT pg_advisory_lock(:key)"), {"key": int(digest(name)[:15], 16)})
        yield


def open_study(
    url: str, name: str, directions: Sequence[Any], fingerprint: Fingerprint, confirm: Callable[[optuna.Study], None]
) -> optuna.Study:
    """Optuna itself would resume under a changed range or direction, and mix trials that cannot be compared.

    An upgrade of dmreg changes the code, but seldom the numbers. Then `confirm` must raise unless they are the same.
    """
    storage = RDBStorage(url)
    if name in optuna.get_all_study_names(storage):
        study = optuna.load_study(study_name=name, storage=storage)
        if study.trials:
            known = study.user_attrs.get(FINGERPRINT, {})
            if not (changed := [part for part, value in fingerprint.parts.items() if known.get(part) != value]):
                return study
            if changed[0] != CODE_PART or study.user_attrs.get(VERSION) == fingerprint.version:
                raise changed_study(name, changed[0])
            confirm(study)
            return _marked(study, fingerprint)
        optuna.delete_study(study_name=name, storage=storage)
    return _marked(optuna.create_study(study_name=name, storage=storage, directions=directions), fingerprint)


def changed_study(name: str, part: str, evidence: str = "") -> InputError:
    return InputError(
        f"The {part} changed since the study {name!r} began, so its trials cannot be mixed with new ones. "
        f"{evidence}Undo the change, or start anew under another name: --set name=NEW_NAME"
    )


def _marked(study: optuna.Study, fingerprint: Fingerprint) -> optuna.Study:
    study.set_user_attr(FINGERPRINT, dict(fingerprint.parts))
    study.set_user_attr(VERSION, fingerprint.version)
    return study
