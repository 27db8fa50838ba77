"""The input that a promoted model of a catalogue must give the same halos for."""

import pandas as pd

from ....store.formats.shear.settings import SETTING_NAMES
from ...pipeline.evaluation import Example
from ..clusters.field import Galaxies
from ..model import OwnCatalogue

CHECKED = ["x", "y", "mass"]


def catalogue_example(own: OwnCatalogue, galaxies: Galaxies, halos: pd.DataFrame, cluster: str = "") -> Example:
    """The galaxies are chosen and calibrated already, so the model's own settings must not act on them again.

    They may surround several clusters of a sample, so `cluster` names one.
    """
    table = pd.DataFrame(dict(galaxies.columns))
    params: dict[str, object] = dict.fromkeys(SETTING_NAMES, "")
    scale = galaxies.distortion_scale
    if scale is not None:
        table[["g1", "g2"]] *= scale
        params |= {"shapes": "distortion", "response": repr(scale)}
    if "calibration" in table:
        table["calibration"] *= scale or 1
        params["response"] = "calibration"
    params["columns"] = ",".join(name for name in galaxies.columns if name != "calibration")
    if own.options.halos is not None:
        params["halos"] = own.options.halos
    if cluster:
        params["cluster"] = cluster
    return Example(table, params, halos.filter(CHECKED).reset_index(drop=True))
