"""Boxes whose files differ as simulators make them differ, and boxes with spectra of their own."""

import json

import camb
import h5py
import numpy as np
import pandas as pd
import pytest
from writers import OMEGA_M, H, particle_mass, write_group_tab, write_hdf5, write_rockstar

from dmreg import specs
from dmreg.runners.execution.backend import Backend, Executor
from dmreg.runners.execution.progress import Progress
from dmreg.runners.halo_mass.boxes.labels import Targets
from dmreg.runners.pipeline.plan import Plan
from dmreg.store.home import Home

SIZE, COUNT, MEMBERS = 8, 16**3, 100
MASS, IDS = 1e10 * particle_mass(SIZE, COUNT), 1 + np.arange(COUNT)


@pytest.fixture
def plan(write):
    """The first particles of each box end in its one halo."""
    for seed, name in enumerate("ab"):
        positions = np.random.default_rng(seed).uniform(0, SIZE, (COUNT, 3))
        write_hdf5(f"{name}0", positions, 0 * positions, SIZE, 100, IDS)
        positions[:MEMBERS] = 1
        write_hdf5(f"{name}1", positions, 0 * positions, SIZE, 0, IDS)

    def plan(**test):
        boxes = {"train": [{"initial": "a0", "final": "a1"}], "test": [{"initial": "b0", "final": "b1"} | test]}
        spec = {"kind": "halo_mass", "simulation": {"source": "files"} | boxes, "image": {"size": 5, "resolution": 1}}
        return Plan(specs.load(write(json.dumps(spec))), Home())

    return plan


def output(plan, stage):
    return Executor(plan.graph, Backend(Home(), Progress(quiet=True))).ensure(stage).folder


def labels(plan):
    """Of the test box, once its files have been checked."""
    stages = plan.runs[0].stages
    output(plan, stages.checks[0])
    return Targets.load(output(plan, stages.test.arguments.boxes[0].halos)).log_mass


def split_off_gas(id_factor, gas=COUNT):
    with h5py.File("b1.hdf5", "r+") as file:
        counts = {name: [gas, COUNT] for name in ("NumPart_ThisFile", "NumPart_Total")}
        file["Header"].attrs.update(counts | {"MassTable": [0, 0.84 * MASS / 1e10]})
        file["PartType1/ParticleIDs"][:] = id_factor * IDS


@pytest.mark.parametrize("id_factor", [1, 2], ids=["AREPO", "SWIFT"])
@pytest.mark.parametrize("finder", ["own", "rockstar", "group_tab"])
def test_a_run_that_split_off_its_gas_labels_the_same_particles(plan, id_factor, finder):
    split_off_gas(id_factor)
    members, mass, lengths = id_factor * IDS[:MEMBERS], MEMBERS * MASS, np.array([MEMBERS])
    radius = (mass / (4 / 3 * np.pi * 325 * OMEGA_M * 2.775e11)) ** (1 / 3)
    write_rockstar("halos_0.0.bin", [[1, 1, 1]], np.array([radius]), [mass], lengths, [members], SIZE, 0.84 * MASS)
    write_group_tab("groups", lengths, np.array([mass]), members)
    planned = plan(halos={"own": None, "rockstar": "halos_0.0.bin", "group_tab": "groups"}[finder])
    found = labels(planned)
    assert found[:MEMBERS] == pytest.approx(np.log10(mass), abs=0.01)
    assert np.count_nonzero(found[MEMBERS:]) <= 1
    notes = "\n".join(planned.runs[0].stages.notes)
    assert "Gas was split off the initial particles of test box 0" in notes
    assert "A halo's particles are all that friends-of-friends links" in notes
    assert ("reach well beyond the virial radius" in notes) == (finder == "rockstar")


def test_lighter_particles_with_no_gas_are_still_a_mismatch(plan):
    split_off_gas(1, gas=0)
    with pytest.raises(specs.InputError, match="its particle mass"):
        plan()


def test_groups_that_state_no_redshift_need_their_snapshot(plan):
    write_group_tab("groups", np.array([MEMBERS]), np.array([MEMBERS * MASS]), IDS)
    with pytest.raises(specs.InputError, match=r"states no redshift\. Add `final: "):
        plan(halos="groups", final=None)


def test_a_boxs_own_spectrum_is_cambs(plan):
    planned = plan(sigma_8=[0.7], Omega_b=[0.068], n_s=[1.15])
    folder = output(planned, planned.runs[0].stages.test.arguments.theories[0])
    variance = pd.read_parquet(next(folder.rglob("variance.parquet"))).query("11 <= log_mass <= 15")
    parameters = camb.set_params(H0=100 * H, ombh2=0.068 * H**2, omch2=(OMEGA_M - 0.068) * H**2, ns=1.15, mnu=0)
    parameters.WantCls = False
    parameters.set_matter_power(redshifts=[0], kmax=30)
    results = camb.get_results(parameters)
    radii = (10 ** variance["log_mass"].to_numpy() / (4 / 3 * np.pi * OMEGA_M * 2.775e11)) ** (1 / 3)
    expected = 0.7 * results.get_sigmaR(radii, z_indices=-1) / results.get_sigma8_0()
    np.testing.assert_allclose(variance["sigma"], expected, rtol=3e-3)
    assert not any("assumes the spec's" in note for note in planned.runs[0].stages.notes)


def power_params(planned):
    return planned.runs[0].stages.test.arguments.theories[0].arguments.power.params


def test_omega_b_is_the_physical_density_and_a_header_may_state_it(plan):
    expected = pytest.approx({"h": H, "omega_b": 0.05 * H**2, "omega_cdm": (OMEGA_M - 0.05) * H**2, "n_s": 0.96})
    assert power_params(plan(omega_b=[0.05 * H**2])) == expected
    assert power_params(plan(sigma_8=[0.8], Omega_b=[0.05])) == expected
    with h5py.File("b1.hdf5", "r+") as file:
        file["Header"].attrs["OmegaBaryon"] = 0.05
    assert power_params(plan(sigma_8=[0.8])) == expected
    with pytest.raises(specs.InputError, match=r"its header states 0.05\."):
        plan(omega_b=[0.03])


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"omega_b": [0.049]}, r"write `Omega_b: \[0.049\]`"),
        ({"Omega_b": [0.022]}, r"write `omega_b: \[0.022\]`"),
        ({"omega_b": [0.022], "Omega_b": [0.049]}, "Give only one"),
        ({"n_s": [0.9, 1]}, "2 values of n_s for 1 boxes"),
    ],
)
def test_a_mix_up_is_refused(plan, fields, expected):
    with pytest.raises(specs.InputError, match=expected):
        plan(**fields)
