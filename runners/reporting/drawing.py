"""The stages that draw a kind's figures: for one run, for the arms of a condition, and across conditions."""

import json
import pkgutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from ..pipeline.context import Context
from ..pipeline.evaluation import Evaluation, load_arms
from ..pipeline.tables import load_tables
from .charts import Chart, plain, png, style

if TYPE_CHECKING:
    from ..pipeline.arguments import DrawFigures
    from .arguments import DrawOverview

CAPTIONS = "captions.json"


def draw(arguments: "DrawFigures[Path]", out: Path, context: Context) -> None:
    draw_arms(arguments.figures, load_arms(arguments.tests), _contrasts(arguments), out, arguments.title)


def draw_overview(arguments: "DrawOverview[Path]", out: Path, context: Context) -> None:
    arms = {condition.title: load_arms(condition.tests) for condition in arguments.conditions}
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
    _save(lambda: pkgutil.resolve_name(function)(arms, contrasts) if function else {}, out, title)


def _contrasts(arguments: "DrawFigures[Path]") -> dict[str, pd.DataFrame]:
    return load_tables(arguments.contrasts) if arguments.contrasts else {}


def _save(draw_charts: Callable[[], Mapping[str, Chart]], out: Path, title: str = "") -> None:
    with style():
        charts = draw_charts()
        for name, chart in charts.items():
            if title:
                chart.figure.suptitle(plain(title), fontsize=10)
            (out / f"{name}.png").write_bytes(png(chart.figure))
    (out / CAPTIONS).write_text(json.dumps({name: chart.caption for name, chart in charts.items()}), encoding="utf-8")
