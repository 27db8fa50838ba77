"""Text tables as people type and spreadsheets save them.

astropy's readers take neither decimal commas nor titles, and do not name the line of a bad cell.
"""

import csv
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice, takewhile
from pathlib import Path

import numpy as np

from .columns import NUMBER, SEXAGESIMAL, Table
from .units import bare, is_unit

SEPARATORS = (";", "\t", ",", "|", " ")
SAMPLE_LINES = 200
# A comment, a rule or a code fence. A spreadsheet's errors start with # too, and are bad cells.
NO_DATA = re.compile(r"\s*(#(?!N/A|[A-Z/0]+[!?]|#*[,;\t])|[-=|:+][-=|:+ ]+$|```)")


def split(line: str, separator: str) -> list[str]:
    if '"' in line:
        line = " ".join(line.split()) if separator == " " else line
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    else:
        cells = line.split(None if separator == " " else separator)
    return list(map(str.strip, cells))


def _count_numbers(cells: Sequence[str]) -> int:
    return sum(bool(NUMBER.fullmatch(cell) or SEXAGESIMAL.fullmatch(cell)) for cell in cells)


def filled_lines(text: str, first_number: int = 1) -> dict[int, str]:
    """By their numbers."""
    lines = enumerate(text.split("\n"), first_number)
    return {number: line for number, line in lines if line.strip(' \t,;|"\xa0\x1a')}


def body_of(lines: Mapping[int, str]) -> dict[int, str]:
    return {number: line for number, line in lines.items() if line[0].isdigit() or not NO_DATA.match(line)}


def separator_of(body: Mapping[int, str]) -> str:
    """The one that leaves the largest share of cells as numbers, in rows of more than one cell."""
    lines = list(islice(body.values(), SAMPLE_LINES))

    def share(separator: str) -> float:
        rows = [[cell for cell in split(line, separator) if cell] for line in lines]
        return sum(_count_numbers(row) / len(row) for row in rows if len(row) > 1)

    best = max(SEPARATORS, key=share)
    return "\t" if best == " " and _has_spaces_in_cells(lines) else best


def _has_spaces_in_cells(lines: Sequence[str]) -> bool:
    """Whether tabs part the cells, and spaces only the words of `Abell 209` or the fields of `13 15 05.2`."""
    rows = [split(line, "\t") for line in lines if "\t" in line]
    if 2 * len(rows) <= len(lines) or len(set(map(len, rows))) > 1:
        return False
    return 2 * sum(any(map(_holds_several_cells, row)) for row in rows) < len(rows) - 1


def _holds_several_cells(cell: str) -> bool:
    if " " not in cell or SEXAGESIMAL.fullmatch(cell):
        return False
    numbers = [word for word in cell.split() if NUMBER.fullmatch(word)]
    return len(numbers) > 1 or any("." in number for number in numbers)


def with_rows(table: Table, rows: Mapping[int, list[str]], width: int) -> Table:
    """With these lines' cells in place of its own."""
    table = replace(table, places=np.array(list(rows)))
    cells = list(rows.values())
    if set(map(len, cells)) != {width}:
        table.refuse(np.array([len(row) < width or any(row[width:]) for row in cells]), f"there are not {width} cells")
    return replace(table, columns=[np.array([row[column] for row in cells], dtype=object) for column in range(width)])


def read_text(path: Path, text: str) -> Table:
    lines = filled_lines(text)
    body = body_of(lines)
    separator = separator_of(body)
    rows = {number: split(line, separator) for number, line in body.items()}
    lengths = Counter(len(row) for row in list(rows.values())[-SAMPLE_LINES:] if _count_numbers(row) > 0)
    width = max(lengths, key=lambda length: (lengths[length], length), default=0)

    def is_data(row: list[str]) -> bool:
        found = _count_numbers(row)
        return found == len(row) or (len(row) == width and found > 0 and 2 * found >= sum(map(bool, row)) > 1)

    first = next((number for number, row in rows.items() if is_data(row)), None)
    if first is None:  # most columns are words, as in a list of clusters with notes
        first = next((number for number, row in rows.items() if len(row) == width and _count_numbers(row) > 2), None)
    if first is None:
        return Table(path, [], [], np.arange(0))
    # The header is the last line above the data that names every column. It may be written as a comment.
    above = [(n, split(lines[n].lstrip("# "), separator)) for n in takewhile(lambda number: number < first, lines)]
    unit_line, units = _row_of_units(above, width)
    headers = [(n in body, n, row) for n, row in above if n != unit_line and _is_header(row, width)]
    _, header_line, names = max(headers, default=(False, first - 1, []))
    skipped = {unit_line} | {number for number, row in above if _is_rule(row)}
    rows = {number: row for number, row in rows.items() if number > header_line and number not in skipped}
    # Beside decimal points, a comma in a number would group its thousands.
    has_points = any("." in cell and NUMBER.fullmatch(cell) for row in rows.values() for cell in row)
    return with_rows(Table(path, names, [], np.arange(0), "line", not has_points, units), rows, width)


def _is_rule(row: list[str]) -> bool:
    """Dashes under a header, which may stand for columns without units."""
    return not "".join(row).strip("- ")


def _is_header(row: list[str], width: int) -> bool:
    """A few cells may be empty, as over an index column. A line of units repeats itself, and is no header."""
    named = [cell for cell in row if cell]
    if _is_rule(row):
        return False
    return len(row) == width and 2 * len(named) > width and len(set(named)) == len(named) and not _count_numbers(row)


def _row_of_units(above: Sequence[tuple[int, list[str]]], width: int) -> tuple[int | None, Mapping[int, str]]:
    """Its line and its units by column, from the lines above the data. It lies below a header."""
    is_below_header = False
    for number, row in above:
        stated = {column: cell for column, cell in enumerate(row) if bare(cell)}
        is_candidate = is_below_header and len(row) == width and not _count_numbers(list(stated.values()))
        if is_candidate and stated and all(map(is_unit, stated.values())):
            return number, stated
        is_below_header = is_below_header or _is_header(row, width)
    return None, {}
