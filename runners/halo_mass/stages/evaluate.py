from pathlib import Path

import numpy as np
import pandas as pd

from ....store.snapshot import Snapshot
from ...pipeline.context import Context, Inputs, Params
from ...pipeline.evaluation import Evaluation, Example
from ..model import Model
from ..predict import as_input, predict
from ..prior import class_of, in_sample
from ..score import summed_rows
from ..tables import accuracy_table, hmf_table
from ..targets import MAX_BLOCKS
from .boxes import StoredBox


def run(params: Params, inputs: Inputs, out: Path, context: Context) -> None:
    """Scores the particles of `boxes`, or of their held-out slabs. A test also makes the tables."""
    model = Model.load(inputs["fit"]).to(context.device)
    design, is_test = model.design, params["split"] == "test"
    bins, no_input = design.bins, design.prior.sample_mean
    scored, halos = [], []
    predicted_counts, volume, n_particles = np.zeros(bins.classes - 1), 0.0, 0
    for number, name in enumerate(params["boxes"]):
        stored = StoredBox.load(inputs, f"{params['split']} {number}", design.image["channels"])
        box, targets = stored.box, stored.targets
        rows = np.flatnonzero(targets.in_slab) if params["slab"] else np.arange(box.n_particles)
        if len(rows) > design.model.get("scored_particles", len(rows)):
            # The same particles for every arm and repeat, so that they stay paired.
            rows = np.random.default_rng(number).choice(rows, design.model["scored_particles"], replace=False)
        prediction = model.predict(model.stack(stored.channels), stored.voxel_of[rows])
        kept = in_sample(targets.log_mass[rows], bins)
        unit = number * MAX_BLOCKS**3 + targets.block[rows[kept]].astype(np.int64)
        scored.append((unit, targets.log_mass[rows[kept]], prediction.log_mass[kept]))
        predicted_counts += prediction.halo_counts * box.n_particles / max(len(rows), 1)
        volume, n_particles = volume + box.size**3, n_particles + box.n_particles
        halos.append(
            pd.DataFrame({"box": name, "n_particles": stored.members, "mass": stored.members * box.particle_mass})
        )
        context.report(number + 1, {})

    unit, true, predicted = (np.concatenate(column) for column in zip(*scored, strict=True))
    tables = {}
    if is_test:
        if len(np.unique(true)) < 2:
            raise ValueError(
                f"the test boxes hold too few halos with {bins.sample_low:.2f} < log M < {bins.sample_high:.2f} "
                "to score: widen `sample`, or use more or larger boxes"
            )
        catalogue = pd.concat(halos, ignore_index=True)
        true_counts = np.histogram(np.clip(np.log10(catalogue["mass"]), bins.edges[0], bins.edges[-1]), bins.edges)[0]
        density, extrapolated = _theory(inputs, bins.classes - 1)
        hmf = hmf_table(design, volume, n_particles, predicted_counts, true=true_counts, theory=density * volume)
        tables = {
            "hmf": hmf.assign(theory_extrapolated=extrapolated[: len(hmf)]),
            "halos": catalogue,
            "accuracy": accuracy_table(bins, true, predicted, no_input),
        }
        _example(model, Snapshot.load(inputs["test 0 initial"])).save(out)
    mass_bin = class_of(true, bins) - 1
    model_rows, baseline_rows = (summed_rows(unit, mass_bin, true, guess) for guess in (predicted, np.array(no_input)))
    counts = {"parameters": sum(weight.numel() for weight in model.parameters())}
    Evaluation(model_rows, baseline_rows, tables, counts).save(out)


def _example(model: Model, snapshot: Snapshot) -> Example:
    """A corner of the box, one image wide, taken as a box of its own: a whole one is too large to log."""
    particles, params = as_input(snapshot)
    image = model.design.image
    side = min(max(image["size"] * image["resolution"], 8 * snapshot.box.spacing), snapshot.box.size)
    corner = particles[(snapshot.positions < side).all(axis=1)].reset_index(drop=True)
    params |= {"box_size": float(side), "allow_extrapolation": True}
    return Example(corner, params, predict(model, corner, params)["particles"])


def _theory(inputs: Inputs, n_bins: int) -> tuple[np.ndarray, np.ndarray]:
    if "theory" not in inputs:
        return np.full(n_bins, np.nan), np.zeros(n_bins, bool)
    return np.load(inputs["theory"] / "density.npy"), np.load(inputs["theory"] / "extrapolated.npy")
