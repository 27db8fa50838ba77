import json
from typing import Annotated, Literal

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field

from dmreg import specs
from dmreg.specs.kinds import installed_kinds
from dmreg.specs.runs import changed

# Each is also a key with a meaning somewhere in a spec.
NAMES = ["uniform", "fixed", "normal", "log_uniform", "log_normal", "choices", "type", "source", "low", "arms", "plain"]
DISTRIBUTIONS = [{"fixed": 9}, {"uniform": [1, 2]}, {"log_uniform": [3, 4]}, {"normal": [9, 1]}, {"log_normal": [9, 1]}]


@pytest.fixture
def load(write):
    def load(*overrides, **fields):
        return specs.load(write(json.dumps({"kind": "lensing"} | fields)), overrides)

    return load


def by_arm(spec):
    return {run.arm: run.spec for run in specs.expand(spec)}


@pytest.mark.parametrize("name", NAMES)
def test_a_set_in_one_arm_keeps_the_others(load, name):
    spec = load(f"arms.{name}.method.steps=600", arms={"first": {"method.steps": 700}, name: {"method.chains": 3}})
    found = {arm: (run.method.steps, run.method.chains) for arm, run in by_arm(spec).items()}
    assert found == {"first": (700, 4), name: (600, 3)}


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=60)
@given(
    st.lists(
        st.tuples(st.sampled_from(NAMES), st.sampled_from(["main_mass", "sub_mass"]), st.sampled_from(DISTRIBUTIONS)),
        min_size=1,
        max_size=6,
    )
)
def test_each_prior_of_each_arm_is_the_last_one_given(load, changes):
    base = {"main_mass": {"uniform": [5, 6]}, "sub_mass": {"fixed": 7}}
    expected = {}
    for arm, prior, distribution in changes:
        expected[arm] = expected.get(arm, base) | {prior: distribution}
    overrides = [f"arms.{arm}.priors.{prior}={json.dumps(distribution)}" for arm, prior, distribution in changes]
    spec = load(*overrides, method={"type": "salimans"}, priors=base)
    found = [(arm, run.priors.model_dump(include=set(base))) for arm, run in by_arm(spec).items()]
    assert found == list(expected.items())


def test_two_distributions_for_one_prior_are_refused_in_an_arm_too(load):
    with pytest.raises(specs.SpecError, match="exactly one of"):
        load(arms={"a": {"priors.noise": {"fixed": 0.2, "uniform": [0.1, 0.3]}}})


def test_a_changed_source_replaces_a_section_that_has_no_default(load):
    spec = load("fit.skies={source: dark_worlds, path: skies}", fit={"skies": {"count": 20}})
    assert spec.fit.skies.source == "dark_worlds"


def test_a_searched_type_keeps_the_other_searched_fields(load):
    space = {"method.type": {"choices": ["salimans"]}, "method.steps": {"low": 500, "high": 900}}
    spec = load(
        "search.space.method.type.choices=[murray]", "search.space.method.steps.high=700", search={"space": space}
    )
    assert {field: one.probes for field, one in spec.search.space.items()} == {
        "method.type": ["murray"],
        "method.steps": [500, 700, 501],
    }


def test_a_range_and_choices_replace_each_other(load):
    forms = [{"choices": [600]}, {"low": 500, "high": 900}]
    for earlier, later in (forms, forms[::-1]):
        spec = load(f"search.space.method.steps={json.dumps(later)}", search={"space": {"method.steps": earlier}})
        assert spec.search.space["method.steps"].model_dump(exclude_defaults=True) == later


def test_a_partial_section_keeps_the_rest_of_its_fields_default(load):
    files = {"source": "dark_worlds", "path": "skies", "truth": "truth.csv"}
    back = {"validation": {"source": "simulated", "seed": 3}}
    runs = [
        load(validation={"seed": 3}),
        load("validation.seed=3"),
        by_arm(load(arms={"a": {"validation.seed": 3}}))["a"],
        by_arm(load(validation=files, arms={"a": back}))["a"],
        specs.expand(load(validation=files, grid={"validation": [back["validation"]]}))[0].spec,
        changed(load(validation=files), back),
        type(load())(kind="lensing", validation={"seed": 3}),
    ]
    assert [(run.validation.seed, run.validation.count) for run in runs] == [(3, 12)] * len(runs)


def restatements(section, prefix=""):
    """A --set for each field of each section, which gives it the value that it has."""
    for name, value in section:
        if isinstance(value, BaseModel):
            yield from restatements(value, f"{prefix}{name}.")
        elif prefix and value is not None:
            yield f"{prefix}{name}={json.dumps(section.model_dump(mode='json')[name])}"


@pytest.mark.parametrize("kind", ["halo_mass", "lensing", "pikan"])
def test_restating_any_default_changes_nothing(load, kind):
    default = load(kind=kind)
    assert [text for text in restatements(default) if load(text, kind=kind) != default] == []


class Disc(specs.Section):
    form: Literal["disc"] = "disc"
    radius: int = 1
    source: str = "a"
    fixed: bool = False


class Ring(specs.Section):
    form: Literal["ring"] = "ring"
    width: int = 1


class Outer(specs.Section):
    body: Annotated[Ring | Disc, Field(discriminator="form")] = Ring()


class PlugIn(specs.Spec):
    source: str = "a"
    fixed: int = 0
    choices: int = 0
    outer: Outer = Outer(body=Disc(radius=5))


def test_a_plug_ins_fields_merge_by_their_types(load, monkeypatch):
    monkeypatch.setitem(installed_kinds(), "plug_in", type("Point", (), {"load": lambda: PlugIn}))
    spec = load("source=b", "outer.body.source=b", "outer.body.fixed=true", kind="plug_in", seed=4)
    assert (spec.seed, spec.source, spec.outer.body) == (4, "b", Disc(radius=5, source="b", fixed=True))
    assert load("outer.body.form=ring", kind="plug_in", outer={"body": {"radius": 2}}).outer.body == Ring()
    spec = load("grid.source=[c]", "grid.fixed=[1]", kind="plug_in", grid={"source": ["b"], "seed": [1, 2]})
    assert spec.grid == {"source": ["c"], "seed": [1, 2], "fixed": [1]}
    spec = load("search.space.choices={low: 0, high: 3}", kind="plug_in", search={"space": {"fixed": {"choices": [1]}}})
    assert list(spec.search.space) == ["fixed", "choices"]
