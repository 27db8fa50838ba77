"""Checks of users' snapshots that need their particles. The files are inputs so that messages can name them."""

import hashlib
import json
from pathlib import Path

import numpy as np

from ....specs.errors import InputError
from ....store.snapshot import Snapshot, pieces, take
from ...pipeline.context import Context, Inputs, Params
from ..boxes.labels import Targets
from ..boxes.pairing import Pairing, pair_halos, pair_snapshots
from ..boxes.unchecked import unchecked_notes


def pair(params: Params, inputs: Inputs, out: Path, context: Context) -> None:
    """The outcome is either the final snapshot, or the labels from a catalogue."""
    initial = Snapshot.load(inputs["initial"])
    mismatch = f"{inputs['final file']} does not match {inputs['initial file']}"
    if "halos" in inputs:
        pairing = pair_halos(initial, Targets.load(inputs["halos"]).log_mass, params["redshift"])
        fault = "its halos did not form where the initial velocities foretell"
    else:
        final = Snapshot.load(inputs["final"])
        # SWIFT doubles the IDs when it splits off gas. That keeps their order, so the rows still line up.
        factors = (1, 2) if final.box.particle_mass < 0.999 * initial.box.particle_mass else (1,)
        if not any(_have_same_ids(initial, final, factor) for factor in factors):
            raise InputError(f"{mismatch}: they hold different particle IDs.")
        pairing = pair_snapshots(initial, final)
        fault = "the particles did not move as their initial velocities foretell"
    if pairing is Pairing.UNRELATED:
        raise InputError(f"{mismatch}: {fault}. They seem to be different simulations.")
    (out / "pairing.txt").write_text(pairing.name)
    (out / "fingerprint.txt").write_text(hashlib.sha256(next(initial.chunks()).positions.data).hexdigest())


def _have_same_ids(initial: Snapshot, final: Snapshot, factor: int) -> bool:
    chunks = pieces(len(initial.ids))
    return all(np.array_equal(factor * take(initial.ids, rows), take(final.ids, rows)) for rows in chunks)


def distinct(params: Params, inputs: Inputs, out: Path, context: Context) -> None:
    """Finds a box that is used twice, under another name or split into other parts."""
    seen: dict[str, str] = {}
    for number, split in enumerate(params["splits"]):
        fingerprint = (inputs[f"pair {number}"] / "fingerprint.txt").read_text()
        name = f"{inputs[f'file {number}']} (in {split})"
        if fingerprint in seen:
            raise InputError(f"{name} is the same box as {seen[fingerprint]}. Use each box once.")
        seen[fingerprint] = name


def unpaired(params: Params, inputs: Inputs, out: Path, context: Context) -> None:
    """Names the boxes of which `pair` could not tell. The inputs are its folders, by the label of their box."""
    pairings = {label: Pairing[(inputs[label] / "pairing.txt").read_text()] for label in params["boxes"]}
    gaps = {
        label: [f"whether its files are of one simulation, since {pairing.value}"]
        for label, pairing in pairings.items()
        if pairing is not Pairing.RELATED
    }
    (out / "notes.json").write_text(json.dumps(unchecked_notes(gaps)))
