"""A fit as an MLflow model that carries the code it runs."""

import shutil
import tempfile
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from importlib.metadata import requires, version
from pathlib import Path

import mlflow.pyfunc
from mlflow import MlflowClient
from mlflow.entities import LoggedModelOutput, Run
from mlflow.models import Model, ModelSignature
from mlflow.types import ParamSchema, ParamSpec
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

LOADER = Path(__file__).with_name("model_loader.py")
PARAM_TYPES = {float: "double", int: "long", bool: "boolean", str: "string"}


@dataclass(frozen=True)
class ModelFiles:
    fit: Path  # the fit stage's folder
    predictor: str  # this and `read_input` are "module:name"
    read_input: str
    params: Mapping[str, type]
    source: bytes  # a zip of dmreg and of the kind's package
    distributions: tuple[str, ...]  # those in `source`


def model_id(run: Run) -> str | None:
    return run.outputs.model_outputs[0].model_id if run.outputs and run.outputs.model_outputs else None


def log_model(client: MlflowClient, run: Run, files: ModelFiles) -> None:
    """Listing the model as the run's output is the commit. It cannot be undone, so a retry keeps such a model."""
    run_id = run.info.run_id
    if model_id(client.get_run(run_id)):
        return
    for unfinished in client.search_logged_models([run.info.experiment_id], f"source_run_id = '{run_id}'"):
        client.delete_logged_model(unfinished.model_id)
    logged = client.create_logged_model(run.info.experiment_id, "model", source_run_id=run_id)
    params = [ParamSpec(name, PARAM_TYPES[kind], None) for name, kind in files.params.items()]
    # MLflow would advise, for every run, an input schema and an example, which here would be a whole box.
    with tempfile.TemporaryDirectory() as temporary, warnings.catch_warnings(record=True):
        folder = Path(temporary)
        (folder / "source.zip").write_bytes(files.source)
        shutil.copytree(files.fit, folder / "fit")
        mlflow.pyfunc.save_model(
            folder / "model",
            mlflow_model=Model(run_id=run_id, model_id=logged.model_id, model_uuid=logged.model_id),
            # A copy, since MLflow records this path in the model.
            python_model=str(shutil.copyfile(LOADER, folder / LOADER.name)),
            artifacts={"fit": str(folder / "fit"), "source": str(folder / "source.zip")},
            model_config={"predictor": files.predictor, "read_input": files.read_input},
            # The predictor checks its columns itself: a schema would refuse harmless types, such as unsigned IDs.
            signature=ModelSignature(params=ParamSchema(params)) if params else False,  # pyright: ignore[reportArgumentType]
            pip_requirements=list(_requirements(files.distributions)),
        )
        client.log_model_artifacts(logged.model_id, str(folder / "model"))
    client.finalize_logged_model(logged.model_id, "READY")
    client.log_outputs(run_id, [LoggedModelOutput(logged.model_id, step=0)])


@cache
def _requirements(carried: Iterable[str]) -> tuple[str, ...]:
    """The installed version of all that the carried packages need. They themselves are never installed by name."""
    needed = [Requirement(line) for distribution in carried for line in requires(distribution) or ()]
    names = {canonicalize_name(need.name) for need in needed if not need.marker or need.marker.evaluate({"extra": ""})}
    # A local version, such as torch's +cpu, is on no index.
    return tuple(
        f"{name}=={Version(version(name)).public}" for name in sorted(names - set(map(canonicalize_name, carried)))
    )
