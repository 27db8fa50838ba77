"""The preview models, away from their defaults."""

import json

import h5py
import numpy as np
import pandas as pd
import pytest
from writers import write_hdf5, write_subfind

from dmreg import registry
from dmreg.runners import run
from dmreg.runners.halo_mass import training
from dmreg.runners.halo_mass.preview.calibration import Calibration, match_abundances
from dmreg.runners.halo_mass.simulation import nbody
from dmreg.runners.halo_mass.simulation.fof import friends_of_friends

TINY = """
kind: halo_mass
simulation: {box_size: 12, particles: 24, train: [1, 2], test: [3]}
model: {type: preview_fof}
"""


@pytest.mark.parametrize("n_groups", [20, 200, 400, 570])
def test_groups_that_are_fewer_than_the_true_halos_get_the_masses_of_the_heaviest(n_groups):
    masses = 20 * (np.arange(1, 601) / 600) ** -1.1
    weights = 0.05 * masses[:n_groups]
    calibration = Calibration(0.2, 19.5, *match_abundances(weights, masses, 19.5))
    np.testing.assert_allclose(calibration.mass(weights), masses[:n_groups], rtol=0.01)


@pytest.mark.long
def test_a_mesh_that_is_coarser_than_the_particles_gives_a_catalogue(write):
    outcome = run(write(TINY + "preview: {mesh: 16}"), quiet=True).outcomes[0]
    true, predicted = (pd.read_parquet(outcome.tables[name]) for name in ("halos", "predicted_halos"))
    assert set(true["mass"].nlargest(3).index) & set(predicted["true_halo"])


def write_with_and_without_gas(initial, dark="dark", gas="gas"):
    for name in (dark, gas):
        write_hdf5(name, initial.positions, initial.velocities, 12, 100)
    with h5py.File(f"{gas}.hdf5", "r+") as file:
        header = file["Header"].attrs
        mass = header["MassTable"][1]
        header["MassTable"] = [0.16 * mass, 0.84 * mass, 0, 0, 0, 0]
        for name in ("NumPart_ThisFile", "NumPart_Total"):
            header[name] = [24**3, 24**3, 0, 0, 0, 0]
        file.copy("PartType1", "PartType0")


def write_truth(name, initial):
    """As Subfind's, its groups have 32 members or more, and weigh their baryons too."""
    groups, members = friends_of_friends(nbody.evolve(initial, 48, 20), 12, 0.1, 32)
    ids = np.argsort(groups.astype(np.uint32), kind="stable")[: members.sum()]
    write_subfind(name, members, members * initial.box.particle_mass, 12, ids=ids)


@pytest.mark.long
@pytest.mark.parametrize(
    "fields", [{"model": {"type": "preview_fof"}}, {"image": {"size": 7}, "training": {"steps": 20}}], ids=str
)
def test_a_box_is_scored_alike_whether_or_not_its_initial_conditions_have_gas(write, initial_box, fields):
    for seed in (1, 2, 3):
        _, initial = initial_box(24, 12, seed)
        write_with_and_without_gas(initial, f"dark{seed}", f"gas{seed}")
        write_truth(f"groups{seed}", initial)

    def outcome(later):
        """The first training box never has gas."""
        names = {1: "dark", 2: later, 3: later}
        *train, test = ({"initial": f"{name}{n}.hdf5", "halos": f"groups{n}.hdf5"} for n, name in names.items())
        simulation = {"source": "files", "train": train, "test": [test]}
        spec = {"kind": "halo_mass", "simulation": simulation} | fields
        return run(write(json.dumps(spec)), quiet=True).outcomes[0]

    dark, gas = map(outcome, ("dark", "gas"))
    if "model" in fields:
        dark_halos, gas_halos = (pd.read_parquet(one.tables["predicted_halos"]) for one in (dark, gas))
        assert len(dark_halos) > 5
        np.testing.assert_allclose(gas_halos["mass"], dark_halos["mass"], rtol=1e-6)
    assert {"hmf_chi2", "no_skill_hmf_chi2"} <= set(dark.metrics)
    assert gas.metrics == pytest.approx(dark.metrics, rel=1e-5)


@pytest.mark.long
def test_halos_weigh_the_same_where_a_share_of_the_initial_matter_is_gas(write, initial_box):
    model = registry.load_model(run(write(TINY), quiet=True).outcomes[0].run_id)
    _, initial = initial_box(24, 12, 3)
    write_with_and_without_gas(initial)
    dark, gas = (model.write_tables(f"{name}.hdf5", name) for name in ("dark", "gas"))
    assert len(pd.read_parquet(dark["halos"])) > 5
    for name in ("halos", "hmf"):
        pd.testing.assert_frame_equal(pd.read_parquet(gas[name]), pd.read_parquet(dark[name]))


@pytest.mark.long
def test_an_interrupted_preview_cnn_resumes_with_the_numbers_of_an_unbroken_run(write, tmp_path, monkeypatch):
    spec = write(TINY.replace("preview_fof", "preview_cnn") + "training: {steps: 30, batch_size: 4096}")
    unbroken = run(spec, home=tmp_path / "unbroken", quiet=True).outcomes[0]
    save = training._save
    saved_steps = []

    def save_and_stop_once(path, network, optimiser, progress):
        save(path, network, optimiser, progress)
        saved_steps.append(progress.steps_done)
        if len(saved_steps) == 10:
            raise KeyboardInterrupt

    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(training, "_save", save_and_stop_once)
    with pytest.raises(KeyboardInterrupt):
        run(spec, quiet=True)
    resumed = run(spec, quiet=True).outcomes[0]
    assert saved_steps == list(range(1, 31))
    assert resumed.metrics == unbroken.metrics
