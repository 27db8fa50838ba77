"""Skies and their truth, as they lie in a cache entry."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from ....store.formats.dark_worlds import Truth
from ..sky import Sky


@dataclass(frozen=True)
class Reading:
    """How a real catalogue was read."""

    used: dict[str, str]  # the column of each role
    summary: str

    def save(self, folder: Path) -> None:
        (folder / "reading.json").write_text(json.dumps(asdict(self)))

    @classmethod
    def load(cls, folder: Path) -> "Reading":
        return cls(**json.loads((folder / "reading.json").read_bytes()))


def save_skies(folder: Path, skies: Sequence[Sky]) -> None:
    np.save(folder / "galaxies.npy", np.hstack([sky.galaxies for sky in skies]))
    (folder / "skies.json").write_text(
        json.dumps([[sky.name, sky.galaxies.shape[1], sky.halos, sky.centre] for sky in skies])
    )


def load_skies(folder: Path) -> list[Sky]:
    listed = json.loads((folder / "skies.json").read_bytes())
    parts = np.split(np.load(folder / "galaxies.npy"), np.cumsum([row[1] for row in listed])[:-1], axis=1)
    return [Sky(name, np.ascontiguousarray(part), *rest) for (name, _, *rest), part in zip(listed, parts, strict=True)]


def save_truths(folder: Path, truths: Mapping[str, Truth]) -> None:
    listed = {sky: vars(truth) for sky, truth in truths.items()}
    (folder / "truth.json").write_text(json.dumps(listed, default=np.ndarray.tolist))


def load_truths(folder: Path | None) -> dict[str, Truth]:
    listed = {} if folder is None else json.loads((folder / "truth.json").read_bytes())
    return {
        sky: Truth(
            np.reshape(truth["halos"], (-1, 2)),
            np.array(truth["reference"]),
            truth["masses"] and np.array(truth["masses"]),
        )
        for sky, truth in listed.items()
    }
