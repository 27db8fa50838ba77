import json

import jsonschema
import pytest
from helpers import REPOSITORY, dmreg
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from ruamel.yaml import YAML

from dmreg import specs
from dmreg.specs.loading.reading import dump
from dmreg.specs.schema import json_schema

MAIN = REPOSITORY / "specs" / "vel_vs_density.yaml"
EXAMPLES = sorted(MAIN.parent.glob("*.yaml"))
PAPER = sorted((MAIN.parent / "paper").glob("*.yaml"))
FILES = "simulation: {source: files, train: [{initial: a0, final: a1}], test: [{initial: b0, final: b1}]}\n"
shares_a_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def problems(path, *overrides):
    with pytest.raises(specs.SpecError) as caught:
        specs.load(path, overrides)
    return caught.value.problems


def test_runs_are_arms_by_grid_by_repeats_with_paired_seeds():
    runs = specs.expand(specs.load(MAIN))
    assert len(runs) == 27
    assert [(run.arm, run.spec.seed) for run in runs[2:4]] == [("density", 2), ("density+velocity", 0)]
    assert runs[-1].condition == {"cosmology.A_s": 8e-8}
    assert runs[-1].spec.cosmology.A_s == 8e-8
    assert runs[-1].spec.image.channels == ["density", "poisson_velocity"]


def test_an_error_shows_file_line_column_and_a_suggestion(write):
    path = write("kind: halo_mass\nimage: {size: 15, resolutoin: 0.5}\n")
    assert str(problems(path)[0]) == (
        f"{path}:2:19  image.resolutoin is not a field. Did you mean image.resolution?\n"
        "  2 | image: {size: 15, resolutoin: 0.5}\n"
        "    |                   ^^^^^^^^^^"
    )


def test_all_errors_come_at_once(write):
    lines = [
        "kind: halo_mass",
        "training: {steps: true}",
        "loss: {type: cauchi}",
        "simulation: {train: [1, 2], test: [2]}",
        "arms:",
        "  a: {image.size: 101}",
        "  b: {image.chanels: [density]}",
        "grid: {cosmology.A_s: [2e-9, -1]}",
        "repeats: 0",
    ]
    found = {problem.origin.line: problem.message for problem in problems(write("\n".join(lines)))}
    assert sorted(found) == [2, 3, 4, 6, 7, 8, 9]
    assert "Did you mean cauchy?" in found[3]
    assert "Box 2 is in both train and test" in found[4]
    assert "wider than its box" in found[6]
    assert "Did you mean image.channels?" in found[7]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("seed: 1\nseed: 2", "seed is given twice"),
        ("image: {size: 9}\nimage.size: 11", "image.size is given twice"),
        ("image: {size: 14}", "must be odd"),
        ("image: {size: '15'}", "valid integer"),
        ("image: {resolution: .nan}", "finite"),
        ("image: {channels: density}", "must be a list"),
        ("image: {channels: [density, velocty]}", "Did you mean velocity?"),
        ("model: paper_cnn", "Write {type: paper_cnn}"),
        ("model: {type: paper_cnn}\nimage: {size: 9}", "image.size of 11 or more"),
        ("model: {type: paper_cnn, width: 4}", "model.width is not a field"),
        ("box_size: 20", "Did you mean simulation.box_size?"),
        ("simulation: {test: [5, 5]}", "twice in test"),
        ("simulation: {train: [1], validation: [1]}", "both train and validation"),
        ("sample: {min_log_mass: 13, max_log_mass: 12}", "must be below"),
        ("sample: {max_log_mass: 11}", "least resolved has log M = 11.40"),
        ("cosmology: {h: 0.3}", "flat universe"),
        ("compare: {metric: rmse}", "Choose from mse, r2"),
        ("arms: {a: {repeats: 2}}", "whole experiment"),
        ("grid: {image.size: [9, 9]}", "twice"),
        ("grid: {image.size: [9, 11]}\narms: {a: {image.size: 7}}", "an arm overrides it"),
        ("grid: {image.size: []}", "at least 1 item"),
        (FILES + "grid: {cosmology.A_s: [2e-9, 8e-8]}", "changes nothing"),
        (FILES.replace("b0", "a0"), "in both train and test"),
        ("repeats: 5000\narms: {a: {}, b: {}, c: {}}", "over the limit"),
        ("seed: !!python/object/apply:os.getpid []", "plain values only"),
        ("image:\n\tsize: 9", "not tabs"),
        ("extends: spec.yaml", "circle"),
        ("extends: nowhere.yaml", "cannot read"),
        ("a: &a {<<: *a}", "includes itself"),
        ("a: &a [*a]", "nested 20 deep"),
        ("a: " + "[" * 500, "nested 20 deep"),
        ("a0: &a0 [1, 1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(15)), "20,000"),
        ("#" * 300_000, "256 KiB"),
    ],
    ids=lambda value: value[:30],
)
def test_refusals_name_the_cause(write, text, expected):
    assert expected in "".join(problem.message for problem in problems(write(f"kind: halo_mass\n{text}\n")))


