"""Pages for a paper: the table in LaTeX, and the pages as one PDF."""

import textwrap
from pathlib import Path

from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure, SubFigure

from ..charts import WIDTH
from ..latex import Source, document, fitted_tabular, tex_text
from .contents import PANEL_HEIGHT, Cell, Entry, Estimate, Listing, Pages

ROWS_ON_A_PAGE = 30  # of LaTeX's. A longer table goes on in further floats
# The sizes of a page of the PDF, in inches.
LINE = 0.2
MARGIN = 0.3
LABEL_WIDTH = 2.2
ARM_WIDTH = 1.9
CAPTION_LETTERS = 66
CELL_LETTERS = 22


def listing_tex(listing: Listing, name: str, source: Source) -> str:
    columns = listing.table_columns
    labels = [tex_text(listing.subject), *(["arm"] if listing.has_arms else [])]
    header = [[*labels, *(column.tex for column in columns)]]
    header.append([""] * len(labels) + [f"[{column.unit_tex}]" if column.unit_tex else "" for column in columns])
    rows = [row for entry in listing.entries for row in _rows(listing, entry)]
    totals = [row for entry in listing.totals for row in _rows(listing, entry)]
    alignment = "l" * len(labels) + "r" * len(columns)
    lines = []
    for start in range(0, len(rows), ROWS_ON_A_PAGE):
        groups = [header, rows[start : start + ROWS_ON_A_PAGE]]
        if totals and start + ROWS_ON_A_PAGE >= len(rows):
            groups.append(totals)
        lines += [r"\begin{table*}", r"\centering", r"\renewcommand{\arraystretch}{1.3}"]
        if start:
            lines.append(r"\addtocounter{table}{-1}\caption[]{Continued.}")
        else:
            lines.append(source.caption(f"{listing.title}. {listing.legend}"))
        lines += [*fitted_tabular(alignment, groups), r"\end{table*}"]
    return document(name, source, lines)


def _rows(listing: Listing, entry: Entry) -> list[list[str]]:
    rows = []
    for row in entry.rows:
        labels = [entry.name, row.arm] if listing.has_arms else [entry.name]
        rows.append([_tex(cell) for cell in [*labels, *listing.table_cells(row)]])
    return rows


def _tex(cell: Cell) -> str:
    if isinstance(cell, Estimate):
        return f"${cell.value}^{{+{cell.plus}}}_{{-{cell.minus}}}$"
    return tex_text(cell)


def write_pdf(pages: Pages, path: Path, source: Source) -> None:
    """A page for each entry: its name and numbers, and under them its panels side by side."""
    listing = pages.listing
    captions = [textwrap.fill(panel.caption, CAPTION_LETTERS) for panel in pages.panels]
    most_lines = max(sum(_heights(_lines(listing, entry))) for entry in listing.entries)
    caption_lines = max(caption.count("\n") + 1 for caption in captions)
    heights = [2 * MARGIN + LINE * (most_lines + 1), PANEL_HEIGHT, LINE * (caption_lines + 1)]
    most_arms = max(len(entry.rows) for entry in listing.entries)
    width = max(WIDTH * len(captions), 2 * MARGIN + LABEL_WIDTH + ARM_WIDTH * most_arms)
    figure = Figure(figsize=(width, sum(heights)))
    grid = figure.add_gridspec(3, len(captions), height_ratios=heights)
    top = figure.add_subfigure(grid[0, :])
    shows = [panel.start(figure.add_subfigure(grid[1, number])) for number, panel in enumerate(pages.panels)]
    for number, caption in enumerate(captions):
        figure.add_subfigure(grid[2, number]).text(0.06, 0.95, caption, va="top", size=8, parse_math=False)
    with PdfPages(path, metadata={"CreationDate": None, "Subject": str(source)}) as pdf:
        for entry in listing.entries:
            _write_numbers(top, listing, entry, width, heights[0])
            for show in shows:
                show(entry.name)
            pdf.savefig(figure)


def _lines(listing: Listing, entry: Entry) -> list[list[str]]:
    """A heading, and each arm's cell."""
    lines = [["arm", *(row.arm for row in entry.rows)]] if listing.has_arms else []
    for number, column in enumerate(listing.columns):
        if any(cells := [str(row.cells[number]) for row in entry.rows]):
            lines.append([column.heading, *cells])
    if not listing.has_arms:
        return lines
    return [[heading, *(textwrap.fill(cell, CELL_LETTERS) for cell in cells)] for heading, *cells in lines]


def _heights(lines: list[list[str]]) -> list[int]:
    return [max(cell.count("\n") + 1 for cell in line) for line in lines]


def _write_numbers(top: SubFigure, listing: Listing, entry: Entry, width: float, height: float) -> None:
    def write(text: str, left: float, down: float, colour: str = "black", size: int = 10) -> None:
        place = (MARGIN + left) / width, 1 - (MARGIN + down) / height
        top.text(*place, text, color=colour, size=size, va="top", parse_math=False)

    for text in list(top.texts):
        text.remove()
    write(" ".join(entry.name.split()), 0, 0, size=14)
    lines = _lines(listing, entry)
    down = 2 * LINE
    for (heading, *cells), line_count in zip(lines, _heights(lines), strict=True):
        write(heading, 0, down)
        for number, (row, cell) in enumerate(zip(entry.rows, cells, strict=True)):
            write(cell, LABEL_WIDTH + ARM_WIDTH * number, down, row.colour if listing.has_arms else "black")
        down += LINE * line_count
