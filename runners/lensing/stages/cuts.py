"""The galaxies round each given centre, as they lie in a cache entry."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter

from ....store.formats.shear.clusters import Cluster
from ..clusters.centred import Target
from .stored import Reading, load_galaxies, save_galaxies


@dataclass(frozen=True)
class Cut:
    cluster: Cluster
    fingerprint: str
    reading: Reading | None  # None if it has no galaxies
    lack: str


@dataclass(frozen=True)
class Cuts:
    cuts: list[Cut]

    def add(self, folder: Path, target: Target, reading: Reading | None) -> None:
        if target.galaxies:
            save_galaxies(folder / f"{len(self.cuts)}.parquet", target.galaxies)
        self.cuts.append(Cut(target.cluster, target.fingerprint, reading, target.lack))

    def target(self, folder: Path, number: int) -> Target:
        cut = self.cuts[number]
        return Target(cut.cluster, cut.reading and load_galaxies(folder / f"{number}.parquet", cut.reading), cut.lack)

    def targets(self, folder: Path) -> Iterator[Target]:
        return (self.target(folder, number) for number in range(len(self.cuts)))

    def save(self, folder: Path) -> None:
        (folder / "cuts.json").write_bytes(TypeAdapter(Cuts).dump_json(self))

    @classmethod
    def load(cls, folder: Path) -> "Cuts":
        return TypeAdapter(cls).validate_json((folder / "cuts.json").read_bytes())
