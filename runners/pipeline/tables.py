"""The named tables in a cache entry."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd


def table_files(folder: Path) -> dict[str, Path]:
    return {path.stem: path for path in sorted(folder.glob("tables/[!.]*.parquet"))}


def save_tables(folder: Path, tables: Mapping[str, "pd.DataFrame"]) -> None:
    (folder / "tables").mkdir()
    for name, table in tables.items():
        table.to_parquet(folder / "tables" / f"{name}.parquet", index=False)


def load_tables(folder: Path) -> dict[str, "pd.DataFrame"]:
    import pandas as pd

    return {name: pd.read_parquet(path) for name, path in table_files(folder).items()}
