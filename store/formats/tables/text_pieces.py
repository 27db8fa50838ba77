"""The rest of a long text table, once its first lines have shown how it is written."""

import io
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow
import pyarrow.compute
import pyarrow.csv

from .columns import Table, left_out
from .text import body_of, filled_lines, separator_of, split, with_rows

PIECE_CHARACTERS = 2**23


def whole_lines(file: io.TextIOBase, characters: int) -> str:
    return file.read(characters) + file.readline()


def later_pieces(file: io.TextIOBase, start: str, first: Table, columns: Collection[int]) -> Iterator[Table]:
    """`start` has been read from the file, and `first` is its table."""
    separator = separator_of(body_of(filled_lines(start)))
    width = len(first.columns)
    next_line = start.count("\n") + 1
    while text := whole_lines(file, PIECE_CHARACTERS):
        body = body_of(filled_lines(text, next_line))
        next_line += text.count("\n")
        if not body:
            continue
        parsed = _regular_rows(body.values(), separator, width, columns)
        if parsed is None or len(parsed) != len(body):
            rows = {number: split(line, separator) for number, line in body.items()}
            yield with_rows(first, rows, width).only(columns)
            continue
        cells = {column: _cells(parsed[str(column)], first.decimal_comma) for column in columns}
        placed = [cells.get(column, left_out(len(body))) for column in range(width)]
        yield replace(first, columns=placed, places=np.fromiter(body, int))


def _regular_rows(lines: Iterable[str], separator: str, width: int, columns: Collection[int]) -> pyarrow.Table | None:
    """The cells as text, split by Arrow. None if a line needs the slower rules, which also name a faulty one."""
    if separator == " ":
        lines = (" ".join(line.split()) for line in lines)
    text = "\n".join(lines)
    if separator != " " and '"' in text and f"{separator} " in text:  # Arrow sees no quote after a space
        return None
    content = text.encode()
    wanted = {str(column): pyarrow.string() for column in columns}
    try:
        return pyarrow.csv.read_csv(
            pyarrow.BufferReader(content),
            pyarrow.csv.ReadOptions(column_names=list(map(str, range(width))), use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=separator),
            pyarrow.csv.ConvertOptions(column_types=wanted, include_columns=list(wanted)),
        )
    except pyarrow.ArrowInvalid:
        return None


def _cells(written: pyarrow.ChunkedArray, decimal_comma: bool) -> np.ndarray:
    """Numbers if all are plain numbers or empty, and else text."""
    call = pyarrow.compute.call_function
    texts = call("utf8_trim_whitespace", [written])
    numbers = call("if_else", [call("equal", [texts, ""]), "nan", texts])
    if decimal_comma:
        numbers = call("replace_substring", [numbers], pyarrow.compute.ReplaceSubstringOptions(",", "."))
    with suppress(pyarrow.ArrowInvalid):
        return numbers.cast(pyarrow.float64()).to_numpy()
    return texts.to_numpy()
