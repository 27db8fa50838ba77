"""SQLite stores in a home: created safely, backed up before an upgrade, and mended after a move."""

import shutil
import sqlite3
from collections.abc import Callable
from contextlib import closing
from itertools import chain, count
from pathlib import Path

import mlflow
import sqlalchemy
import sqlalchemy.event

from ...specs.errors import InputError
from ...store.files import sync, write_atomically
from ...store.home import Home
from .. import compat
from .damage import require_sound, require_whole


def artifact_root(home: Home) -> str:
    return (home.root / "mlflow" / "artifacts").as_uri()


def database_path(home: Home) -> Path:
    return home.root / "mlflow" / "mlflow.db"


def open_local_store(home: Home) -> str:
    """The store's tracking URI."""
    database, artifacts = database_path(home), artifact_root(home)
    with home.lock("mlflow"):
        uri = open_database(database, mlflow.__version__, lambda uri: compat.create_database(uri, artifacts))
        _follow_move(home, database, artifacts)
    compat.forget_store(uri)
    return uri


def open_database(database: Path, version: str, create: Callable[[str], sqlalchemy.Engine]) -> str:
    """The URI of a library's database, which `create` makes if it is not there. Call it under a lock."""
    stamp = database.with_name(f"{database.stem}-version")
    last_version = stamp.read_text(encoding="utf-8") if stamp.exists() else None
    is_new = not database.exists()
    if is_new:
        _create(database, create)
    require_whole(database)
    if not is_new and last_version not in (None, version):
        require_sound(database)  # a damaged copy would pass for the newest backup
        # Versions may take turns, and only the first backup is from before a migration.
        first_name = f"{database.stem}-{last_version}.db.backup"
        names = chain([first_name], (f"{first_name}.{number}" for number in count(1)))
        _back_up(database, next(path for name in names if not (path := database.with_name(name)).exists()))
    if last_version != version:
        write_atomically(stamp, version.encode())
    return _uri(database)


def _uri(database: Path) -> str:
    return sqlalchemy.URL.create("sqlite", database=str(database)).render_as_string()


def _create(database: Path, create: Callable[[str], sqlalchemy.Engine]) -> None:
    """Builds it aside: a store whose creation was interrupted never opens."""
    folder = database.with_name("draft")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    draft = folder / database.name

    def without_syncing(connection: sqlite3.Connection, _record: object) -> None:
        if isinstance(connection, sqlite3.Connection):
            opened = connection.execute("PRAGMA database_list").fetchone()[2]
            if opened == str(draft):
                connection.executescript("PRAGMA synchronous=off; PRAGMA journal_mode=memory;")

    sqlalchemy.event.listen(sqlalchemy.Engine, "connect", without_syncing)
    try:
        create(_uri(draft)).dispose()
    finally:
        sqlalchemy.event.remove(sqlalchemy.Engine, "connect", without_syncing)
    sync(draft)
    draft.replace(database)
    folder.rmdir()


def _back_up(database: Path, backup: Path) -> None:
    """Another version may migrate the store in place, after which the earlier one refuses it."""
    draft = backup.with_suffix(".draft")
    draft.unlink(missing_ok=True)
    with closing(sqlite3.connect(database)) as source, closing(sqlite3.connect(draft)) as target:
        source.backup(target)
    draft.replace(backup)


def _follow_move(home: Home, database: Path, artifacts: str) -> None:
    with closing(sqlite3.connect(database, timeout=30)) as connection, connection:
        (location,) = connection.execute("SELECT artifact_location FROM experiments WHERE experiment_id = 0").fetchone()
        old, new = location.removesuffix("0"), f"{artifacts}/"
        if old != new:
            if home.is_in_use():
                raise InputError(f"A job is using this home under another path, {old}. Use that path, or wait.")
            for table, column in compat.PATH_COLUMNS:
                connection.execute(
                    f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                    f"WHERE substr({column}, 1, length(:old)) = :old",
                    {"old": old, "new": new},
                )
