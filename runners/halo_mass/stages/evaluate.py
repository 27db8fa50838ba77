"""Scores a model on the validation or the test boxes. A test also makes the tables, and an example to log."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ....store.box import Box
from ....store.snapshot import ARRAYS, Snapshot, pick
from ...pipeline.context import Context
from ...pipeline.evaluation import Evaluation, Example
from ...pipeline.tables import load_tables
from ..boxes.labels import Targets
from ..model import Predictor, load_model
from ..predict import as_input, predict
from ..prior import class_of, in_sample
from ..tables import deviation, hmf_fit_table, hmf_table
from .boxes import Region, StoredBox
from .scoring import Scores

if TYPE_CHECKING:
    from ..arguments import BoxInputs, Test, Validate

EXAMPLE_PARTICLES = 8000
FITS = ("tinker", "sheth_tormen", "press_schechter")


def validate(arguments: "Validate[Path]", out: Path, context: Context) -> None:
    region = Region.SLAB if arguments.only_slabs else Region.WHOLE_BOX
    scores = _score(arguments.fit, arguments.boxes, region, context)
    Evaluation(scores.rows(), scores.baseline_rows(), {}, _counts(scores.model), []).save(out)


def test(arguments: "Test[Path]", out: Path, context: Context) -> None:
    scores = _score(arguments.fit, arguments.boxes, Region.WHOLE_BOX, context)
    boxes = [Snapshot.load(inputs.seen).box for inputs in arguments.boxes]
    halos = _halos_table(arguments)
    hmf = _hmf_table(scores, halos, boxes, arguments.theories)
    accuracy = scores.tally.accuracy(scores.model.design.prior.sample_mean)
    tables = {"hmf": hmf, "hmf_fit": hmf_fit_table(hmf), "halos": halos, "accuracy": accuracy}
    tables |= _figure_tables(arguments, scores, hmf, accuracy)
    notes = [note for check in arguments.noted_checks for note in json.loads((check / "notes.json").read_bytes())]
    _example(scores.model, Snapshot.load(arguments.boxes[0].seen)).save(out)
    Evaluation(scores.rows(), scores.baseline_rows(), tables, _counts(scores.model), notes).save(out)


def _score(fit: Path, boxes: "list[BoxInputs[Path]]", region: Region, context: Context) -> Scores:
    scores = Scores(load_model(fit).to(context.device))
    for place, inputs in enumerate(boxes):
        scores.add(StoredBox.load(inputs), region, place)
        context.report(place + 1, {})
    return scores


def _counts(model: Predictor) -> dict[str, int]:
    return {"parameters": sum(weight.numel() for weight in model.parameters())}


def _halos_table(arguments: "Test[Path]") -> pd.DataFrame:
    tables = []
    for number, inputs in zip(arguments.box_numbers, arguments.boxes, strict=True):
        targets = Targets.load(inputs.halos)
        columns = {"box": number, "n_particles": np.array(targets.halo_members), "mass": np.array(targets.halo_mass)}
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True)


def _hmf_table(scores: Scores, halos: pd.DataFrame, boxes: list[Box], theories: list[Path]) -> pd.DataFrame:
    """The halo mass function: predicted, true, and from theory."""
    design = scores.model.design
    bins = design.bins
    log_mass = np.log10(halos["mass"].to_numpy()).astype(np.float32)
    if len(np.unique(log_mass[in_sample(log_mass, bins)])) < 2 or not scores.tally.counts.any():
        raise ValueError(
            f"the test boxes hold too few halos with {bins.sample_low:.2f} < log M < {bins.sample_high:.2f} "
            "to score: widen `sample`, or use more or larger boxes"
        )
    true = np.bincount(class_of(log_mass, bins), minlength=bins.classes)[1:]
    volumes = [box.size**3 for box in boxes]
    theory = _theory_counts(theories, volumes, bins.classes - 1)
    fits = {name: theory[name].to_numpy() for name in ("theory", *FITS)}
    mass = sum(box.n_particles * box.particle_mass for box in boxes)
    hmf = hmf_table(design, sum(volumes), mass, scores.predicted_halos, true=true, **fits)
    return hmf.assign(deviation=deviation(hmf, "pred"), theory_extrapolated=theory["extrapolated"] > 0)


def _theory_counts(theories: list[Path], volumes: list[float], n_bins: int) -> pd.DataFrame:
    """Counts over all the boxes, each under its own cosmology."""
    if not theories:
        return pd.DataFrame(np.nan, range(n_bins), ["theory", *FITS, "extrapolated"])
    counts = [load_tables(theory)["densities"] * volume for theory, volume in zip(theories, volumes, strict=True)]
    return sum(counts[1:], counts[0])


def _figure_tables(
    arguments: "Test[Path]", scores: Scores, hmf: pd.DataFrame, accuracy: pd.DataFrame
) -> dict[str, pd.DataFrame]:
    """The numbers of each further figure that the spec asks for."""
    tables = {
        "violins": scores.tally.violins(),
        "ratio": accuracy.filter(regex="^(log_mass|true|pred)_"),
        "deviation": hmf.filter(regex="^log_mass|_(true|pred)$|^deviation"),
        "convergence": hmf.filter(regex=f"^log_mass|_(true|{'|'.join(FITS)})$"),
    }
    if arguments.flows:
        tables |= load_tables(arguments.flows)
    if arguments.theories:
        tables |= load_tables(arguments.theories[0])
    return {name: tables[name] for name in arguments.figures if name in tables}


def _example(model: Predictor, snapshot: Snapshot) -> Example:
    """Some of the particles, squeezed into a box one image wide: a whole one is too large to log."""
    image = model.design.recipe.image
    side = image.size * image.resolution
    box = snapshot.box
    rows = np.unique(np.random.default_rng(0).integers(box.n_particles, size=EXAMPLE_PARTICLES))
    ids, positions, velocities = (pick(getattr(snapshot, name), rows) for name in ARRAYS)
    particles, params = as_input(Snapshot(box, ids, positions * np.float32(side / box.size), velocities))
    params |= {"box_size": float(side), "allow_extrapolation": True}
    predicted = predict(model, particles, params)["particles"]
    assert isinstance(predicted, pd.DataFrame)
    return Example(particles, params, predicted)
