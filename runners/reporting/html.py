"""An answer as one HTML page, with its figures inside it."""

import base64
import html
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import jinja2
import pandas as pd

from ..analysis.answer import Answer
from ..pipeline.tables import load_tables
from .answer_table import answer_table, measurements_table, other_metrics_table
from .arguments import Section
from .charts import DPI, arm_names, png, style
from .conclusion import advice_lines, conclusion
from .drawing import drawn_in
from .forest import forest_plot
from .further_table import further_table
from .pages.contents import Listing
from .pages.stored import pages_in, picture_path
from .study_figures import study_caption
from .terms import VERDICTS, Glossary

if TYPE_CHECKING:
    from ...registry.tracking.answers import AnswerOrigin

TEMPLATE = Path(__file__).with_name("report.html.jinja")
TABLE_ROWS = 200
POINTS_PER_INCH = 72
PNG_WIDTH = slice(16, 20)  # the bytes that state it
FOREST_CAPTION = (
    "Each arm's score less that of the arm it is judged against, with the interval of the table. "
    "The grey band is the margin."
)


@dataclass(frozen=True)
class PageParts:
    """What a page shows beside the Answer."""

    sections: list[Section[Path]]
    overview: Path | None = None
    study: Sequence[Path] = ()  # its figures, and its table of trials
    origin: "AnswerOrigin | None" = None  # None for runs that `compare` sets side by side, as is `spec`
    spec: str | None = None


@dataclass(frozen=True)
class _Picture:
    content: bytes  # PNG
    caption: str
    labels: Sequence[str] = ()

    @property
    def address(self) -> str:
        return "data:image/png;base64," + base64.b64encode(self.content).decode()

    @property
    def least_width(self) -> int:
        """In px, such that a point is one px. A wider figure than the screen scrolls, and stays legible."""
        return round(int.from_bytes(self.content[PNG_WIDTH]) / DPI * POINTS_PER_INCH)


@dataclass(frozen=True)
class _Pages:
    """Those of one condition."""

    condition: str
    listing: Listing
    pictures: list[list[_Picture]]  # of each entry


def page(answer: Answer, parts: PageParts) -> str:
    question = answer.question
    with style():
        forest = forest_plot(answer)
        forests = [_Picture(png(forest), FOREST_CAPTION, [forest.axes[0].get_xlabel()])] if forest else []
    overview = _pictures(parts.overview) if parts.overview else []
    pictures = {section.title: _pictures(section.figures) for section in parts.sections}
    judged = [] if answer.only_measures else [*answer.comparisons, *answer.further]
    verdicts = {comparison.verdict or "none" for comparison in judged}
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    return environment.from_string(TEMPLATE.read_text(encoding="utf-8")).render(
        answer=answer,
        question=question,
        names=arm_names([arm.name for arm in question.conditions[0].arms]),
        conclusion=conclusion(answer),
        advice=advice_lines(answer),
        measured=measurements_table(answer),
        table=answer_table(answer),
        other_metrics=other_metrics_table(answer),
        further=further_table(answer),
        verdicts={verdict: meaning for verdict, meaning in VERDICTS.items() if verdict in verdicts},
        forests=forests,
        overview=overview,
        pictures=pictures,
        listings=list(filter(None, map(_pages, parts.sections))),
        study=[_Picture(path.read_bytes(), study_caption(path.stem)) for path in parts.study if path.suffix == ".png"],
        trials=[pd.read_csv(path) for path in parts.study if path.suffix == ".csv"],
        sections=parts.sections,
        origin=parts.origin,
        spec=parts.spec,
        no_skill=_no_skill(answer),
        glossary=Glossary(question.terms),
        text_of=_text_of,
        tables_in=load_tables,
        html=_html,
    )


def _pictures(folder: Path) -> list[_Picture]:
    return [_Picture((folder / f"{one.name}.png").read_bytes(), one.caption, one.labels) for one in drawn_in(folder)]


def _pages(section: Section[Path]) -> _Pages | None:
    drawn = pages_in(section.figures)
    if drawn is None:
        return None
    pictures = [
        [
            _Picture(picture_path(section.figures, entry, panel).read_bytes(), caption)
            for panel, caption in enumerate(drawn.captions)
        ]
        for entry in range(len(drawn.listing.entries))
    ]
    return _Pages(section.title, drawn.listing, pictures)


def _no_skill(answer: Answer) -> dict[str, str]:
    """The scores of a model that ignores its input, under each condition."""
    scores = {}
    for condition in answer.conditions:
        metrics = next((arm.metrics for arm in condition.arms if arm.metrics), {})
        known = {name: metric.no_skill for name, metric in metrics.items() if metric.no_skill is not None}
        scores[condition.label] = ", ".join(f"{name} = {value:.4g}" for name, value in known.items())
    return scores


def _text_of(markup: str) -> str:
    """What a reader sees of a part of the page, with the labels inside its figures."""
    return html.unescape(re.sub(r'<[^>]*?(?:data-labels="([^"]*)")?>', r" \1 ", markup))


def _html(table: pd.DataFrame) -> str:
    return table.to_html(index=False, border=0, na_rep="", float_format="{:.4g}".format, max_rows=TABLE_ROWS)
