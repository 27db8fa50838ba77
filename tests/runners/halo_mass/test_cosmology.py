"""Ω_m and σ8, a cosmology for each box, and halos before z = 0."""

import json

import numpy as np
import pandas as pd
import pytest
from colossus.cosmology.cosmology import Cosmology as Colossus
from helpers import NBODY_DATA
from writers import write_hdf5

from dmreg import specs
from dmreg.runners import run
from dmreg.runners.execution.backend import Backend, Executor
from dmreg.runners.execution.progress import Progress
from dmreg.runners.pipeline.plan import Plan
from dmreg.runners.pipeline.tables import load_tables
from dmreg.specs.loading.reading import dump
from dmreg.specs.runs import changed, portable_tree
from dmreg.store.home import Home
from dmreg.store.snapshot import Snapshot

KIND = "kind: halo_mass\n"
OLD = {"omega_cdm": 0.11, "A_s": 3e-9}
NEW = {"omega_m": 0.25, "sigma_8": 0.7}


def pairs_of(spec):
    return spec.cosmology.model_dump(include={*OLD, *NEW})


@pytest.mark.parametrize(("base", "later"), [({}, NEW), (OLD, NEW), (NEW, OLD)])
def test_the_later_of_a_pair_wins_wherever_it_is_written(write, base, later):
    text = f"{KIND}cosmology: {json.dumps(base)}\n"
    parent = write(text, "parent.yaml")
    dotted = {f"cosmology.{name}": value for name, value in later.items()}
    options = [f"{field}={value}" for field, value in dotted.items()]
    grid = json.dumps({field: [value] for field, value in dotted.items()})
    inherited_grid = json.dumps({f"cosmology.{name}": [value] for name, value in base.items()})
    write(f"{KIND}grid: {inherited_grid}", "gridded.yaml")
    write(f"{KIND}arms: {{a: {{cosmology: {json.dumps(base)}}}}}", "armed.yaml")
    loaded = [
        specs.load(parent, options),
        specs.load(specs.load(parent), options),
        specs.load(write(KIND), [f"cosmology.{name}={value}" for name, value in base.items()] + options),
        specs.load(write(f"extends: parent.yaml\ncosmology: {json.dumps(later)}")),
        specs.load(write(f"{text}arms: {{a: {json.dumps(dotted)}}}")),
        specs.load(write(f"extends: armed.yaml\narms: {{a: {json.dumps(dotted)}}}")),
        specs.load(write(f"{text}grid: {grid}")),
        specs.load(write(f"extends: gridded.yaml\ngrid: {grid}")),
        changed(specs.load(parent), dotted),
    ]
    for spec in loaded:
        (resolved,) = specs.expand(spec)
        assert pairs_of(resolved.spec) == later
        (again,) = specs.expand(specs.load(write(dump(portable_tree(spec)))))
        assert again.spec.cosmology == resolved.spec.cosmology


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("cosmology: {omega_m: 0.3, omega_cdm: 0.12}", "cosmology has both omega_m and omega_cdm"),
        ("cosmology: {sigma_8: 0.8}\ncosmology.A_s: 2e-9", "cosmology has both sigma_8 and A_s"),
        ("grid: {cosmology.A_s: [2e-9], cosmology.sigma_8: [0.8]}", "has both sigma_8 and A_s"),
        ("grid: {cosmology.A_s: [2e-9]}\narms: {a: {cosmology.sigma_8: 0.8}}", "an arm overrides it"),
        ("cosmology: {A_s: }", "needs a value of sigma_8 or of A_s"),
        ("cosmology: {sigma8: 0.8}", "Did you mean cosmology.sigma_8?"),
        ("cosmology: {omega_m: 0.04}", "the baryons alone have Ω_b = omega_b / h² = 0.0468"),
        ("simulation.test: [{seed: 9, omega_m: 0.04}]", "In box 9, omega_m is 0.04"),
        ("simulation.test: [{seed: 9, h: 0.3}]", "In box 9, Ω_m = "),
        ("simulation.test: [{seed: 9, omega_m: 3}]", "simulation.test[0].omega_m must be less than or equal to 1"),
        ("simulation.test: [{seed: 9, sigma8: 1}]", "Did you mean simulation.test[0].sigma_8?"),
        ("simulation.test: [{seed: 9, sigma_8: 1, A_s: 1e-9}]", "simulation.test[0] has both"),
        ("simulation.test: [{omega_m: 0.3}]", "simulation.test[0].seed is required"),
        ("simulation.test: [8, -1]", "simulation.test[1] must be greater than or equal to 0"),
        ("simulation.test: [{seed: 1, omega_m: 0.25}]", "Box 1 is in both train and test"),
        ("simulation.test: [9, {seed: 9, omega_m: 0.25}]", "only train may repeat one"),
        ("simulation.validation: [9, {seed: 9, omega_m: 0.25}]", "Box 9 is twice in validation"),
        ("simulation.train: [1, {seed: 1, h: 0.7}, {seed: 1, h: 0.67}]", "Box 1 is twice in train"),
        ("simulation: {z_final: 100}", "z_final must be later than simulation.z_ini"),
        ("simulation: {z_final: 2, z_input: 2}", "z_input must be earlier than simulation.z_final"),
        ("simulation.test: [{seed: 9, omega_m: 0.9}]\nsample.max_log_mass: 11.6", "least resolved has log M = 11.85"),
    ],
)
def test_what_cannot_be_meant_is_refused(write, text, expected):
    with pytest.raises(specs.InputError) as refusal:
        specs.load(write(KIND + text))
    assert expected in str(refusal.value)


