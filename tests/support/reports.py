"""What a reader sees of a report in a browser."""

import shutil
from contextlib import contextmanager

import pytest

needs_chromium = pytest.mark.skipif(not shutil.which("chromium"), reason="needs Debian's chromium")
PHONE, LAPTOP = 390, 1280
HEIGHT = 800


@contextmanager
def opened(report, width):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": width, "height": HEIGHT})
        page.goto(report.as_uri())
        yield page


def visible_verdicts(page, table="main"):
    """Those of a table, each of which must lie within the width of the screen."""
    width = page.viewport_size["width"]
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator(".conclusion p").first.bounding_box()["y"] < HEIGHT / 2
    cells = page.locator(f".answer.{table} td[data-name=verdict]").all()
    for box in (cell.bounding_box() for cell in cells):
        assert 0 <= box["x"] < box["x"] + box["width"] <= width
    return [cell.inner_text() for cell in cells]
