"""A study tries and reports the values that a run really uses."""

import numpy as np
import pytest
from campaign import SPECS

from dmreg import specs
from dmreg.runners import run, study
from dmreg.runners.halo_mass.crops import Crops
from dmreg.runners.workflows.search.proposals import propose
from dmreg.runners.workflows.search.space import Space
from dmreg.specs.runs import changed


def space_of(dimensions, **fields):
    return Space(specs.load({"kind": "halo_mass", "search": {"space": dimensions}} | fields))


def test_a_resolution_is_the_side_of_the_voxels_that_the_proposal_would_give():
    space = space_of({"image.resolution": {"low": 0.5, "high": 2}}, simulation={"box_size": 50})
    assert space.values({"image.resolution": 0.755}) == {"image.resolution": 50 / 66}
    for proposed in np.random.default_rng(0).uniform(0.5, 2, 20).tolist():
        image = changed(space.spec, space.values({"image.resolution": proposed})).image
        assert image.voxels(50) == round(50 / proposed)
        assert image.voxels(50) * image.resolution == pytest.approx(50, rel=1e-12)


def test_a_field_inside_a_chosen_section_is_rounded_too():
    space = space_of({"image": {"choices": [{"size": 7, "resolution": 3}]}}, simulation={"box_size": 50})
    assert space.values(propose(space, [], ["minimize"])) == {"image": {"size": 7, "resolution": 50 / 17}}


def test_proposals_that_round_alike_are_one_point():
    space = space_of({"image.resolution": {"low": 2.4, "high": 3.2}}, simulation={"box_size": 50})
    pending = []
    for _ in range(5):
        pending.append(propose(space, [], ["minimize"], pending))
    assert len({round(50 / params["image.resolution"]) for params in pending}) == 5


@pytest.mark.long
def test_the_best_spec_holds_the_values_in_use_and_is_the_run_that_was_tested(monkeypatch):
    drawn = set()
    draw = Crops.draw

    def counting(self, count, rng):
        batch = draw(self, count, rng)
        drawn.add(batch.labels.size)
        return batch

    monkeypatch.setattr(Crops, "draw", counting)
    small = {name: value for name, value in SPECS["halo_mass"].items() if not name.startswith("search")}
    space = {"image.resolution": {"choices": [0.9]}, "training.batch_size": {"choices": [20, 100, 340, 1000]}}
    result = study({"kind": "halo_mass", "search": {"space": space}} | small, trials=4, quiet=True)
    assert set(result.trials["training.batch_size"]) == drawn
    assert drawn != {20, 100, 340, 1000}
    assert specs.load(result.best_spec).image.resolution == result.best["params"]["image.resolution"] == 16 / 18
    (again,) = run(result.best_spec, quiet=True).outcomes
    assert (again.cached, again.run_id) == (True, result.best["run_id"])