def test_a_set_that_the_grid_would_displace_is_refused(write):
    with pytest.raises(specs.InputError, match=r"grid would override cosmology\.sigma_8"):
        specs.load(write(KIND + "grid: {cosmology.A_s: [2e-9]}"), ["cosmology.sigma_8=0.8"])


def plan_of(write, text):
    return Plan(specs.load(write(KIND + text)), Home())


def output(plan, stage):
    return Executor(plan.graph, Backend(Home(), Progress(quiet=True))).ensure(stage).folder


def cosmology_notes(plan):
    return json.loads((output(plan, plan.runs[0].stages.test.arguments.noted_checks[0]) / "notes.json").read_text())


@pytest.mark.parametrize("amplitude", [{"sigma_8": 0.7, "A_s": None}, {"sigma_8": None, "A_s": 3e-9}])
def test_a_box_with_its_own_matter_keeps_the_specs_amplitude(write, amplitude):
    boxes = "simulation.train: [1.0, {seed: 1.0, omega_m: 0.25}]"
    plan = plan_of(write, f"cosmology: {json.dumps(amplitude)}\n{boxes}")
    usual, own = (box.seen.arguments for box in plan.runs[0].stages.fit.arguments.data.train)
    assert {"sigma_8": own.sigma_8, "A_s": own.A_s} == amplitude
    assert own.power.arguments.omega_cdm == pytest.approx(0.25 * 0.67**2 - 0.021)
    assert own.box.particle_mass / usual.box.particle_mass == pytest.approx(0.25 * 0.67**2 / 0.143)
    assert portable_tree(plan.spec)["simulation"]["train"] == [1, {"seed": 1, "omega_m": 0.25}]


def test_an_omega_cdm_that_looks_like_omega_m_is_pointed_out(write):
    assert "so 0.31 gives Ω_m = 0.737" in plan_of(write, "cosmology.omega_cdm: 0.31").notes[0]
    assert "so 0.31 gives" in plan_of(write, "simulation.test: [{seed: 9, omega_cdm: 0.31}]").notes[0]
    for text in ("", "cosmology.omega_m: 0.74"):
        assert not any("omega_cdm" in note for note in plan_of(write, text).notes)


def test_the_steps_run_to_z_final(write):
    plan = plan_of(write, "simulation: {z_ini: 99, z_input: 15, z_final: 3, steps: 16}")
    fit = plan.runs[0].stages.fit.arguments.data
    seen, final = fit.train[0].seen.arguments, fit.train[0].halos.arguments.final.arguments
    assert (seen.redshift, seen.steps, final.redshift, final.steps, fit.final_redshift) == (15, 6, 3, 16, 3)


