"""The `dmreg` command."""

import atexit
import gc
import signal
import sys

import typer

from ...specs.errors import InputError, RunError
from . import cache, data, experiments, history, models, spec_tools

app = typer.Typer(
    help="Dark-matter experiments from a YAML spec. Start with: dmreg init, then dmreg run specs/quickstart.yaml",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    experiments.run,
    experiments.plan,
    spec_tools.validate,
    experiments.study,
    history.runs,
    history.compare,
    history.export,
    history.reproduce,
    models.promote,
    models.models,
    models.predict,
    models.serve,
    experiments.ui,
    data.inspect,
    data.score,
    spec_tools.init,
    spec_tools.schema,
):
    app.command()(command)
app.add_typer(cache.app, name="cache")


def main() -> None:
    # A scheduler's SIGTERM closes the running record as Ctrl-C does.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    # Importing MLflow or torch makes millions of objects that never die, and the collector would keep visiting them.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        app()
    except (InputError, RunError, OSError) as error:
        typer.echo(str(error), err=True)
        sys.exit(2 if isinstance(error, InputError) else 1)
