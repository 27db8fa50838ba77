"""Commands on recorded answers: show, answers, bundle and import."""

from dataclasses import asdict
from pathlib import Path
from textwrap import shorten
from typing import Annotated

import typer

from ..reporting.terminal import print_json, print_report, print_table
from ..text import printable
from .options import Json, Overwrite

AnswerName = Annotated[
    str, typer.Argument(metavar="NAME", help="An experiment, for its latest answer, or an answer's ID.")
]
SUMMARY_LENGTH = 100


def show(name: AnswerName, as_json: Json = False) -> None:
    """Print a recorded answer again."""
    from ..workflows import show as workflow

    result = workflow.show(name, with_tables=as_json)
    print_report(result.answer, result.answer_id, result.report, stderr=as_json)
    if as_json:
        print_json(result.as_json())


def answers(
    experiment: Annotated[str | None, typer.Argument(help="A spec's name; by default all.")] = None,
    as_json: Json = False,
) -> None:
    """List recorded answers, the latest first."""
    from ..workflows import show as workflow

    found = workflow.answers(experiment)
    if as_json:
        listed = [
            {"answer_id": one.id, "name": one.experiment, "recorded": one.recorded, "summary": one.summary}
            for one in found
        ]
        print_json({"answers": listed})
    elif found:
        rows = [
            [one.id[:8], f"{one.recorded:%Y-%m-%d %H:%M}", one.experiment, shorten(one.summary, SUMMARY_LENGTH)]
            for one in found
        ]
        print_table(["id", "recorded", "name", "conclusion"], [rows])
    else:
        typer.echo("There are no answers. `dmreg run` records one.")


def bundle(
    name: AnswerName,
    out: Annotated[Path, typer.Option(help="The file to write.", show_default=False)],
    force: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Pack an answer into one file. The file also holds the answer's runs and models."""
    from ..workflows import bundle as workflow

    file = workflow.bundle(name, out, force=force)
    if as_json:
        print_json({"file": file})
    else:
        typer.echo(printable(str(file)))


def import_bundle(file: Annotated[Path, typer.Argument(help="From `dmreg bundle`.")], as_json: Json = False) -> None:
    """Add a bundle's contents to this home."""
    from ..workflows import bundle as workflow

    imported = workflow.import_bundle(file)
    if as_json:
        print_json(asdict(imported))
    elif imported.is_new or imported.new_runs:
        what = f"the answer {imported.answer_id[:8]} of {imported.name}"
        typer.echo(printable(f"Imported {what}, with {imported.new_runs} new of its {imported.runs} runs."))
        typer.echo("Its models are code: load them only if you trust whoever sent it.")
    else:
        typer.echo(printable(f"The answer {imported.answer_id[:8]} of {imported.name} is here already."))
