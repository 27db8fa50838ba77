"""Scores a model on the validation or the test boxes. A test also makes the tables, and an example to log."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ....store.box import Box
from ...pipeline.context import Context
from ...pipeline.evaluation import SAMPLE, Evaluation, Example, Rows
from ...pipeline.tables import load_tables
from ..boxes.labels import Region, Targets
from ..model import FieldPredictor, occupancy
from ..predict import as_input, load_model, predict
from ..predictor import Prediction, Predictor
from ..prior import in_sample
from ..tables.examples import clumps, squeezed
from ..tables.mass_function import deviation, hmf_by_box, hmf_fit_table, hmf_table
from ..tables.pictures import HaloPositions, Slice, box_table, halo_power
from .boxes import PredictedBox, StoredBox
from .scoring import VALIDATION, BySample, Scores, Sums

if TYPE_CHECKING:
    from ..arguments import ShownField, Test, Validate

FITS = ("tinker", "sheth_tormen", "press_schechter")

Tables = dict[str, pd.DataFrame]


def validate(arguments: "Validate[Path]", out: Path, context: Context) -> None:
    """The fit has scored its held-out boxes, which it had to predict for the errors of its counts."""
    sums = Sums.load(arguments.fit / VALIDATION)
    Evaluation(_joined(sums.model), _joined(sums.prior), counts=sums.counts).save(out)


def test(arguments: "Test[Path]", out: Path, context: Context) -> None:
    model = load_model(arguments.fit).to(context.device)
    scores = Scores(model.coverage, Region.WHOLE_BOX)
    tables: Tables = {}
    boxes, halos, catalogues = [], [], []
    for place, inputs in enumerate(arguments.boxes):
        stored = StoredBox(inputs)
        predicted = PredictedBox.of(model, stored, Region.WHOLE_BOX, place)
        scores.add(predicted)
        if place == 0:
            tables["slice"] = _slice_table(model, stored, predicted.prediction, arguments.shown_field)
        if predicted.comparison:
            catalogues.append(predicted.comparison.table(first_true_row=sum(map(len, halos))))
        boxes.append(stored.box)
        halos.append(_true_halos(stored.targets))
        context.report(place + 1, {})

    numbers = arguments.box_numbers
    tables["slice"].insert(0, "box", numbers[0])
    tables["boxes"] = box_table(boxes, numbers)
    tables["halos"] = _of_boxes(halos, numbers)
    if catalogues:
        tables["predicted_halos"] = _of_boxes(catalogues, numbers)
        tables["halo_power"] = halo_power(list(map(_positions, boxes, halos, catalogues)))
    hmf = _hmf_table(scores, tables["halos"], boxes, arguments.theories)
    accuracy = scores.tally.accuracy(model.coverage.prior.sample_mean)
    by_box = hmf_by_box(model.coverage, scores.counts, numbers, len(hmf))
    tables |= {"hmf": hmf, "hmf_fit": hmf_fit_table(hmf), "hmf_by_box": by_box, "accuracy": accuracy}
    tables |= _figure_tables(arguments, scores, hmf, accuracy)
    notes = [note for check in arguments.noted_checks for note in json.loads((check / "notes.json").read_bytes())]
    # On the CPU, where the promotion gate will check it.
    _example(model.cpu(), StoredBox(arguments.boxes[0])).save(out)
    sums = scores.sums(model.counts())
    Evaluation(_joined(sums.model), _joined(sums.prior), tables, sums.counts, notes).save(out)


def _joined(samples: BySample) -> Rows:
    """One table, in which a sample has zeros in the others' columns."""
    tables = [table.assign(**{SAMPLE: sample.value}) for sample, table in samples.items()]
    types = {name: dtype for table in tables for name, dtype in table.dtypes.items()}
    joined = pd.concat(tables).fillna(0).astype(types)
    return {name: joined[name].to_numpy() for name in joined.columns}


