import json
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from helpers import NBODY_DATA, REPOSITORY, client, dmreg, dmreg_json, install
from writers import particle_mass, write_gadget, write_hdf5, write_rockstar, write_subfind

from dmreg import registry, specs
from dmreg.runners import run
from dmreg.runners.execution.backend import Backend, Executor
from dmreg.runners.execution.progress import Progress
from dmreg.runners.halo_mass.predict import load_model, predict
from dmreg.runners.halo_mass.simulation import nbody
from dmreg.runners.halo_mass.simulation.fof import friends_of_friends
from dmreg.runners.halo_mass.simulation.initial_conditions import lagrangian, linear_field
from dmreg.runners.pipeline.plan import Plan
from dmreg.runners.reporting.summary import plan_summary
from dmreg.store.box import Box
from dmreg.store.formats.snapshots.particles import open_snapshot, read_snapshot
from dmreg.store.home import Home

OMEGA_M = [0.2, 0.45, 0.3]
SUITE = """
kind: halo_mass
simulation:
  source: files
  train:
    - {initial: "LH_{i}/ICs/ics", final: "LH_{i}/snapshot_090.hdf5", halos: "LH_{i}/groups_090", i: [0, 1]}
  test:
    - {initial: "LH_{i}/ICs/ics", halos: "LH_{i}/groups_090", i: [2, 2], sigma_8: [0.82]}
image: {size: 7, resolution: 1}
training: {steps: 40}
"""
TINY = """
kind: halo_mass
simulation: {box_size: 12, particles: 24, steps: 10, train: [1], test: [2]}
image: {size: 7, resolution: 0.8}
training: {steps: 4}
"""


@pytest.fixture(scope="module")
def suite(tmp_path_factory, power):
    """Laid out as CAMELS is: Gadget-1 initial conditions, HDF5 snapshots in the groups' order, and Ω_m for each."""
    folder, catalogues = tmp_path_factory.mktemp("suite"), []
    for number, omega_m in enumerate(OMEGA_M):
        (place := folder / f"LH_{number}" / "ICs").mkdir(parents=True)
        box = Box(16, 32**3, 1e10 * particle_mass(16, 32**3, omega_m), 127, omega_m, 0.67)
        initial = lagrangian(linear_field(*power, 32, 16, number), box)
        final = nbody.evolve(initial, 64, 20)
        groups, members = friends_of_friends(final, 16, 0.1, 32)
        order = np.argsort(groups.astype(np.uint32), kind="stable")
        options = {"ids": initial.ids + 1, "cuts": [9000], "id_type": "u4", "omega_m": omega_m}
        write_gadget(place / "ics", initial.positions, initial.velocities, 16, 127, **options)
        write_hdf5(place.parent / "snapshot_090", final[order], 0 * final, 16, 0, order + 1, omega_m=omega_m)
        listing = {"ids": order[: members.sum()] + 1} if number == 1 else {}
        centres = final[order[np.cumsum(members) - members]]
        write_subfind(place.parent / "groups_090", members, members * box.particle_mass, 16, [5], centres, **listing)
        catalogues.append(members)
    (folder / "suite.yaml").write_text(SUITE)
    return folder, catalogues


def logged_model(run_id):
    return registry.load_model(run_id)


