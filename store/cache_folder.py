"""Where the cache lies: in the home, or in the folder that DMREG_CACHE names, which a group may share."""

import fcntl
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .files import write_atomically

if TYPE_CHECKING:
    from filelock import BaseFileLock


class CacheFolder:
    def __init__(self, root: Path, is_shared: bool) -> None:
        self.root, self.is_shared = root, is_shared

    def subfolder(self, *names: str) -> Path:
        """Made if it is not there."""
        folder = self.root
        for name in names:
            with suppress(FileExistsError):
                (folder := folder / name).mkdir()
                self.share(folder)
        return folder

    def share(self, path: Path) -> None:
        """Whoever may use the shared folder may use this, whatever its maker's umask."""
        if self.is_shared:
            status = self.root.stat()
            with suppress(PermissionError):
                os.chown(path, -1, status.st_gid)
            with suppress(PermissionError):
                path.chmod(status.st_mode & (0o2777 if path.is_dir() else 0o666))

    def lock(self, key: str) -> "BaseFileLock":
        from filelock import FileLock

        mode: dict[str, Any] = {"mode": self.root.stat().st_mode & 0o666} if self.is_shared else {}
        return FileLock(self.subfolder("locks") / f"{key}.lock", fallback_to_soft=False, **mode)

    @contextmanager
    def in_use(self, alone: bool = False) -> Iterator[bool]:
        """Commands share the cache. One that needs it `alone` does not wait, and is told whether it got it."""
        path = self.subfolder("locks") / "cache.lock"
        with path.open("a+") as file:
            self.share(path)
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB if alone else fcntl.LOCK_SH)
            except BlockingIOError:
                is_held = False
            else:
                is_held = True
            yield is_held

    def claim(self, owner: str, name: str, keys: Iterable[str]) -> None:
        """Keeps entries from other homes' `gc`."""
        if self.is_shared:
            write_atomically(path := self.subfolder("claims", owner) / name, " ".join(keys).encode())
            self.share(path)

    def claimed_by_others(self, owner: str) -> set[str]:
        claims = (path for path in self.root.glob("claims/*/[!.]*") if path.parent.name != owner)
        return {key for path in claims for key in path.read_text().split()}

    def release(self, owner: str, kept: set[str]) -> None:
        """Drops the claims that reach beyond `kept`."""
        for path in self.root.glob(f"claims/{owner}/[!.]*"):
            if not kept.issuperset(path.read_text().split()):
                path.unlink()
