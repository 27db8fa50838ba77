"""A home's database that was cut or corrupted: how to know, and what to tell its user."""

import shlex
import sqlite3
from contextlib import closing
from datetime import datetime
from itertools import count
from pathlib import Path

from ...specs.errors import RunError

SMALLEST_DATABASE = 512  # bytes in SQLite's smallest page; it takes an empty file for a new database
LOSSES = {
    "mlflow.db": (
        "Lost with it: the list of runs with their metrics and tags, and all registered models, versions and aliases.\n"
        "Not lost: the cache, the studies, and the runs' files in mlflow/artifacts."
    ),
    "optuna.db": (
        "Lost with it: the list of each study's trials.\nNot lost: the cache, and all runs and models in MLflow."
    ),
}
NEXT_STEPS = {
    "mlflow.db": "Then run each spec again, before any `dmreg cache gc`: its runs are recorded from the cache. "
    "Promote your models again.",
    "optuna.db": "Then run each study again: a trial that it repeats comes from the cache.",
}


def is_corruption(error: BaseException | None) -> bool:
    name = getattr(error, "sqlite_errorname", "")
    return name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))


def require_whole(database: Path) -> None:
    """Quick at any size. It notices a cut file or a broken header."""
    _require(database, "SELECT 'ok' FROM sqlite_master LIMIT 1")


def require_sound(database: Path) -> None:
    """Reads every page."""
    _require(database, "PRAGMA integrity_check(1)")


def _require(database: Path, check: str) -> None:
    if (size := database.stat().st_size) < SMALLEST_DATABASE:
        raise RunError(_message(database, f"it has only {size} bytes"))
    try:
        with closing(sqlite3.connect(database, timeout=30)) as connection:
            found = connection.execute(check).fetchone()
    except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
        # SQLite quotes a broken schema in its message, which then may not be text.
        if isinstance(error, sqlite3.DatabaseError) and not is_corruption(error):
            raise
        raise RunError(_message(database, "SQLite cannot read it")) from None
    if found != ("ok",):
        raise RunError(_message(database, "it fails SQLite's integrity check"))


def _message(database: Path, finding: str) -> str:
    names = (database.with_name(f"{database.name}.damaged-{number}") for number in count(1))
    aside = next(path for path in names if not path.exists())
    lines = [
        f"{database} is damaged: {finding}.",
        LOSSES[database.name],
        "To go on, move it aside:",
        f"  {shlex.join(['mv', str(database), str(aside)])}",
    ]
    if backups := list(database.parent.glob(f"{database.stem}-*.db.backup*")):
        newest = max(backups, key=lambda path: path.stat().st_mtime)
        made = datetime.fromtimestamp(newest.stat().st_mtime)
        lines.append(f"A backup holds what was recorded until {made:%Y-%m-%d %H:%M}. To go on from it:")
        lines.append(f"  {shlex.join(['cp', str(newest), str(database)])}")
    else:
        lines.append("dmreg has no backup of it. If you have one, copy it into its place.")
    return "\n".join([*lines, NEXT_STEPS[database.name]])