def test_a_suite_with_a_cosmology_for_each_box_gives_the_same_numbers_in_any_chunks(suite, monkeypatch):
    folder, catalogues = suite
    whole = run(folder / "suite.yaml", quiet=True).outcomes[0]
    halos, hmf = (pd.read_parquet(whole.tables[name]) for name in ("halos", "hmf"))
    assert (halos["n_particles"].tolist(), set(halos["box"])) == (catalogues[2].tolist(), {2})
    # Only halos that the box with the heaviest particles would resolve are counted.
    assert hmf["n_true"].sum() == np.sum(catalogues[2] * 0.3 > 31.5 * 0.45)
    for column in ("n_pred", "n_theory"):
        assert hmf[column].sum() == pytest.approx(hmf["n_true"].sum(), rel=0.5)

    model, snapshot = logged_model(whole.run_id), folder / "LH_2" / "ICs" / "ics"
    in_memory = model.predict_tables(snapshot)
    np.testing.assert_allclose(in_memory["hmf"]["n_pred"], hmf["n_pred"][: len(in_memory["hmf"])], rtol=1e-4)
    assert pd.read_parquet(model.write_tables(snapshot, "out")["particles"]).equals(in_memory["particles"])
    assert in_memory["particles"]["id"].tolist() == list(range(1, 32**3 + 1))

    monkeypatch.setattr("dmreg.store.snapshot.CHUNK", 5000)
    streamed = predict(load_model(Path(model._model._fit)), snapshot, {})["particles"]
    pd.testing.assert_frame_equal(pd.concat(streamed, ignore_index=True), in_memory["particles"], rtol=1e-4)
    chunked = run(folder / "suite.yaml", home="chunked", quiet=True).outcomes[0]
    assert chunked.metrics == pytest.approx(whole.metrics, abs=2e-3)
    assert pd.read_parquet(chunked.tables["halos"]).equals(halos)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ("simulation.test=[{initial: LH_2/ICs/ics, halos: other/groups_090}]", "seem to be different simulations"),
        ("simulation.test=[{initial: LH_2/ICs/ics, halos: LH_2/snapshot_090.hdf5}]", "is not a halo catalogue"),
        ("simulation.test=[{initial: LH_2/ICs/ics}]", "needs `final`, `halos` or both"),
        ("simulation.test=[{initial: 'LH_{i}/ICs/ics', final: x, i: [2, 3]}]", "needs {i} in every path"),
        ("simulation.test=[{initial: 'a{i}', final: 'b{i}', i: [0, 4000000000]}]", "over the limit of 10,000"),
        ("simulation.test=[{initial: 'LH_{i:02}/a', final: 'b{i}', i: [7, 7]}]", "LH_07/a is missing"),
        ("simulation.test=[{initial: LH_1/ICs/ics, final: x}]", "in both train and test"),
        ("simulation.test=[{initial: LH_2/ICs/ics, final: other/snapshot_090, halos: LH_2/groups_090}]", "not where"),
        ("halos.mass=200c", "has no halos.mass 200c. Choose from fof, members"),
    ],
)
def test_a_wrong_suite_is_refused(suite, monkeypatch, change, expected):
    monkeypatch.chdir(folder := suite[0])
    if not (folder / "other").exists():
        # The test box's groups, with the IDs of particles half a box away.
        (folder / "other").mkdir()
        ids = (np.concatenate(list(open_snapshot(folder / "LH_2" / "snapshot_090").ids())) + 2**14 - 1) % 2**15 + 1
        write_hdf5("other/snapshot_090", np.ones((32**3, 3)), np.ones((32**3, 3)), 16, 0, ids, omega_m=0.3)
        write_subfind("other/groups_090", suite[1][2], suite[1][2] * 1e10, 16)
    with pytest.raises(specs.InputError, match=re.escape(expected)):
        run("suite.yaml", [change], quiet=True)


@pytest.mark.shared_data
def test_training_on_rockstars_labels_and_a_test_on_another_box(write):
    train, test = (
        [{"initial": f"{folder}/lcdm_snap000_cdm", "halos": f"{folder}/rockstar"}]
        for folder in (NBODY_DATA / "gevolution" / seed for seed in ("seed1", "seed3"))
    )
    spec = {"kind": "halo_mass", "simulation": {"source": "files", "train": train, "test": test}}
    outcome = run(write(json.dumps(spec)), ["training.steps=150"], quiet=True).outcomes[0]
    assert outcome.metrics["mse"] < 0.8 * outcome.metrics["no_skill_mse"]
    masses = pd.read_parquet(outcome.tables["halos"])["mass"]
    assert [np.sum(masses > 10**least) for least in (11.5, 12, 12.5, 13)] == [90, 38, 19, 8]


@pytest.mark.shared_data
def test_a_rockstar_mass_that_is_not_virial_is_not_called_so(write):
    folder = NBODY_DATA / "gevolution"
    write_rockstar("halos_0.0.bin", [[1, 1, 1]], np.array([0.35]), [1e13], [900], [np.arange(900)], 32, 1.10483e10)
    train = [{"initial": f"{folder}/seed1/lcdm_snap000_cdm", "halos": "halos_0.0.bin"}]
    test = [{"initial": f"{folder}/seed3/lcdm_snap000_cdm", "halos": f"{folder}/seed3/rockstar"}]
    with pytest.raises(specs.InputError, match="are 630 times the mean density, not 325"):
        run(write(json.dumps({"kind": "halo_mass", "simulation": {"source": "files", "train": train, "test": test}})))


