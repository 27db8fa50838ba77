"""The names of a file that is split into parts: snap.0, snap.1, or snap.0.hdf5, snap.1.hdf5."""

import re
from pathlib import Path

from ....specs.errors import InputError

NUMBERED = re.compile(r"(?P<stem>.+)\.(?P<number>\d+)(?P<suffix>\.hdf5|\.h5|\.bin|)")


def find_part(path: Path) -> Path:
    """A file that is there. `path` may be that, the name that the parts share, or a folder that holds only them."""
    if path.is_file():
        return path
    if path.is_dir():
        sets = {shared_name(file): file for file in _numbered(path)}
        if len(sets) != 1:
            listed = ", ".join(name.name for name in list(sets)[:5]) or "none"
            raise InputError(f"{path} is a directory, and must hold one set of numbered parts, but has {listed}.")
        return sets.popitem()[1]
    found = [file for file in _numbered(path.parent) if path in (shared_name(file), shared_name(file).with_suffix(""))]
    found += [whole for suffix in (".hdf5", ".h5") if (whole := Path(f"{path}{suffix}")).is_file()]
    if not found:
        raise InputError(f"{path} is missing: there is no such file, and no {path.name}.0 of a split one.")
    return found[0]


def shared_name(part: Path) -> Path:
    match = NUMBERED.fullmatch(part.name)
    return part.with_name(match["stem"] + match["suffix"]) if match else part


def present_parts(part: Path) -> list[Path]:
    return [file for file in _numbered(part.parent) if shared_name(file) == shared_name(part)]


def all_parts(part: Path, count: int) -> list[Path]:
    """The `count` parts of which `part` is one, in order."""
    if count <= 1:
        return [part]
    if not (match := NUMBERED.fullmatch(part.name)):
        raise InputError(f"{part} is one of {count} parts, but its name has no part number.")
    paths = []
    for number in range(count):
        paths.append(part.with_name(f"{match['stem']}.{number}{match['suffix']}"))
        if not paths[-1].is_file():
            raise InputError(f"{paths[-1]} is missing: {shared_name(part).name} is split into {count} parts.")
    return paths


def first_bytes(path: Path, count: int = 8) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(count)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None


def _numbered(folder: Path) -> list[Path]:
    matches = (match for file in folder.glob("[!.]*") if (match := NUMBERED.fullmatch(file.name)))
    return [folder / match[0] for match in sorted(matches, key=lambda match: (match["stem"], int(match["number"])))]
