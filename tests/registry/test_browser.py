"""What a user sees in the MLflow UI, on the home's SQLite store and on a team's server."""

import json
import re
import shutil
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pytest
from helpers import client, dmreg, finish, free_port, start, wait_for
from playwright.sync_api import expect, sync_playwright

from dmreg.runners import promote, run

pytestmark = [pytest.mark.long, pytest.mark.skipif(not shutil.which("chromium"), reason="needs Debian's chromium")]

SPEC = """
kind: halo_mass
name: vel_vs_density
description: Does velocity help?
simulation: {box_size: 20, particles: 40, steps: 20, train: [1, 2], test: [4]}
image: {size: 7, resolution: 1}
training: {steps: 80}
arms:
  density: {image.channels: [density]}
  density+velocity: {description: It also sees the velocity., image.channels: [density, velocity]}
grid: {cosmology.A_s: [2e-9, 4e-9]}
"""
LAPTOP = {"width": 1440, "height": 900}
# The characters of an element that are inside the window and every box that clips it, and that nothing covers.
LEGIBLE = """element => {
    const ELLIPSIS = 12, walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
    let text = '';
    while (walker.nextNode()) {
        const node = walker.currentNode, range = document.createRange();
        let left = 0, right = innerWidth;
        for (let box = node.parentElement; box; box = box.parentElement) {
            const style = getComputedStyle(box), edges = box.getBoundingClientRect();
            if (style.overflowX == 'visible' || style.display == 'inline') continue;
            const isCut = style.textOverflow == 'ellipsis' && box.scrollWidth > box.clientWidth;
            left = Math.max(left, edges.left);
            right = Math.min(right, edges.right - (isCut ? parseFloat(style.paddingRight) + ELLIPSIS : 0));
        }
        for (let place = 0; place < node.length; place++) {
            range.setStart(node, place);
            range.setEnd(node, place + 1);
            const letter = range.getBoundingClientRect();
            const onTop = document.elementFromPoint(letter.x + letter.width / 2, letter.y + letter.height / 2);
            const isInside = letter.left >= left - 1 && letter.right <= right + 1;
            if (isInside && element.contains(onTop)) text += node.data[place];
        }
    }
    return text.trim();
}"""


def legible(locator):
    expect(locator).to_be_visible()
    return locator.evaluate(LEGIBLE)


def cell(page, row, column):
    return page.locator(f".ag-row[row-index='{row}'] .ag-cell[col-id='{column}']")


def scrolled_to(page, locator):
    """The table draws only the columns that are near the window."""

    def has_come():
        if not locator.count():
            page.locator(".ag-center-cols-viewport").evaluate("element => element.scrollLeft += 100")
        return locator.count()

    wait_for(has_come)
    locator.evaluate("element => element.scrollIntoView({inline: 'center', block: 'nearest'})")
    page.wait_for_timeout(500)
    return locator


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@contextmanager
def browser_page(server):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--no-proxy-server"])
        page = browser.new_page(viewport=LAPTOP)
        page.route(lambda url: not url.startswith((f"{server}/", "file:")), lambda route: route.abort())
        expect.set_options(timeout=60_000)
        yield page


@pytest.fixture
def record(write, cache, monkeypatch):
    def record():
        monkeypatch.setenv("DMREG_CACHE", str(cache))
        spec = write(SPEC)
        run(spec, quiet=True)
        run({"kind": "toy", "name": "later"}, quiet=True)
        result = run(spec, quiet=True)
        assert promote(result.outcomes[1].run_id, "halos", force=True).version == 1
        return result

    return record


def test_the_ui_of_a_home_is_readable(write, record):
    result, port = record(), free_port()
    server = f"http://127.0.0.1:{port}"
    opener = write('#!/bin/sh\necho "$1" >opening; mv opening opened\n', "browser")
    opener.chmod(0o755)
    process = start("ui", "--port", port, BROWSER=str(opener))
    try:
        with browser_page(server) as page:
            wait_for(Path("opened").exists)
            assert page.goto(server).status == 401
            page.goto(Path("opened").read_text().strip(), wait_until="commit")
            check_first_page(page, result)
            assert "token" not in page.url + page.evaluate("document.cookie")
            check_other_pages(page, server, result)
    finally:
        process.terminate()
        finish(process)


