"""An answer in Markdown, for the descriptions that the MLflow UI shows."""

import html
import re

from ..analysis.answer import Answer
from .answer_table import AnswerTable, answer_table, measurements_table, other_metrics_table
from .conclusion import advice_lines, arm_descriptions, conclusion
from .further_table import further_summary

MAX_ROWS = 30  # a description is short; the report has all


def answer_markdown(answer: Answer, answer_id: str) -> str:
    paragraphs = [as_text(sentence) for sentence in conclusion(answer)]
    if described := arm_descriptions(answer):
        paragraphs.append("\n".join(f"- {as_text(line)}" for line in described))
    paragraphs.append(
        f"`dmreg show {answer_id[:8]}` prints this answer. Its report is `report.html`, among its artifacts."
    )
    for table in (
        measurements_table(answer),
        answer_table(answer),
        other_metrics_table(answer),
        further_summary(answer),
    ):
        paragraphs += _table(table)
    paragraphs += [as_text(line) for line in [*advice_lines(answer), *answer.notes]]
    return "\n\n".join(paragraphs)


def as_text(text: str) -> str:
    """So that nothing of a user's is read as markup."""
    safe = html.escape(" ".join(text.split()), quote=False)
    return re.sub(r"[\\`*_\[\]|~#!]", lambda mark: f"&#{ord(mark[0])};", safe)


def _table(table: AnswerTable) -> list[str]:
    """Its paragraphs."""
    rows = [row for group in table.groups for row in group]
    if not 0 < len(rows) <= MAX_ROWS:
        return []
    lines = [_row(table.header), "|" + "---|" * len(table.header), *map(_row, rows)]
    return list(filter(None, ["\n".join(lines), as_text(table.legend)]))


def _row(cells: list[str]) -> str:
    # The UI puts no space between cells, so two numbers would read as one.
    return "| " + " | ".join(f"{as_text(cell)}&emsp;" for cell in cells) + " |"
