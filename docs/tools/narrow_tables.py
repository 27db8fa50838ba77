"""A MkDocs hook. It prepares each table for docs/tables.css, which fits it to the width of the screen."""

import re

from bs4 import BeautifulSoup, Tag

AFTER_A_SEPARATOR = re.compile(r"(?<=[._/])(?=[A-Za-z])")


def on_page_content(html: str, **_: object) -> str:
    page = BeautifulSoup(html, "html.parser")
    for table in page.select("table"):
        table.attrs = {}  # the theme styles only tables without a class, and pandas gives its own one
        _label_cells(table)
        for code in table.select("code"):
            _allow_line_breaks(code, page)
    return str(page)


def _label_cells(table: Tag) -> None:
    """On a phone a row becomes a list, in which each cell stands beside the heading of its column."""
    headings = [heading.get_text() for heading in table.select("thead th")]
    for row in table.select("tbody tr"):
        for heading, cell in zip(headings, row.select("th, td"), strict=True):
            cell["data-heading"] = heading


def _allow_line_breaks(code: Tag, page: BeautifulSoup) -> None:
    """A name such as `training.learning_rate` may break after its dot or underscore."""
    first, *others = AFTER_A_SEPARATOR.split(code.get_text())
    code.string = first
    for part in others:
        code.extend([page.new_tag("wbr"), part])
