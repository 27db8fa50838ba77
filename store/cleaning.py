"""What the cache holds, and removing it."""

import json
import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .cache import MANIFEST


@dataclass(frozen=True)
class Stored:
    folder: Path
    bytes: int
    made: float  # seconds since 1970
    name: str = "(damaged)"
    function: str = ""
    inputs: list[str] = field(default_factory=list)  # keys of stages, and hashes of files

    @property
    def key(self) -> str:
        return self.folder.name


def size_of(folder: Path) -> int:
    total = 0
    for path in folder.rglob("*"):
        with suppress(FileNotFoundError):  # a running job may be moving it
            if path.is_file():
                total += path.stat().st_size
    return total


def stored(parent: Path) -> list[Stored]:
    found = []
    # Only what is named like a key is dmreg's: the home may be a folder that was in use before.
    for folder in parent.glob("[0-9a-f]" * 32):
        about: tuple[Any, ...] = ()
        with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
            written = json.loads((folder / MANIFEST).read_bytes())["about"]
            about = written["name"], written["function"], list(written["inputs"].values())
        with suppress(FileNotFoundError):
            found.append(Stored(folder, size_of(folder), folder.stat().st_mtime, *about))
    return found


def remove(entries: Iterable[Stored]) -> None:
    for entry in entries:
        if entry.folder.is_file():
            entry.folder.unlink()
            continue
        # Without its manifest, what a kill leaves of an entry is never read.
        with suppress(PermissionError):  # another user's draft
            (entry.folder / MANIFEST).unlink(missing_ok=True)
            shutil.rmtree(entry.folder)