def test_the_particles_and_the_theory_have_the_sigma_8_that_was_asked_for(write):
    """The growth is colossus's, and the field is measured from the particles' displacements."""
    side, size = 128, 400
    simulation = f"simulation: {{particles: {side}, box_size: {size}, z_ini: 49, z_final: 1}}"
    plan = plan_of(write, f"cosmology: {json.dumps(NEW)}\n{simulation}\nimage.resolution: 4")
    test = plan.runs[0].stages.test.arguments
    universe = Colossus("", True, 0.25, None, 0.05, 67, 0.7, 0.96, relspecies=False, persistence="")
    positions = Snapshot.load(output(plan, test.boxes[0].seen)).positions.T.reshape(3, side, side, side)
    shift = positions - (np.indices((side,) * 3) + 0.5) * size / side
    k = np.array(np.meshgrid(*[2 * np.pi * np.fft.fftfreq(side, size / side)] * 3, indexing="ij"))
    modes = (k * np.fft.fftn(shift, axes=(1, 2, 3), norm="forward")).sum(axis=0)
    x = 8 * np.linalg.norm(k, axis=0).clip(1e-3)
    measured = np.linalg.norm(modes * 3 * (np.sin(x) - x * np.cos(x)) / x**3) / universe.growthFactor(49)
    assert measured == pytest.approx(0.7, rel=0.015)
    variance = load_tables(output(plan, test.theories[0]))["variance"]
    log_mass = np.log10(4 / 3 * np.pi * 8**3 * 0.25 * 2.775e11)
    in_theory = np.interp(log_mass, variance["log_mass"], variance["sigma"])
    assert in_theory == pytest.approx(0.7 * universe.growthFactor(1), rel=2e-3)
    assert cosmology_notes(plan) == ["Ω_m = 0.25 and σ8 = 0.7.", "The halos are at z = 1."]


@pytest.mark.shared_data
def test_the_sigma_8_of_an_amplitude_is_that_of_class(write):
    header = (NBODY_DATA / "class_linear_power.txt").read_text().splitlines()[0]
    expected = float(header.split("sigma8=")[1].split()[0])
    (note,) = cosmology_notes(plan_of(write, ""))
    assert note.startswith("Ω_m = 0.319 and σ8 = ")
    assert float(note.split()[-1].rstrip(".")) == pytest.approx(expected, abs=1.5e-3)


def test_files_give_their_headers_matter_and_the_sigma_8_that_the_spec_states(write):
    points = np.random.default_rng(0).uniform(0, 20, (512, 3))
    for name, omega_m in (("a", 0.3), ("b", 0.4)):
        write_hdf5(f"{name}0", points, points, 20, 100, omega_m=omega_m)
        write_hdf5(f"{name}1", points, points, 20, 0.5, omega_m=omega_m)
    files = "simulation: {source: files, train: [{initial: a0, final: a1}], test: [{initial: b0, final: b1%s}]}\n"
    assert cosmology_notes(plan_of(write, files % ", sigma_8: [0.9]")) == [
        "Ω_m = 0.3 and σ8 is unknown in the training boxes; Ω_m = 0.4 and σ8 = 0.9 in the test boxes.",
        "The halos are at z = 0.5.",
        "Snapshots do not state σ8: give it as `cosmology.sigma_8`, or as `sigma_8` beside each box's files.",
    ]
    plan = plan_of(write, files % "" + "cosmology.sigma_8: 0.7")
    note, _ = cosmology_notes(plan)
    assert note.count("σ8 = 0.7") == 2
    theory = plan.runs[0].stages.test.arguments.theories[0].arguments
    assert (theory.sigma_8, theory.A_s, theory.omega_m) == (0.7, None, pytest.approx(0.4))


@pytest.mark.long
def test_boxes_of_several_cosmologies_are_counted_in_the_same_bins(write):
    spec = """
cosmology: {omega_m: 0.3, sigma_8: 0.9}
simulation:
  {box_size: 40, particles: 48, steps: 20, z_final: 0.5, train: [1, {seed: 1, omega_m: 0.38}],
   test: [4, {seed: 5, omega_m: 0.25, sigma_8: 1}]}
image: {size: 7, resolution: 1}
training: {steps: 40}
arms: {cnn: {}, spheres: {model.type: press_schechter}}
"""
    result = run(write(KIND + spec), quiet=True)
    assert (
        "Ω_m = 0.3 to 0.38 and σ8 = 0.9 in the training boxes; Ω_m = 0.25 to 0.3 and σ8 = 0.9 to 1 in the test boxes."
    ) in result.answer.notes
    for outcome in result.outcomes:
        hmf, halos = (pd.read_parquet(outcome.tables[name]) for name in ("hmf", "halos"))
        per_particle = (halos["mass"] / halos["n_particles"]).groupby(halos["box"]).mean()
        assert (per_particle / 2.775e11 / (40 / 48) ** 3).to_dict() == pytest.approx({4: 0.3, 5: 0.25}, rel=1e-3)
        least = 19.5 * 0.38 / 0.3 * per_particle[4]
        assert hmf["log_mass_low"][0] == pytest.approx(np.log10(least))
        assert hmf["n_true"].sum() == (halos["mass"] > least).sum() < len(halos)
        resolved = hmf[hmf["log_mass_low"] > 12.7].sum()
        for name in ("theory", "prior", "pred"):
            assert resolved[f"n_{name}"] == pytest.approx(resolved["n_true"], rel=0.4), name
