"""A note names the conditions and arms of which it is true, unless that is all of them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from ...specs.runs import DEFAULT_ARM


@dataclass(frozen=True)
class Place:
    condition: str  # its label, which is empty without a grid
    arm: str

    def __str__(self) -> str:
        arm = "The model" if self.arm == DEFAULT_ARM else self.arm
        return f"{arm} at {self.condition}" if self.condition else arm


def placed_notes(notes: Mapping[Place, Sequence[str]]) -> list[str]:
    """Each note once. `notes` has every place, also those with none."""
    placed = []
    for note in dict.fromkeys(note for of_place in notes.values() for note in of_place):
        places = [place for place, of_place in notes.items() if note in of_place]
        placed.append(note if len(places) == len(notes) else f"{_named(places, notes.keys())}: {note}")
    return placed


def _named(places: list[Place], everywhere: Collection[Place]) -> str:
    conditions = dict.fromkeys(place.condition for place in places)
    if len(places) == sum(place.condition in conditions for place in everywhere):
        return f"At {' and at '.join(conditions)}"
    arms = dict.fromkeys(place.arm for place in places)
    if len(places) == sum(place.arm in arms for place in everywhere):
        return ", ".join(arms)
    return "; ".join(map(str, places))
