"""A check that could not be made never counts as one that held."""

import json

import numpy as np
import pandas as pd
import pytest

from dmreg.runners import run
from dmreg.runners.analysis.checks import Outcome
from dmreg.runners.lensing.inference.diagnostics import mixing


def answer_to(write, **fields):
    spec = write(json.dumps({"kind": "lensing", "validation": {"count": 1}} | fields))
    return run(spec, quiet=True).answer


def cluster(strength, halos):
    """A tangential shear of `strength` at 1′ from the middle of the field."""
    rng = np.random.default_rng(0)
    west, north = rng.uniform(-3, 3, (2, 600))
    offset = west + 1j * north
    shear = -strength / np.maximum(abs(offset), 0.5) * np.exp(2j * np.angle(offset))
    shear += rng.normal(0, 0.1, (600, 2)) @ [1, 1j]
    table = pd.DataFrame({"ra": 10 - west / 60, "dec": north / 60, "g1": shear.real, "g2": shear.imag})
    table.to_csv("cluster.csv", index=False)
    return {"source": "catalogue", "path": "cluster.csv", "halos": halos}


@pytest.mark.parametrize(
    ("method", "halos", "expected"),
    [
        ({"type": "salimans", "steps": 500}, 1, True),
        ({"type": "salimans", "steps": 500}, 0, False),
        ({"type": "gridded_signal"}, 1, None),
    ],
)
def test_a_peak_shows_skill_only_of_a_method_that_found_a_halo(write, method, halos, expected):
    assert answer_to(write, skies=cluster(0.2, halos), method=method).conditions[0].arms[0].skill is Outcome.of(
        expected
    )


def test_noise_shows_neither_skill_nor_a_convention(write):
    answer = answer_to(write, skies=cluster(0, 1), method={"type": "salimans", "steps": 500})
    assert answer.conditions[0].arms[0].skill is Outcome.UNCHECKED
    assert any("Not checked for cluster: its sign convention" in note for note in answer.notes)


def test_a_sky_with_a_halo_and_no_r_hat_is_named(write):
    priors = {name: {"fixed": 100} for name in ("main_x", "main_y", "main_mass")}
    answer = answer_to(
        write, skies={"count": 2, "halos": [0, 1]}, method={"type": "salimans", "steps": 500}, priors=priors
    )
    assert any("Not checked for Sky2: whether the chains agree" in note for note in answer.notes)


def test_a_quantity_that_is_no_number_does_not_drop_out_of_r_hat():
    chains = np.random.default_rng(0).normal(size=(4, 100, 2))
    chains[0, 0, 0] = np.nan
    assert np.isnan(mixing(chains)).all()
