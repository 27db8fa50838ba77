"""For each kind: run, promote, and then the run's own predictions through every door."""

import json
import socket
import subprocess
import sys
import urllib.error
import urllib.request

import numpy as np
import pandas as pd
import pytest
from helpers import dmreg, dmreg_json, finish, free_port, start
from sklearn.metrics import mean_squared_error
from writers import write_gadget

from dmreg.registry import load_model
from dmreg.registry.tracking.store import TrackingStore
from dmreg.runners import promote, run
from dmreg.runners.halo_mass.predict import as_input
from dmreg.runners.halo_mass.simulation import nbody
from dmreg.runners.halo_mass.simulation.fof import friends_of_friends
from dmreg.specs import InputError
from dmreg.store.formats.snapshots.particles import read_snapshot
from dmreg.store.home import Home

WITHOUT_DMREG = """
import json, sys
sys.modules["dmreg"] = None
import mlflow, pandas
mlflow.set_tracking_uri(sys.argv[1])
model = mlflow.pyfunc.load_model("models:/m@champion")
model.predict(pandas.read_parquet("input.parquet"), params=json.loads(sys.argv[2])).to_parquet("plain.parquet")
"""


def promoted(write, text):
    (outcome,) = run(write(text), quiet=True).outcomes
    promotion = promote(outcome.run_id, "m")
    assert promotion.version == 1, promotion.gates
    assert "reproduces" in promotion.gates[1].finding
    return outcome


def halo_mass(write, initial_box):
    boxes = "simulation: {box_size: 20, particles: 40, steps: 20, train: [1, 2], test: [4]}"
    outcome = promoted(write, f"kind: halo_mass\n{boxes}\nimage: {{size: 7, resolution: 1}}\ntraining: {{steps: 80}}")
    initial, order = initial_box(40, 20, 4)[1], np.random.default_rng(0).permutation(40**3)
    snapshot = write_gadget("snap", initial.positions[order], initial.velocities[order], 20, 100, order, unit=1)
    tables = dmreg_json("predict", "m@champion", snapshot, "--out", "out")["tables"]
    hmf, found = pd.read_parquet(tables["hmf"]), pd.read_parquet(tables["particles"])
    np.testing.assert_allclose(hmf["n_pred"], pd.read_parquet(outcome.tables["hmf"])["n_pred"][: len(hmf)], rtol=1e-4)
    groups, members = friends_of_friends(nbody.evolve(initial, 80, 20), 20, 0.1, 20)
    true = np.log10(members * initial.box.particle_mass)[groups[groups >= 0]]
    assert mean_squared_error(true, found["log_mass"][groups >= 0]) == pytest.approx(outcome.metrics["mse"], rel=1e-4)

    table, params = as_input(read_snapshot(snapshot))
    model = load_model("m@champion")
    pd.testing.assert_frame_equal(model.predict(table.iloc[order], params).sort_index(), found, check_exact=True)
    with pytest.raises(InputError, match=r"1 \+ z is 50, not 101"):
        model.predict(write_gadget("later", initial.positions, initial.velocities, 20, 49))
    with pytest.raises(InputError, match="redshift is given as 49, but snap has 100"):
        model.predict(snapshot, {"redshift": 49})
    return table, params, found


def pikan(write, initial_box):
    outcome = promoted(write, "kind: pikan\ntime: {end: 2}\nchunks: {count: 3}\noutput: {points: 33}")
    own = pd.read_parquet(outcome.tables["solution"]).filter(regex="^(?!.*_reference)")
    own[["q", "tau"]].to_csv("points.csv", sep=";", decimal=",", index=False)
    found = pd.read_parquet(dmreg_json("predict", "m@champion", "points.csv", "--out", "out")["tables"]["solution"])
    pd.testing.assert_frame_equal(found, own, check_exact=True)
    done = dmreg("predict", "m@champion", write("tau,q\n2.1,0.1\n", "late.csv"), "--out", "late")
    assert (done.returncode, done.stderr) == (2, "tau = 2.1 is outside the trained times, 0.9 to 2.\n")
    assert len(load_model("m").predict("late.csv", {"allow_extrapolation": True})) == 1
    return own[["tau", "q"]], {}, found


def lensing(write, initial_box):
    outcome = promoted(
        write, "kind: lensing\nskies: {count: 20, halos: [1, 2]}\nmethod: {type: pires}\nvalidation.count: 1"
    )
    galaxies = pd.read_parquet(outcome.tables["galaxies"]).query("sky == 'Sky20'")[["x", "y", "e1", "e2"]]
    galaxies.sample(frac=1, random_state=0).to_csv("Test_Sky20.csv", index=False)
    tables = dmreg_json("predict", "m", "Test_Sky20.csv", "--out", "out", "--param", "halos=2")["tables"]
    found, own = pd.read_parquet(tables["halos"]), pd.read_parquet(outcome.tables["halos"]).query("sky == 'Sky20'")
    pd.testing.assert_frame_equal(found, own[found.columns].reset_index(drop=True), check_exact=True)
    return galaxies, {"halos": 2}, found[["halo", "x", "y"]]


@pytest.mark.long
@pytest.mark.parametrize("kind", [halo_mass, pikan, lensing])
def test_every_door_gives_the_runs_own_predictions(write, initial_box, kind):
    table, params, expected = kind(write, initial_box)
    table.to_parquet("input.parquet", index=False)
    subprocess.run([sys.executable, "-c", WITHOUT_DMREG, TrackingStore(Home()).uri, json.dumps(params)], check=True)
    pd.testing.assert_frame_equal(pd.read_parquet("plain.parquet")[expected.columns], expected)

    port, direct = free_port(), urllib.request.build_opener(urllib.request.ProxyHandler({}))
    process = start("serve", "m@champion", "--port", port)
    try:
        address = process.stdout.readline().strip()
        assert address == f"http://127.0.0.1:{port}/invocations"

        def post(body):
            request = urllib.request.Request(address, json.dumps(body).encode(), {"Content-Type": "application/json"})
            with direct.open(request) as response:
                return pd.DataFrame(json.load(response)["predictions"])

        body = {"dataframe_split": table.to_dict("split", index=False), "params": params}
        pd.testing.assert_frame_equal(post(body)[expected.columns], expected, check_dtype=False)
        with pytest.raises(urllib.error.HTTPError, match="400"):
            post({"inputs": "input.parquet", "params": params})
        with pytest.raises(urllib.error.HTTPError, match="400"):
            direct.open(urllib.request.Request(address.replace("invocations", "ping"), headers={"Host": "other.test"}))
    finally:
        process.terminate()
        finish(process)
    with socket.socket() as probe:
        assert probe.connect_ex(("127.0.0.1", port)) != 0
