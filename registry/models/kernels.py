"""What Numba compiled of a model's source, kept for the next process.

Numba trusts its cache blindly, and two processes that write to one can mix up a function's signatures. So it works in
the process's own copy of the source. What is shared is one checksummed archive, which is only ever replaced whole.
"""

import hashlib
import io
import sys
import threading
import zipfile
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from ...store.files import write_atomically

CHECKSUM_BYTES = 32

_lock = threading.Lock()
_known: dict[Path, set[Path]] = {}  # for each copy of a source in this process: its files as last restored or kept


class Kernels:
    """Puts what `folder` keeps beside the unpacked `source`, where Numba looks when a function is first called."""

    def __init__(self, source: Path, folder: Path) -> None:
        self._source = source
        self._archive = folder / f"kernels-{sys.implementation.cache_tag}-numba-{version('numba')}.zip"
        with _lock:
            # Models with the same source share one copy, and Numba may be at work in it.
            if source not in _known:
                _known[source] = set() if self._files() else self._restore()

    def keep(self) -> None:
        """Saves them if there are new ones. If that fails, the next process only has to compile again."""
        with _lock, suppress(OSError):
            files = self._files()
            if files <= _known[self._source]:
                return
            _known[self._source] = files
            content = io.BytesIO()
            with zipfile.ZipFile(content, "w") as zipped:
                for path in sorted(files):
                    zipped.writestr(path.relative_to(self._source).as_posix(), path.read_bytes())
            write_atomically(self._archive, _checksum(content.getvalue()) + content.getvalue())

    def _restore(self) -> set[Path]:
        with suppress(OSError):
            kept = self._archive.read_bytes()
            content = kept[CHECKSUM_BYTES:]
            if kept[:CHECKSUM_BYTES] == _checksum(content):
                with zipfile.ZipFile(io.BytesIO(content)) as zipped:
                    for name in zipped.namelist():
                        write_atomically(self._source / name, zipped.read(name))
        return self._files()

    def _files(self) -> set[Path]:
        """An index for each function, and a file of code for each of its signatures."""
        return set(self._source.rglob("*.nb[ic]"))


def _checksum(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()
