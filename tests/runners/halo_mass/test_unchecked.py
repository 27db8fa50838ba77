"""A check of a user's boxes that could not be made never counts as one that held."""

import json
from pathlib import Path

import numpy as np
import pytest
from writers import OMEGA_M, particle_mass, write_gadget, write_hdf5, write_rockstar, write_subfind

from dmreg import specs
from dmreg.runners import run
from dmreg.runners.halo_mass.predict import as_input, load_model, predict
from dmreg.runners.pipeline.plan import Plan
from dmreg.store.formats.halos.opening import open_catalogue
from dmreg.store.formats.snapshots.particles import open_snapshot, read_snapshot
from dmreg.store.home import Home

SIZE, COUNT = 8, 16**3
MASS = 1e10 * particle_mass(SIZE, COUNT)
LENGTHS = np.arange(40, 200, 10)
MEMBERS = np.arange(LENGTHS.sum())


def snapshot(name, seed, redshift=100, writer=write_gadget, **options):
    rng = np.random.default_rng(seed)
    writer(name, rng.uniform(0, SIZE, (COUNT, 3)), rng.normal(0, 10, (COUNT, 3)), SIZE, redshift, **options)


@pytest.fixture
def spec(write):
    """Two boxes that are too small to pair, with catalogues that list their members and state no units."""
    for seed, name in enumerate("ab"):
        snapshot(name, seed)
        write_subfind(f"{name}_groups", LENGTHS, LENGTHS * MASS, SIZE, ids=MEMBERS)
    train, test = ([{"initial": name, "halos": f"{name}_groups"}] for name in "ab")
    fields = {"image": {"size": 5, "resolution": 1}, "training": {"steps": 2}}
    simulation = {"source": "files", "train": train, "test": test}
    return write(json.dumps({"kind": "halo_mass", "simulation": simulation} | fields))


def planned_notes(spec, *overrides):
    return "\n".join(Plan(specs.load(spec, overrides), Home()).notes)


def rockstar(name, radius, mass=1e13):
    write_rockstar(f"{name}.0.bin", [[1, 1, 1]], np.array([radius]), [mass], [900], [np.arange(900)], SIZE, MASS)
    return f"[{{initial: {name[0]}, halos: {name}.0.bin}}]"


def test_the_answer_and_a_prediction_name_what_was_not_checked(spec, caplog):
    result = run(spec, quiet=True)
    answer = result.answer
    boxes = "Not checked for train box 0, test box 0: "
    unpaired = f"{boxes}whether its files are of one simulation, since the box has too few particles."
    load = "whether the particle load, such as a glass, adds noise to the density"
    no_flow = f"{load}, since the initial velocities are no coherent flow."
    assert {unpaired, boxes + no_flow} <= set(answer.notes)
    assert f"{boxes}its catalogue's box size, since that file states no units." in answer.notes
    assert "since the box has too few particles" in result.report.read_text()

    plan = Plan(specs.load(spec), Home())
    model = load_model(Home().root / "cache" / plan.graph.key(plan.runs[0].stages.fit))
    table, params = as_input(read_snapshot(Path("a")))
    caplog.clear()
    predict(model, table, params)
    assert caplog.messages == [f"Not checked for this box: {no_flow}"]
    predict(model, table, {name: params[name] for name in ("box_size", "redshift")})
    assert "in h, since it is not given, or in omega_m, since it is not given" in caplog.text


def test_an_h_that_a_snapshot_does_not_state_is_named(spec):
    snapshot("end", 3, redshift=0)
    paired = "simulation.test=[{initial: b, final: end}]"
    assert "same h" not in planned_notes(spec, paired)
    for name in ("b", "end"):
        content = bytearray(Path(name).read_bytes())
        content[156:164] = bytes(8)  # the header's HubbleParam
        Path(name).write_bytes(content)
    notes = planned_notes(spec, paired)
    assert "Not checked for test box 0: whether its two snapshots have the same h" in notes
    assert "assumes the spec's h = 0.67 for test box 0" in notes


def test_headers_must_agree_to_a_thousandth(spec):
    snapshot("end", 3, redshift=0, omega_m=1.0015 * OMEGA_M)
    with pytest.raises(specs.InputError, match=r"end does not match .* its particle mass"):
        planned_notes(spec, "simulation.test=[{initial: b, final: end}]")


def test_rockstars_further_masses_are_named_as_unchecked(spec):
    boxes = f"simulation.train={rockstar('a_halos', 0.4)}", f"simulation.test={rockstar('b_halos', 0.4)}"
    assert "whether the masses read as 200c are so defined" in planned_notes(spec, *boxes, "halos.mass=200c")
    assert "Not checked" not in planned_notes(spec, *boxes)


@pytest.mark.parametrize(("radius", "mass", "expected"), [(0, 1e13, "gives no halo a radius"), (0.4, 0, "are 0 times")])
def test_masses_that_cannot_be_shown_to_be_virial_are_refused(spec, radius, mass, expected):
    with pytest.raises(specs.InputError, match=expected):
        run(spec, [f"simulation.test={rockstar('b_halos', radius, mass)}"], quiet=True)


@pytest.mark.parametrize(
    ("mass", "ids", "expected"),
    [(MASS / 0.67, MEMBERS, "its groups weigh"), (MASS, MEMBERS + COUNT - 1500, f"has no particle {COUNT}")],
    ids=["masses without h", "unknown members"],
)
def test_a_catalogue_that_lists_its_members_is_checked_by_them(spec, mass, ids, expected):
    write_subfind("b_groups", LENGTHS, LENGTHS * mass, SIZE, ids=ids)
    with pytest.raises(specs.InputError, match=expected):
        run(spec, quiet=True)


def test_groups_that_cannot_be_looked_for_in_their_snapshot_are_refused():
    snapshot("end", 0, redshift=0, writer=write_hdf5)
    lengths = np.r_[np.zeros(20, int), 50]
    write_subfind("groups", lengths, lengths * MASS, SIZE)
    with pytest.raises(specs.InputError, match="cannot be matched"):
        open_catalogue(Path("groups")).hosts(open_snapshot(Path("end")))
