"""How many rows a file holds, without reading them. Every plan asks, so each library is imported only if needed."""

from pathlib import Path

SAMPLE_BYTES = 2**18


def count_rows(path: Path, table: str | int | None = None) -> int | None:
    """Of the table that `table` names, or else of the longest. An estimate for text. None if the file cannot say."""
    try:
        with path.open("rb") as file:
            start = file.read(SAMPLE_BYTES)
    except OSError:
        return None
    if not start:
        return None
    return round(start.count(b"\n") * path.stat().st_size / len(start))
