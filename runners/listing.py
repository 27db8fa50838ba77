"""Names in a sentence."""

from collections.abc import Sequence

MAX_NAMED = 5


def some_of(names: Sequence[str]) -> str:
    """The first few names, and a count of the rest."""
    listed = ", ".join(names[:MAX_NAMED])
    if len(names) > MAX_NAMED:
        return f"{listed} and {len(names) - MAX_NAMED} more"
    return listed
