"""A fit as an MLflow model that carries the code it runs."""

import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from importlib.metadata import requires, version
from pathlib import Path

import mlflow.pyfunc
from mlflow import MlflowClient
from mlflow.entities import LoggedModelOutput, Run
from mlflow.exceptions import MlflowException
from mlflow.models import Model, ModelSignature
from mlflow.types import ParamSchema, ParamSpec
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from ...store.process_state import without_own_warnings
from ..inventory import fetch, write_inventory

LOADER = Path(__file__).with_name("model_loader.py")
RUN_FOLDER = "model"
MAX_NAME_LENGTH = 250
PARAM_TYPES = {float: "double", int: "long", bool: "boolean", str: "string"}


@dataclass(frozen=True)
class ModelFiles:
    fit: Path  # the fit stage's folder
    predictor: str  # this and `read_input` are "module:name"
    read_input: str
    params: Mapping[str, type]
    source: bytes  # a zip of dmreg and of the kind's package
    distributions: tuple[str, ...]  # those in `source`
    libraries: tuple[str, ...]  # the further distributions that plug-in files import


def model_id(run: Run) -> str | None:
    """A model that replaces a deleted one has a later step."""
    outputs = _model_outputs(run)
    return max(outputs, key=lambda output: output.step).model_id if outputs else None


def _model_outputs(run: Run) -> list[LoggedModelOutput]:
    return run.outputs.model_outputs if run.outputs else []


def model_location(client: MlflowClient, logged_id: str | None) -> str | None:
    """None if there is no such model, or if it was deleted."""
    try:
        return logged_id and client.get_logged_model(logged_id).artifact_location
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        return None


def fetch_model(tracking_uri: str, location: str, folder: Path, owner: str) -> Path:
    """A whole copy under `folder`."""
    return fetch(tracking_uri, location, folder, owner, ["MLmodel", LOADER.name, "artifacts/source.zip"])


def fit_folder(model: Path) -> Path:
    return model / "artifacts" / "fit"


def log_model(client: MlflowClient, run_id: str, files: ModelFiles) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        _log(client, run_id, lambda logged_id: _save(run_id, logged_id, files, Path(temporary)))


def log_model_folder(client: MlflowClient, run_id: str, folder: Path) -> None:
    """A model that was saved in another store."""
    _log(client, run_id, lambda logged_id: folder)


def copy_without_model(run_files: Path, copy: Path) -> None:
    shutil.copytree(run_files, copy)
    if (copy / RUN_FOLDER / "MLmodel").exists():
        shutil.rmtree(copy / RUN_FOLDER)


def model_name(run_name: str) -> str:
    """Its run's name. The UI lists an experiment's models in a narrow column, so the experiment's name is left out.

    MLflow refuses some characters, among them the decimal point, which becomes a raised one.
    """
    experiment, _, place = run_name.partition("/")
    name = run_name if place.isdecimal() else place or experiment
    name = re.sub(r"/(\d+)$", r" #\1", name)  # the repeat
    name = re.sub("[/:%\"']+", " ", name).replace(".", "·").strip()
    return name[:MAX_NAME_LENGTH] or RUN_FOLDER


def _log(client: MlflowClient, run_id: str, save: Callable[[str], Path]) -> None:
    """Listing the model as the run's output is the commit. It cannot be undone, so a retry refills such a model."""
    run = client.get_run(run_id)
    experiment_id = run.info.experiment_id

    def upload(logged_id: str) -> None:
        folder = str(save(logged_id))
        client.log_model_artifacts(logged_id, folder)
        # MLflow finds runs:/ID/model among the run's files, or else as a logged model whose name is "model".
        if client.get_logged_model(logged_id).name != RUN_FOLDER:
            client.log_artifacts(run_id, folder, RUN_FOLDER)

    if (logged_id := model_id(run)) and model_location(client, logged_id):
        upload(logged_id)
        return
    for unfinished in client.search_logged_models([experiment_id], f"source_run_id = '{run_id}'"):
        client.delete_logged_model(unfinished.model_id)
    name = model_name(run.info.run_name or "")
    logged_id = client.create_logged_model(experiment_id, name, source_run_id=run_id).model_id
    upload(logged_id)
    client.finalize_logged_model(logged_id, "READY")
    client.log_outputs(run_id, [LoggedModelOutput(logged_id, step=len(_model_outputs(run)))])


def _save(run_id: str, logged_id: str, files: ModelFiles, folder: Path) -> Path:
    params = [ParamSpec(name, PARAM_TYPES[kind], None) for name, kind in files.params.items()]
    # MLflow would advise, for every run, an input schema and an example, which here would be a whole box.
    with without_own_warnings():
        (folder / "source.zip").write_bytes(files.source)
        shutil.copytree(files.fit, folder / "fit")
        mlflow.pyfunc.save_model(
            folder / "model",
            mlflow_model=Model(run_id=run_id, model_id=logged_id, model_uuid=logged_id),
            # A copy, since MLflow records this path in the model.
            python_model=str(shutil.copyfile(LOADER, folder / LOADER.name)),
            artifacts={"fit": str(folder / "fit"), "source": str(folder / "source.zip")},
            model_config={"predictor": files.predictor, "read_input": files.read_input},
            # The predictor checks its columns itself: a schema would refuse harmless types, such as unsigned IDs.
            signature=ModelSignature(params=ParamSchema(params)) if params else False,  # pyright: ignore[reportArgumentType]
            pip_requirements=list(_requirements(files.distributions, files.libraries)),
        )
    write_inventory(folder / "model")
    return folder / "model"


@cache
def _requirements(carried: Iterable[str], libraries: Iterable[str]) -> tuple[str, ...]:
    """The installed version of all that the carried packages need. They themselves are never installed by name."""
    needed = [Requirement(line) for distribution in carried for line in requires(distribution) or ()]
    names = {canonicalize_name(need.name) for need in needed if not need.marker or need.marker.evaluate({"extra": ""})}
    names |= set(map(canonicalize_name, libraries))
    # A local version, such as torch's +cpu, is on no index.
    return tuple(
        f"{name}=={Version(version(name)).public}" for name in sorted(names - set(map(canonicalize_name, carried)))
    )
