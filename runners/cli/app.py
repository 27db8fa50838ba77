"""The `dmreg` command."""

import atexit
import gc
import io
import shutil
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from ...specs.errors import InputError, RunError, is_machines_fault
from .. import interrupts
from ..text import printable
from . import answers, cache, data, experiments, history, models, spec_tools, ui

app = typer.Typer(
    help="Dark-matter experiments from a YAML spec. Start with: dmreg init, then dmreg run specs/quickstart.yaml",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    experiments.run,
    experiments.plan,
    spec_tools.validate,
    experiments.study,
    answers.show,
    answers.answers,
    history.runs,
    history.compare,
    history.export,
    answers.bundle,
    history.reproduce,
    models.promote,
    models.models,
    models.predict,
    models.serve,
    ui.ui,
    data.inspect,
    data.score,
    spec_tools.init,
    spec_tools.schema,
):
    app.command()(command)
app.command("import")(answers.import_bundle)
app.add_typer(cache.app, name="cache")


def _print_version(is_wanted: bool) -> None:
    if is_wanted:
        typer.echo(f"dmreg {version('dmreg')}")
        raise typer.Exit


@app.callback()
def _options(
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    interrupts.listen()
    if isinstance(sys.stdout, io.TextIOWrapper):
        # As on stderr, a character that the locale lacks is spelt out.
        sys.stdout.reconfigure(errors="backslashreplace")
    # Importing MLflow or torch makes millions of objects that never die, and the collector would keep visiting them.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        app()
    except Exception as error:
        interrupts.check()
        if not isinstance(error, InputError | RunError | OSError):
            raise
        typer.echo(printable(_out_of_disk(error) if is_machines_fault(error) else str(error)), err=True)
        sys.exit(2 if isinstance(error, InputError) else 1)


def _out_of_disk(error: Exception) -> str:
    """Not every library says that a disk is full."""
    from rich.filesize import decimal

    from ...store.home import default_root

    home = default_root().absolute()
    free = shutil.disk_usage(next(folder for folder in (home, *home.parents) if folder.exists())).free
    return (
        f"A file could not be written or read: {error}\nThe disk of {home} has {decimal(free)} free. If a disk or "
        "quota is full, make space. What was computed is kept, and the same command goes on from here."
    )
