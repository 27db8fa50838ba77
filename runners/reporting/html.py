"""An answer as one HTML page, with its figures inside it."""

import base64
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import jinja2
import pandas as pd

from ..analysis.answer import Answer
from ..pipeline.tables import load_tables
from .answer_table import answer_table
from .arguments import Section
from .charts import png, style
from .conclusion import advice_lines, conclusion
from .drawing import CAPTIONS
from .forest import forest_plot
from .study_figures import study_caption

if TYPE_CHECKING:
    from ...registry.tracking.answers import AnswerOrigin

TEMPLATE = Path(__file__).with_name("report.html.jinja")
TABLE_ROWS = 200


@dataclass(frozen=True)
class PageParts:
    """What a page shows beside the Answer."""

    sections: list[Section[Path]]
    overview: Path | None = None
    study: Sequence[Path] = ()  # its figures, and its table of trials
    origin: "AnswerOrigin | None" = None  # None for runs that `compare` sets side by side, as is `spec`
    spec: str | None = None


def page(answer: Answer, parts: PageParts) -> str:
    with style():
        forest = forest_plot(answer)
        forest_image = forest and _inline(png(forest))
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    return environment.from_string(TEMPLATE.read_text(encoding="utf-8")).render(
        answer=answer,
        conclusion=conclusion(answer),
        advice=advice_lines(answer),
        table=answer_table(answer),
        forest=forest_image,
        overview=_figures(parts.overview) if parts.overview else [],
        study=[(_inline(path.read_bytes()), study_caption(path.stem)) for path in parts.study if path.suffix == ".png"],
        trials=[pd.read_csv(path) for path in parts.study if path.suffix == ".csv"],
        sections=parts.sections,
        origin=parts.origin,
        spec=parts.spec,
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
