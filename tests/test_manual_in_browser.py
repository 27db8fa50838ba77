"""What a reader sees of the manual, on a laptop and on a phone."""

import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from helpers import REPOSITORY
from manual import build_manual
from playwright.sync_api import expect, sync_playwright

pytestmark = [pytest.mark.long, pytest.mark.skipif(not shutil.which("chromium"), reason="needs Debian's chromium")]

# The text of each cell that passes the edge of the article, or whose content passes the edge of the cell.
CUT_CELLS = """cells => cells.filter(cell => {
    const right = Math.min(cell.closest("article").getBoundingClientRect().right, innerWidth);
    return cell.getBoundingClientRect().right > right + 1 || cell.scrollWidth > cell.clientWidth + 1;
}).map(cell => cell.textContent)"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return build_manual(tmp_path_factory.mktemp("site"))


@pytest.fixture(scope="module")
def address(site):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=site)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--no-proxy-server"])


@pytest.fixture(params=[1280, 390])
def page(browser, address, request):
    """A test that uses it fails if any page asks for something from elsewhere."""
    from_elsewhere = []

    def refuse(route):
        from_elsewhere.append(route.request.url)
        route.abort()

    with browser.new_context(viewport={"width": request.param, "height": 800}, base_url=address) as context:
        context.route(lambda url: not url.startswith(address), refuse)
        yield context.new_page()
    assert from_elsewhere == []


def test_no_table_is_cut_off_and_every_picture_loads(page, site):
    tables = 0
    for path in sorted(site.rglob("index.html")):
        name = path.relative_to(site).as_posix()
        page.goto(name)
        expect(page.locator("article table:not(.md-typeset__table table)")).to_have_count(0)  # the theme has run
        tables += page.locator("article table").count()
        assert page.locator("article :is(th, td)").evaluate_all(CUT_CELLS) == [], name
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), name
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)"), name
    assert tables > 40


def test_a_cell_is_never_without_the_heading_of_its_column(page):
    page.goto("results/")
    table = page.locator("article table").first
    label = table.locator("td").first.evaluate("cell => getComputedStyle(cell, '::before').content")
    assert table.locator("th").first.is_visible() != ("Exit status" in label)


def search(page, words):
    if page.viewport_size["width"] < 960:
        page.locator("label.md-header__button[for=__search]").click()
    box = page.get_by_role("textbox", name="Search")
    box.click()
    expect(page.locator(".md-search-result__meta")).to_have_text("Type to start searching", timeout=30_000)
    box.press_sequentially(words)
    return page.locator(".md-search-result__link")


@pytest.mark.parametrize(
    ("words", "on_page"), [("learning_rate", "spec-reference"), ("r2", "halo-mass"), ("--set", "specs")]
)
def test_search_finds_fields_metrics_and_options_at_once(page, words, on_page):
    page.goto("")
    shown = words.replace("--", "\u2011\u2011")  # as docs/search-options.js spells it
    found = search(page, words).and_(page.locator(f"[href*='/{on_page}/']")).filter(has_text=shown)
    expect(found.filter(visible=True).first).to_be_visible(timeout=3_000)


def test_the_notebook_is_a_page_with_its_outputs_and_can_be_downloaded(page):
    page.goto("")
    page.get_by_role("link", name="a notebook").click()
    article = page.locator("article")
    expect(article.locator("h1")).to_contain_text("dmreg from Python")
    expect(article.locator("table")).to_have_count(3)
    expect(article.get_by_role("img")).to_be_visible()
    expect(article).not_to_contain_text("cell_type")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download this notebook").click()
    assert download.value.path().read_bytes() == (REPOSITORY / "docs" / "examples" / "notebook.ipynb").read_bytes()


def test_every_summary_of_a_command_is_whole(page):
    page.goto("commands/")
    summaries = page.locator("p:has(strong:text-is('Commands')) + ul > li")
    assert summaries.count() > 20
    assert [text for text in summaries.all_inner_texts() if text.endswith(("...", "…"))] == []


@pytest.mark.parametrize(
    ("kind", "picture"),
    [("halo-mass", "result.png"), ("halo-mass", "halo_mass.png"), ("pikan", "pikan.png"), ("lensing", "lensing.png")],
)
def test_a_kinds_pictures_are_on_its_page(page, kind, picture):
    page.goto(f"{kind}/")
    expect(page.locator(f"article img[src$='/{picture}']")).to_be_visible()
