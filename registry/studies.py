"""Optuna's storage in a home. It holds finished trials only, so a kill leaves none RUNNING."""

from collections.abc import Mapping, Sequence
from typing import Any

import optuna
from optuna.storages import RDBStorage

from ..specs.errors import InputError
from ..store.home import Home
from .local_store import open_database

FINGERPRINT = "dmreg.fingerprint"


def storage_url(home: Home) -> str:
    with home.lock("optuna"):
        url = open_database(home.root / "optuna" / "optuna.db", optuna.__version__, lambda url: RDBStorage(url).engine)
        storage = RDBStorage(url, skip_compatibility_check=True)
        if storage.get_current_version() != storage.get_head_version():
            storage.upgrade()
    return url


def open_study(url: str, name: str, directions: Sequence[Any], fingerprint: Mapping[str, str]) -> optuna.Study:
    """Optuna itself would resume under a changed range or direction, and mix trials that cannot be compared."""
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    storage = RDBStorage(url)
    if name in optuna.get_all_study_names(storage):
        study = optuna.load_study(study_name=name, storage=storage)
        if study.trials:
            known = study.user_attrs.get(FINGERPRINT, {})
            if changed := [part for part, value in fingerprint.items() if known.get(part) != value]:
                raise InputError(
                    f"The {changed[0]} changed since the study {name!r} began, so its trials cannot be mixed with new "
                    "ones. Undo the change, or start anew under another name: --set name=NEW_NAME"
                )
            return study
        optuna.delete_study(study_name=name, storage=storage)
    study = optuna.create_study(study_name=name, storage=storage, directions=directions)
    study.set_user_attr(FINGERPRINT, dict(fingerprint))
    return study
