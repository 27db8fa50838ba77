"""The notes that name each check of a user's boxes that could not be made."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from ...listing import some_of


def unchecked_notes(by_box: Mapping[str, Iterable[str]]) -> list[str]:
    """From what was not checked of each box, by its label. Boxes with the same gap share a note."""
    boxes: dict[str, list[str]] = defaultdict(list)
    for label, gaps in by_box.items():
        for gap in dict.fromkeys(gaps):
            boxes[gap].append(label)
    return [f"Not checked for {some_of(labels)}: {gap}." for gap, labels in boxes.items()]
