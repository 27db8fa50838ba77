import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import mlflow_runs
from hypothesis import given, settings
from hypothesis import strategies as st

from dmreg import specs
from dmreg.runners import run, study
from dmreg.runners.lensing.overlap import shared_skies
from dmreg.runners.lensing.sky import Sky

SEARCH = {"trials": 1, "space": {"method.extension": {"choices": [1, 2]}}}


def galaxies(seed):
    rng = np.random.default_rng(seed)
    return np.hstack([rng.uniform(1, 4199, (100, 2)), rng.normal(0, 0.2, (100, 2))])


def folder(name, seeds, edit=lambda table: table):
    """The skies are numbered from 1, whatever their seeds."""
    Path(name).mkdir()
    for number, seed in enumerate(seeds, 1):
        table = pd.DataFrame(galaxies(seed), columns=["x", "y", "e1", "e2"])
        edit(table).to_csv(f"{name}/Sky{number}.csv", index=False)
    rows = "".join(f"Sky{number + 1},1,9,9,9,9\n" for number in range(len(seeds)))
    Path(f"{name}.csv").write_text(f"SkyId,numberHalos,x_ref,y_ref,halo_x1,halo_y1\n{rows}")
    return {"source": "dark_worlds", "path": name, "halo_counts": f"{name}.csv", "truth": f"{name}.csv"}


def spec_of(write, **fields):
    method = {"type": "salimans", "steps": 500}
    return write(json.dumps({"kind": "lensing", "method": method, "search": SEARCH} | fields))


def test_a_search_is_not_judged_on_its_test_skies(write):
    skies = folder("test", [1, 2])
    with pytest.raises(specs.InputError, match=r"validation.*test"):
        study(spec_of(write, skies=skies, validation=skies), quiet=True)
    assert not mlflow_runs()


@pytest.mark.parametrize("field", ["validation", "fit.skies"])
def test_a_search_refuses_an_edited_copy_of_one_test_sky(write, field):
    other = folder("other", [7, 8, 1, 9], lambda table: table.round(2).iloc[::-1].iloc[5:])
    fields = {"fit": {"priors": ["main_mass"], "folds": 2}} if field == "fit.skies" else {}
    with pytest.raises(specs.InputError, match=f"1 of the 4 skies of `{field}` are test skies: its Sky3 is Sky1 of"):
        study(spec_of(write, skies=folder("test", [1, 2]), **fields, **{field: other}), quiet=True)


def test_priors_may_be_fitted_to_the_test_skies_in_a_run_but_not_in_a_search(write):
    spec = spec_of(write, skies={"count": 4}, validation={"count": 1}, fit={"priors": ["main_mass"], "folds": 2})
    with pytest.raises(specs.InputError, match="test"):
        study(spec, quiet=True)
    assert "priors" in run(spec, quiet=True).outcomes[0].tables


def test_other_skies_of_the_same_names_may_be_searched_on(write):
    fit = {"priors": ["main_mass"], "folds": 2, "skies": folder("train", [5, 6, 7, 8])}
    spec = spec_of(write, skies=folder("test", [1, 2]), validation=folder("held", [3, 4]), fit=fit)
    assert study(spec, quiet=True).best["state"] == "COMPLETE"


@settings(max_examples=40)
@given(*[st.sets(st.integers(0, 8), min_size=1)] * 2, st.integers(10, 100))
def test_exactly_the_copies_are_found(seeds, other_seeds, kept):

    skies = [Sky.of(f"a{seed}", galaxies(seed)[:kept].T.round(2), None) for seed in seeds]
    others = [Sky.of(f"b{seed}", galaxies(seed).T, None) for seed in other_seeds]
    assert shared_skies(skies, others) == {f"a{seed}": f"b{seed}" for seed in seeds & other_seeds}
    assert shared_skies(others, skies) == {f"b{seed}": f"a{seed}" for seed in seeds & other_seeds}
