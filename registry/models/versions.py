"""Registered models: their versions and aliases."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from mlflow.entities.model_registry import ModelVersion, RegisteredModel
from mlflow.exceptions import MlflowException

from ...specs.errors import InputError, RunError
from ...specs.loading.messages import choose_from
from ..tracking.records import KIND_TAG, RunRecord
from ..tracking.store import TrackingStore, paged, runs_with_ids
from .logging import fetch_model, model_id, model_location

DEFAULT_ALIAS = "champion"
CARD = "model_card.md"
FORCED_TAG = "dmreg.forced"
HISTORY_TAG = "dmreg.history"
PREVIOUS_TAG = "dmreg.previous"
SUMMARY_TAG = "dmreg.summary"
VERSIONS_TAG = "mlflow.modelVersions"  # of a logged model
MAX_DESCRIPTION = 5000
MAX_HISTORY = 500


@dataclass(frozen=True)
class Card:
    text: str  # Markdown
    summary: str  # its test metrics, in a line
    forced: str  # the gates that it was forced past, if any


@dataclass(frozen=True)
class VersionRecord:
    name: str
    version: int
    aliases: list[str]
    kind: str | None
    run_id: str | None
    summary: str
    forced: bool


def require_names(name: str, alias: str) -> None:
    if not re.fullmatch(r"\w[\w.+-]{0,99}", name, re.ASCII):
        raise InputError(f"A model's name has up to 100 letters, digits and any of _ . + -, so {name!r} cannot be one.")
    if not re.fullmatch(r"[\w-]{1,100}", alias, re.ASCII) or re.fullmatch(r"latest|v\d+", alias, re.IGNORECASE):
        raise InputError(f"{alias!r} cannot be an alias: use letters, digits, _ and -, but not `latest` or `v1`.")


def _registered(store: TrackingStore, name: str) -> RegisteredModel | None:
    try:
        return store.client.get_registered_model(name)
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        return None


def _versions(store: TrackingStore, name: str) -> list[ModelVersion]:
    found = paged(store.client.search_model_versions, f"name = '{name}'")
    return sorted(found, key=lambda version: int(version.version))


def holder(store: TrackingStore, name: str, alias: str) -> ModelVersion | None:
    registered = _registered(store, name)
    if registered is None or alias not in registered.aliases:
        return None
    return store.client.get_model_version(name, registered.aliases[alias])


def resolve(store: TrackingStore, reference: str) -> ModelVersion:
    """NAME@ALIAS, NAME/VERSION, or NAME for its champion."""
    reference = reference.removeprefix("models:/")
    name, mark, rest = reference.partition("@" if "@" in reference else "/")
    require_names(name, DEFAULT_ALIAS)
    if (registered := _registered(store, name)) is None:
        names = [model.name for model in paged(store.client.search_registered_models)]
        hint = choose_from(name, names) if names else "Promote a run first."
        raise InputError(f"There is no model named {name!r}. {hint} A run's own model is runs:/RUN.")
    versions = {str(version.version): version for version in _versions(store, name)}
    known = versions if mark == "/" else {alias: versions[str(number)] for alias, number in registered.aliases.items()}
    if (wanted := rest or DEFAULT_ALIAS) not in known:
        raise InputError(
            f"{name} has no {'version' if mark == '/' else 'alias'} {wanted!r}. {choose_from(wanted, known)}"
        )
    return known[wanted]


def fetch_version(store: TrackingStore, version: ModelVersion, folder: Path) -> Path:
    """A whole copy under `folder`."""
    location = store.client.get_model_version_download_uri(version.name, version.version)
    return fetch_model(store.uri, location, folder, f"the model {version.name}/{version.version}")


def register(store: TrackingStore, run: RunRecord, name: str, alias: str, card: Card) -> ModelVersion:
    """Moving the alias comes last, and is the commit. A run keeps one version, however often it is promoted."""
    client = store.client
    if _registered(store, name) is None:
        client.create_registered_model(name)
    history = _history(store, name, alias)
    client.log_text(run.id, card.text, CARD)
    description = card.text
    if len(description) > MAX_DESCRIPTION:
        description = description.partition("\n## Spec")[0][:MAX_DESCRIPTION]
    version = next((version for version in _versions(store, name) if version.run_id == run.id), None)
    if version is None:
        logged = client.get_logged_model(str(run.model_id))
        version = client.create_model_version(
            name, logged.artifact_location, run.id, description=description, model_id=logged.model_id
        )
    elif card.forced:
        client.update_model_version(name, version.version, description)
    number = str(version.version)
    _show_as_registered(store, str(run.model_id), name, number)
    for key, value in {KIND_TAG: run.labels.kind, SUMMARY_TAG: card.summary, FORCED_TAG: card.forced}.items():
        if value:
            client.set_model_version_tag(name, number, key, value)
    if history[-1:] != [number]:
        if history:
            client.set_model_version_tag(name, number, f"{PREVIOUS_TAG}.{alias}", history[-1])
        _save_history(store, name, alias, [*history, number])
    client.set_registered_model_alias(name, alias, number)
    return version


def show_all_as_registered(store: TrackingStore) -> None:
    """For the versions that dmreg 0.1 registered."""
    versions = [version for version in paged(store.client.search_model_versions) if version.run_id]
    runs = runs_with_ids(store, list(store.experiments().values()), [version.run_id for version in versions])
    logged = {run.info.run_id: model_id(run) for run in runs}
    for version in versions:
        logged_id = logged.get(version.run_id)
        if KIND_TAG in version.tags and logged_id and model_location(store.client, logged_id):
            _show_as_registered(store, logged_id, version.name, str(version.version))


def _show_as_registered(store: TrackingStore, logged_id: str, name: str, number: str) -> None:
    """The UI's Models tab reads this tag. A server sets it, but a client with its own database does not."""
    listed = json.loads(store.client.get_logged_model(logged_id).tags.get(VERSIONS_TAG, "[]"))
    if not any((entry["name"], str(entry["version"])) == (name, number) for entry in listed):
        listed.append({"name": name, "version": number})
        store.client.set_logged_model_tags(logged_id, {VERSIONS_TAG: json.dumps(listed)})


