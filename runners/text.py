"""Users' text on a terminal."""

import re


def printable(text: str) -> str:
    """A terminal would obey a control character."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\N{REPLACEMENT CHARACTER}", text)
