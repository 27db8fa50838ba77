"""Writing into a user's folder without replacing what is theirs.

A hidden file in the folder lists what dmreg wrote there, with checksums, so a file that was edited since is the user's.
"""

import json
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..specs.errors import InputError
from .files import sha256, sync, write_atomically

LEDGER = ".dmreg-written.json"


@contextmanager
def drafts_for(folder: Path, is_input: Callable[[Path], bool], force: bool = False) -> Iterator[Path]:
    """An empty folder whose files then move into `folder`: all of them, or none if one may not.

    `force` lets them replace a user's files, but never an input.
    """
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError):
        raise InputError(f"{folder} cannot be a folder, because a file is in its way. Choose another.") from None
    with tempfile.TemporaryDirectory(prefix=".dmreg-draft-", dir=folder) as temporary:
        yield Path(temporary)
        drafts = {draft: sha256(draft) for draft in sorted(Path(temporary).iterdir())}
        present = {draft.name: _checksum(folder / draft.name) for draft in drafts}
        changed = [draft for draft, checksum in drafts.items() if present[draft.name] != checksum]
        ledger = _read_ledger(folder)
        replaced = [folder / draft.name for draft in changed if present[draft.name] is not None]
        _refuse_inputs(replaced, is_input)
        if not force:
            _refuse_foreign([path for path in replaced if present[path.name] not in ledger.get(path.name, ())])
        # The ledger comes first, and also keeps what is about to go, so that a kill leaves no file unaccounted for.
        for draft in changed:
            still_ours = [checksum for checksum in ledger.get(draft.name, ()) if checksum == present[draft.name]]
            ledger[draft.name] = [*still_ours, drafts[draft]]
        write_atomically(folder / LEDGER, json.dumps(ledger, indent=1).encode())
        for draft in changed:
            sync(draft)
            draft.replace(folder / draft.name)


def set_aside_foreign(folder: Path, drafts: Path) -> list[Path]:
    """Renames the user's files that `drafts` would replace, for a command that must go on. Returns their new paths."""
    ledger = _read_ledger(folder)
    kept = []
    for draft in drafts.iterdir():
        path = folder / draft.name
        checksum = _checksum(path)
        if checksum and checksum not in (sha256(draft), *ledger.get(path.name, ())):
            kept.append(path.replace(path.with_stem(f"{path.stem}-kept-{checksum[:8]}")))
    return kept


def remove_outdated(folder: Path, drafts: Path) -> None:
    """Removes the files that dmreg wrote there and that `drafts` lacks, unless the user has edited them."""
    ledger = _read_ledger(folder)
    for path in folder.iterdir():
        if path.is_file() and not (drafts / path.name).exists() and sha256(path) in ledger.get(path.name, ()):
            path.unlink()


def _checksum(path: Path) -> str | None:
    """None where there is nothing, and empty for a link that leads nowhere."""
    if path.is_dir():
        raise InputError(f"{path} is a folder, and dmreg would write a file of that name. Choose another folder.")
    if path.exists():
        return sha256(path)
    return "" if path.is_symlink() else None


def _read_ledger(folder: Path) -> dict[str, list[str]]:
    """A lost or damaged one makes every file the user's."""
    with suppress(FileNotFoundError, ValueError, TypeError):
        return dict(json.loads((folder / LEDGER).read_bytes()))
    return {}


def _refuse_inputs(replaced: list[Path], is_input: Callable[[Path], bool]) -> None:
    for path in replaced:
        if path.exists() and is_input(path):
            raise InputError(f"The output would replace an input, {path}. Nothing was written. Choose another folder.")


def _refuse_foreign(foreign: list[Path]) -> None:
    if foreign:
        raise InputError(
            f"The output would replace {', '.join(map(str, foreign))}, which dmreg did not write there, or which "
            "changed since. Nothing was written. Choose another folder, or pass --force."
        )
