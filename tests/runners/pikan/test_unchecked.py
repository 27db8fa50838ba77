"""A check that could not be made never counts as one that held."""

import numpy as np
import pandas as pd
import pytest

from dmreg.runners import run
from dmreg.runners.pikan.onedim.solution import Solution
from dmreg.specs.errors import RunError

SHORT = """
kind: pikan
time: {start: 0.5, end: 0.7}
chunks: {count: 2}
model: {grid: {hidden: 16}}
reference: {sheets: 512, step: 1e-3}
"""


def test_a_time_with_no_displacement_is_named_as_unchecked(write):
    q = np.linspace(-0.5, 0.5, 65)
    pd.DataFrame({"q": q, "zeta": 0, "dzeta_dtau": -0.1 * np.sin(2 * np.pi * q)}).to_csv("still.csv", index=False)
    notes = run(write(SHORT), ["initial.table=still.csv"], quiet=True).answer.notes
    assert [note.split(":")[0] for note in notes if "checked" in note] == ["Not checked at τ = 0.5"]


def test_a_solution_that_is_no_number_on_the_way_fails(write, monkeypatch):
    solve = Solution.__call__

    def broken(self, q, tau):
        return np.where((tau > 0.62) & (tau < 0.64), np.nan, solve(self, q, tau))

    monkeypatch.setattr(Solution, "__call__", broken)
    with pytest.raises(RunError, match=r"chunk 2 of 2.*not a finite number"):
        run(write(SHORT), ["output.times=[0.7]"], quiet=True)
