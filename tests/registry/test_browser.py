"""What a user sees in the MLflow UI."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from helpers import client, finish, free_port, start, wait_for
from playwright.sync_api import expect, sync_playwright

from dmreg.runners import promote, run

SPEC = """
kind: halo_mass
name: velocity
simulation: {box_size: 20, particles: 40, steps: 20, train: [1, 2], test: [4]}
image: {size: 7, resolution: 1}
training: {steps: 80}
arms: {density: {image.channels: [density]}, density+velocity: {image.channels: [density, velocity]}}
"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Debian's chromium")
@pytest.mark.long
def test_the_ui_shows_two_arms_side_by_side(write):
    outcomes, port = run(write(SPEC), quiet=True).outcomes, free_port()
    assert promote(outcomes[1].run_id, "halos").version == 1
    server, experiment = f"http://127.0.0.1:{port}", client().get_run(outcomes[0].run_id).info.experiment_id
    opener = write('#!/bin/sh\necho "$1" >opening; mv opening opened\n', "browser")
    opener.chmod(0o755)
    process = start("ui", "--port", port, BROWSER=str(opener))
    try:
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--no-proxy-server"])
            page = browser.new_page(viewport={"width": 1400, "height": 800})
            page.route(lambda url: not url.startswith((server, "file:")), lambda route: route.abort())
            expect.set_options(timeout=60_000)
            wait_for(Path("opened").exists)
            assert page.goto(server).status == 401
            page.goto(Path("opened").read_text().strip(), wait_until="commit")
            for name in ("velocity/density", "velocity/density+velocity"):
                expect(page.get_by_role("link", name=name, exact=True)).to_be_visible()
            assert "token" not in page.url + page.evaluate("document.cookie")

            runs = json.dumps([outcome.run_id for outcome in outcomes])
            page.goto(f'{server}/#/compare-runs?runs={runs}&experiments=["{experiment}"]')
            channels = page.get_by_role("row").filter(has_text="image.channels").get_by_role("cell")
            expect(channels).to_have_text(['[ "density" ]', '[ "density", "velocity" ]'])

            page.goto(f"{server}/#/experiments/{experiment}/runs?workflowType=machine_learning&compareRunsMode=CHART")
            page.get_by_placeholder("Search metric charts").fill("loss")
            expect(page.locator(".js-plotly-plot path.js-line").first).to_be_attached()
            for arm in ("density", "density+velocity"):
                expect(page.get_by_text(f"velocity/{arm} (validation_loss)")).to_be_attached()

            page.goto(f"{server}/#/experiments/{experiment}/runs/{outcomes[0].run_id}/artifacts/tables/hmf.json")
            smallest = pd.read_parquet(outcomes[0].tables["hmf"])["dn_dlog10m_pred"].min()
            assert smallest < 1e-10
            expect(page.get_by_text(repr(float(smallest)))).to_be_attached()

            page.goto(f"{server}/#/models/halos")
            expect(page.get_by_text("champion").first).to_be_visible()
    finally:
        process.terminate()
        finish(process)
