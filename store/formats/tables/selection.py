"""The rows that meet conditions such as `flags == 0`. A condition is parsed, and never run as code."""

from collections.abc import Sequence

import numpy as np

from ....specs.conditions import COMPARISONS, Condition
from ....specs.errors import InputError
from .columns import NUMBER, Table

TRUTHS = {"true": 1, "false": 0, "t": 1, "f": 0}


def select(table: Table, conditions: Sequence[Condition], may_be_empty: bool = False) -> Table:
    """A row whose cell is no number meets no comparison with a number."""
    for condition in conditions:
        if may_be_empty and not len(table.places):
            break
        kept = _meets(table, condition)
        if not (kept.any() or may_be_empty):
            raise InputError(f"{table.path} has no row left that meets `{condition}`.")
        table = table.rows(kept)
    return table


def column_of(table: Table, condition: Condition) -> int:
    column = table.find(condition.column)
    if column is None:
        raise InputError(f"{table.path} has no column {condition.column}, which `where` names. {table.contents}.")
    return column


def _meets(table: Table, condition: Condition) -> np.ndarray:
    column = column_of(table, condition)
    if table.columns[column].dtype.kind not in "OU":
        return _compared(table, column, condition)
    distinct, places = table.distinct(column)  # text is slow to compare, and labels repeat
    return _compared(distinct, column, condition)[places]


def _compared(table: Table, column: int, condition: Condition) -> np.ndarray:
    compare, value = COMPARISONS[condition.comparison], condition.value
    values = table.values(column)
    if np.isnan(values).all():
        truths = [TRUTHS.get(text.lower(), np.nan) for text in table.texts(column)]
        values = np.array(truths)
    is_number = ~np.isnan(values)
    if is_number.any() and NUMBER.fullmatch(value):
        # A Python number takes the column's precision, so -9.99 equals its float32.
        return compare(values, _number(value)) & is_number
    if is_number.any() and value.lower() in TRUTHS:
        return compare(values, TRUTHS[value.lower()]) & is_number
    if is_number.all():
        raise InputError(f"{table.path}: {condition.column} holds numbers, but `{condition}` compares it with text.")
    if condition.comparison not in ("==", "!="):
        raise InputError(f"{table.path}: `{condition}` compares text, which only == and != can do.")
    return compare(np.array(table.texts(column)), value)


def _number(written: str) -> float:
    if written.lstrip("+-").isdigit():
        return int(written)
    return float(written.translate(str.maketrans("−dD,", "-ee.")))
