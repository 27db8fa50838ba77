"""A glass's own noise must not pass for information in the velocities."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import NBODY_DATA, dmreg
from loads import LATTICE, make_glass, tiled, zeldovich
from writers import write_gadget

from dmreg import specs
from dmreg.runners import run
from dmreg.runners.halo_mass.boxes.clean_band import MAX_NOISE, is_noisy, require_clean_band, unchecked_in
from dmreg.runners.halo_mass.boxes.load_noise import Unmeasured, WrongSpeed, measure_load_noise
from dmreg.runners.halo_mass.channels import Grid, density
from dmreg.runners.halo_mass.predict import as_input, load_model, predict
from dmreg.runners.halo_mass.simulation import nbody
from dmreg.runners.pipeline.plan import Plan
from dmreg.store.formats.snapshots.particles import open_snapshot
from dmreg.store.home import Home


@pytest.fixture(scope="module")
def glass():
    return make_glass(8)


def write_boxes(name, tile, power, side, size, train, test, **fields):
    """A spec of simulations that start from `tile`, with the seeds `train` and `test`."""
    for seed in (*train, *test):
        initial = zeldovich(tile, power, side, size, seed)
        final = nbody.evolve(initial, 2 * side, 20)
        write_gadget(f"{name}_{seed}_start", initial.positions, initial.velocities, size, 100)
        write_gadget(f"{name}_{seed}_end", final, 0 * final, size, 0)
    simulation = {"source": "files"}
    for split, seeds in (("train", train), ("test", test)):
        simulation[split] = [{"initial": f"{name}_{seed}_start", "final": f"{name}_{seed}_end"} for seed in seeds]
    fields = {"kind": "halo_mass", "simulation": simulation} | fields
    spec = Path(f"{name}.yaml")
    spec.write_text("".join(f"{key}: {json.dumps(value)}\n" for key, value in fields.items()))
    return spec


def advice(message):
    return re.findall(r"image\.\w+: [\d.]+", str(message))


@pytest.mark.parametrize(("side", "size", "redshift"), [(32, 16, 100), (24, 200, 49), (72, 36, 127)])
def test_the_noise_is_that_by_which_a_glass_differs_from_a_lattice(glass, power, side, size, redshift):
    on_glass, on_lattice = (zeldovich(tile, power, side, size, 1, redshift) for tile in (glass, LATTICE))
    load = measure_load_noise(on_glass)
    for voxels in (side, 3 * side // 4):
        noisy, clean = (density(snapshot, Grid(voxels)) for snapshot in (on_glass, on_lattice))
        assert load.share(size / voxels) == pytest.approx((noisy - clean).std() / clean.std(), rel=0.15)
    assert is_noisy(load, size / side)
    assert measure_load_noise(on_lattice).share(size / side) < 0.01


def test_the_noise_does_not_depend_on_chunks_bulk_flow_or_the_scale_of_velocity(glass, power, monkeypatch):
    snapshot = zeldovich(glass, power, 24, 12, 1)
    expected = measure_load_noise(snapshot).share(0.5)
    monkeypatch.setattr("dmreg.store.snapshot.CHUNK", 1000)
    changed = replace(snapshot, velocities=0.8 * snapshot.velocities + 300)
    assert measure_load_noise(changed).share(0.5) == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize("jitter", [0.03, 0.2, 10])
def test_a_jittered_lattice_and_random_points_are_noisy_too(power, jitter):
    tile = tiled(LATTICE, 24) + np.random.default_rng(0).normal(0, jitter / 24, (24**3, 3))
    assert is_noisy(measure_load_noise(zeldovich(tile % 1, power, 24, 12, 1)), 0.667)


@pytest.mark.parametrize("size", [2, 12, 100])
def test_a_lattice_is_not_refused_at_any_time(power, size):
    initial = zeldovich(LATTICE, power, 24, size, 1)
    for redshift in (70, 50, 30, 20, 15, 10, 7, 5, 2):
        load = measure_load_noise(nbody.snapshot_at(redshift, initial, 48, 5))
        assert not is_noisy(load, size / 24)
        assert not isinstance(load, WrongSpeed)
    assert isinstance(load, Unmeasured)


@pytest.mark.parametrize("factor", [1e-3, 0.1, 10, 1000, -1])
@pytest.mark.parametrize(("side", "size"), [(24, 12), (72, 7)])
def test_a_wrong_velocity_unit_is_measured_on_any_load(glass, power, factor, side, size):
    for tile in (LATTICE, glass):
        initial = zeldovich(tile, power, side, size, 1)
        load = measure_load_noise(replace(initial, velocities=factor * initial.velocities))
        assert isinstance(load, WrongSpeed)
        assert load.factor == pytest.approx(factor, rel=0.1)


@pytest.mark.parametrize("factor", [0.67, 1 / 0.67])
def test_a_lattice_whose_velocities_are_a_little_off_is_still_a_lattice(power, factor):
    initial = zeldovich(LATTICE, power, 24, 12, 1)
    assert measure_load_noise(replace(initial, velocities=factor * initial.velocities)).is_lattice


def test_a_run_on_a_lattice_in_the_wrong_velocity_unit_names_that_unit(power):
    spec = write_boxes("lattice", LATTICE, power, 24, 16, [1], [2], image={"size": 7})
    with pytest.raises(specs.InputError, match=r"are 10 times .* simulation\.units\.velocity_unit") as refusal:
        run(spec, ["simulation.units.velocity_unit=10"], quiet=True)
    assert "glass" not in str(refusal.value)
    assert "resolution" not in str(refusal.value)


def test_what_cannot_be_measured_is_named(glass, power):
    initial = zeldovich(glass, power, 24, 12, 1)
    [late] = unchecked_in(measure_load_noise(nbody.snapshot_at(5, initial, 48, 5)), 0.5, ["density"])
    assert "`initial` is so late" in late
    assert measure_load_noise(replace(initial, velocities=0 * initial.velocities)) is Unmeasured.NO_FLOW
    assert measure_load_noise(zeldovich(LATTICE, power, 6, 12, 1)) is Unmeasured.TOO_SMALL
    load = measure_load_noise(initial)
    assert not list(unchecked_in(load, 2, ["density", "velocity"]))
    assert "adds to voxel_counts" in next(unchecked_in(load, 2, ["voxel_counts"]))


@pytest.mark.shared_data
@pytest.mark.parametrize(
    "name",
    [
        "gevolution/seed1/lcdm_snap000_cdm",
        "gevolution/seed3/lcdm_snap000_cdm",
        "gadget4/snapshot_000.hdf5",
        "gadget4_64/seed1/snapshot_000.hdf5",
        "public/monofonic_gadget_hdf5/test_2lpt_sc_gadget.hdf5",
    ],
)
def test_other_codes_lattices_are_known_and_clean(name):
    file = open_snapshot(NBODY_DATA / name)
    load = measure_load_noise(file)
    assert load.is_lattice
    assert load.share(file.box.spacing) < MAX_NOISE


def test_the_advice_is_the_finest_that_suits_every_box_and_fits_the_image(glass, power):
    shapes = {"small": (16, 16), "large": (32, 32), "other": (24, 24)}
    loads = {label: measure_load_noise(zeldovich(glass, power, *shape, 1)) for label, shape in shapes.items()}
    with pytest.raises(specs.InputError) as refusal:
        require_clean_band(loads, 1, 16, 15, 3)
    resolution, size = (float(line.split()[1]) for line in advice(refusal.value))
    require_clean_band(loads, resolution, 16, size, 3)
    assert size % 2 == 1
    assert size <= round(16 / resolution) < size + 2
    assert any(is_noisy(load, 0.98 * resolution) for load in loads.values())
    with pytest.raises(specs.InputError, match=r"No safe image\.resolution leaves the box the 15 voxels"):
        require_clean_band(loads, 1, 16, 15, 15)


def test_plan_run_and_predict_refuse_a_glass_and_the_advice_is_accepted(glass, power):
    fields = {"image": {"size": 7}, "training": {"steps": 2}}
    spec = write_boxes("glass", glass, power, 24, 16, [1], [2], **fields)
    refused = dmreg("plan", spec)
    assert refused.returncode == 2
    assert "glass" in refused.stderr
    with pytest.raises(specs.InputError, match="false reason"):
        run(spec, quiet=True)
    spec.write_text(spec.read_text() + "\n".join(advice(refused.stderr)))
    assert "particle load" not in " ".join(run(spec, quiet=True).answer.notes)

    plan = Plan(specs.load(spec), Home())
    model = load_model(Home().root / "cache" / plan.graph.key(plan.runs[0].stages.fit))
    predict(model, Path("glass_2_start"), {})
    table, params = as_input(zeldovich(make_glass(8, steps=1), power, 24, 16, 3))
    with pytest.raises(specs.InputError, match=r"noise from a glass .* --allow-extrapolation"):
        predict(model, table, params)
    assert len(predict(model, table, params | {"allow_extrapolation": True})["particles"]) == 24**3


@pytest.mark.long
@pytest.mark.parametrize("source", ["own", pytest.param("shared", marks=pytest.mark.shared_data)])
def test_a_glass_at_the_advised_resolution_gives_the_lattices_verdict(glass, power, source):
    tile = glass if source == "own" else np.load(NBODY_DATA.parent / "cases" / "nbody" / "glass.npy")
    fields = {
        "image": {"size": 9, "resolution": 0.5},
        "sample": {"max_log_mass": 14},
        "training": {"steps": 150},
        "arms": {"density": {"image.channels": ["density"]}, "both": {"image.channels": ["density", "velocity"]}},
        "repeats": 3,
    }
    on_glass, on_lattice = (
        write_boxes(name, load, power, 48, 24, [1, 2, 3], [4, 5, 6, 7], **fields)
        for name, load in (("glass", tile), ("lattice", LATTICE))
    )
    with pytest.raises(specs.InputError) as refusal:
        run(on_glass, quiet=True)
    changes = [line.replace(": ", "=") for line in advice(refusal.value)]
    glassy, regular = (
        run(spec, changes, quiet=True).answer.conditions[0].comparisons[0] for spec in (on_glass, on_lattice)
    )
    print(refusal.value, glassy, regular, sep="\n")
    assert glassy.verdict is not None
    assert glassy.verdict == regular.verdict
    assert glassy.difference == pytest.approx(regular.difference, abs=0.01)  # the margin