@pytest.mark.shared_data
def test_training_on_gadget_4(write):
    folder = NBODY_DATA / "gadget4"
    start, end = (read_snapshot(folder / f"snapshot_00{number}.hdf5") for number in (0, 1))
    # There is only one such box, so the test box is its mirror image.
    for name, snapshot, redshift in (("start", start, 100), ("end", end, 0)):
        write_gadget(name, 32 - snapshot.positions, -snapshot.velocities, 32, redshift)
    train = [{"initial": f"{folder}/snapshot_000.hdf5", "halos": f"{folder}/fof_subhalo_tab_001.hdf5"}]
    simulation = {"source": "files", "train": train, "test": [{"initial": "start", "final": "end"}]}
    spec = {"kind": "halo_mass", "simulation": simulation, "halos": {"min_members": 32}, "training": {"steps": 60}}
    result = run(write(json.dumps(spec)), ["image={size: 9, resolution: 1.5}"], quiet=True)
    assert result.outcomes[0].metrics["r2"] > 0.3
    assert len(pd.read_parquet(result.outcomes[0].tables["halos"])) == 53
    assert any("define a halo's mass differently" in note for note in result.answer.notes)


def test_the_further_channels_models_and_figures(write):
    arms = {
        "counts": {"image.channels": ["voxel_counts", "voxel_velocity"], "model.type": "multiscale_cnn"},
        "own": {"image.channels": ["image_poisson_velocity"], "model": {"type": "image_cnn", "scored_particles": 500}},
        "late": {"simulation.z_input": 3, "image.channels": ["log_density"], "model.symmetries": 2},
        "excursion": {"model.type": "press_schechter"},
    }
    names = ["ncp", "variance", "convergence", "ratio", "deviation", "violins", "speeds"]
    plan = Plan(specs.load(write(TINY), [f"arms={json.dumps(arms)}", f"figures={names}", "grid.seed=[0, 1]"]), Home())
    executor = Executor(plan.graph, Backend(Home(), Progress(quiet=True)))
    summary = plan_summary(plan)
    overview = executor.ensure(summary.overview).folder
    of_the_grid = {"ncp", "variance", "convergence", "speeds", "r2", "d", "hmf"}
    assert {path.stem for path in overview.glob("*.png")} == of_the_grid
    drawn = executor.ensure(summary.sections[0].figures).folder
    assert {path.stem for path in drawn.glob("*.png")} > set(names)
    early, late = (
        pd.read_parquet(executor.ensure(plan.runs[n].stages.test).folder / "tables/ncp.parquet") for n in (0, 2)
    )
    assert late["ncp"].iloc[-1] < 0.9 < early["ncp"].iloc[-1]
    answer = json.loads((executor.ensure(summary.answer).folder / "answer.json").read_bytes())
    assert all(comparison["difference"] is not None for comparison in answer["conditions"][0]["comparisons"])


@pytest.mark.long
def test_a_plug_in_is_keyed_by_its_source_and_travels_with_its_model(write):
    site = install(REPOSITORY / "docs" / "examples" / "unet", Path("site").absolute())
    chosen = "model: {type: unet, width: 2}\nloss: {type: huber}\nimage.channels: [density, tides]"
    spec, installed = write(TINY.replace("size: 7", "size: 15") + chosen), {"PYTHONPATH": str(site)}
    outcome = dmreg_json("run", spec, **installed)["runs"][0]
    with (site / "dmreg_unet" / "parts.py").open("a") as source:
        source.write("EDITED = True\n")
    stale = {
        stage["name"].split()[0] for stage in dmreg_json("plan", spec, **installed)["stages"] if not stage["cached"]
    }
    assert {"tides", "train"} <= stale
    assert not {"density", "simulate"} & stale
    assert "model.type" in dmreg("validate", spec).stderr
    example = Path(client().download_artifacts(outcome["run_id"], "example", "."))
    model = logged_model(outcome["run_id"])
    found = model.predict(pd.read_parquet(example / "input.parquet"), json.loads((example / "params.json").read_text()))
    pd.testing.assert_frame_equal(found, pd.read_parquet(example / "output.parquet"))
    assert "dmreg_unet" not in sys.modules


def test_a_job_that_cannot_fit_is_refused_at_once(write, home, monkeypatch):
    monkeypatch.setattr("dmreg.runners.execution.backend.memory_limit", lambda: 10**10)
    with pytest.raises(specs.InputError, match=r"simulate box .* needs about 208.3 GB of memory, and there is 10"):
        run(write(TINY), ["simulation.particles=1024", "simulation.mesh=2048"])
    monkeypatch.setattr("shutil.disk_usage", lambda folder: SimpleNamespace(free=10**6))
    with pytest.raises(specs.InputError, match=r"needs about \d.\d MB of disk"):
        run(write(TINY))
    assert not (home / "cache").exists()
    assert dmreg_json("plan", REPOSITORY / "specs" / "paper" / "full_scale.yaml")["disk"] > 4e11
