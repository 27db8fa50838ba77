"""A table as the UI shows it. The UI cuts a long cell at its end, so 6.4779123e-11 would read as 6.4779…"""

import json
import math
from pathlib import Path

import pyarrow.parquet

MAX_ROWS = 2000  # the UI loads a table whole, so a longer one is kept as Parquet only
CELL_LENGTH = 10  # the characters that fit the narrowest cell
LEAST_PLAIN = 1e-3  # a smaller number is written with an exponent


def is_short(table: Path) -> bool:
    return pyarrow.parquet.read_metadata(table).num_rows <= MAX_ROWS


def write_ui_table(path: Path) -> Path:
    """Beside the Parquet file, which keeps every digit. MLflow's own log_table would zero a small density."""
    table = pyarrow.parquet.read_table(path)
    rows = [list(map(cell, row.values())) for row in table.to_pylist()]
    shown = path.with_suffix(".json")
    shown.write_text(json.dumps({"columns": table.column_names, "data": rows}, default=str), encoding="utf-8")
    return shown


def cell(value: object) -> object:
    """A number is rounded to as many digits as fit. One with an exponent is text, which a browser leaves as it is."""
    if isinstance(value, list):
        return list(map(cell, value))
    if isinstance(value, dict):
        return {key: cell(item) for key, item in value.items()}
    if not isinstance(value, int | float) or (isinstance(value, int) and len(str(value)) <= CELL_LENGTH):
        return value
    if not math.isfinite(value):
        return None  # JSON has no NaN and no infinity
    style = "e" if 0 < abs(value) < LEAST_PLAIN else "g"
    roundings = (_without_padding(f"{value:.{digits}{style}}") for digits in range(CELL_LENGTH, 0, -1))
    text = next(text for text in roundings if len(text) <= CELL_LENGTH)
    return text if "e" in text else float(text)


def _without_padding(number: str) -> str:
    """2.500e-09 as 2.5e-9, and 1e+14 as 1e14."""
    digits, _, exponent = number.partition("e")
    if not exponent:
        return number
    return f"{digits.rstrip('0').rstrip('.')}e{int(exponent)}"
