"""An answer as a LaTeX table, and as a flat table of its numbers."""

import re
from dataclasses import dataclass
from typing import Any, Literal

import pandas as pd
from pylatexenc.latexencode import unicode_to_latex

from ..analysis.answer import Answer, ArmSummary, Comparison, MetricSummary
from .answer_table import AnswerTable, answer_table, measurements_table, metric_names, other_metrics_table
from .conclusion import conclusion
from .further_table import further_table
from .measured import measurement_names

# LaTeX makes \@nodocument harmless once a document has begun, so the file knows whether it stands alone.
OPENING = r"""\makeatletter
\ifx\@nodocument\relax\def\dmregend{}\else
\def\dmregend{\end{document}}\documentclass{article}\usepackage{graphicx}\begin{document}\fi
\makeatother"""
FIT_TO_PAGE = r"\ifdim\wd0>\linewidth\ifdefined\resizebox\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi\fi\usebox0"


@dataclass(frozen=True)
class Source:
    """What an exported file can be traced to."""

    id: str
    what: Literal["answer", "run"] = "answer"

    def __str__(self) -> str:
        return f"dmreg {self.what} {self.id}"

    def caption(self, text: str) -> str:
        return rf"\caption[]{{{tex_text(text)} From dmreg {self.what} \texttt{{{self.id[:8]}}}.}}"


def answer_tex(answer: Answer, answer_id: str) -> str:
    table = answer_table(answer)
    measured = measurements_table(answer)
    notes = [] if table.groups or answer.compares_measurements else answer.notes
    caption = [*conclusion(answer), *measured.legend.splitlines(), *notes, *table.legend.splitlines()]
    return _document("answer", [measured, table, other_metrics_table(answer)], caption, answer_id)


def further_tex(answer: Answer, answer_id: str) -> str:
    table = further_table(answer)
    return _document("further_verdicts", [table], ["Further verdicts.", *table.legend.splitlines()], answer_id)


def _document(name: str, tables: list[AnswerTable], caption: list[str], answer_id: str) -> str:
    source = Source(answer_id)
    lines = [r"\begin{table*}", r"\centering", source.caption(" ".join(caption))]
    for number, table in enumerate(table for table in tables if table.groups):
        if number:
            lines.append(r"\par")
        groups = [[list(map(tex_text, row)) for row in rows] for rows in [[table.header], *table.groups]]
        lines += fitted_tabular("l" * len(table.header), groups)
    return document(name, source, [*lines, r"\end{table*}"])


def document(name: str, source: Source, lines: list[str]) -> str:
    """The text of NAME.tex."""
    use = (
        rf"% It compiles alone, and \input{{{name}}} puts the table into a paper. With graphicx, a wide table shrinks."
    )
    return "\n".join([f"% {source}", use, OPENING, *lines, r"\dmregend", ""])


def fitted_tabular(alignment: str, groups: list[list[list[str]]]) -> list[str]:
    """The lines of a table, with a rule under each group of rows. The cells are LaTeX already."""
    lines = [r"\small\smallskip\sbox0{%", rf"\begin{{tabular}}{{{alignment}}}", r"\hline"]
    for rows in groups:
        lines += [*map(_row, rows), r"\hline"]
    return [*lines, r"\end{tabular}}", FIT_TO_PAGE]


def answer_frame(answer: Answer) -> pd.DataFrame:
    """A row for each comparison, and for each arm that is judged against no other. It keeps every digit."""
    rows = []
    names = metric_names(answer)
    for condition in answer.conditions:
        for arm in condition.arms:
            described = {"condition": condition.label, "arm": arm.name, "repeats": arm.repeats}
            described |= _measurements(arm, measurement_names(answer)) | _metrics(arm, names)
            judged = [] if answer.only_measures else list(map(_judgement, condition.comparisons_of(arm.name)))
            rows += [described | judgement for judgement in judged or [{}]]
    return pd.DataFrame(rows)


def further_frame(answer: Answer) -> pd.DataFrame:
    """A row for each further comparison."""
    return pd.DataFrame(
        {"condition": condition.label, "arm": one.arm} | _judgement(one) | {"against_no_skill": one.against_no_skill}
        for condition in answer.conditions
        for one in condition.further
    )


def _measurements(arm: ArmSummary, names: list[str]) -> dict[str, float | None]:
    columns = {}
    for name in names:
        if measured := arm.measurements.get(name):
            numbers = {name: measured.value, f"{name}_low": measured.low, f"{name}_high": measured.high}
            columns |= {column: number for column, number in numbers.items() if number is not None}
    return columns


def _metrics(arm: ArmSummary, names: list[str]) -> dict[str, float | None]:
    columns = {}
    for name in names:
        metric = arm.metrics.get(name, MetricSummary(None, None, None, None))
        columns |= {name: metric.value, f"{name}_low": metric.low, f"{name}_high": metric.high}
        columns[f"no_skill_{name}"] = metric.no_skill
    return columns


def _judgement(comparison: Comparison) -> dict[str, Any]:
    fields = comparison.as_json()
    columns = {name: fields[name] for name in ("baseline", "difference", "low", "high", "verdict", "note")}
    return {"judged_on": comparison.metric} | columns


def _row(cells: list[str]) -> str:
    # The braces keep a cell that starts with [ or * from being read as part of the line's end.
    return " & ".join(f"{{{cell}}}" for cell in cells) + r" \\"


def tex_text(text: str) -> str:
    with_minus_signs = re.sub(r"(?<![\w.])-(?=\d)", "−", " ".join(text.split()))
    return unicode_to_latex(with_minus_signs, unknown_char_policy="replace", unknown_char_warning=False)
