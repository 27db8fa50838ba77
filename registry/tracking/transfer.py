"""A finished run as a folder, to carry it from one store into another."""

import shutil
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import TypeAdapter

from ...store.files import digest
from ..inventory import require_whole
from ..models.logging import copy_without_model, log_model_folder
from .answers import Key
from .datasets import RunData, log_datasets
from .notes import Note, note_tags, set_tags
from .reading import RunReader
from .records import ORIGINAL_TAG, RunLabels, RunRecord, show_tables
from .store import KEY_TAG
from .writing import LiveRun, RunWriter


@dataclass(frozen=True)
class PackedRun:
    id: Key  # where it was first recorded
    key: Key
    name: str
    labels: RunLabels
    params: dict[str, str]
    curves: dict[str, list[tuple[int, float]]]  # each metric's steps and values
    shown_tables: list[str]
    tags: dict[str, str]  # the user's own
    note: str  # likewise
    description: str = ""
    datasets: list[RunData] = field(default_factory=list)


def pack_run(reader: RunReader, run: RunRecord, folder: Path) -> None:
    client = reader.store.client
    curves = {
        name: sorted((point.step, point.value) for point in client.get_metric_history(run.id, name))
        for name in sorted(run.metrics)
    }
    key = client.get_run(run.id).data.tags[KEY_TAG]
    packed = PackedRun(
        id=run.original_id or run.id,
        key=key,
        name=run.name,
        labels=run.labels,
        params=run.params,
        curves=curves,
        shown_tables=run.shown_tables,
        tags=run.tags,
        note=run.note,
        description=run.written.dmregs,
        datasets=run.datasets,
    )
    copy_without_model(reader.files(run).results, folder / "files")
    shutil.copytree(reader.model_folder(run), folder / "model", ignore=shutil.ignore_patterns("__pycache__"))
    (folder / "run.json").write_bytes(TypeAdapter(PackedRun).dump_json(packed, indent=1))


def read_packed(folder: Path) -> PackedRun:
    """Raises unless the folder holds a whole run."""
    packed = TypeAdapter(PackedRun).validate_json((folder / "run.json").read_bytes())
    for name in ("files", "model"):
        require_whole(folder / name, packed.name, ["files.json"])
    return packed


def unpack_run(writer: RunWriter, packed: PackedRun, folder: Path) -> tuple[str, bool]:
    """Its ID in this store, and whether it was new here."""
    metrics = {name: points[-1][1] for name, points in packed.curves.items() if points}
    # This store may have computed the same run, and on another machine got other numbers. Then both are kept.
    for key in (packed.key, digest([packed.key, packed.id])):
        with writer.recording(key, packed.name, packed.params, packed.labels) as record:
            if isinstance(record, LiveRun):
                _fill(record, packed, folder)
                return record.id, True
            if record.metrics == metrics or record.original_id == packed.id:
                break
    return record.id, False


def _fill(live: LiveRun, packed: PackedRun, folder: Path) -> None:
    client = live.store.client
    for name, points in packed.curves.items():
        for step, value in points:
            live.log(step, {name: value})
    live.flush()
    client.log_artifacts(live.id, str(folder / "files"))
    show_tables(client, live.id, packed.shown_tables)
    for key, value in (packed.tags | {ORIGINAL_TAG: packed.id}).items():
        if value:
            client.set_tag(live.id, key, value)
    if not Note.of(live.run.data.tags).is_edited:
        set_tags(client, live.id, note_tags(packed.description, packed.note))
    log_datasets(live.store, live.id, packed.datasets)
    log_model_folder(client, live.id, folder / "model")
    client.set_terminated(live.id, "FINISHED")