def test_the_ui_of_a_teams_server_is_readable(server, record, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", server)
    result = record()
    link = dmreg("ui", "--no-browser", DMREG_HOME="colleague").stdout.strip()
    with browser_page(server) as page:
        # MLflow opens a chat panel over the table only where the server is on the browser's own machine, as here.
        page.add_init_script("localStorage['mlflow.assistant.fab.autoOpenedOnFirstLoad_v1'] = 'true'")
        page.goto(link)
        check_first_page(page, result)
        check_other_pages(page, server, result)


def check_first_page(page, result):
    answer = f"answer {result.as_json()['answer_id'][:8]}"
    expect(cell(page, 0, "tags.`verdict`")).to_be_visible()
    page.wait_for_timeout(1000)  # the columns slide into place
    assert legible(cell(page, 0, "attributes.`Run Name`")) == answer
    assert "density+velocity" in legible(page.get_by_text(answer.capitalize() + ":"))
    for column in ("tags.`arm`", "params.`cosmology.A_s`", "metrics.`mse`", "metrics.`r2`", "tags.`verdict`"):
        assert legible(page.locator(f".ag-header-cell[col-id='{column}']")) == column.split("`")[1]

    verdicts = {str(one["condition"]): one["verdict"] or "none" for one in result.as_json()["comparisons"]}
    for row, outcome in enumerate(reversed(result.outcomes), 1):
        amplitude = str(outcome.condition["cosmology.A_s"])
        expected = {
            "attributes.`Run Name`": f"vel_vs_density/{outcome.arm}/A_s={amplitude}",
            "tags.`arm`": outcome.arm,
            "params.`cosmology.A_s`": amplitude,
            "tags.`verdict`": "baseline" if outcome.arm == "density" else verdicts[str(outcome.condition)],
        }
        assert {column: legible(cell(page, row, column)) for column in expected} == expected
        for metric in ("mse", "r2"):
            shown = float(legible(cell(page, row, f"metrics.`{metric}`")))
            assert shown == pytest.approx(outcome.metrics[metric], rel=0.01)

    assert legible(scrolled_to(page, cell(page, 1, "params.`image.channels`"))) == '["density", "velocity"]'
    assert re.match(r"generated \w+ data \(\w{8}\)", legible(scrolled_to(page, cell(page, 1, "attributes.`Dataset`"))))

    page.get_by_role("link", name=answer).click()
    page.get_by_text("Show more").click()
    conclusion = page.locator("p").filter(has_text="density+velocity").first
    assert legible(conclusion) == conclusion.inner_text()
    hint = page.get_by_text("prints this answer")
    assert legible(hint).startswith(f"dmreg show {answer.split()[1]} prints this answer")


def check_other_pages(page, server, result):
    outcomes = result.outcomes[:2]
    experiment = client().get_run(outcomes[0].run_id).info.experiment_id
    root = f"{server}/#/experiments/{experiment}"

    page.goto(f"{root}/runs/{outcomes[1].run_id}")
    description = page.get_by_text("This is the arm")
    description.scroll_into_view_if_needed()
    assert legible(description).startswith("This is the arm density+velocity. It also sees the velocity.")

    page.goto(f"{root}/runs/{outcomes[0].run_id}/artifacts/tables/hmf.json")
    check_table(page, pd.read_parquet(outcomes[0].tables["hmf"]))

    page.goto(f"{root}/models?workflowType=machine_learning")
    name = page.get_by_role("link", name="density+velocity A_s=2e-09", exact=True)
    assert legible(name).startswith("density+velocity A_s=2e-09")
    row = page.locator(".ag-row").filter(has=name).get_attribute("row-index")
    registered = page.locator(f".ag-row[row-index='{row}']").get_by_role("link", name="halos")
    assert legible(scrolled_to(page, registered)).startswith("halos")

    runs = json.dumps([outcome.run_id for outcome in outcomes])
    page.goto(f'{server}/#/compare-runs?runs={runs}&experiments=["{experiment}"]')
    channels = page.get_by_role("row").filter(has_text="image.channels").get_by_role("cell")
    expect(channels).to_have_text(['[ "density" ]', '[ "density", "velocity" ]'])

    page.goto(f"{root}/runs?workflowType=machine_learning&compareRunsMode=CHART")
    page.get_by_placeholder("Search metric charts").fill("loss")
    expect(page.locator(".js-plotly-plot path.js-line").first).to_be_attached()
    for arm in ("density", "density+velocity"):
        expect(page.get_by_text(f"vel_vs_density/{arm}/A_s=2e-09 (validation_loss)")).to_be_attached()

    page.goto(f"{server}/#/models/halos")
    expect(page.get_by_text("champion").first).to_be_visible()


def check_table(page, exact):
    """Each number on the table's first page reads as what the Parquet file holds."""
    expect(page.get_by_role("columnheader").filter(has_text="dn_dlog10m_pred")).to_be_visible()
    rows = page.get_by_role("row").filter(has=page.get_by_role("cell"))
    wait_for(lambda: rows.count() > 1)
    seen = []
    for row, values in zip(rows.all(), exact.itertuples(index=False), strict=False):
        for shown, value in zip(row.get_by_role("cell").all(), values, strict=True):
            if isinstance(value, float) and pd.notna(value):
                shown.evaluate("element => element.scrollIntoView({inline: 'center', block: 'nearest'})")
                assert float(legible(shown)) == pytest.approx(value, rel=1e-3, abs=0)
                seen.append(value)
    assert any(0 < value < 1e-9 for value in seen)