def _true_halos(targets: Targets) -> pd.DataFrame:
    columns = {"n_particles": targets.halo_members, "mass": targets.halo_mass}
    columns |= dict(zip("xyz", targets.halo_position.T, strict=True))
    return pd.DataFrame({name: np.array(values) for name, values in columns.items()})


def _of_boxes(tables: list[pd.DataFrame], numbers: list[int]) -> pd.DataFrame:
    return pd.concat(tables, keys=numbers, names=["box"]).reset_index("box").reset_index(drop=True)


def _positions(box: Box, true: pd.DataFrame, predicted: pd.DataFrame) -> HaloPositions:
    return HaloPositions(box.size, true[["x", "y", "z"]].to_numpy(), predicted[["x", "y", "z"]].to_numpy())


def _slice_table(
    model: Predictor, stored: StoredBox, prediction: Prediction, shown: "ShownField[Path]"
) -> pd.DataFrame:
    """A log mass of NaN is that of a particle in no halo."""
    components = np.load(shown.field / "field.npy", mmap_mode="r")
    plane = Slice.of(stored.seen, components[0])
    sites = plane.rows
    if isinstance(model, FieldPredictor):
        sites = stored.voxels_of(plane.rows)
        if model.design.recipe.scored_particles:
            prediction = model.predict(model.stack(stored.channels), occupancy([sites], stored.voxels), stored.box)
    return plane.pixels.assign(
        channel=shown.channel if len(components) == 1 else f"{shown.channel} along x",
        log_mass_true=np.where(stored.targets.halo[plane.rows] >= 0, stored.targets.log_mass[plane.rows], np.nan),
        log_mass_pred=prediction.log_mass[sites],
        p_halo=prediction.p_halo[sites],
    )


def _hmf_table(scores: Scores, halos: pd.DataFrame, boxes: list[Box], theories: list[Path]) -> pd.DataFrame:
    """The halo mass function: predicted, true, and from theory."""
    bins = scores.coverage.bins
    log_mass = np.log10(halos["mass"].to_numpy()).astype(np.float32)
    if len(np.unique(log_mass[in_sample(log_mass, bins)])) < 2 or not scores.tally.counts.any():
        raise ValueError(
            f"the test boxes hold too few halos with {bins.sample_low:.2f} < log M < {bins.sample_high:.2f} "
            "to score: widen `sample`, or use more or larger boxes"
        )
    true = np.sum([box.true for box in scores.counts], axis=0)
    predicted = np.sum([box.predicted for box in scores.counts], axis=0)
    volumes = [box.size**3 for box in boxes]
    theory = _theory_counts(theories, volumes, bins.classes - 1)
    fits = {name: theory[name].to_numpy() for name in ("theory", *FITS)}
    mass = sum(box.mass for box in scores.counts)
    hmf = hmf_table(scores.coverage, sum(volumes), mass, predicted, true=true, **fits)
    return hmf.assign(deviation=deviation(hmf, "pred"), theory_extrapolated=theory["extrapolated"] > 0)


def _theory_counts(theories: list[Path], volumes: list[float], n_bins: int) -> pd.DataFrame:
    """Counts over all the boxes, each under its own cosmology."""
    if not theories:
        return pd.DataFrame(np.nan, range(n_bins), ["theory", *FITS, "extrapolated"])
    counts = [load_tables(theory)["densities"] * volume for theory, volume in zip(theories, volumes, strict=True)]
    return sum(counts[1:], counts[0])


def _figure_tables(arguments: "Test[Path]", scores: Scores, hmf: pd.DataFrame, accuracy: pd.DataFrame) -> Tables:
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


def _example(model: Predictor, stored: StoredBox) -> Example:
    """A whole box is too large to log."""
    if isinstance(model, FieldPredictor):
        image = model.design.recipe.image
        snapshot = squeezed(stored.seen, image.size * image.resolution)
    else:
        snapshot = clumps(stored.box, model.coverage.final_redshift)
    particles, params = as_input(snapshot)
    params["allow_extrapolation"] = True
    predicted = predict(model, particles, params)["particles"]
    assert isinstance(predicted, pd.DataFrame)
    return Example(particles, params, predicted)
