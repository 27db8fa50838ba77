"""The preview models, away from their defaults."""

import h5py
import numpy as np
import pandas as pd
import pytest
from writers import write_hdf5

from dmreg import registry
from dmreg.runners import run
from dmreg.runners.halo_mass import training
from dmreg.runners.halo_mass.preview.calibration import Calibration, match_abundances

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


@pytest.mark.long
def test_halos_weigh_the_same_where_a_share_of_the_initial_matter_is_gas(write, initial_box):
    model = registry.load_model(run(write(TINY), quiet=True).outcomes[0].run_id)
    _, initial = initial_box(24, 12, 3)
    for name in ("dark", "gas"):
        write_hdf5(name, initial.positions, initial.velocities, 12, 100)
    with h5py.File("gas.hdf5", "r+") as file:
        header = file["Header"].attrs
        mass = header["MassTable"][1]
        header["MassTable"] = [0.16 * mass, 0.84 * mass, 0, 0, 0, 0]
        for name in ("NumPart_ThisFile", "NumPart_Total"):
            header[name] = [24**3, 24**3, 0, 0, 0, 0]
        file.copy("PartType1", "PartType0")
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
