"""The stages that draw a kind's figures: for one run, for the arms of a condition, and across conditions."""

import json
import pkgutil
from pathlib import Path
from typing import Any

from ..pipeline.context import Context, Inputs, Params
from ..pipeline.evaluation import read_arms
from ..pipeline.tables import load_tables
from .charts import plain, png, style


def draw(params: Params, inputs: Inputs, out: Path, context: Context) -> None:
    save_figures(params["figures"], params["title"], out, *_results(params["arms"], inputs))


def draw_overview(params: Params, inputs: Inputs, out: Path, context: Context) -> None:
    """Each condition's inputs are those of `draw`, after its number."""
    arms, contrasts = {}, {}
    for number, (label, repeats) in enumerate(params["conditions"]):
        own = {name.partition(" ")[2]: path for name, path in inputs.items() if name.startswith(f"{number} ")}
        arms[label], contrasts[label] = _results(repeats, own)
    save_figures(params["figures"], "", out, arms, contrasts)


def _results(arms: list[Any], inputs: Inputs) -> tuple[Any, Any]:
    return read_arms(arms, inputs), load_tables(inputs["comparison"]) if "comparison" in inputs else {}


def save_figures(function: str | None, title: str, out: Path, *results: Any) -> None:
    with style():
        charts = pkgutil.resolve_name(function)(*results) if function else {}
        for name, chart in charts.items():
            if title:
                chart.figure.suptitle(plain(title), fontsize=10)
            (out / f"{name}.png").write_bytes(png(chart.figure))
    (out / "captions.json").write_text(json.dumps({name: chart.caption for name, chart in charts.items()}))
