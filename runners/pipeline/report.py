"""The stage that writes the answer as one HTML page, with its figures inside it."""

import base64
import json
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
from matplotlib.figure import Figure

from ...specs.runs import condition_label
from .charts import arm_style, plain, png, style
from .context import Context, Inputs, Params
from .tables import load_tables
from .wording import answer_table

TABLE_ROWS = 200


def write(params: Params, inputs: Inputs, out: Path, context: Context) -> None:
    answers, sections = [], []
    for number, title in enumerate(params["sections"]):
        comparison, figures = inputs[f"comparison {number}"], inputs[f"figures {number}"]
        answers.append(json.loads((comparison / "answer.json").read_bytes()))
        sections.append(
            {
                "title": title,
                "figures": _figures(figures),
                "tables": {name: _html(table) for name, table in load_tables(comparison).items()},
            }
        )
    with style():
        forest = _forest_plot(answers, params["labels"])
        forest_image = forest and _inline(png(forest))
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    page = environment.from_string(inputs["template"].read_text(encoding="utf-8")).render(
        params | {"table": answer_table(answers), "answers": answers, "forest": forest_image, "sections": sections},
        overview=_figures(inputs["overview"]) if "overview" in inputs else [],
    )
    (out / "report.html").write_text(page, encoding="utf-8")


def _figures(folder: Path) -> list[tuple[str, str]]:
    captions = json.loads((folder / "captions.json").read_bytes())
    return [(_inline((folder / f"{name}.png").read_bytes()), text) for name, text in captions.items()]


def _inline(image: bytes) -> str:
    return "data:image/png;base64," + base64.b64encode(image).decode()


def _html(table: pd.DataFrame) -> str:
    return table.to_html(index=False, border=0, na_rep="", float_format="{:.4g}".format, max_rows=TABLE_ROWS)


def _forest_plot(answers: list[dict[str, Any]], labels: dict[str, str]) -> Figure | None:
    rows = [
        (comparison, [arm["arm"] for arm in answer["arms"]].index(comparison["arm"]))
        for answer in answers
        for comparison in answer["comparisons"]
        if comparison["difference"] is not None
    ]
    if not rows or len(rows) > TABLE_ROWS:
        return None
    figure = Figure(figsize=(8, 1.2 + 0.32 * len(rows)), layout="constrained")
    axes, first = figure.subplots(), answers[0]
    axes.axvspan(-first["margin"], first["margin"], color="0.9")
    axes.axvline(0, color="0.3", linewidth=0.8)
    for place, (row, arm_number) in enumerate(rows):
        axes.plot(row["difference"], place, markersize=6, **arm_style(arm_number))
        if row["low"] is not None:
            axes.hlines(place, row["low"], row["high"], color=arm_style(arm_number)["color"], linewidth=2)
    names = [", ".join(filter(None, [row["arm"], condition_label(row["condition"])])) for row, _ in rows]
    axes.set_yticks(range(len(rows)), map(plain, names))
    axes.set_ylim(len(rows) - 0.4, -0.6)
    better = "lower" if first["direction"] == "minimize" else "higher"
    axes.set_xlabel(plain(f"{labels[first['metric']]}: arm − {rows[0][0]['baseline']} ({better} is better)"))
    return figure
