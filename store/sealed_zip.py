"""A zip file whose last bytes are the checksum of all before them, so that any change to it is noticed."""

import hashlib
import shutil
import zipfile
from pathlib import Path, PurePosixPath

from ..specs.errors import InputError

SEAL_BYTES = 64  # the zip's comment: a SHA-256 in hexadecimal
BLOCK_BYTES = 2**20


def write_sealed(folder: Path, path: Path) -> None:
    """Equal folders give equal files."""
    with zipfile.ZipFile(path, "w") as zipped:
        for file in sorted(file for file in folder.rglob("*") if file.is_file()):
            member = zipfile.ZipInfo(file.relative_to(folder).as_posix())
            member.compress_type = zipfile.ZIP_DEFLATED
            with file.open("rb") as source, zipped.open(member, "w", force_zip64=True) as target:
                shutil.copyfileobj(source, target)
        zipped.comment = bytes(SEAL_BYTES)
    seal = _checksum(path)
    with path.open("r+b") as file:
        file.seek(-SEAL_BYTES, 2)
        file.write(seal)


def extract_sealed(path: Path, folder: Path) -> None:
    """Nothing is written unless the whole file is sound, and nothing ever outside `folder`."""
    try:
        with path.open("rb") as file:
            file.seek(max(path.stat().st_size - SEAL_BYTES, 0))
            seal = file.read()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    if seal != _checksum(path):
        raise InputError(f"{path} is cut or altered, or dmreg did not write it: its checksum does not match.")
    try:
        with zipfile.ZipFile(path) as zipped:
            _require_harmless(zipped.infolist(), path, folder)
            zipped.extractall(folder)
    except (zipfile.BadZipFile, NotImplementedError, NotADirectoryError, IsADirectoryError, FileExistsError) as error:
        raise InputError(f"{path} cannot be unpacked: {error}.") from None


def _require_harmless(members: list[zipfile.ZipInfo], path: Path, folder: Path) -> None:
    for member in members:
        name = PurePosixPath(member.filename)
        if name.is_absolute() or ".." in name.parts or "\\" in member.filename:
            raise InputError(f"{path} holds {member.filename}, which would lie outside its folder.")
    if sum(member.file_size for member in members) > shutil.disk_usage(folder).free:
        raise InputError(f"{path} holds more than the disk of {folder} has room for.")


def _checksum(path: Path) -> bytes:
    """Of all but the seal."""
    checksum = hashlib.sha256()
    left = path.stat().st_size - SEAL_BYTES
    with path.open("rb") as file:
        while left > 0 and (block := file.read(min(left, BLOCK_BYTES))):
            checksum.update(block)
            left -= len(block)
    return checksum.hexdigest().encode()
