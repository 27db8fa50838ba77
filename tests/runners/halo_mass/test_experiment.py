import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
from helpers import NBODY_DATA, client, dmreg_json, mlflow_runs
from sklearn.metrics import r2_score
from writers import write_gadget

from dmreg import specs
from dmreg.runners import run
from dmreg.runners.halo_mass.simulation import nbody
from dmreg.runners.halo_mass.simulation.fof import friends_of_friends
from dmreg.runners.pipeline.plan import Plan
from dmreg.runners.reporting.summary import plan_summary
from dmreg.specs.loading.layers import dotted, leaves
from dmreg.store.home import Home

SMALL = """
kind: halo_mass
simulation: {box_size: 20, particles: 40, steps: 20, train: [1, 2, 3], test: [4, 5, 6]}
image: {size: 7, resolution: 1}
sample: {max_log_mass: 13.5}
training: {steps: 80}
"""
ARMS = "arms: {real: {image.channels: [density, velocity]}, shuffled: {image.channels: [shuffled_density]}}\nrepeats: 3"
FILES = """
kind: halo_mass
simulation: {source: files, train: [{initial: a0, final: a1}], test: [{initial: b0, final: b1}]}
image: {size: 7, resolution: 1}
training: {steps: 20}
"""


@pytest.fixture(scope="module")
def experiment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("experiment")
    (folder / "small.yaml").write_text(SMALL + ARMS)
    return folder, dmreg_json("run", folder / "small.yaml", DMREG_HOME=str(folder / "home"))


@pytest.fixture(scope="module")
def simulated(initial_box):
    initials = [initial_box(32, 16, seed)[1] for seed in (1, 2)]
    return [(initial, nbody.evolve(initial, 64, 20)) for initial in initials]


@pytest.fixture
def files(simulated, write):
    for name, (initial, final) in zip("ab", simulated, strict=True):
        order = np.random.default_rng(0).permutation(len(final))
        write_gadget(f"{name}0", initial.positions, initial.velocities, 16, 100)
        write_gadget(f"{name}1", final[order], 0 * final, 16, 0, ids=order, cuts=[9000])
    return write(FILES)


def test_an_arm_fed_shuffled_input_is_worse(experiment):
    (comparison,) = experiment[1]["comparisons"]
    assert (comparison["arm"], comparison["baseline"], comparison["verdict"]) == ("shuffled", "real", "worse")
    assert 0 < comparison["low"] < comparison["difference"] < comparison["high"]
    assert (pd.read_parquet(comparison["tables"]["d"])["d"].iloc[-1]) < 0
    for outcome in experiment[1]["runs"]:
        assert outcome["metrics"]["r2"] > 0.25 if outcome["arm"] == "real" else outcome["metrics"]["r2"] < 0.02


def test_the_tables_agree_with_each_other(experiment):
    outcome = experiment[1]["runs"][0]
    hmf, halos, accuracy = (pd.read_parquet(outcome["tables"][name]) for name in ("hmf", "halos", "accuracy"))
    edges = np.append(hmf["log_mass_low"], hmf["log_mass_high"].iloc[-1])
    assert hmf["n_true"].tolist() == np.histogram(np.log10(halos["mass"]), edges)[0].tolist()
    assert hmf["n_true"].sum() == len(halos)
    assert (set(halos["box"]), halos["n_particles"].min()) == ({4, 5, 6}, 20)
    np.testing.assert_allclose(hmf["dn_dlog10m_true"] * np.diff(edges) * 3 * 20**3, hmf["n_true"])
    for column in ("n_pred", "n_prior", "n_theory"):
        assert hmf[column].sum() == pytest.approx(len(halos), rel=0.4)
    assert accuracy["n_particles"].sum() == halos.loc[halos["mass"] < 10**13.5, "n_particles"].sum()
    assert np.average(accuracy["mse"], weights=accuracy["n_particles"]) == pytest.approx(outcome["metrics"]["mse"])


def test_the_report_is_one_file(experiment):
    page = Path(experiment[1]["report"]).read_text()
    assert re.findall(r'(?:src|href)="(.{15})', page) == ["data:image/png;"] * 7
    assert ">worse</td>" in page


