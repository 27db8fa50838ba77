"""Checks of users' snapshots that need their particles. The files are inputs so that messages can name them."""

import hashlib
from pathlib import Path

import numpy as np

from ....specs.errors import InputError
from ....store.snapshot import Snapshot, pieces, take
from ...pipeline.context import Context, Inputs, Params
from ..pairing import are_unrelated, halos_are_unrelated
from ..targets import Targets


def pair(params: Params, inputs: Inputs, out: Path, context: Context) -> None:
    """The outcome is either the final snapshot, or the labels from a catalogue."""
    initial = Snapshot.load(inputs["initial"])
    mismatch = f"{inputs['final file']} does not match {inputs['initial file']}"
    if "halos" in inputs:
        if halos_are_unrelated(initial, Targets.load(inputs["halos"]).log_mass, params["redshift"]):
            raise InputError(
                f"{mismatch}: its halos did not form where the initial velocities foretell. "
                "They seem to be different simulations."
            )
    else:
        final = Snapshot.load(inputs["final"])
        if not all(np.array_equal(take(initial.ids, rows), take(final.ids, rows)) for rows in pieces(len(initial.ids))):
            raise InputError(f"{mismatch}: they hold different particle IDs.")
        if are_unrelated(initial, final):
            raise InputError(
                f"{mismatch}: the particles did not move as their initial velocities foretell. "
                "They seem to be different simulations."
            )
    (out / "fingerprint.txt").write_text(hashlib.sha256(next(initial.chunks()).positions.data).hexdigest())


def distinct(params: Params, inputs: Inputs, out: Path, context: Context) -> None:
    """Finds a box that is used twice, under another name or split into other parts."""
    seen: dict[str, str] = {}
    for number, split in enumerate(params["splits"]):
        fingerprint = (inputs[f"pair {number}"] / "fingerprint.txt").read_text()
        name = f"{inputs[f'file {number}']} (in {split})"
        if fingerprint in seen:
            raise InputError(f"{name} is the same box as {seen[fingerprint]}. Use each box once.")
        seen[fingerprint] = name
