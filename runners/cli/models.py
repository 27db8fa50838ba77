"""Commands on registered models: promote, models, predict and serve."""

import json
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ...specs.errors import InputError, RunError
from ..reporting.terminal import print_json, print_table
from ..text import printable
from .options import Json, Overwrite, PlugIns

if TYPE_CHECKING:
    from ...registry.models.versions import VersionRecord

ModelName = Annotated[str, typer.Argument(metavar="NAME@ALIAS", help="Or NAME/VERSION, or runs:/RUN for a run's own.")]


def promote(
    name: Annotated[str, typer.Option(help="The registered model's name.", show_default=False)],
    run: Annotated[str | None, typer.Argument(metavar="RUN", help="Its ID, the start of that, or its name.")] = None,
    alias: str = "champion",
    force: Annotated[
        bool, typer.Option("--force", help="Go past gates that fail or cannot be checked, and record that.")
    ] = False,
    rollback: Annotated[bool, typer.Option("--rollback", help="Move the alias back instead.")] = False,
    _plug_ins: PlugIns = None,
    as_json: Json = False,
) -> None:
    """Register a run's model under an alias. The model must first pass the gates."""
    from ..workflows import promote as workflow

    if rollback == (run is not None):
        raise InputError("Give either a run or --rollback.")
    result = workflow.roll_back(name, alias) if run is None else workflow.promote(run, name, alias, force=force)
    if as_json:
        print_json(result.as_json())
    else:
        for gate in result.gates:
            typer.echo(f"{'pass' if gate.passed else 'FAIL'}  {gate.name:11} {printable(gate.finding)}")
        if result.version is not None:
            how = ", by force" if result.forced else ""
            typer.echo(f"{name}@{alias} is version {result.version} (run {result.run_id[:8]}){how}.")
    if result.version is None:
        failed = ", ".join(dict.fromkeys(gate.name for gate in result.gates if not gate.passed))
        raise RunError(f"Nothing was moved. These gates did not pass: {failed}.")


def models(
    name: Annotated[str | None, typer.Argument(metavar="[NAME@ALIAS]", help="Print this model's card instead.")] = None,
    as_json: Json = False,
) -> None:
    """List registered models, or show one's card."""
    from ...registry.models import versions
    from ...registry.tracking.store import TrackingStore
    from ...store.home import Home

    store = TrackingStore(Home())
    with store.explained():
        if name is not None:
            card = versions.resolve(store, name).description
            print_json({"card": card}) if as_json else typer.echo(printable(card or ""))
            return
        listed = versions.list_models(store)
    if as_json:
        print_json({"models": list(map(asdict, listed)), "tracking_uri": store.public_uri})
        return
    if listed:
        print_table(["name", "version", "aliases", "kind", "run", "test metrics"], [map(_version_row, listed)])
    else:
        typer.echo("No run has been promoted.")
    typer.echo(f"\nMLFLOW_TRACKING_URI={store.public_uri}")


def _version_row(version: "VersionRecord") -> list[str]:
    summary = f"{version.summary} (forced)" if version.forced else version.summary
    run = (version.run_id or "")[:8]
    return [version.name, str(version.version), " ".join(version.aliases), version.kind or "", run, summary]


def predict(
    model: ModelName,
    file: Annotated[Path, typer.Argument(metavar="INPUT", help="A snapshot, a table of tau and q, or a catalogue.")],
    out: Annotated[Path, typer.Option(help="The folder to write the tables into.", show_default=False)],
    param: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="Such as halos=2. May be repeated.")
    ] = None,
    allow_extrapolation: Annotated[
        bool, typer.Option("--allow-extrapolation", help="Accept input unlike what the model was trained for.")
    ] = False,
    force: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Apply a registered model to a file."""
    from ...registry import load_model

    loaded = load_model(model)
    params = dict(_param(text, loaded.params) for text in param or ())
    if allow_extrapolation and "allow_extrapolation" in loaded.params:
        params["allow_extrapolation"] = True
    paths = loaded.write_tables(file, out, params, force=force)
    print_json({"tables": paths}) if as_json else typer.echo("\n".join(map(str, paths.values())))


def _param(text: str, types: dict[str, type]) -> tuple[str, Any]:
    name, _, written = text.partition("=")
    wanted, value = types.get(name, str), written
    if wanted is not str:
        with suppress(ValueError):
            value = json.loads(written.lower())
    if type(value) is not wanted and (wanted, type(value)) != (float, int):
        raise InputError(f"--param {name} must be a {wanted.__name__}, not {written!r}.")
    return name, wanted(value)


def serve(model: ModelName, port: Annotated[int, typer.Option(min=1, max=65535)] = 5001) -> None:
    """Serve a registered model over HTTP. It listens on loopback, with MLflow's scoring protocol."""
    from ...registry import load_model
    from ...registry.models import serving

    with suppress(KeyboardInterrupt):
        serving.serve(load_model(model), port, typer.echo)
