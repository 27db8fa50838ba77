"""A condition on the rows of a table."""

import operator
import re
from dataclasses import dataclass

from .errors import InputError

COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<=": operator.le,
    ">=": operator.ge,
    "<": operator.lt,
    ">": operator.gt,
}
FORM = re.compile(rf"""\s*([^=!<>\s][^=!<>]*?)\s*({"|".join(COMPARISONS)})\s*(?:"([^"]*)"|'([^']*)'|([\w.+-]+))\s*""")


@dataclass(frozen=True)
class Condition:
    column: str
    comparison: str
    value: str

    @classmethod
    def parse(cls, written: str) -> "Condition":
        parts = FORM.fullmatch(written)
        if parts is None:
            raise InputError(
                f"`{written}` is not a column, a comparison and a value, such as `flags == 0`. "
                f"The comparisons are {', '.join(COMPARISONS)}."
            )
        return cls(parts[1], parts[2], parts[3] or parts[4] or parts[5] or "")

    def __str__(self) -> str:
        return f"{self.column} {self.comparison} {self.value}"
