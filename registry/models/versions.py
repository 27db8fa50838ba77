"""Registered models: their versions and aliases."""

import re
from collections.abc import Mapping
from itertools import groupby
from pathlib import Path
from typing import Any

from mlflow.entities import Run
from mlflow.entities.model_registry import ModelVersion, RegisteredModel
from mlflow.exceptions import MlflowException

from ...specs.errors import InputError, RunError
from ...specs.loading.messages import choose_from
from ..tracking.store import Tracking, paged
from .logging import fetch_model, model_id

DEFAULT_ALIAS = "champion"
CARD, MAX_DESCRIPTION = "model_card.md", 5000
FORCED_TAG, PREVIOUS_TAG = "dmreg.forced", "dmreg.previous"
HISTORY_TAG, MAX_HISTORY = "dmreg.history", 500


def require_names(name: str, alias: str) -> None:
    if not re.fullmatch(r"\w[\w.+-]{0,99}", name, re.ASCII):
        raise InputError(f"A model's name has up to 100 letters, digits and any of _ . + -, so {name!r} cannot be one.")
    if not re.fullmatch(r"[\w-]{1,100}", alias, re.ASCII) or re.fullmatch(r"latest|v\d+", alias, re.IGNORECASE):
        raise InputError(f"{alias!r} cannot be an alias: use letters, digits, _ and -, but not `latest` or `v1`.")


def _registered(tracking: Tracking, name: str) -> RegisteredModel | None:
    try:
        return tracking.client.get_registered_model(name)
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        return None


def _versions(tracking: Tracking, name: str) -> list[ModelVersion]:
    found = paged(tracking.client.search_model_versions, f"name = '{name}'")
    return sorted(found, key=lambda version: int(version.version))


def holder(tracking: Tracking, name: str, alias: str) -> ModelVersion | None:
    registered = _registered(tracking, name)
    if registered is None or alias not in registered.aliases:
        return None
    return tracking.client.get_model_version(name, registered.aliases[alias])


def resolve(tracking: Tracking, reference: str) -> ModelVersion:
    """NAME@ALIAS, NAME/VERSION, or NAME for its champion."""
    reference = reference.removeprefix("models:/")
    name, mark, rest = reference.partition("@" if "@" in reference else "/")
    require_names(name, DEFAULT_ALIAS)
    if (registered := _registered(tracking, name)) is None:
        names = [model.name for model in paged(tracking.client.search_registered_models)]
        hint = choose_from(name, names) if names else "Promote a run first."
        raise InputError(f"There is no model named {name!r}. {hint}")
    versions = {str(version.version): version for version in _versions(tracking, name)}
    known = versions if mark == "/" else {alias: versions[str(number)] for alias, number in registered.aliases.items()}
    if (wanted := rest or DEFAULT_ALIAS) not in known:
        raise InputError(
            f"{name} has no {'version' if mark == '/' else 'alias'} {wanted!r}. {choose_from(wanted, known)}"
        )
    return known[wanted]


def fetch_version(tracking: Tracking, version: ModelVersion, folder: Path) -> None:
    location = tracking.client.get_model_version_download_uri(version.name, version.version)
    fetch_model(tracking.uri, location, folder, f"the model {version.name}/{version.version}")


def register(tracking: Tracking, run: Run, name: str, alias: str, card: str, tags: Mapping[str, str]) -> ModelVersion:
    """Moving the alias comes last, and is the commit. A run keeps one version, however often it is promoted."""
    client = tracking.client
    if _registered(tracking, name) is None:
        client.create_registered_model(name)
    history = _history(tracking, name, alias)
    client.log_text(run.info.run_id, card, CARD)
    description = card if len(card) <= MAX_DESCRIPTION else card.partition("\n## Spec")[0][:MAX_DESCRIPTION]
    version = next((version for version in _versions(tracking, name) if version.run_id == run.info.run_id), None)
    if version is None:
        logged = client.get_logged_model(str(model_id(run)))
        version = client.create_model_version(
            name, logged.artifact_location, run.info.run_id, description=description, model_id=logged.model_id
        )
    elif FORCED_TAG in tags:
        client.update_model_version(name, version.version, description)
    number = str(version.version)
    for key, value in tags.items():
        client.set_model_version_tag(name, number, key, value)
    if history[-1:] != [number]:
        if history:
            client.set_model_version_tag(name, number, f"{PREVIOUS_TAG}.{alias}", history[-1])
        _save_history(tracking, name, alias, [*history, number])
    client.set_registered_model_alias(name, alias, number)
    return version


def predecessor(tracking: Tracking, name: str, alias: str) -> ModelVersion:
    """The version that a rollback returns to."""
    current, history = resolve(tracking, f"{name}@{alias}"), _history(tracking, name, alias)
    if len(history) < 2:
        raise RunError(f"{name}@{alias} was on no version before version {current.version}. Nothing was moved.")
    return resolve(tracking, f"{name}/{history[-2]}")


def roll_back(tracking: Tracking, name: str, alias: str) -> None:
    """Undoes the alias's last move, so that each further rollback goes further back."""
    history = _history(tracking, name, alias)
    _save_history(tracking, name, alias, history)
    tracking.client.set_registered_model_alias(name, alias, history[-2])
    _save_history(tracking, name, alias, history[:-1])


def _history(tracking: Tracking, name: str, alias: str) -> list[str]:
    """The versions that the alias has been on, oldest first, less those rolled back from or deleted.

    The last is its holder, even after a kill between two writes, or a move made in MLflow itself.
    """
    registered = tracking.client.get_registered_model(name)
    if alias not in registered.aliases:
        return []
    current = str(registered.aliases[alias])
    versions = {str(version.version): version for version in _versions(tracking, name)}
    if (saved := registered.tags.get(f"{HISTORY_TAG}.{alias}")) is None:
        return _chain_of_predecessors(versions, current, alias)
    history = [number for number, _ in groupby(number for number in saved.split() if number in versions)]
    if history[-2:-1] == [current]:
        return history[:-1]
    return history if history[-1:] == [current] else [*history, current]


def _chain_of_predecessors(versions: Mapping[str, ModelVersion], current: str, alias: str) -> list[str]:
    """dmreg 0.1 kept only each version's last predecessor."""
    chain = [current]
    while (previous := versions[chain[0]].tags.get(f"{PREVIOUS_TAG}.{alias}")) in versions and previous not in chain:
        chain.insert(0, str(previous))
    return chain


def _save_history(tracking: Tracking, name: str, alias: str, history: list[str]) -> None:
    tracking.client.set_registered_model_tag(name, f"{HISTORY_TAG}.{alias}", " ".join(history[-MAX_HISTORY:]))


def list_models(tracking: Tracking) -> list[dict[str, Any]]:
    """A row for each version."""
    aliases = {model.name: model.aliases for model in paged(tracking.client.search_registered_models)}
    versions = sorted(paged(tracking.client.search_model_versions), key=lambda found: (found.name, int(found.version)))
    return [
        {
            "name": version.name,
            "version": int(version.version),
            "aliases": [
                alias for alias, number in aliases[version.name].items() if str(number) == str(version.version)
            ],
            "kind": version.tags.get("dmreg.kind"),
            "run_id": version.run_id,
            "summary": version.tags.get("dmreg.summary", ""),
            "forced": FORCED_TAG in version.tags,
        }
        for version in versions
    ]
