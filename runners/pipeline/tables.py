"""The named tables in a cache entry."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd


def table_files(folder: Path) -> dict[str, Path]:
    """They are Parquet, but for one that has a format of its own to keep, which is CSV."""
    return {path.stem: path for path in sorted(folder.glob("tables/[!.]*")) if path.suffix != ".json"}


def save_tables(folder: Path, tables: Mapping[str, "pd.DataFrame"]) -> None:
    (folder / "tables").mkdir()
    for name, table in tables.items():
        table.to_parquet(folder / "tables" / f"{name}.parquet", index=False)


def load_tables(folder: Path) -> dict[str, "pd.DataFrame"]:
    import pandas as pd

    return {name: pd.read_parquet(path) for name, path in table_files(folder).items() if path.suffix == ".parquet"}


def write_csv(table: "pd.DataFrame", path: Path) -> None:
    """A spreadsheet would run text that starts like a formula, so that gets a leading apostrophe."""

    def harmless(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell

    texts = table.select_dtypes(exclude=["number", "bool"]).map(harmless)
    table.assign(**{str(name): texts[name] for name in texts}).rename(columns=harmless).to_csv(path, index=False)
