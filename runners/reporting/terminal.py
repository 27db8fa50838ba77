"""Output. Users' text is printed as it is, never as markup."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from ..text import printable

if TYPE_CHECKING:
    from ..analysis.answer import Answer
    from .answer_table import AnswerTable

Facts = dict[str, tuple[Any, str]]  # a value and its unit


def print_json(value: Any) -> None:
    typer.echo(json.dumps(value, indent=1, default=str, allow_nan=False))


def print_table(header: Sequence[str], groups: Iterable[Iterable[Sequence[str]]], stderr: bool = False) -> None:
    """Rows in groups, with a blank line between groups. No cell is ever wrapped or cut."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(*map(printable, header), box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for group in groups:
        for row in group:
            table.add_row(*(printable(cell or "") for cell in row))
        table.add_section()
    console = Console(stderr=stderr, width=10_000, markup=False, highlight=False, emoji=False)
    console.print(table)


def print_answer(answer: "Answer", stderr: bool = False) -> None:
    from .answer_table import answer_table, measurements_table, other_metrics_table
    from .conclusion import advice_lines, arm_descriptions, findings, judgements
    from .further_table import further_summary

    def show(table: "AnswerTable") -> None:
        if table.groups:
            print_table(table.header, table.groups, stderr)
            typer.echo(err=stderr)

    def say(*lines: str) -> None:
        if any(lines):
            typer.echo(printable("\n".join(filter(None, lines))) + "\n", err=stderr)

    say(*findings(answer))
    measured = measurements_table(answer)
    # A lone arm's sentences hold its numbers.
    if answer.compares_measurements:
        show(measured)
    say(measured.legend)
    show(main := answer_table(answer))
    show(other_metrics_table(answer))
    if main.groups:
        say(main.legend, *answer.notes)
    else:
        say(*answer.notes, main.legend)
    if answer.further:
        show(further := further_summary(answer))
        say(further.legend)
    say(*arm_descriptions(answer))
    say(*judgements(answer), *advice_lines(answer))


def print_report(answer: "Answer", answer_id: str, page: Path, stderr: bool = False) -> None:
    """A recorded answer, as `run` and `show` both print it."""
    print_answer(answer, stderr)
    typer.echo(printable(f"Answer: {answer_id[:8]}\nReport: {page}\nRuns:   dmreg ui"), err=stderr)
