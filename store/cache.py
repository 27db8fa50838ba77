"""The content-addressed cache: one folder for each key, which appears whole or not at all."""

import json
import shutil
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .files import digest, sha256, sync
from .home import Home

MANIFEST = "entry.json"
UNREADABLE = (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError, AttributeError)


@dataclass(frozen=True)
class Entry:
    folder: Path
    about: dict[str, Any]  # how it was made


class Cache:
    def __init__(self, home: Home) -> None:
        self.home, self.cache_folder = home, home.cache_folder
        self._verified: dict[str, Entry] = {}

    def __getstate__(self) -> dict[str, Any]:
        """A worker verifies for itself."""
        return vars(self) | {"_verified": {}}

    def folder(self, key: str) -> Path:
        return self.cache_folder.root / "cache" / key

    def has(self, key: str) -> bool:
        """Whether the entry's files are there at their sizes. Unlike `get`, it reads none of them."""
        return self._read(key, checksums=False) is not None

    def about(self, key: str) -> dict[str, Any]:
        """How the entry says that it was made, unchecked. Empty if it says nothing."""
        try:
            return dict(json.loads((self.folder(key) / MANIFEST).read_bytes())["about"])
        except UNREADABLE:
            return {}

    def get(self, key: str) -> Entry | None:
        """The entry, or None if it is missing or damaged. Checksums are verified on first use."""
        if key in self._verified and not self.has(key):
            self._verified.pop(key, None)
        if key not in self._verified and (entry := self._read(key, checksums=True)):
            self._verified[key] = entry
        return self._verified.get(key)

    def get_or_create(self, key: str, produce: Callable[[Path], dict[str, Any]]) -> Entry:
        """Has `produce` fill a folder and say how it did so, unless another process gets there first."""
        with self.cache_folder.lock(key):
            if entry := self.get(key):
                return entry
            draft, folder = self.cache_folder.subfolder("drafts") / key, self.folder(key)
            # Whatever is there is damaged, or was left by a killed process.
            for leftover in (draft, folder):
                if leftover.is_file():
                    leftover.unlink()
                shutil.rmtree(leftover, ignore_errors=True)
            # Another user's leftover may not be ours to remove.
            draft = self.cache_folder.subfolder("drafts", uuid.uuid4().hex if draft.exists() else key)
            try:
                about = produce(draft)
                _seal(draft, key, about)
                for path in draft.rglob("*"):
                    self.cache_folder.share(path)
                draft.rename(self.cache_folder.subfolder("cache") / key)
                sync(folder.parent)
            finally:
                shutil.rmtree(draft, ignore_errors=True)
        self._verified[key] = Entry(folder, about)
        return self._verified[key]

    def _read(self, key: str, checksums: bool) -> Entry | None:
        folder = self.folder(key)
        try:
            manifest = json.loads((folder / MANIFEST).read_bytes())
            intact = manifest.pop("checksum") == digest(manifest) and manifest["key"] == key
            # Readers list an entry's folder, so a stray file is damage too.
            intact = intact and set(_names(folder)) == set(manifest["files"])
            intact = intact and all(
                (folder / name).stat().st_size == file["bytes"]
                and (not checksums or sha256(folder / name) == file["sha256"])
                for name, file in manifest["files"].items()
            )
        except UNREADABLE:
            return None
        return Entry(folder, manifest["about"]) if intact else None


def entry_files(folder: Path) -> dict[str, Path]:
    return {name: folder / name for name in _names(folder)}


def _names(folder: Path) -> list[str]:
    """An entry's files. File browsers leave hidden ones behind, which do not count."""
    names = (path.relative_to(folder).as_posix() for path in folder.rglob("[!.]*") if path.is_file())
    return sorted(name for name in names if name != MANIFEST)


def _require_whole(array: Path) -> None:
    """On a full disk, numpy.save can drop the end of a file and say nothing."""
    import numpy as np

    try:
        np.load(array, mmap_mode="r")
    except (ValueError, EOFError) as error:
        if "Python objects" in str(error):
            raise
        raise OSError(f"{array} was cut short") from None


def _seal(folder: Path, key: str, about: dict[str, Any]) -> None:
    for array in folder.rglob("*.npy"):
        _require_whole(array)
    files = {
        name: {"bytes": (folder / name).stat().st_size, "sha256": sha256(folder / name)} for name in _names(folder)
    }
    manifest = {"key": key, "files": files, "about": about}
    (folder / MANIFEST).write_text(json.dumps(manifest | {"checksum": digest(manifest)}, indent=1))
    for path in [*folder.rglob("*"), folder]:
        sync(path)
