"""The list of files that a run or a model was logged with, by which a lost or damaged one is noticed."""

import json
import tempfile
import zipfile
from collections.abc import Collection
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import pyarrow.parquet
from mlflow.artifacts import download_artifacts, list_artifacts

from ..specs.errors import RunError
from ..store.files import sha256

INVENTORY = "files.json"
# MLflow lets users rewrite a logged model's environment.
EDITABLE = ("requirements.txt", "conda.yaml", "python_env.yaml")
PARSERS = {".parquet": pyarrow.parquet.read_table, ".json": lambda path: json.loads(path.read_bytes())}
MAX_NAMED = 4


class LostFiles(RunError):
    def __init__(self, owner: str, names: Collection[str]) -> None:
        listed = ", ".join(sorted(names)[:MAX_NAMED])
        if len(names) > MAX_NAMED:
            listed += f" and {len(names) - MAX_NAMED} more"
        super().__init__(
            f"Files of {owner} are missing or damaged in MLflow: {listed}. Its metrics and parameters are kept. "
            "If the code and inputs are unchanged, `dmreg run` of its spec restores the files, from the cache or by "
            "computing them again. Otherwise it records a new run, and only a backup can restore this one."
        )


def write_inventory(folder: Path) -> None:
    files = (path for path in sorted(folder.rglob("*")) if path.is_file() and path.name not in EDITABLE)
    listed = {
        path.relative_to(folder).as_posix(): {"bytes": path.stat().st_size, "sha256": sha256(path)}
        for path in files
        if "__pycache__" not in path.parts
    }
    (folder / INVENTORY).write_text(json.dumps(listed, indent=1), encoding="utf-8")


def is_whole(tracking_uri: str, location: str) -> bool:
    """Files on this machine are held to their checksums. A server's are held to their sizes, to spare a download."""
    if location.startswith("file:"):
        folder = Path(url2pathname(urlsplit(location).path))
        return (folder / INVENTORY).exists() and not _damaged(folder, ())
    sizes = _sizes(tracking_uri, location)
    if INVENTORY not in sizes:
        return False
    with tempfile.TemporaryDirectory() as folder:
        inventory = Path(download_artifacts(f"{location}/{INVENTORY}", dst_path=folder, tracking_uri=tracking_uri))
        if not _is_readable(inventory):
            return False
        listed = json.loads(inventory.read_bytes())
    for inner in {name.rpartition("/")[0] for name in listed} - {""}:
        sizes |= {f"{inner}/{name}": size for name, size in _sizes(tracking_uri, f"{location}/{inner}").items()}
    return all(sizes.get(name) == file["bytes"] for name, file in listed.items())


def fetch(tracking_uri: str, location: str, folder: Path, owner: str, required: Collection[str]) -> Path:
    """A copy under `folder`. Raises LostFiles unless all is there; `required` serves where there is no list."""
    if not list_artifacts(location, tracking_uri=tracking_uri):
        raise LostFiles(owner, ["all of them"])
    copy = Path(download_artifacts(location, dst_path=str(folder), tracking_uri=tracking_uri))
    require_whole(copy, owner, required)
    return copy


def require_whole(folder: Path, owner: str, required: Collection[str]) -> None:
    if damaged := _damaged(folder, required):
        raise LostFiles(owner, damaged)


def _sizes(tracking_uri: str, location: str) -> dict[str, int | None]:
    """Of the files in one folder."""
    items = list_artifacts(location, tracking_uri=tracking_uri)
    return {item.path.rpartition("/")[2]: item.file_size for item in items if not item.is_dir}


def _damaged(folder: Path, required: Collection[str]) -> list[str]:
    if (folder / INVENTORY).exists():
        if not _is_readable(folder / INVENTORY):
            return [INVENTORY]
        listed = json.loads((folder / INVENTORY).read_bytes())
        return [name for name, file in listed.items() if not _has_checksum(folder, name, file["sha256"])]
    # What dmreg 0.1 logged has no checksums.
    names = {*required, *(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())}
    return [name for name in names if not _is_readable(folder / name)]


def _has_checksum(folder: Path, name: str, expected: str) -> bool:
    """A list from a bundle may name anything."""
    path = folder / name
    is_inside = not Path(name).is_absolute() and ".." not in Path(name).parts
    return is_inside and path.is_file() and sha256(path) == expected


def _is_readable(path: Path) -> bool:
    if path.suffix == ".zip":
        return zipfile.is_zipfile(path)
    try:
        PARSERS.get(path.suffix, Path.stat)(path)
    except (OSError, ValueError):
        return False
    return True
