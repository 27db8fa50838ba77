"""Measurements as text."""

import math

from ..analysis.answer import Answer, ArmSummary, Measurement

PLAIN_POWERS = range(-3, 5)  # other numbers are written with a power of ten
MAX_DECIMALS = 12


def measurement_names(answer: Answer) -> list[str]:
    """Those that any arm has."""
    return list(dict.fromkeys(name for arm in answer.arms for name in arm.measurements))


def main_measurements(answer: Answer) -> list[str]:
    """Those that the kind names, or else all."""
    names = measurement_names(answer)
    return [name for name in answer.question.measurement_labels if name in names] or names


def measurement_label(answer: Answer, name: str) -> str:
    return answer.question.measurement_labels.get(name, name)


def with_interval(measured: Measurement | None) -> str:
    """Such as `8.1 [6.9, 9.5]` or `1.23e15 [1.08e15, 1.41e15]`, with two digits of the interval's half width."""
    if measured is None:
        return ""
    if measured.low is None or measured.high is None or measured.low >= measured.high:
        return f"{measured.value:.4g}"
    power = math.floor(math.log10(max(abs(measured.value), (measured.high - measured.low) / 2)))
    if power in PLAIN_POWERS:
        power = 0
    value, low, high = (number / 10**power for number in (measured.value, measured.low, measured.high))
    digits = decimals((high - low) / 2)
    suffix = f"e{power}" if power else ""
    return f"{value:.{digits}f}{suffix} [{low:.{digits}f}{suffix}, {high:.{digits}f}{suffix}]"


def decimals(half_width: float) -> int:
    """Enough to show two digits of the error."""
    return min(MAX_DECIMALS, max(0, 1 - math.floor(math.log10(half_width)))) if half_width > 0 else 4


def measurements_legend(answer: Answer) -> list[str]:
    arms = [arm for arm in answer.arms if arm.measurements]
    if not arms:
        return []
    lines = [answer.question.measurement_legend]
    if (repeats := arms[0].repeats) > 1:
        lines.append(f"The measurements are those of the first of {repeats} repeats. {_spread(answer, arms)}")
    return list(filter(None, lines))


def _spread(answer: Answer, arms: list[ArmSummary]) -> str:
    spreads = {
        name: max(arm.measurements[name].spread for arm in arms if name in arm.measurements)
        for name in main_measurements(answer)
    }
    if clauses := [f"{spread:.2g} in {measurement_label(answer, name)}" for name, spread in spreads.items() if spread]:
        return f"Repeats differ by at most {', '.join(clauses)}."
    return "The others gave the same."
