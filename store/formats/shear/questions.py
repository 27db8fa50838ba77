"""What in a catalogue would bias a mass. Each question names the cause, and the spec's line that settles it."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from ..tables.columns import Table, plain_name
from .settings import Settings

# Of one component. Noise takes measured shapes past 1, and surveys keep them up to 2.
MAX_SHAPE = {"shear": 5, "ellipticity": 2, "distortion": 2}
MAX_BIAS = 2
MAX_REDSHIFT = 8  # no shape is measured beyond it, and 9.99 and 99 mark failures
MAX_RESPONSE = 5  # one galaxy's may be larger, but not the same one in many rows
LEAST_SHARE = 0.002  # fewer piled or copied rows than this cannot move a mass
SAME_PLACE = 0.5 / 3600  # degrees: two detections this close are one galaxy
MAX_SAMPLE = 20_000  # galaxies whose nearest neighbour is sought
MAX_DENSITY = 1000 * 60**2  # galaxies in a square degree, several times that of the deepest images
WEIGHT = re.compile(r"weight|wei?ght|wgt|\b(w|wt|wts|ivar|invvar|inv var\w*|inverse var\w*)\b")
FLAG = re.compile(r"flag|mask|fitclass|\b(flg|good|bad|valid|ok|use|keep|select|selected|status|failed|quality)\b")
BIAS = re.compile(r"^(shear )?m( ?[12])?$|\bm (corr?|cal)\w*|\b(mcorr?|mbias|mult\w*|calib\w*)\b|bias(?! c)| m$")
RESPONSE = re.compile(r"respons|\b(resp|r ?(11|22)|r ?(g|gamma|shear)[12]*|e ?rms|rms e|mcal r)\b")
OFFSET = re.compile(r"\bc ?[12]\b|bias c|additive")


def quoted(text: str) -> str:
    """As YAML needs it inside brackets."""
    return json.dumps(text, ensure_ascii=False) if re.search(r"[][{},:#]", text) else text


def _where(settings: Settings, *conditions: str) -> str:
    return f"`where: [{', '.join(map(quoted, [*settings.where, *conditions]))}]`"


def _columns(settings: Settings, table: Table, roles: Mapping[str, int], role: str, name: str) -> str:
    if settings.columns is None or isinstance(settings.columns, Mapping):
        given = dict(settings.columns or {})
    else:
        given = {known: table.name(column) for known, column in roles.items()}
    return f"`columns: {{{', '.join(f'{key}: {quoted(value)}' for key, value in (given | {role: name}).items())}}}`"


def about_shapes(table: Table, roles: Mapping[str, int]) -> str:
    return (
        f"{table.name(roles['g1'])} and {table.name(roles['g2'])} are not plainly named as shear, and a distortion "
        "is about twice one. Add `shapes: distortion` for (a² − b²)/(a² + b²), as in HSC; `shapes: ellipticity` for "
        "(a − b)/(a + b), as in KiDS and DES; or `shapes: shear` if they are calibrated already."
    )


def about_values(table: Table, column: int, limit: float, settings: Settings, may_pile: bool = False) -> Iterator[str]:
    """Cells that are no number, that pile up on one value, or that pass ±`limit`."""
    name, values = table.name(column), table.values(column)
    finite = np.isfinite(values)
    if not finite.all():
        yield (
            f"{name} is not a finite number in {table.located(~finite)}. Mend them, or leave them out with "
            f"{_where(settings, f'{name} >= {-min(limit, 1e30):g}', f'{name} <= {min(limit, 1e30):g}')}."
        )
    piles = [] if may_pile else piled_values(values[finite])
    for value in piles:
        count = np.count_nonzero(values == value)
        shown = "0" if value == 0 else str(value).removesuffix(".0")
        yield (
            f"{name} is exactly {shown} in {count:,} rows ({count / len(values):.1%}), a pile that marks failed or "
            f"clipped measurements. Leave them out with {_where(settings, f'{name} != {shown}')}."
        )
    beyond = finite & (abs(values) > limit) & ~np.isin(values, piles)
    if beyond.any():
        yield (
            f"{name} is impossible, with a size above {limit:g}, in {table.located(beyond)}. Leave them out with "
            f"{_where(settings, f'{name} >= {-limit:g}', f'{name} <= {limit:g}')}."
        )


def about_responses(table: Table, column: int, settings: Settings) -> Iterator[str]:
    name = table.name(column)
    for value in piled_values(table.values(column)):
        if abs(value) > MAX_RESPONSE:
            line = _where(settings, f"{name} != {value!s}")
            yield f"{name} is exactly {value!s} in many rows. Leave them out with {line}."


def about_redshifts(table: Table, column: int, settings: Settings) -> Iterator[str]:
    """Piles are no fault here: redshifts come on a grid, or as one value for each bin."""
    name, values = table.name(column), table.values(column)
    bad = ~((values >= 0) & (values <= MAX_REDSHIFT))
    if bad.any():
        yield (
            f"{name} is no redshift between 0 and {MAX_REDSHIFT} in {table.located(bad)}, where the first is "
            f"{values[bad][0]:g}. Leave them out with {_where(settings, f'{name} >= 0', f'{name} <= {MAX_REDSHIFT}')}."
        )


def about_missing_redshifts(table: Table, roles: Mapping[str, int], settings: Settings) -> str:
    return (
        f"The galaxies have no redshifts. Name their column with {_columns(settings, table, roles, 'z', 'NAME')}, "
        "or give `source_redshift` or `source_distribution` under `lens`."
    )


def piled_values(values: np.ndarray) -> list[np.number]:
    """Values that are far commoner than those beside them. Rounding makes all neighbours common, and is no pile."""
    distinct, counts = np.unique(values, return_counts=True)
    piles = []
    for place in np.flatnonzero(counts > LEAST_SHARE * len(values)):
        beside = [1, 1, *counts[max(place - 3, 0) : place], *counts[place + 1 : place + 4]]
        usual = sorted(beside)[-2]  # the commonest may be another pile
        if counts[place] > 3 * usual + 3 * np.sqrt(usual):
            piles.append(distinct[place])
    return piles


def about_angles(table: Table, roles: Mapping[str, int], ra: np.ndarray, dec: np.ndarray) -> Iterator[str]:
    """Positions with no stated unit, which make no sense as degrees."""
    if table.unit(roles["ra"]) or table.is_sexagesimal(roles["ra"]):
        if not (table.unit(roles["dec"]) or table.is_sexagesimal(roles["dec"])) and table.unit(roles["ra"]) == "rad":
            yield "ra is in rad, and dec has no unit. Give it, as with `units: {ra: rad, dec: rad}`."
        return
    width, height = np.ptp(_plane(ra, dec), axis=0)
    is_crowded = len(ra) > MAX_DENSITY * width * height or height < 1 / 60
    if abs(ra).max() <= 2 * np.pi and abs(dec).max() <= np.pi / 2 and (is_crowded or np.ptp(ra) > 6):
        if height < 0.2:
            yield (
                f"As degrees, the positions put {len(ra):,} galaxies in a field {height * 3600:.3g}″ high. "
                "Give their unit, as with `units: {ra: rad, dec: rad}`, or deg if that is right."
            )
    elif 0 <= ra.min() <= ra.max() <= 24 and height > 7 * width > 0:
        yield (
            f"As degrees, the field is {height / width:.0f} times as high as it is wide. "
            "Give the unit of ra, as with `units: {ra: hourangle}`, or deg if that is right."
        )


def _plane(ra: np.ndarray, dec: np.ndarray) -> np.ndarray:
    """(galaxies, 2) in degrees, good enough to count close pairs."""
    east = (ra - ra[0] + 180) % 360 - 180
    return np.stack([east * np.cos(np.radians(np.median(dec))), dec], axis=1)


def _has_repeats(galaxies: np.ndarray) -> bool:
    """Of ra, dec, g1 and g2, (galaxies, 4): whether rows are copies, or share a place more often than chance has it."""
    from scipy.spatial import KDTree

    rows = pd.DataFrame(galaxies)
    is_at_known_place = rows.duplicated([0, 1]).to_numpy()
    if is_at_known_place.any() and rows.duplicated().mean() > LEAST_SHARE:
        return True
    places = _plane(galaxies[:, 0], galaxies[:, 1])
    area = np.prod(np.ptp(places, axis=0))
    if area == 0:
        return False
    distinct = places[~is_at_known_place]
    sample = distinct[:: 1 + len(distinct) // MAX_SAMPLE]
    distances = KDTree(distinct, balanced_tree=False).query(sample, k=[2], distance_upper_bound=SAME_PLACE)[0]
    close = is_at_known_place.sum() + len(distinct) * np.isfinite(distances).mean()
    # Rounded positions coincide by chance, within a cell of their last digit.
    cell = np.prod([np.diff(np.unique(axis)).min() for axis in places.T])
    by_chance = len(places) ** 2 * max(np.pi * SAME_PLACE**2, cell) / area
    return bool(close > 3 * by_chance + 0.01 * len(places) + 5)


def about_repeats(table: Table, galaxies: np.ndarray, unused: Sequence[int], settings: Settings) -> Iterator[str]:
    if not _has_repeats(galaxies):
        return
    cause = "Galaxies are repeated at the same position, which would overstate the S/N."
    for column in unused:
        if table.columns[column].ndim > 1:
            continue
        texts = np.array(table.texts(column))
        labels = pd.unique(texts).tolist()
        if 1 < len(labels) <= 10:
            label = next((label for label in labels if label in ("noshear", "ns")), labels[0])
            kept = galaxies[texts == label]
            if len(kept) * 2 * len(labels) > len(galaxies) and not _has_repeats(kept):
                name = table.name(column)
                line = _where(settings, f"{name} == {label}")
                yield f"{cause} {name} is {', '.join(labels)}: keep one, as with {line}."
                return
    yield f"{cause} Keep one row for each, in the file or with {_where(settings, 'COLUMN == VALUE')}."


def about_unused(table: Table, roles: Mapping[str, int], unused: Sequence[int], settings: Settings) -> Iterator[str]:
    """Columns that are named like a weight, a flag or a calibration, and that would change the result if they were."""
    asked = []
    for column in unused:
        if table.columns[column].ndim == 1 and (advice := _advice(table, roles, column, settings)):
            asked.append(table.name(column))
            yield f"{table.name(column)} is unused, and looks like {advice}."
    if asked:
        yield f"To leave such columns unused, add `ignore: [{', '.join(map(quoted, [*settings.ignore, *asked]))}]`."


def may_matter(name: str) -> bool:
    """Whether an unused column of this name can raise a question."""
    return _is_response(name) or any(kind.search(_words(name)) for kind in (FLAG, WEIGHT, OFFSET, BIAS))


def _words(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", re.sub(r"\[.*\]|\(.*\)", "", name)).strip().lower()


def _is_response(name: str) -> bool:
    return bool(RESPONSE.search(_words(name))) or name.partition("[")[0] == "R"


def _advice(table: Table, roles: Mapping[str, int], column: int, settings: Settings) -> str | None:
    name = table.name(column)
    words = _words(name)
    if FLAG.search(words):
        distinct, places = table.distinct(column)
        counts = pd.Series(np.bincount(places)).groupby(np.array(distinct.texts(column)), sort=False).sum()
        if len(counts) == 1:
            return None
        return f"a flag. Keep the good rows, as with {_where(settings, f'{name} == {_good_flag(words, counts)}')}"
    if WEIGHT.search(words):
        if np.ptp(table.values(column).astype(float)) == 0:
            return None
        return f"a weight. Use it with {_columns(settings, table, roles, 'weight', name)}"
    if _is_response(name):
        if settings.response is not None:
            return None
        if "rms" in plain_name(name):
            weight = table.values(roles["weight"]) if "weight" in roles else None
            response = 2 * (1 - np.average(table.values(column) ** 2, weights=weight))
            return f"the rms of intrinsic distortions. Use it with `response: {response:.4f}`, which is 2(1 − ⟨rms²⟩)"
        return f"a shear response. Use it with `response: {quoted(name)}`"
    is_offset = OFFSET.search(words)
    if not (is_offset or BIAS.search(words)) or not table.values(column).any():
        return None
    if is_offset:
        return "an additive bias, which dmreg does not apply. Subtract it from the shapes, unless it is small"
    return f"a multiplicative bias. Use it with {_columns(settings, table, roles, 'm', name)}"


def _good_flag(words: str, counts: pd.Series) -> str:
    """The value that most likely marks a good row."""
    marks_good = re.search(r"\b(good|valid|ok|use|keep|selected)\b", words)
    usual = ("1", "1.0", "True") if marks_good else ("0", "0.0", "False")
    # Some masks are 1 where a row is good, and a survey keeps more than a few of its rows.
    return next((value for value in usual if counts.get(value, 0) > 0.2 * counts.sum()), str(counts.idxmax()))
