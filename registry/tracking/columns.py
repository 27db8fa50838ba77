"""Which columns the UI's table of an experiment's runs opens with, and how wide each must be."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from .records import ANSWER_TAG, ARM_TAG, BEST_TAG, SEARCHED_TAG, VERDICT_TAG, RunRecord, Tags

LEADING_FIELDS = 3  # further fields and metrics follow the verdict, so that it stays on the screen
LEADING_METRICS = 2
MAX_FIELDS = 12
MAX_METRICS = 12
METRIC_LENGTH = 7  # such as 0.1234…
# In pixels. The UI's font is the system's, so the width of a text is an estimate.
LETTER = 6.4
DIGIT = 7
CELL_PADDING = 26
HEADER_PADDING = 40
NAME_PADDING = 50
MAX_WIDTH = 520
DATE_WIDTH = 135
STATUS_WIDTH = 42  # the start of the date's column, which holds an icon
LAPTOP_ROOM = 1110  # for columns, in a window 1440 wide


@dataclass(frozen=True)
class Column:
    id: str  # as the UI names it
    width: int


@dataclass(frozen=True)
class VariedFields:
    conditions: list[str]  # those of a search or a grid, and those that edits of the spec changed
    of_arms: list[str]


def columns_for(runs: Sequence[RunRecord], tags: Sequence[Tags], names: Iterable[str]) -> list[Column]:
    """From left to right. `tags` and `names` are those of every row, which may be an answer's record."""
    varied = varied_fields(runs, tags)
    params = [run.params for run in runs]
    conditions = [_text_column("params", name, params) for name in varied.conditions[:MAX_FIELDS]]
    of_arms = [_text_column("params", name, params) for name in varied.of_arms[:MAX_FIELDS]]
    metrics = [_metric_column(name, runs) for name in main_metrics(runs)]

    leading = [Column("attributes.`Run Name`", _width(names, NAME_PADDING))]
    if len({run.labels.arm for run in runs}) > 1:
        leading.append(_text_column("tags", ARM_TAG, tags))
    leading += conditions[:LEADING_FIELDS] + metrics[:LEADING_METRICS]
    leading += [_text_column("tags", name, tags) for name in (BEST_TAG, VERDICT_TAG) if _any_has(name, tags)]
    # The UI always shows the date beside the name, so it can only be made narrow.
    has_room = sum(column.width for column in leading) + DATE_WIDTH <= LAPTOP_ROOM
    leading.insert(1, Column("runDateAndNestInfo", DATE_WIDTH if has_room else STATUS_WIDTH))

    others = conditions[LEADING_FIELDS:] + of_arms + metrics[LEADING_METRICS:]
    others += [Column("attributes.`Dataset`", 320), Column("attributes.`Models`", 300)]
    if len({run.answer_id for run in runs} - {""}) > 1:
        others.append(_text_column("tags", ANSWER_TAG, tags))
    return leading + others


def varied_fields(runs: Sequence[RunRecord], tags: Sequence[Tags]) -> VariedFields:
    values: dict[str, set[str]] = defaultdict(set)
    by_arm: dict[tuple[str, str], set[str]] = defaultdict(set)
    for run in runs:
        # Repeats differ in their seeds alone, and their names tell them apart.
        for name, value in (run.params | {"seed": str(run.planned_seeds.start)}).items():
            values[name].add(value)
            by_arm[name, run.labels.arm].add(value)
    values.pop("arm", None)
    searched = [name.strip() for row in tags for name in row.get(SEARCHED_TAG, "").split(",")]
    within_an_arm = sorted(name for (name, _), found in by_arm.items() if len(found) > 1)
    conditions = [name for name in dict.fromkeys(searched + within_an_arm) if name in values]
    of_arms = sorted(name for name, found in values.items() if len(found) > 1 and name not in conditions)
    return VariedFields(conditions, of_arms)


def main_metrics(runs: Sequence[RunRecord]) -> list[str]:
    """The one that verdicts rest on comes first. In a study it is the trials', on validation data."""
    names = []
    for run in sorted(runs, key=lambda run: bool(run.labels.test_data)):
        prefix = "" if run.labels.test_data else "validation_"
        wanted = [prefix + run.labels.judging.metric, *run.labels.main_metrics]
        names += [name for name in wanted if name in run.metrics][:1]
    names += [name for run in runs for name in run.labels.main_metrics]
    return [name for name in dict.fromkeys(names) if any(name in run.metrics for run in runs)][:MAX_METRICS]


def _any_has(name: str, rows: Sequence[Tags]) -> bool:
    return any(row.get(name) for row in rows)


def _text_column(group: str, name: str, rows: Sequence[Tags]) -> Column:
    width = _width((row.get(name, "") for row in rows), CELL_PADDING)
    return Column(f"{group}.`{name}`", max(width, _width([name], HEADER_PADDING)))


def _metric_column(name: str, runs: Sequence[RunRecord]) -> Column:
    """The UI writes every digit and cuts the end, so the column must hold all that decides a number's size."""
    values = [run.metrics[name] for run in runs if name in run.metrics]
    length = max(map(_telling_length, values))
    return Column(f"metrics.`{name}`", max(CELL_PADDING + DIGIT * length, _width([name], HEADER_PADDING)))


def _telling_length(value: float) -> int:
    if value == 0 or not math.isfinite(value):
        return METRIC_LENGTH
    power = math.floor(math.log10(abs(value)))
    if not -6 <= power < 21:  # a browser then writes an exponent, at the very end
        return len(repr(value)) + 2
    return METRIC_LENGTH + abs(power)


def _width(texts: Iterable[str], padding: int) -> int:
    widths = (sum(LETTER if character.islower() else DIGIT for character in text) for text in texts)
    return min(MAX_WIDTH, padding + math.ceil(max(widths, default=0)))
