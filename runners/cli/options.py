"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from ...specs import use_plugin

SpecPath = Annotated[Path, typer.Argument(metavar="SPEC", help="A spec file.", show_default=False)]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="FIELD=VALUE", help="Change a field, as in --set image.size=11. May be repeated."),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object on stdout.")]
Device = Annotated[str, typer.Option(help="auto (a GPU if one works and has room), cpu, cuda or cuda:N.")]
RunName = Annotated[str, typer.Argument(metavar="RUN", help="Its ID, the start of that, or its name.")]
Workers = Annotated[
    int | None, typer.Option(min=1, max=1024, metavar="N", help="Run N stages at a time. By default the plan decides.")
]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on the workers of a Dask scheduler.")]
Cluster = Annotated[Path | None, typer.Option(metavar="FILE", help="Run on Slurm jobs, as this file describes them.")]
Overwrite = Annotated[
    bool, typer.Option("--force", help="Also replace files that dmreg did not write there, but never an input.")
]


def _use_plug_ins(context: typer.Context, files: list[Path] | None) -> list[Path] | None:
    if not context.resilient_parsing:  # as when a shell completes the line
        for file in files or ():
            use_plugin(file)
    return files


# Naming the option is all that a command does: its files are in use before the command starts.
PlugIns = Annotated[
    list[Path] | None,
    typer.Option(
        "--plugin",
        metavar="FILE.py",
        callback=_use_plug_ins,
        help="Use the networks, losses, channels and kinds in this file. May be repeated.",
    ),
]
