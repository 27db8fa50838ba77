"""A colleague reads a report that only the team's server holds."""

import pytest
from reports import PHONE, needs_chromium, opened, visible_verdicts

from dmreg.runners import run, show


@needs_chromium
@pytest.mark.long
def test_an_empty_home_shows_the_report(write, monkeypatch, server):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", server)
    spec = "kind: toy\nname: t\nrepeats: 2\narms: {full: {}, half: {shrink: 0.5, description: A control.}}"
    result = run(write(spec), quiet=True)
    with opened(show("t", home="second").report.resolve(), PHONE) as page:
        assert visible_verdicts(page) == ["baseline", "worse"]
        for text in ("half is worse than full", "A control.", *(outcome.run_id for outcome in result.outcomes)):
            assert page.get_by_text(text).first.is_visible()
