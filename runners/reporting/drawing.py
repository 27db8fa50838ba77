"""The stages that draw a kind's figures: for one run, for the arms of a condition, and across conditions."""

import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
from matplotlib.text import Text
from pydantic import TypeAdapter

from ...specs.runs import DEFAULT_ARM
from ..pipeline.context import Context
from ..pipeline.evaluation import Evaluation, load_arms
from ..pipeline.tables import load_tables
from .charts import Chart, plain, png, shown_arms, style
from .pages.stored import save_pages

if TYPE_CHECKING:
    from ..pipeline.arguments import DrawFigures
    from .arguments import DrawOverview

CAPTIONS = "captions.json"


@dataclass(frozen=True)
class Drawn:
    """A figure that was saved as NAME.png."""

    name: str
    caption: str
    labels: list[str]  # the text inside it, whose terms a report defines


def draw(arguments: "DrawFigures[Path]", out: Path, context: Context) -> None:
    title = arguments.title
    if list(arguments.tests) == [DEFAULT_ARM]:
        title = title.removeprefix(f"{DEFAULT_ARM}, ")
    arms = load_arms(arguments.tests)
    draw_arms(arguments.figures, arms, _contrasts(arguments), out, title)
    draw_pages(arguments.pages, arms, out)


def draw_overview(arguments: "DrawOverview[Path]", out: Path, context: Context) -> None:
    arms = {condition.title: shown_arms(load_arms(condition.tests)) for condition in arguments.conditions}
    contrasts = {condition.title: _contrasts(condition) for condition in arguments.conditions}
    _save(lambda: pkgutil.resolve_name(arguments.figures)(arms, contrasts), out)


def draw_arms(
    function: str | None,
    arms: Mapping[str, list[Evaluation]],
    contrasts: Mapping[str, pd.DataFrame],
    out: Path,
    title: str = "",
) -> None:
    """Saves what a kind's `figures` draws into `out`, as PNG files with their captions."""
    _save(lambda: pkgutil.resolve_name(function)(shown_arms(arms), contrasts) if function else {}, out, title)


def draw_pages(function: str | None, arms: Mapping[str, list[Evaluation]], out: Path) -> None:
    """Saves what a kind's `pages` gives into `out`, if it gives any."""
    if function and (pages := pkgutil.resolve_name(function)(shown_arms(arms))):
        with style():
            save_pages(pages, out)


def drawn_in(folder: Path) -> list[Drawn]:
    return TypeAdapter(list[Drawn]).validate_json((folder / CAPTIONS).read_bytes())


def _contrasts(arguments: "DrawFigures[Path]") -> dict[str, pd.DataFrame]:
    return load_tables(arguments.contrasts) if arguments.contrasts else {}


def _save(draw_charts: Callable[[], Mapping[str, Chart]], out: Path, title: str = "") -> None:
    drawn = []
    with style():
        for name, chart in draw_charts().items():
            if title:
                chart.figure.suptitle(plain(title))
            (out / f"{name}.png").write_bytes(png(chart.figure))
            drawn.append(Drawn(name, chart.caption, sorted({text.get_text() for text in chart.figure.findobj(Text)})))
    (out / CAPTIONS).write_bytes(TypeAdapter(list[Drawn]).dump_json(drawn))