def predecessor(store: TrackingStore, name: str, alias: str) -> ModelVersion:
    """The version that a rollback returns to."""
    current, history = resolve(store, f"{name}@{alias}"), _history(store, name, alias)
    if len(history) < 2:
        raise RunError(f"{name}@{alias} was on no version before version {current.version}. Nothing was moved.")
    return resolve(store, f"{name}/{history[-2]}")


def roll_back(store: TrackingStore, name: str, alias: str) -> None:
    """Undoes the alias's last move, so that each further rollback goes further back."""
    history = _history(store, name, alias)
    _save_history(store, name, alias, history)
    store.client.set_registered_model_alias(name, alias, history[-2])
    _save_history(store, name, alias, history[:-1])


def _history(store: TrackingStore, name: str, alias: str) -> list[str]:
    """The versions that the alias has been on, oldest first, less those rolled back from or deleted.

    The last is its holder, even after a kill between two writes, or a move made in MLflow itself.
    """
    registered = store.client.get_registered_model(name)
    if alias not in registered.aliases:
        return []
    current = str(registered.aliases[alias])
    versions = {str(version.version): version for version in _versions(store, name)}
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


def _save_history(store: TrackingStore, name: str, alias: str, history: list[str]) -> None:
    store.client.set_registered_model_tag(name, f"{HISTORY_TAG}.{alias}", " ".join(history[-MAX_HISTORY:]))


def list_models(store: TrackingStore) -> list[VersionRecord]:
    aliases = {model.name: model.aliases for model in paged(store.client.search_registered_models)}
    versions = sorted(paged(store.client.search_model_versions), key=lambda found: (found.name, int(found.version)))
    return [
        VersionRecord(
            name=version.name,
            version=int(version.version),
            aliases=[alias for alias, number in aliases[version.name].items() if int(number) == int(version.version)],
            kind=version.tags.get(KIND_TAG),
            run_id=version.run_id,
            summary=version.tags.get(SUMMARY_TAG, ""),
            forced=FORCED_TAG in version.tags,
        )
        for version in versions
    ]
