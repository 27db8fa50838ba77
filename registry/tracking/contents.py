"""The files of a finished run. Only this module knows where each lies among the run's artifacts."""

import json
import shutil
import tempfile
import threading
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from mlflow import MlflowClient

from ..inventory import fetch, is_whole, write_inventory
from ..models.logging import ModelFiles, log_model, model_location
from .records import Provenance, RunLabels, RunRecord, show_tables, with_present_names
from .ui_tables import is_short, write_ui_table

SPEC = "spec.yaml"
PROVENANCE = "provenance.json"
METRICS = "metrics.json"

_saving = threading.Lock()  # MLflow saves a model from code through a global


@dataclass(frozen=True)
class RunContents:
    """What is to be logged."""

    spec: str  # as YAML
    provenance: Provenance
    metrics: Mapping[str, float]
    results: Mapping[str, Path]  # the files of the test and scoring stages, by their names in those
    figures: Sequence[Path]
    model: ModelFiles


@dataclass(frozen=True)
class RunFiles:
    """What was logged, once it is downloaded."""

    results: Path  # reads as the folder of the test stage, and as that of the scoring stage
    labels: RunLabels

    @property
    def spec(self) -> Path:
        return self.results / SPEC

    @property
    def provenance(self) -> Provenance:
        return Provenance(**json.loads((self.results / PROVENANCE).read_bytes()))

    @property
    def metrics(self) -> dict[str, float]:
        return with_present_names(json.loads((self.results / METRICS).read_bytes()), self.labels)

    @property
    def example(self) -> Path | None:
        """A small input and its predictions, if the kind logs one."""
        folder = self.results / "example"
        return folder if folder.exists() else None


def log_contents(client: MlflowClient, run_id: str, contents: RunContents) -> None:
    files = dict(contents.results) | {f"figures/{path.name}": path for path in contents.figures}
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        (folder / SPEC).write_text(contents.spec, encoding="utf-8")
        (folder / PROVENANCE).write_text(json.dumps(asdict(contents.provenance), indent=1), encoding="utf-8")
        for name, path in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, folder / name)
        shown = [write_ui_table(path) for path in sorted(folder.glob("tables/*.parquet")) if is_short(path)]
        write_inventory(folder)
        client.log_artifacts(run_id, temporary)
    show_tables(client, run_id, [f"tables/{path.name}" for path in shown])
    with _saving:
        log_model(client, run_id, contents.model)


def has_all_files(client: MlflowClient, run: RunRecord) -> bool:
    locations = [run.files_location, model_location(client, run.model_id)]
    return all(location and is_whole(client.tracking_uri, location) for location in locations)


def download_files(client: MlflowClient, run: RunRecord, folder: Path) -> RunFiles:
    """Raises LostFiles unless they are whole."""
    required = [SPEC, PROVENANCE, METRICS]
    if run.is_tested:
        required += ["rows.parquet", "baseline.parquet", "more.json"]
    required += [path.removesuffix(".json") + ".parquet" for path in run.shown_tables if path.startswith("tables/")]
    return RunFiles(fetch(client.tracking_uri, run.files_location, folder, run.title, required), run.labels)