def test_a_typo_brings_no_false_complaint_about_its_default(write):
    found = problems(write("kind: halo_mass\nsimulation: {box_size: 5}\nimage: {resolutoin: 0.1}"))
    assert len(found) == 1


def test_later_wins_mappings_merge_and_lists_replace(write):
    write("kind: halo_mass\nimage: {size: 9, resolution: 1}\nsimulation: {train: [1, 2, 3], steps: 5}", "base.yaml")
    spec = specs.load(
        write("extends: base.yaml\nimage: {size: 11}\nsimulation: {train: [7]}\nseed: 1"),
        ["seed=010", "cosmology.A_s=3e-9"],
    )
    assert (spec.image.size, spec.image.resolution) == (11, 1)
    assert (spec.simulation.train, spec.simulation.steps) == ([7], 5)
    assert (spec.name, spec.seed, spec.cosmology.A_s) == ("spec", 10, 3e-9)


def test_a_changed_type_replaces_its_section_and_an_unchanged_one_does_not(write):
    arms = "arms: {same: {model.type: field_cnn}, other: {model.type: paper_cnn}}"
    same, other = specs.expand(specs.load(write(f"kind: halo_mass\nmodel: {{width: 4}}\n{arms}")))
    assert same.spec.model.width == 4
    assert other.spec.model.type == "paper_cnn"


def test_paths_are_relative_to_the_file_that_wrote_them(write, tmp_path):
    write(f"kind: halo_mass\n{FILES}", "one/base.yaml")
    arm = "arms: {a: {simulation.test: [{initial: c0, final: c1}]}}"
    spec = specs.load(
        write(f"extends: ../one/base.yaml\n{arm}", "two/spec.yaml"),
        ["simulation.validation=[{initial: d0, final: d1}]"],
    )
    for checked in (spec, specs.check(spec)):
        simulation = specs.expand(checked)[0].spec.simulation
        assert simulation.train[0].initial == str(tmp_path / "one" / "a0")
        assert simulation.test[0].initial == str(tmp_path / "two" / "c0")
        assert simulation.validation[0].initial == str(tmp_path / "d0")


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        (["cosmology.A_s=1e-9"], "grid would override cosmology.A_s"),
        (["image={channels: [density]}"], "an arm would override image.channels"),
        (["model.width=3", "model.type=paper_cnn"], "a later --set replaces model.width"),
        (["image.sise=3"], "Did you mean image.size?"),
        (["repeats"], "field=value"),
    ],
)
def test_a_set_that_cannot_hold_is_an_error(overrides, expected):
    (problem,) = problems(MAIN, *overrides)
    assert expected in problem.message
    assert problem.origin.source == f"--set {overrides[0]}"


