"""The stage that sets each arm against the baseline arm, under one condition."""

import json
import math
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .context import Context, Inputs, Params
from .evaluation import Evaluation, Rows, read_arms
from .intervals import Estimate, estimate
from .tables import save_tables


@dataclass(frozen=True)
class Judge:
    score: Callable[[Rows], Mapping[str, float]]
    metric: str
    direction: str
    margin: float

    def difference(self, rows: Rows, other: Rows) -> float:
        return self.score(rows)[self.metric] - self.score(other)[self.metric]

    def gain(self, difference: Estimate) -> tuple[float, float]:
        """The interval of a difference, turned so that higher is better."""
        if self.direction == "maximize":
            return difference.low, difference.high
        return -difference.high, -difference.low

    def has_skill(self, repeats: Sequence[Evaluation]) -> bool:
        """Whether these fits beat a model that ignores its input, beyond the luck of the test data."""
        lead = estimate(self.difference, [r.rows for r in repeats], [r.baseline for r in repeats], seeds_vary=False)
        least = self.gain(lead)[0]
        # With a single unit there is no interval, and the plain lead has to do.
        return bool(self.gain(Estimate(*[lead.value] * 3))[0] > 0 if math.isnan(least) else least > 0)

    def verdict(self, difference: Estimate, either_has_skill: bool) -> str:
        least, most = self.gain(difference)
        if not either_has_skill:
            return "no_skill"
        if -self.margin <= least and most <= self.margin:
            return "equivalent"
        return "better" if least > 0 else "worse" if most < 0 else "inconclusive"


def compare(params: Params, inputs: Inputs, out: Path, context: Context) -> None:
    judge = Judge(pkgutil.resolve_name(params["score"]), params["metric"], params["direction"], params["margin"])
    arms = {arm["name"]: arm for arm in params["arms"]}
    results = read_arms(((name, arm["repeats"]) for name, arm in arms.items()), inputs)
    summaries = {name: _summary(judge, results[name], arm["stochastic"]) for name, arm in arms.items()}
    baseline = params["baseline"]
    comparisons: list[dict[str, Any]] = []
    contrasts: dict[str, list[pd.DataFrame]] = {}
    unjudged = dict.fromkeys(("difference", "low", "high", "verdict"))
    for name in [name for name in arms if name != baseline and baseline in arms]:
        comparison = {
            "arm": name,
            "baseline": baseline,
            "condition": params["condition"],
            "metric": judge.metric,
        }
        if arms[name]["test_data"] != arms[baseline]["test_data"]:
            comparisons.append(comparison | unjudged | {"note": "No verdict where the arms' test data differ."})
            continue
        if not summaries[name]["metrics"]:
            comparisons.append(comparison | unjudged | {"note": "No verdict where there is no truth to score against."})
            continue
        seeds_vary = arms[name]["stochastic"] or arms[baseline]["stochastic"]
        skill = summaries[name]["has_skill"] or summaries[baseline]["has_skill"]
        comparisons.append(comparison | _paired(judge, results[name], results[baseline], seeds_vary, skill))
        if params["contrasts"]:
            for table, frame in pkgutil.resolve_name(params["contrasts"])(results[baseline], results[name]).items():
                contrasts.setdefault(table, []).append(frame.assign(arm=name, baseline=baseline))
    save_tables(out, {table: pd.concat(frames, ignore_index=True) for table, frames in contrasts.items()})
    answer = {
        "condition": params["condition"],
        "metric": judge.metric,
        "direction": judge.direction,
        "margin": judge.margin,
        "arms": [{"arm": name} | summary for name, summary in summaries.items()],
        "comparisons": comparisons,
    }
    (out / "answer.json").write_text(json.dumps(answer, allow_nan=False))


def _paired(
    judge: Judge, arm: Sequence[Evaluation], baseline: Sequence[Evaluation], seeds_vary: bool, skill: bool
) -> dict[str, Any]:
    difference = estimate(judge.difference, [r.rows for r in arm], [r.rows for r in baseline], seeds_vary=seeds_vary)
    note = None
    if math.isnan(difference.low):
        one_seed = seeds_vary and len(arm) == 1
        note = (
            "One seed gives no interval: set repeats to 3 or more."
            if one_seed
            else "Too few test units for an interval."
        )
    return {
        "difference": float(difference.value),
        "low": _number(difference.low),
        "high": _number(difference.high),
        "verdict": judge.verdict(difference, skill),
        "note": note,
    }


def _summary(judge: Judge, repeats: Sequence[Evaluation], seeds_vary: bool) -> dict[str, Any]:
    rows = [repeat.rows for repeat in repeats]
    names = list(judge.score(rows[0]))
    summary = {"repeats": len(repeats), "notes": list(repeats[0].notes)}
    if not names:
        return summary | {"has_skill": repeats[0].has_skill, "metrics": {}}
    means = estimate(lambda rows: list(judge.score(rows).values()), rows, seeds_vary=seeds_vary)
    no_input = np.mean([list(judge.score(repeat.baseline).values()) for repeat in repeats], axis=0)
    return summary | {
        "has_skill": judge.has_skill(repeats),
        "metrics": {
            name: dict(zip(("value", "low", "high", "no_input"), map(_number, numbers), strict=True))
            for name, *numbers in zip(names, means.value, means.low, means.high, no_input, strict=True)
        },
    }


def _number(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
