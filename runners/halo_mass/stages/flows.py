from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ....store.snapshot import Snapshot
from ...pipeline.context import Context
from ...pipeline.tables import save_tables
from ..boxes.flows import cross_spectra, speed_counts

if TYPE_CHECKING:
    from ..arguments import Flows


def run(arguments: "Flows[Path]", out: Path, context: Context) -> None:
    """Pools the test boxes."""
    boxes = [Snapshot.load(folder) for folder in arguments.snapshots]
    spectra = pd.concat(map(cross_spectra, boxes)).groupby("k").sum()
    ncp = (spectra["cross"] / np.sqrt(spectra["density"] * spectra["inflow"])).reset_index(name="ncp")
    speeds = pd.concat(map(speed_counts, boxes)).groupby(["speed_low", "speed_high"], as_index=False).sum()
    save_tables(out, {"ncp": ncp, "speeds": speeds})
