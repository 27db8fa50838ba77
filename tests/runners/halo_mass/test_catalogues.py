"""The preview models, as users meet them."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from helpers import NBODY_DATA
from loads import make_glass, zeldovich
from writers import write_hdf5

from dmreg import registry, specs
from dmreg.runners import promote, run, study
from dmreg.runners.halo_mass.predict import as_input
from dmreg.runners.halo_mass.simulation.fof import friends_of_friends
from dmreg.runners.halo_mass.simulation.nbody import snapshot_at
from dmreg.runners.pipeline.plan import Plan
from dmreg.store.home import Home

SMALL = """
kind: halo_mass
name: small
simulation: {box_size: 16, particles: 32, train: [1, 2], validation: [3], test: [4, 5]}
model: {type: preview_cnn}
training: {steps: 80, batch_size: 4096}
"""
ARMS = "arms: {fof: {model.type: preview_fof}, cnn: {model.type: preview_cnn}}\n"
GADGET = NBODY_DATA / "gadget4_64"


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    (folder / "small.yaml").write_text(SMALL + ARMS)
    result = run(folder / "small.yaml", home=folder / "home", quiet=True)
    return folder / "home", dict(zip(["fof", "cnn"], result.outcomes, strict=True))


@pytest.fixture(scope="module")
def cnn(small):
    home, outcomes = small
    return registry.load_model(outcomes["cnn"].run_id, home)


def table(outcome, name):
    return pd.read_parquet(outcome.tables[name])


def periodic_gaps(one, other, size):
    return np.linalg.norm((np.asarray(one) - np.asarray(other) + size / 2) % size - size / 2, axis=1)


@pytest.mark.parametrize("arm", ["fof", "cnn"])
def test_the_metrics_are_those_of_the_tables_and_the_halos_are_where_the_true_ones_are(small, arm):
    outcome = small[1][arm]
    true, predicted, by_box = (table(outcome, name) for name in ("halos", "predicted_halos", "hmf_by_box"))
    large = 100.5 * true["mass"][0] / true["n_particles"][0]
    matched = predicted[predicted["true_halo"] >= 0]
    partners = true.loc[matched["true_halo"]]
    assert matched["box"].tolist() == partners["box"].tolist()
    assert matched["true_mass"].tolist() == partners["mass"].tolist()
    assert np.median(periodic_gaps(matched[["x", "y", "z"]], partners[["x", "y", "z"]], 16)) < 0.1
    found = matched[matched["true_mass"] > large]
    judged = by_box[by_box["in_chi2"]]
    terms = (judged["n_pred"] - judged["n_true"]) ** 2 / ((judged["n_pred"] + judged["n_true"]) / 2)
    expected = {
        "completeness": len(found) / np.sum(true["mass"] > large),
        "purity": np.sum(matched["mass"] > large) / np.sum(predicted["mass"] > large),
        "mass_scatter": np.log10(found["mass"] / found["true_mass"]).std(),
        "hmf_chi2": terms.fillna(0).mean(),
    }
    assert {name: outcome.metrics[name] for name in expected} == pytest.approx(expected)
    assert min(expected["completeness"], expected["purity"]) > 0.85
    assert outcome.metrics["r2"] > 0.6
    assert by_box["n_pred"].sum() == table(outcome, "hmf")["n_pred"].sum() == len(predicted)


def test_a_loaded_model_gives_the_runs_catalogue_from_a_file_or_a_table_in_any_order(small, cnn, initial_box):
    _, initial = initial_box(32, 16, 4)
    particles, params = as_input(initial)
    shuffled = particles.sample(frac=1, random_state=0)
    tables = cnn.predict_tables(shuffled, params)
    halos, members = tables["halos"], tables["particles"]
    columns = ["x", "y", "z", "vx", "vy", "vz", "mass"]
    logged = table(small[1]["cnn"], "predicted_halos").query("box == 4")
    np.testing.assert_allclose(halos[columns][:5], logged[columns][:5], rtol=0.05, atol=5)
    assert len(halos) == pytest.approx(len(logged), abs=5)
    assert members["id"].tolist() == shuffled["id"].tolist()
    assert np.bincount(members["halo"] + 1)[1:].tolist() == halos["n_particles"].tolist()
    assert tables["hmf"]["n_pred"].sum() == len(halos)
    assert cnn.predict_tables(particles, params)["halos"].equals(halos)

    write_hdf5("start", initial.positions, initial.velocities, 16, 100)
    paths = cnn.write_tables("start.hdf5", "out")
    assert sorted(paths) == ["halos", "hmf", "particles"]
    assert pd.read_parquet(paths["halos"])["mass"][0] == pytest.approx(halos["mass"][0], rel=0.05)


def test_a_model_trained_on_a_lattice_finds_the_halos_of_a_glass_in_a_box_of_another_size(cnn, power):
    initial = zeldovich(make_glass(8, steps=30), power, 40, 20, seed=7)
    final = snapshot_at(0, initial, 80, 40)
    halo_of, members = friends_of_friends(final.positions, 20, 0.1, 100)
    tables = cnn.predict_tables(*as_input(initial))
    own = pd.Series(tables["particles"]["halo"].to_numpy()).groupby(halo_of).agg(lambda halos: halos.mode()[0])[1:]
    own = own[own >= 0]
    found = tables["halos"].loc[own]
    errors = np.log10(found["mass"].to_numpy() / (members[own.index] * initial.box.particle_mass))
    assert np.sum(abs(errors) < 0.15) > 0.8 * len(members) > 15
    true_velocities = pd.DataFrame(final.velocities).groupby(halo_of).mean().loc[own.index].to_numpy()
    misses = found[["vx", "vy", "vz"]].to_numpy() - true_velocities
    assert np.median(abs(misses)) < 0.15 * true_velocities.std()


@pytest.mark.parametrize(
    ("speed", "params", "expected"),
    [
        (10, {}, r"its velocity varies (9\.\d|1[01]) times as much"),
        (0, {}, "its velocity varies 0 times as much"),
        (1, {"omega_m": 0.4}, "Ω_m is 0.4, not 0.3186"),
        (1, {"redshift": 0, "allow_extrapolation": True}, "no earlier than the halos' 0"),
    ],
)
def test_a_box_unlike_the_training_boxes_is_refused(cnn, initial_box, speed, params, expected):
    particles, own = as_input(initial_box(32, 16, 1)[1])
    particles[["vx", "vy", "vz"]] *= speed
    with pytest.raises(specs.InputError, match=expected):
        cnn.predict(particles, own | params)


@pytest.mark.parametrize(
    ("columns", "sign", "expected"), [(["vx", "vy", "vz"], -1, "are -1"), (["vz", "vy", "vx"], 1, "mixed up")]
)
def test_velocities_that_do_not_suit_the_positions_are_refused(cnn, initial_box, columns, sign, expected):
    particles, params = as_input(initial_box(40, 20, 1)[1])
    particles[["vx", "vy", "vz"]] = sign * particles[columns].to_numpy()
    with pytest.raises(specs.InputError, match=expected.replace("-1", r"-(1|0\.9)")):
        cnn.predict(particles, params)


def test_a_box_with_no_halos_gives_an_empty_catalogue(cnn, initial_box):
    particles, params = as_input(initial_box(16, 8, 1, amplitude=1e-6)[1])
    tables = cnn.predict_tables(particles, params | {"allow_extrapolation": True})
    assert (len(tables["halos"]), set(tables["particles"]["halo"]), tables["hmf"]["n_pred"].sum()) == (0, {-1}, 0)


@pytest.mark.long
@pytest.mark.parametrize("arm", ["fof", "cnn"])
def test_promotion_checks_its_example_and_its_card_states_what_training_covered(small, arm):
    home, outcomes = small
    result = promote(outcomes[arm].run_id, arm, home=home)
    assert [gate.finding for gate in result.gates if not gate.passed] == []
    card = registry.load_model(f"{arm}@champion", home).card
    hmf = table(outcomes[arm], "hmf")
    heaviest = hmf[hmf["n_prior"] > 0].iloc[-1]
    assert heaviest["log_mass_low"] < float(re.search(r"≤ log M ≤ ([\d.]+\d)", card)[1]) < heaviest["log_mass_high"]
    assert "too few halos below log M = 12.30" in card


@pytest.mark.long
def test_a_study_searches_the_preview_by_a_metric_of_the_catalogue(write):
    search = "compare: {metric: mass_scatter}\nsearch: {trials: 2, space: {preview.steps: {choices: [3, 20]}}}\n"
    result = study(write(SMALL.replace("preview_cnn", "preview_fof") + search), quiet=True)
    assert result.best["params"] == {"preview.steps": 20}


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ("arms: {a: {image.channels: [density]}, b: {image.channels: [density, velocity]}}", "sees no image"),
        ("grid: {loss.type: [mse, cauchy]}", "no choice of loss"),
        ("arms: {a: {model.type: field_cnn, preview.steps: 5}}", "only preview_fof and preview_cnn"),
        ("arms: {a: {model.type: preview_fof, training.steps: 5}}", "no network to train"),
    ],
)
def test_varying_what_a_model_does_not_use_is_refused(write, change, expected):
    with pytest.raises(specs.InputError, match=expected):
        specs.load(write(SMALL + change))


def test_both_models_and_all_repeats_share_each_boxs_preview(write):
    plan = Plan(specs.load(write(SMALL + ARMS + "repeats: 2")), Home())
    names = [stage.name for stage in plan.stages().values()]
    assert [sum(name.startswith(start) for name in names) for start in ("preview", "train preview_")] == [5, 3]


def spec_of_files(train, test, model):
    simulation = {"source": "files", "train": train, "test": test}
    return json.dumps({"kind": "halo_mass", "simulation": simulation, "model": {"type": model}})


@pytest.mark.long
@pytest.mark.shared_data
def test_the_defaults_find_gadget_4s_halos(write):
    names = {"initial": "snapshot_000.hdf5", "halos": "fof_subhalo_tab_001.hdf5", "final": "snapshot_001.hdf5"}
    boxes = {role: f"{GADGET}/seed{{i}}/{name}" for role, name in names.items()}
    spec = spec_of_files([boxes | {"i": [1, 2]}], [boxes | {"i": [3, 3]}], "preview_cnn")
    outcome = run(write(spec), quiet=True).outcomes[0]
    assert outcome.metrics["r2"] > 0.82
    assert min(outcome.metrics["completeness"], outcome.metrics["purity"]) > 0.93
    assert outcome.metrics["mass_scatter"] < 0.06
    assert len(table(outcome, "predicted_halos")) == pytest.approx(637, rel=0.08)


@pytest.mark.long
@pytest.mark.shared_data
@pytest.mark.parametrize("model", ["preview_fof", "preview_cnn"])
def test_rockstars_halos_and_masses_are_learned_too(write, model):
    train, test = (
        [{"initial": f"{folder}/lcdm_snap000_cdm", "halos": f"{folder}/rockstar"}]
        for folder in (NBODY_DATA / "gevolution" / seed for seed in ("seed1", "seed3"))
    )
    outcome = run(write(spec_of_files(train, test, model)), quiet=True).outcomes[0]
    # This simulation's mesh is so coarse that its halos are loose, and even its own training box matches no better.
    assert min(outcome.metrics["completeness"], outcome.metrics["purity"]) > 0.5
    assert outcome.metrics["mse"] < 0.7 * outcome.metrics["no_skill_mse"]
    matched = table(outcome, "predicted_halos").query("true_mass > 1e12")
    assert np.log10(matched["mass"] / matched["true_mass"]).median() == pytest.approx(0, abs=0.1)