def test_set_reaches_into_grid_and_arms():
    overrides = ["grid.cosmology.A_s=[1e-9]", "arms.density.image.size=9", "arms.density+poisson=null", "repeats=1"]
    runs = specs.expand(specs.load(MAIN, overrides))
    assert [(run.spec.image.size, run.spec.cosmology.A_s) for run in runs] == [(9, 1e-9), (15, 1e-9)]
    assert len(specs.expand(specs.load(MAIN, ["grid={}", "arms=null"]))) == 3


def test_a_spec_changed_in_python_is_checked():
    spec = specs.load(MAIN)
    with pytest.raises(specs.SpecError, match="wider than its box"):
        specs.check(spec.model_copy(update={"image": spec.image.model_copy(update={"size": 99})}))


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\r")])
def test_a_spec_as_editors_save_it(tmp_path, encoding, newline):
    (tmp_path / "saved.yaml").write_text(MAIN.read_text(), encoding=encoding, newline=newline)
    assert specs.load(tmp_path / "saved.yaml") == specs.load(MAIN)


def test_a_resolved_spec_loads_as_itself(write):
    run = specs.expand(specs.load(MAIN, ["name='695e0514'"]))[-1].spec
    assert specs.load(write(dump(run.model_dump(mode="json")))) == run


@shares_a_folder
@given(st.data())
def test_a_damaged_spec_loads_or_gives_a_message(tmp_path, data):
    text = MAIN.read_bytes()
    cut = data.draw(st.integers(0, len(text)))
    junk = data.draw(st.binary(max_size=3) | st.text(":{}[],-&*!|>'\"%@. \n019e", max_size=4).map(str.encode))
    (tmp_path / "spec.yaml").write_bytes(text[:cut] + junk + text[cut + data.draw(st.integers(0, 12)) :])
    loads_or_explains(tmp_path / "spec.yaml", [])


FIELDS = "arms arms.a grid grid.seed grid.model compare image image.size model model.type simulation simulation.train"
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.sampled_from(["", "files", "mse"]),
    lambda values: (
        st.lists(values, max_size=2)
        | st.dictionaries(st.sampled_from(["type", "source", "image.size", "a", "", "."]), values, max_size=2)
    ),
    max_leaves=4,
)


@given(st.sampled_from(FIELDS.split()), VALUES)
def test_any_value_in_any_field_loads_or_gives_a_message(field, value):
    loads_or_explains(MAIN, [f"{field}={json.dumps(value)}"])


def loads_or_explains(path, overrides):
    try:
        spec = specs.load(path, overrides)
    except specs.SpecError as error:
        assert error.problems
    else:
        assert all(not list(run.spec.conflicts()) for run in specs.expand(spec))


def test_the_schema_accepts_the_examples_and_refuses_a_typo():
    validator = jsonschema.Draft202012Validator(json_schema())
    for example in EXAMPLES:
        validator.validate(YAML(typ="safe").load(example))
    validator.validate({"extends": "a.yaml", "model": {"width": 3}, "image.size": 9, "grid": None})
    assert not validator.is_valid({"kind": "halo_mass", "image": {"resolutoin": 1}})


def test_every_field_is_described_and_the_reference_is_current():
    schemas = json.loads(dmreg("schema", PYTHONPATH="").stdout)["anyOf"]
    for section in (section for schema in schemas for section in (schema, *schema["$defs"].values())):
        assert all(field.get("description") for field in section["properties"].values())
    printed = dmreg("schema", "--markdown", PYTHONPATH="").stdout
    assert (REPOSITORY / "docs" / "spec-reference.md").read_text() == printed


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_each_example_is_valid(example):
    assert specs.load(example).name == example.stem


@pytest.mark.parametrize("path", PAPER, ids=lambda path: path.stem)
def test_each_spec_of_the_paper_is_valid_and_has_runs(path):
    spec = specs.load(path)
    assert spec.name == f"paper_{path.stem}"
    assert specs.expand(spec)
