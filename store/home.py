"""The folder that holds all of dmreg's state. docs/architecture.md gives its layout."""

import errno
import fcntl
import json
import os
import uuid
from pathlib import Path
from typing import TYPE_CHECKING

from ..specs.errors import InputError
from .cache_folder import CacheFolder
from .files import write_atomically

if TYPE_CHECKING:
    from filelock import BaseFileLock

FORMAT = 1
WRITTEN = ("cache", "drafts", "locks", "records", "reports", "mlflow", "mlflow/mlflow.db", "optuna/optuna.db")


def default_root() -> Path:
    return Path(os.environ.get("DMREG_HOME") or ".dmreg").expanduser()


class Home:
    """Opens a home, and creates it if it is not there."""

    def __init__(self, root: str | os.PathLike[str] | None = None, own_cache: bool = False) -> None:
        self.root = (default_root() if root is None else Path(root)).resolve()
        self._marker = self.root / "home.json"
        self.id = _open(self._marker, "home", "DMREG_HOME")
        shared = None if own_cache else os.environ.get("DMREG_CACHE")
        folder = Path(shared).expanduser().resolve() if shared else self.root
        self.cache_folder = CacheFolder(folder, is_shared=folder != self.root)
        if self.cache_folder.is_shared:
            _open(folder / "cache.json", "cache", "DMREG_CACHE", self.cache_folder)

    @property
    def writer(self) -> str:
        """Names this home to a tracking server. A copy has the same ID, but another inode."""
        return f"{self.id}-{self._marker.stat().st_ino}"

    def lock(self, name: str) -> "BaseFileLock":
        """A lock between processes. The system frees it when its holder dies."""
        return CacheFolder(self.root, is_shared=False).lock(name)

    def open_run_keys(self) -> list[str]:
        """Of the runs that may be RUNNING, with or without a process."""
        return [marker.name for marker in self.root.glob("records/*/running/[!.]*")]

    def is_in_use(self) -> bool:
        """Whether a process is recording a run."""
        from filelock import Timeout

        try:
            for key in self.open_run_keys():
                with self.lock(f"run-{key}").acquire(blocking=False):
                    pass
        except Timeout:
            return True
        return False


def _open(marker: Path, role: str, variable: str, cache_folder: CacheFolder | None = None) -> str:
    """The ID of a home or a shared cache, which is created if it is not there."""
    root, cache_folder = marker.parent, cache_folder or CacheFolder(marker.parent, is_shared=False)

    def refusal(reason: str) -> InputError:
        return InputError(f"{root} cannot be dmreg's {role}: {reason}. Set {variable}.")

    # Arrow and MLflow take every path for UTF-8.
    if bytes(root) != str(root).encode(errors="replace"):
        raise refusal("a path with other than ASCII must be in UTF-8, under a UTF-8 locale")
    try:
        # The format comes first, so that a newer one is left untouched.
        known = marker.exists() and _read_identity(marker)
        root.mkdir(parents=True, exist_ok=True)
        for path in (root, *(root / name for name in WRITTEN)):
            # The mode counts too, since root may write anywhere.
            if path.exists() and not (os.access(path, os.W_OK) and path.stat().st_mode & 0o222):
                raise refusal(f"{'it' if path == root else path.relative_to(root)} is read-only")
        if not any(root.iterdir()):
            (root / ".gitignore").write_text("*\n")
        with (probe := cache_folder.subfolder("locks") / "probe.lock").open("a+") as file:
            cache_folder.share(probe)
            try:
                fcntl.flock(file, fcntl.LOCK_SH)
            except OSError as error:
                raise refusal(f"its file system cannot lock files ({error.strerror})") from None
        if not known:
            with cache_folder.lock("home"):
                if not marker.exists():
                    write_atomically(marker, json.dumps({"format": FORMAT, "id": uuid.uuid4().hex}).encode())
                    cache_folder.share(marker)
        return known or _read_identity(marker)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise refusal(error.strerror or str(error)) from None


def _read_identity(marker: Path) -> str:
    try:
        written = json.loads(marker.read_bytes())
        if written["format"] > FORMAT:
            raise InputError(
                f"{marker.parent} has format {written['format']}, and this dmreg reads up to {FORMAT}. Upgrade dmreg."
            )
        return written["id"]
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{marker} is damaged. Delete that one file, and dmreg writes a new one.") from None
