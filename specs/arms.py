"""What an arm says of itself, beside the fields that it changes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

OWN_KEYS = ("description", "against")


@dataclass(frozen=True)
class ArmRole:
    description: str
    against: list[str]  # the arms that it is judged against


def changes_of(arm: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in arm.items() if key not in OWN_KEYS}


def named_rivals(arm: Mapping[str, Any]) -> list[Any]:
    """`against` may be one name or a list."""
    against = arm.get("against")
    if against is None:
        return []
    return list(against) if isinstance(against, list) else [against]


def role_of(name: str, arms: Mapping[str, Mapping[str, Any]]) -> ArmRole:
    """Unless it says otherwise, an arm is judged against the first."""
    arm = arms.get(name, {})
    first = next(iter(arms), name)
    rivals = [str(rival) for rival in named_rivals(arm)]
    if not rivals and name != first:
        rivals = [first]
    return ArmRole(str(arm.get("description") or ""), rivals)
