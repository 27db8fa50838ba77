"""Registered models: their versions and aliases."""

import re
from collections.abc import Mapping
from typing import Any

from mlflow.entities import Run
from mlflow.entities.model_registry import ModelVersion, RegisteredModel
from mlflow.exceptions import MlflowException

from ..specs.errors import InputError, RunError
from ..specs.messages import choose_from
from .models import model_id
from .tracking import Tracking, paged

DEFAULT_ALIAS = "champion"
CARD, MAX_DESCRIPTION = "model_card.md", 5000
FORCED_TAG, PREVIOUS_TAG = "dmreg.forced", "dmreg.previous"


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


def register(tracking: Tracking, run: Run, name: str, alias: str, card: str, tags: Mapping[str, str]) -> ModelVersion:
    """Moving the alias comes last, and is the commit. A run keeps one version, however often it is promoted."""
    client, previous = tracking.client, holder(tracking, name, alias)
    if _registered(tracking, name) is None:
        client.create_registered_model(name)
    client.log_text(run.info.run_id, card, CARD)
    version = next((version for version in _versions(tracking, name) if version.run_id == run.info.run_id), None)
    if version is None:
        logged = client.get_logged_model(str(model_id(run)))
        description = card if len(card) <= MAX_DESCRIPTION else card.partition("\n## Spec")[0][:MAX_DESCRIPTION]
        version = client.create_model_version(
            name, logged.artifact_location, run.info.run_id, description=description, model_id=logged.model_id
        )
    if previous is not None and previous.version != version.version:
        tags = {**tags, f"{PREVIOUS_TAG}.{alias}": str(previous.version)}
    for key, value in tags.items():
        client.set_model_version_tag(name, version.version, key, value)
    client.set_registered_model_alias(name, alias, version.version)
    return version


def roll_back(tracking: Tracking, name: str, alias: str) -> ModelVersion:
    current = resolve(tracking, f"{name}@{alias}")
    if (previous := current.tags.get(f"{PREVIOUS_TAG}.{alias}")) is None:
        raise RunError(f"{name}@{alias} was on no version before version {current.version}. Nothing was moved.")
    version = resolve(tracking, f"{name}/{previous}")
    tracking.client.set_registered_model_alias(name, alias, version.version)
    return version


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
