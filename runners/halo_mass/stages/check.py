"""Checks of users' snapshots that need their particles."""

import hashlib
import json
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ....specs.errors import InputError
from ....store.snapshot import Snapshot, pieces, take
from ...pipeline.context import Context
from ..boxes.labels import Targets
from ..boxes.pairing import Pairing, pair_halos, pair_snapshots
from ..boxes.unchecked import unchecked_notes

if TYPE_CHECKING:
    from ..arguments import CheckDistinct, CheckPairing, ListUnpaired


def pair(arguments: "CheckPairing[Path]", out: Path, context: Context) -> None:
    initial = Snapshot.load(arguments.initial)
    mismatch = f"{arguments.outcome_file} does not match {arguments.initial_file}"
    if arguments.outcome_is_labels:
        pairing = pair_halos(initial, Targets.load(arguments.outcome).log_mass, arguments.redshift)
        fault = "its halos did not form where the initial velocities foretell"
    else:
        final = Snapshot.load(arguments.outcome)
        # SWIFT doubles the IDs when it splits off gas. That keeps their order, so the rows still line up.
        factors = (1, 2) if final.box.has_lighter_particles_than(initial.box) else (1,)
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


def distinct(arguments: "CheckDistinct[Path]", out: Path, context: Context) -> None:
    """Finds a box that is used twice, under another name or split into other parts."""
    seen: dict[str, str] = {}
    for box in arguments.boxes:
        fingerprint = (box.pairing / "fingerprint.txt").read_text()
        name = f"{box.outcome_file} (in {box.split})"
        if fingerprint in seen:
            raise InputError(f"{name} is the same box as {seen[fingerprint]}. Use each box once.")
        seen[fingerprint] = name


def unpaired(arguments: "ListUnpaired[Path]", out: Path, context: Context) -> None:
    """Names the boxes of which `pair` could not tell."""
    pairings = {label: Pairing[(folder / "pairing.txt").read_text()] for label, folder in arguments.pairings.items()}
    gaps = {
        label: [f"whether its files are of one simulation, since {pairing.value}"]
        for label, pairing in pairings.items()
        if pairing is not Pairing.RELATED
    }
    (out / "notes.json").write_text(json.dumps(unchecked_notes(gaps)))
