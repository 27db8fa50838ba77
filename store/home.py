"""The folder that holds all of dmreg's state. docs/architecture.md gives its layout."""

import errno
import fcntl
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from ..specs.errors import InputError
from .files import write_atomically

if TYPE_CHECKING:
    from filelock import BaseFileLock

FORMAT = 1
WRITTEN = ("cache", "drafts", "locks", "records", "reports", "mlflow", "mlflow/mlflow.db", "optuna/optuna.db")


def default_root() -> Path:
    return Path(os.environ.get("DMREG_HOME") or ".dmreg").expanduser()


class Home:
    """Opens a home, and creates it if it is not there."""

    def __init__(self, root: str | os.PathLike[str] | None = None) -> None:
        self.root = (default_root() if root is None else Path(root)).resolve()
        self._marker = self.root / "home.json"
        try:
            # The format comes first, so that a newer home is left untouched.
            known = self._marker.exists() and self._read_identity()
            self._require_usable()
            self.id = known or self._create()
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise
            raise self._refusal(error.strerror or str(error)) from None

    @property
    def writer(self) -> str:
        """Names this home to a tracking server. A copy has the same ID, but another inode."""
        return f"{self.id}-{self._marker.stat().st_ino}"

    def lock(self, name: str) -> "BaseFileLock":
        """A lock between processes. The system frees it when its holder dies."""
        from filelock import FileLock

        return FileLock(self.root / "locks" / f"{name}.lock", fallback_to_soft=False)

    @contextmanager
    def using_cache(self, alone: bool = False) -> Iterator[bool]:
        """Commands share the cache. One that needs it `alone` does not wait, and is told whether it got it."""
        with (self.root / "locks" / "cache.lock").open("a+") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB if alone else fcntl.LOCK_SH)
            except BlockingIOError:
                is_held = False
            else:
                is_held = True
            yield is_held

    @property
    def has_open_runs(self) -> bool:
        """Whether a run may be RUNNING, with or without a process."""
        return any(self.root.glob("records/*/running/[!.]*"))

    def is_in_use(self) -> bool:
        """Whether a process is recording a run."""
        from filelock import Timeout

        try:
            for marker in self.root.glob("records/*/running/[!.]*"):
                with self.lock(f"run-{marker.name}").acquire(blocking=False):
                    pass
        except Timeout:
            return True
        return False

    def _refusal(self, reason: str) -> InputError:
        return InputError(f"{self.root} cannot be dmreg's home: {reason}. Set DMREG_HOME.")

    def _require_usable(self) -> None:
        self.root.mkdir(parents=True, exist_ok=True)
        for path in (self.root, *(self.root / name for name in WRITTEN)):
            # The mode counts too, since root may write anywhere.
            if path.exists() and not (os.access(path, os.W_OK) and path.stat().st_mode & 0o222):
                raise self._refusal(f"{'it' if path == self.root else path.relative_to(self.root)} is read-only")
        if not any(self.root.iterdir()):
            (self.root / ".gitignore").write_text("*\n")
        (self.root / "locks").mkdir(exist_ok=True)
        with (self.root / "locks" / "probe.lock").open("a+") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH)
            except OSError as error:
                raise self._refusal(f"its file system cannot lock files ({error.strerror})") from None

    def _create(self) -> str:
        with self.lock("home"):
            if not self._marker.exists():
                write_atomically(self._marker, json.dumps({"format": FORMAT, "id": uuid.uuid4().hex}).encode())
        return self._read_identity()

    def _read_identity(self) -> str:
        try:
            marker = json.loads(self._marker.read_bytes())
            if marker["format"] > FORMAT:
                raise InputError(
                    f"{self.root} has format {marker['format']}, and this dmreg reads up to {FORMAT}. Upgrade dmreg."
                )
            return marker["id"]
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{self._marker} is damaged. Delete that one file, and dmreg writes a new one.") from None
