"""The answer as a table of text, for the terminal and the report alike."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ...specs.runs import condition_label


@dataclass(frozen=True)
class AnswerTable:
    header: list[str]
    groups: list[list[list[str]]]  # for each condition, a row for each arm
    legend: str
    notes: list[str]


def answer_table(answers: Sequence[dict[str, Any]]) -> AnswerTable:
    """`answers` are the comparison stages' answer.json, one for each condition."""
    first = answers[0]
    metrics = list({name: 0 for answer in answers for arm in answer["arms"] for name in arm["metrics"]})
    compared = [comparison for answer in answers for comparison in answer["comparisons"]]
    header = ["condition"] * bool(first["condition"]) + ["arm", *metrics]
    header += [f"Δ{first['metric']} [95%]", "verdict"] * bool(compared)
    groups, notes = [], [comparison["note"] for comparison in compared if comparison["note"]]
    for answer in answers:
        label = condition_label(answer["condition"])
        by_arm = {comparison["arm"]: comparison for comparison in answer["comparisons"]}
        groups.append([])
        for number, arm in enumerate(answer["arms"]):
            row = ["" if number else label] * bool(label)
            row += [arm["arm"], *(_with_error(arm["metrics"][name]) if arm["metrics"] else "" for name in metrics)]
            if arm["arm"] in by_arm:
                row += _judged(by_arm[arm["arm"]])
            elif compared:
                row += ["", "baseline" if by_arm else ""]
            groups[-1].append(row)
            where = f" at {label}" if label else ""
            prefix = f"{arm['arm']}{where}: " if compared or label else ""
            notes += [prefix + note for note in arm["notes"]]
            if arm["metrics"] and not arm["has_skill"]:
                notes.append(f"{arm['arm']}{where} does not beat a model that ignores its input.")
    if not metrics:
        return AnswerTable([], [], "There is no truth to score against.", list(dict.fromkeys(notes)))
    repeats = first["arms"][0]["repeats"]
    legend = "Test metrics of one fit." if repeats == 1 else f"Test metrics: mean of {repeats} repeats ± 95% interval."
    if compared:
        better = "lower" if first["direction"] == "minimize" else "higher"
        legend += f"\nΔ is arm − {compared[0]['baseline']}: {better} is better, and the margin is ±{first['margin']:g}."
    return AnswerTable(header, groups, legend, list(dict.fromkeys(notes)))


def _decimals(half_width: float) -> int:
    """Enough to show two digits of the error."""
    return min(12, max(0, 1 - math.floor(math.log10(half_width)))) if half_width > 0 else 4


def _with_error(metric: dict[str, Any]) -> str:
    if metric["low"] is None:
        return f"{metric['value']:.4g}"
    half_width = (metric["high"] - metric["low"]) / 2
    decimals = _decimals(half_width)
    return f"{metric['value']:.{decimals}f} ± {half_width:.{decimals}f}"


def _judged(comparison: dict[str, Any]) -> list[str]:
    difference, low, high = comparison["difference"], comparison["low"], comparison["high"]
    if difference is None:
        return ["", "none"]
    if low is None:
        return [f"{difference:+.3g}", comparison["verdict"]]
    decimals = _decimals((high - low) / 2)
    return [f"{difference:+.{decimals}f} [{low:+.{decimals}f}, {high:+.{decimals}f}]", comparison["verdict"]]
