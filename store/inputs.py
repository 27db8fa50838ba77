"""The hashes of users' files, remembered so that a large file is read only when it has changed."""

import json
import time
from contextlib import suppress
from pathlib import Path

from ..specs.errors import InputError
from .files import digest, sha256, write_atomically
from .home import Home

# Some file systems keep times this coarsely, so a second write so soon could go unseen.
SETTLED_NS = 2_000_000_000

Seen = tuple[list[int], str]  # a file's stamp and hash


class InputHashes:
    def __init__(self, home: Home) -> None:
        self._folder = home.root / "inputs"
        self._seen: dict[Path, Seen] = {}

    def sha256(self, path: Path) -> str:
        if path not in self._seen:
            try:
                stamp = _stamp(path)
                _remember_use(self._folder, path)
                self._seen[path] = stamp, self._recall(path, stamp) or self._hash(path, stamp)
            except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
                raise InputError(f"{path}: {error.strerror}.") from None
        return self._seen[path][1]

    def seen(self, path: Path) -> Seen:
        self.sha256(path)
        return self._seen[path]

    def _memo(self, path: Path) -> Path:
        return self._folder / f"{digest(str(path))}.json"

    def _recall(self, path: Path, stamp: list[int]) -> str | None:
        with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
            memo = json.loads(self._memo(path).read_bytes())
            return memo["sha256"] if memo["stamp"] == stamp else None
        return None

    def _hash(self, path: Path, stamp: list[int]) -> str:
        settled = time.time_ns() - stamp[2] > SETTLED_NS
        content = sha256(path)
        if settled:
            write_atomically(self._memo(path), json.dumps({"stamp": stamp, "sha256": content}).encode())
        return content


def was_input(home: Home, path: Path) -> bool:
    """Whether a spec in this home has read the file."""
    return _use_mark(home.root / "inputs", path).exists()


def _use_mark(folder: Path, path: Path) -> Path:
    """A file that lies beside the home moves with it, so it is known by its place in the project."""
    project, real = folder.parents[1], path.resolve()
    return folder / f"{digest(str(real.relative_to(project) if real.is_relative_to(project) else real))}.used"


def _remember_use(folder: Path, path: Path) -> None:
    if not (mark := _use_mark(folder, path)).exists():
        folder.mkdir(exist_ok=True)
        mark.touch()


def require_unchanged(path: Path, seen: Seen) -> None:
    stamp, content = seen
    if not path.is_file() or (_stamp(path) != stamp and sha256(path) != content):
        raise InputError(f"{path} changed while dmreg was using it. Run again once it is complete.")


def _stamp(path: Path) -> list[int]:
    status = path.stat()
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]
