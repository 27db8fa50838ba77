"""What a finished run holds beside its metrics: files, tables and a model."""

import json
import shutil
import tempfile
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import pyarrow.parquet
from mlflow import MlflowClient
from mlflow.entities import Run

from ..inventory import is_whole, write_inventory
from ..models.logging import ModelFiles, log_model, model_location

UI_TABLE_ROWS = 2000  # the UI loads a table whole, so a longer one is kept as Parquet only

_saving = threading.Lock()  # MLflow saves a model from code through a global


@dataclass(frozen=True)
class RunContents:
    texts: Mapping[str, str]  # by file name
    files: Mapping[str, Path]  # by their place among the run's artifacts; tables go in tables/
    model: ModelFiles


def log_contents(client: MlflowClient, run: Run, contents: RunContents) -> None:
    run_id, shown = run.info.run_id, []
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for name, text in contents.texts.items():
            (folder / name).write_text(text, encoding="utf-8")
        for name, path in contents.files.items():
            (folder / name).parent.mkdir(exist_ok=True)
            shutil.copyfile(path, folder / name)
        for path in sorted(folder.glob("tables/*.parquet")):
            if pyarrow.parquet.read_metadata(path).num_rows <= UI_TABLE_ROWS:
                shown.append({"path": f"tables/{path.stem}.json", "type": "table"})
                path.with_suffix(".json").write_text(_ui_table(path))
        write_inventory(folder)
        client.log_artifacts(run_id, temporary)
    client.set_tag(run_id, "mlflow.loggedArtifacts", json.dumps(shown))
    with _saving:
        log_model(client, run, contents.model)


def has_all_files(client: MlflowClient, run: Run) -> bool:
    locations = [run.info.artifact_uri, model_location(client, run)]
    return all(location and is_whole(client.tracking_uri, location) for location in locations)


def _ui_table(path: Path) -> str:
    """Every digit of each number. MLflow's own log_table rounds to ten decimals, which zeroes a small density."""
    table = pyarrow.parquet.read_table(path)
    rows = [list(row.values()) for row in table.to_pylist()]
    # NaN and infinity are not JSON, and become null.
    rows = json.loads(json.dumps(rows, default=str), parse_constant=lambda _: None)
    return json.dumps({"columns": table.column_names, "data": rows})