def test_a_cached_run_answers_before_importing_anything_heavy(experiment):
    script = (
        "import sys; from dmreg.runners import run\n"
        "heavy = lambda: sorted({'numpy', 'mlflow', 'torch', 'numba'} & set(sys.modules))\n"
        "result = run('small.yaml', home='home', on_answer=lambda answer: print(heavy()))\n"
        "print(heavy(), all(outcome.cached for outcome in result.outcomes))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=experiment[0], text=True)
    assert printed.splitlines() == ["[]", "['mlflow', 'numpy'] True"]
    assert len(mlflow_runs(experiment[0] / "home")) == 6


@pytest.mark.long
def test_a_new_home_gives_the_same_numbers(experiment, write):
    outcome = run(write(SMALL), ["seed=2"], quiet=True).outcomes[0]
    assert outcome.metrics == experiment[1]["runs"][2]["metrics"]


@pytest.mark.long
def test_a_model_passes_the_gate_on_a_cpu_without_bfloat16(experiment, tmp_path):
    folder, result = experiment
    shutil.copytree(folder / "home", tmp_path / "copy")
    older_cpu = {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2", "DMREG_HOME": str(tmp_path / "copy")}
    promoted = dmreg_json("promote", result["runs"][0]["run_id"], "--name", "small", **older_cpu)
    assert {check["name"]: check["passed"] for check in promoted["gates"]}["reproduces"]
    probe = "from dmreg.runners.numerics.precision import *; assert not has_fast_bfloat16(torch.device('cpu'))"
    subprocess.run([sys.executable, "-c", probe], env=os.environ | older_cpu, check=True)


def test_the_logged_model_gives_the_runs_own_predictions(experiment, initial_box):
    tracking, outcome = client(experiment[0] / "home"), experiment[1]["runs"][0]
    record = tracking.get_run(outcome["run_id"])
    assert len(tracking.get_metric_history(record.info.run_id, "validation_loss")) == 20
    model = mlflow.pyfunc.load_model(
        tracking.get_logged_model(record.outputs.model_outputs[0].model_id).artifact_location
    )
    params, true, predicted = {"box_size": 20, "redshift": 100}, [], []
    for seed in (4, 5, 6):
        initial = initial_box(40, 20, seed)[1]
        groups, members = friends_of_friends(nbody.evolve(initial, 80, 20), 20, 0.1, 20)
        log_mass = np.append(np.log10(members * initial.box.particle_mass), np.inf)[groups]
        columns = np.hstack([initial.positions, initial.velocities])
        table = pd.DataFrame(columns, columns=["x", "y", "z", "vx", "vy", "vz"]).assign(id=initial.ids)
        found = model.predict(table.sample(frac=1, random_state=0), params=params).sort_values("id")
        true.extend(log_mass[log_mass < 13.5])
        predicted.extend(found["log_mass"][log_mass < 13.5])
    assert r2_score(true, predicted) == pytest.approx(outcome["metrics"]["r2"], abs=1e-4)

    for changed_table, changed_params, expected in [
        (table, {"redshift": 49}, r"1 \+ z is 50, not 101"),
        (table, {"box_size": 25}, "do not fill a box of 25"),
        (table.assign(vx=table["vx"] * 10), {}, "amplitude or units differ"),
        (table.drop(columns="vz"), {}, "lack the columns vz"),
    ]:
        with pytest.raises(Exception, match=expected):
            model.predict(changed_table, params=params | changed_params)
    assert len(model.predict(table, params=params | {"redshift": 49, "allow_extrapolation": True})) == 40**3


# For each field: another value, and the stages that it is the first to reach.
FIELDS = {
    "seed": (1, "train"),
    **{f"cosmology.{name}": (value, "linear") for name, value in {"h": 0.7, "omega_cdm": 0.12, "n_s": 1}.items()},
    "cosmology.omega_m": (0.3, "linear"),
    "cosmology.sigma_8": (0.7, "initial theory describe"),
    "simulation.force": ("p3m", "simulate"),
    "simulation.z_final": (1, "simulate theory describe"),
    "cosmology.omega_b": (0.02, "linear"),
    "cosmology.A_s": (3e-9, "initial theory describe"),
    "simulation.box_size": (21, "initial theory"),
    "simulation.particles": (32, "initial theory"),
    "simulation.z_ini": (50, "initial"),
    "simulation.lpt_order": (2, "initial"),
    "simulation.z_input": (3, "simulate"),
    "simulation.mesh": (60, "simulate"),
    "simulation.steps": (21, "simulate"),
    "simulation.train": ([1, 2], "train describe"),
    "simulation.validation": ([9], "initial describe"),
    "simulation.test": ([4], "describe"),
    "halos.linking_length": (0.21, "find theory"),
    "halos.min_members": (21, "find theory"),
    "sample.min_log_mass": (12, "train theory"),
    "sample.max_log_mass": (13, "train theory"),
    "sample.bin_width": (0.3, "train theory"),
    "image.size": (9, "train"),
    "image.resolution": (0.8, "density"),
    "image.window": ("cube", "density"),
    "figures": (["ratio"], "test"),
    "model.symmetries": (2, "train"),
    "image.channels": (["density"], "train"),
    "model.type": ("paper_cnn", None),
    "model.width": (4, "train"),
    "loss.type": ("mse", "train"),
    "training.steps": (81, "train"),
    "training.batch_size": (512, "train"),
    "training.learning_rate": (0.1, "train"),
    "training.optimiser": ("adam", "train"),
    "training.precision": ("float32", "train"),
    "compare.metric": ("r2", "judge"),
    "compare.margin": (0.5, "judge"),
    "name": ("other", "judge"),
    "description": ("other", "judge"),
}
# Likewise for a preview model, which has no image and no loss.
PREVIEW_FIELDS = {
    "preview.steps": (5, "preview"),
    "preview.mesh": (60, "preview"),
    "halos.min_members": (21, "find theory"),
    "sample.bin_width": (0.3, "train theory"),
    "simulation.force": ("p3m", "simulate"),
    "simulation.z_final": (1, "simulate preview theory describe"),
    "figures": (["ratio"], "test"),
}
PREVIEW_CNN_FIELDS = PREVIEW_FIELDS | {
    name: FIELDS[name] for name in FIELDS if name.startswith("training.") or name in ("seed", "model.width")
}


def all_stages(plan):
    return plan.stages() | plan.graph.ancestry(plan_summary(plan).stages)


def test_each_field_reruns_the_stages_that_read_it_and_none_before(write):
    spec = write(SMALL.replace("size: 7", "size: 11"))
    fields = {dotted(location) for location, _ in leaves(specs.load(spec).model_dump())}
    fields = {field for field in fields if not field.startswith("search.")}
    untried = fields - set(FIELDS) - set(PREVIEW_FIELDS)
    assert untried == {"kind", "repeats", "arms", "grid", "thresholds", "simulation.source", "halos.mass"}
    assert_first_stages_to_rerun(spec, FIELDS)


@pytest.mark.parametrize(("model", "fields"), [("preview_fof", PREVIEW_FIELDS), ("preview_cnn", PREVIEW_CNN_FIELDS)])
def test_each_field_of_a_preview_model_reruns_the_stages_that_read_it_and_none_before(write, model, fields):
    boxes = "{box_size: 20, particles: 40, steps: 20, train: [1, 2], test: [4]}"
    assert_first_stages_to_rerun(write(f"kind: halo_mass\nsimulation: {boxes}\nmodel.type: {model}"), fields)


def assert_first_stages_to_rerun(spec, fields):
    before = all_stages(Plan(specs.load(spec), Home()))
    for field, (value, expected) in fields.items():
        plan = Plan(specs.load(spec, [f"{field}={json.dumps(value)}"]), Home())
        new = {key: stage for key, stage in all_stages(plan).items() if key not in before}
        first = [
            stage for stage in new.values() if not set(plan.graph.identify(list(stage.inputs.values()))) & set(new)
        ]
        assert {stage.name.split()[0] for stage in first} == set((expected or "train").split()), field


def test_files_run_end_to_end_and_their_hashes_are_recorded(files):
    result = run(
        files,
        [
            "arms={field: {}, paper: {model: {type: paper_cnn, scored_particles: 300}}}",
            "image.size=11",
            "training.steps=2",
            "training.batch_size=4",
            "loss.type=mse",
        ],
        quiet=True,
    )
    assert result.runs["mse"].between(0, 3).all()
    assert result.comparisons["difference"].notna().all()
    provenance = json.loads(
        Path(client().download_artifacts(result.outcomes[0].run_id, "provenance.json", ".")).read_text()
    )
    assert sorted(Path(path).name for path in provenance["input_sha256"]) == [
        "a0",
        "a1.0",
        "a1.1",
        "b0",
        "b1.0",
        "b1.1",
    ]
    hmf = pd.read_parquet(result.outcomes[1].tables["hmf"])
    assert hmf["n_pred"].sum() == pytest.approx(hmf["n_prior"].sum(), rel=0.5)


def test_training_never_sees_the_test_box_or_the_validation_labels(files, simulated):
    def weights(*overrides):
        plan = Plan(specs.load(files, overrides), Home())
        run(files, overrides, quiet=True)
        return (Home().root / "cache" / plan.graph.key(plan.runs[0].stages.fit) / "weights.safetensors").read_bytes()

    for name, shift in (("c", 3), ("d", 5)):
        initial, final = simulated[1]
        write_gadget(f"{name}0", (initial.positions + shift) % 16, initial.velocities, 16, 100)
        write_gadget(f"{name}1", (final + shift) % 16, 0 * final, 16, 0)
    c, d = "[{initial: c0, final: c1}]", "[{initial: d0, final: d1}]"
    assert weights(f"simulation.validation={c}") == weights(f"simulation.validation={d}", f"simulation.test={c}")


def replace_with(source, *parts):
    return lambda boxes: [shutil.copyfile(f"{source}{part}", f"b{part}") for part in parts]


def rewrite(size=16, redshift=0, scale=1.0, rows=slice(None), **options):
    def rewrite(boxes):
        final = boxes[1][1][rows]
        write_gadget("b1", final * scale, 0 * final, size, redshift, **options)

    return rewrite


@pytest.mark.parametrize(
    ("damage", "expected"),
    [
        (lambda boxes: Path("b1.1").unlink(), "b1.1 is missing"),
        (lambda boxes: Path("b0").write_bytes(Path("b0").read_bytes()[:5000]), "b0 is truncated"),
        (rewrite(scale=np.nan), "b1: .* NaN"),
        (rewrite(size=32, scale=2), "b1 does not match .*b0: its box size is 32, not 16"),
        (rewrite(rows=slice(1000)), "b1 does not match .*b0: its number of particles is 1000, not 32768"),
        (rewrite(redshift=200), "b1 does not match .*swapped"),
        (rewrite(redshift=1), "b1 does not match .*a1: its redshift is 1, not 0"),
        (rewrite(ids=np.arange(32**3) + 1), "b1 does not match .*different particle IDs"),
        (replace_with("a", "1.0", "1.1"), "b1.0 does not match .*different simulations"),
        (replace_with("a", "0", "1.0", "1.1"), r"b1.0 \(in test\) is the same box as .*a1.0 \(in train\)"),
    ],
)
def test_bad_snapshots_are_refused_before_any_work(files, simulated, home, damage, expected):
    damage(simulated)
    with pytest.raises(specs.InputError, match=expected):
        run(files, quiet=True)
    assert not (home / "mlflow").exists()


def test_every_shared_box_is_named(write):
    with pytest.raises(specs.InputError) as refusal:
        specs.load(write(SMALL), ["simulation.validation=[3]", "simulation.test=[1, 2, 9]"])
    assert "Box 3 is in both train and validation" in str(refusal.value)
    assert "Boxes 1, 2 are in both train and test" in str(refusal.value)


def test_an_image_wider_than_the_files_box_is_refused(files):
    with pytest.raises(specs.InputError, match="a0: The image is wider than its box"):
        run(files, ["image.size=17"])


@pytest.mark.shared_data
@pytest.mark.long
def test_a_model_trained_on_one_gevolution_box_has_skill_on_another(write):
    train, test = (
        [{"initial": f"{folder}/lcdm_snap000_cdm", "final": f"{folder}/lcdm_snap001_cdm"}]
        for folder in (NBODY_DATA / "gevolution" / seed for seed in ("seed1", "seed3"))
    )
    spec = {"kind": "halo_mass", "simulation": {"source": "files", "train": train, "test": test}}
    outcome = run(write(json.dumps(spec)), quiet=True).outcomes[0]
    assert outcome.metrics["r2"] >= 0.3
    assert len(pd.read_parquet(outcome.tables["halos"])) == 282
