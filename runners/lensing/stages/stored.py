"""Skies, their truth and remarks on them, as they lie in a cache entry."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from ....store.formats.dark_worlds import Truth
from ....store.formats.shear.catalogue import Catalogue
from ..clusters.field import Galaxies
from ..sky import Sky


@dataclass(frozen=True)
class Reading:
    """How a real catalogue was read."""

    used: dict[str, str]  # the column of each role
    summary: str
    distortion_scale: float | None = None

    @classmethod
    def of(cls, catalogue: Catalogue) -> "Reading":
        return cls(catalogue.used, catalogue.summary, Galaxies.of(catalogue).distortion_scale)

    def save(self, folder: Path) -> None:
        (folder / "reading.json").write_text(json.dumps(asdict(self)))

    @classmethod
    def load(cls, folder: Path) -> "Reading":
        return cls(**json.loads((folder / "reading.json").read_bytes()))


@dataclass(frozen=True)
class Remarks:
    """What can be said of the halos that were found, without their truth."""

    notes: list[str]
    has_skill: bool | None
    measurements: dict[str, float] = field(default_factory=dict)
    findings: list[str] = field(default_factory=list)

    def save(self, folder: Path) -> None:
        (folder / "remarks.json").write_text(json.dumps(asdict(self)))

    @classmethod
    def load(cls, folder: Path) -> "Remarks":
        return cls(**json.loads((folder / "remarks.json").read_bytes()))


def save_galaxies(file: Path, galaxies: Galaxies) -> None:
    pd.DataFrame(dict(galaxies.columns)).to_parquet(file, compression=None, use_dictionary=False)


def load_galaxies(file: Path, reading: Reading) -> Galaxies:
    table = pd.read_parquet(file)
    return Galaxies({str(name): table[name].to_numpy() for name in table}, reading.distortion_scale)


def save_skies(folder: Path, skies: Sequence[Sky]) -> None:
    np.save(folder / "galaxies.npy", np.hstack([sky.galaxies for sky in skies]))
    np.save(folder / "efficiency.npy", np.concatenate([sky.efficiency for sky in skies]))
    listed = [
        {"name": sky.name, "galaxies": sky.galaxies.shape[1], "halos": sky.halos, "centre": sky.centre} for sky in skies
    ]
    (folder / "skies.json").write_text(json.dumps(listed))


def load_skies(folder: Path) -> list[Sky]:
    listed = json.loads((folder / "skies.json").read_bytes())
    ends = np.cumsum([sky["galaxies"] for sky in listed])
    parts = np.split(np.load(folder / "galaxies.npy"), ends[:-1], axis=1)
    efficiencies = np.split(np.load(folder / "efficiency.npy"), ends[:-1])
    return [
        Sky(sky["name"], np.ascontiguousarray(galaxies), sky["halos"], sky["centre"], efficiency=efficiency)
        for sky, galaxies, efficiency in zip(listed, parts, efficiencies, strict=True)
    ]


def save_truths(folder: Path, truths: Mapping[str, Truth]) -> None:
    listed = {sky: vars(truth) for sky, truth in truths.items()}
    (folder / "truth.json").write_text(json.dumps(listed, default=np.ndarray.tolist))


def load_truths(folder: Path | None) -> dict[str, Truth]:
    listed = {} if folder is None else json.loads((folder / "truth.json").read_bytes())
    return {
        sky: Truth(
            np.reshape(truth["halos"], (-1, 2)),
            np.array(truth["reference"]),
            None if truth["masses"] is None else np.array(truth["masses"]),
        )
        for sky, truth in listed.items()
    }
