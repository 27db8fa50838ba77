"""The stage that draws a kind's figures, for one run or for all the arms of a condition."""

import json
import pkgutil
from pathlib import Path

from .charts import plain, png, style
from .context import Context, Inputs, Params
from .evaluation import read_arms
from .tables import load_tables


def draw(params: Params, inputs: Inputs, out: Path, context: Context) -> None:
    captions = {}
    if params["figures"]:
        contrasts = load_tables(inputs["comparison"]) if "comparison" in inputs else {}
        with style():
            charts = pkgutil.resolve_name(params["figures"])(read_arms(params["arms"], inputs), contrasts)
            for name, chart in charts.items():
                if params["title"]:
                    chart.figure.suptitle(plain(params["title"]), fontsize=10)
                (out / f"{name}.png").write_bytes(png(chart.figure))
                captions[name] = chart.caption
    (out / "captions.json").write_text(json.dumps(captions))
