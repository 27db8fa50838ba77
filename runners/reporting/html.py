"""The stage that writes the answer as one HTML page, with its figures inside it."""

import base64
import json
from pathlib import Path

import jinja2
import pandas as pd
from matplotlib.figure import Figure

from ...specs.runs import condition_label
from ..analysis.answer import Answer
from ..pipeline.context import Context
from ..pipeline.tables import load_tables
from .answer_table import answer_table
from .arguments import Section, WriteReport
from .charts import arm_style, plain, png, style
from .drawing import CAPTIONS

TABLE_ROWS = 200


def write_report(arguments: WriteReport[Path], out: Path, context: Context) -> None:
    text = page(Answer.load(arguments.answer), arguments.sections, arguments.template, arguments.overview)
    (out / "report.html").write_text(text, encoding="utf-8")


def page(answer: Answer, sections: list[Section[Path]], template: Path, overview: Path | None = None) -> str:
    with style():
        forest = _forest_plot(answer)
        forest_image = forest and _inline(png(forest))
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    return environment.from_string(template.read_text(encoding="utf-8")).render(
        answer=answer,
        table=answer_table(answer),
        forest=forest_image,
        overview=_figures(overview) if overview else [],
        sections=sections,
        no_skill={condition.label: condition.arms[0].metrics for condition in answer.conditions},
        figures_in=_figures,
        tables_in=load_tables,
        html=_html,
    )


def _figures(folder: Path) -> list[tuple[str, str]]:
    captions = json.loads((folder / CAPTIONS).read_bytes())
    return [(_inline((folder / f"{name}.png").read_bytes()), text) for name, text in captions.items()]


def _inline(image: bytes) -> str:
    return "data:image/png;base64," + base64.b64encode(image).decode()


def _html(table: pd.DataFrame) -> str:
    return table.to_html(index=False, border=0, na_rep="", float_format="{:.4g}".format, max_rows=TABLE_ROWS)


def _forest_plot(answer: Answer) -> Figure | None:
    rows = [
        (arm_number, comparison, comparison.difference)
        for condition in answer.conditions
        for arm_number, comparison in enumerate(condition.comparisons, start=1)
        if comparison.difference is not None
    ]
    if not rows or len(rows) > TABLE_ROWS:
        return None
    criterion = answer.question.criterion
    figure = Figure(figsize=(8, 1.2 + 0.32 * len(rows)), layout="constrained")
    axes = figure.subplots()
    axes.axvspan(-criterion.margin, criterion.margin, color="0.9")
    axes.axvline(0, color="0.3", linewidth=0.8)
    names = []
    for place, (arm_number, comparison, difference) in enumerate(rows):
        axes.plot(difference, place, markersize=6, **arm_style(arm_number))
        if comparison.low is not None and comparison.high is not None:
            axes.hlines(place, comparison.low, comparison.high, color=arm_style(arm_number)["color"], linewidth=2)
        names.append(", ".join(filter(None, [comparison.arm, condition_label(comparison.condition)])))
    axes.set_yticks(range(len(rows)), map(plain, names))
    axes.set_ylim(len(rows) - 0.4, -0.6)
    label = answer.question.metric_labels.get(criterion.metric, criterion.metric)
    axes.set_xlabel(plain(f"{label}: arm − {answer.comparisons[0].baseline} ({criterion.better} is better)"))
    return figure
