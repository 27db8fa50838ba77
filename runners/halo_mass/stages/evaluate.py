import json
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from ....store.snapshot import ARRAYS, Snapshot, pick
from ...pipeline.context import Context, Inputs, Params
from ...pipeline.evaluation import Evaluation, Example
from ...pipeline.tables import load_tables
from ..boxes.labels import MAX_BLOCKS
from ..model import Predictor, load_model
from ..predict import as_input, occupancy, predict
from ..prior import class_of, in_sample
from ..score import summed_rows
from ..tables import Tally, deviation, hmf_fit_table, hmf_table
from .boxes import StoredBox

EXAMPLE_PARTICLES = 8000
FITS = ("tinker", "sheth_tormen", "press_schechter")


def run(params: Params, inputs: Inputs, out: Path, context: Context) -> None:
    """Scores the particles of `boxes`, or of their held-out slabs. A test also makes the tables."""
    model = load_model(inputs["fit"]).to(context.device)
    design, bins = model.design, model.design.bins
    tally, rows, baseline, halos, boxes = Tally(bins), [], [], [], []
    predicted_counts = np.zeros(bins.classes - 1)
    for number, name in enumerate(params["boxes"]):
        stored = StoredBox.load(inputs, f"{params['split']} {number}", design.image["channels"])
        chunks = _particles(stored, params["slab"] or None, design.model.get("scored_particles"), number)
        counts = occupancy((voxel_of for voxel_of, _, _ in chunks()), stored.voxels)
        prediction = model.predict(model.stack(stored.channels), counts, stored.box)
        for voxel_of, log_mass, block in chunks():
            kept = in_sample(log_mass, bins)
            true, predicted = log_mass[kept], prediction.log_mass[voxel_of[kept]]
            places = number * MAX_BLOCKS**3 + block[kept].astype(np.int64), class_of(true, bins) - 1
            rows.append(pd.DataFrame(dict(summed_rows(*places, true, predicted))))
            baseline.append(pd.DataFrame(dict(summed_rows(*places, true, np.array(design.prior.sample_mean)))))
            tally.add(true, predicted)
        predicted_counts += prediction.halo_counts * stored.box.n_particles / max(counts.sum(), 1)
        members, masses = np.array(stored.targets.halo_members), np.array(stored.targets.halo_mass)
        halos.append(pd.DataFrame({"box": name, "n_particles": members, "mass": masses}))
        boxes.append(stored.box)
        context.report(number + 1, {})

    tables = {}
    if params["split"] == "test":
        catalogue = pd.concat(halos, ignore_index=True)
        log_mass = np.log10(catalogue["mass"].to_numpy()).astype(np.float32)
        if len(np.unique(log_mass[in_sample(log_mass, bins)])) < 2 or not tally.counts.any():
            raise ValueError(
                f"the test boxes hold too few halos with {bins.sample_low:.2f} < log M < {bins.sample_high:.2f} "
                "to score: widen `sample`, or use more or larger boxes"
            )
        volumes, true = [box.size**3 for box in boxes], np.bincount(class_of(log_mass, bins), None, bins.classes)[1:]
        theory = _theory(inputs, volumes, bins.classes - 1)
        fits = {name: theory[name].to_numpy() for name in ("theory", *FITS)}
        mass = sum(box.n_particles * box.particle_mass for box in boxes)
        hmf = hmf_table(design, sum(volumes), mass, predicted_counts, true=true, **fits)
        hmf = hmf.assign(deviation=deviation(hmf, "pred"), theory_extrapolated=theory["extrapolated"] > 0)
        accuracy = tally.accuracy(design.prior.sample_mean)
        tables = {"hmf": hmf, "hmf_fit": hmf_fit_table(hmf), "halos": catalogue, "accuracy": accuracy}
        further = {"violins": tally.violins(), "ratio": accuracy.filter(regex="^(log_mass|true|pred)_")}
        further["deviation"] = hmf.filter(regex="^log_mass|_(true|pred)$|^deviation")
        further["convergence"] = hmf.filter(regex=f"^log_mass|_(true|{'|'.join(FITS)})$")
        for name in inputs.keys() & {"flows", "theory 0"}:
            further |= load_tables(inputs[name])
        tables |= {name: further[name] for name in params["figures"] if name in further}
        _example(model, Snapshot.load(inputs["test 0 seen"])).save(out)
    counts = {"parameters": sum(weight.numel() for weight in model.parameters())}
    noted = [inputs[name] / "notes.json" for name in ("unpaired", "loads") if name in inputs]
    notes = [note for path in noted for note in json.loads(path.read_bytes())]
    Evaluation(_merged(rows), _merged(baseline), tables, counts, notes).save(out)


def _particles(
    stored: StoredBox, in_slab: bool | None, most: int | None, seed: int
) -> Callable[[], Iterable[tuple[np.ndarray, ...]]]:
    """A pass over the particles to score. A sample is the same for every arm and repeat, so that they stay paired."""
    if most is None or (count := stored.count(in_slab)) <= most:
        return lambda: stored.particles(in_slab)
    chosen, sample = np.random.default_rng(seed).choice(count, most, replace=False), []
    for columns in stored.particles(in_slab):
        sample.append(tuple(column[chosen[(chosen >= 0) & (chosen < len(column))]] for column in columns))
        chosen -= len(columns[0])
    return lambda: sample


def _merged(chunks: list[pd.DataFrame]) -> dict[str, np.ndarray]:
    sums = pd.concat(chunks).groupby(["unit", "mass_bin"], as_index=False).sum()
    return {name: sums[name].to_numpy() for name in sums.columns}


def _theory(inputs: Inputs, volumes: list[float], n_bins: int) -> pd.DataFrame:
    """Counts over all the boxes, each under its own cosmology."""
    if "theory 0" not in inputs:
        return pd.DataFrame(np.nan, range(n_bins), ["theory", *FITS, "extrapolated"])
    counts = [load_tables(inputs[f"theory {number}"])["densities"] * volume for number, volume in enumerate(volumes)]
    return sum(counts[1:], counts[0])


def _example(model: Predictor, snapshot: Snapshot) -> Example:
    """Some of the particles, squeezed into a box one image wide: a whole one is too large to log."""
    image, box = model.design.image, snapshot.box
    side = image["size"] * image["resolution"]
    rows = np.unique(np.random.default_rng(0).integers(box.n_particles, size=EXAMPLE_PARTICLES))
    ids, positions, velocities = (pick(getattr(snapshot, name), rows) for name in ARRAYS)
    particles, params = as_input(Snapshot(box, ids, positions * np.float32(side / box.size), velocities))
    params |= {"box_size": float(side), "allow_extrapolation": True}
    predicted = predict(model, particles, params)["particles"]
    assert isinstance(predicted, pd.DataFrame)
    return Example(particles, params, predicted)
