"""The units that tables state."""

import re
import warnings
from functools import cache
from typing import Any

PIXEL_ARCSEC = 180 / 4200  # the Dark Worlds px
# What files write over a pure number. `L` and `box` are the length of a box of side 1.
NO_UNIT = re.compile(r"-*|1|L|box|box units?|code|code units?|none|null|n/?a|unitless|dimensionless", re.IGNORECASE)
FRAME_WORDS = re.compile(r"\b(J2000(\.0)?|ICRS|FK5|comoving|peculiar|decimal|in)\b|,", re.IGNORECASE)
SPELLINGS = {
    r"deg(ree)?s?|°|d:m:s|dms|dd:mm:ss(\.s+)?": "deg",
    r"rad(ian)?s?": "rad",
    r"arc ?min(ute)?s?|′": "arcmin",
    r"arc ?sec(ond)?s?|″": "arcsec",
    r"h|hrs?|hours?|h:m:s|hms|hh:mm:ss(\.s+)?": "hourangle",
    r"px|pix(el)?s?": f"{PIXEL_ARCSEC!r} arcsec",
}


def bare(written: str) -> str:
    """A unit without its brackets, quotes or frame: `(deg, J2000)` is `deg`. Empty for a pure number."""
    text = written.strip()
    if text[:1] + text[-1:] in ("[]", "()", '""'):
        text = text[1:-1]
    text = FRAME_WORDS.sub("", text).strip()
    if NO_UNIT.fullmatch(text):
        return ""
    return text


def unit_in_name(name: str) -> str:
    """As in `RA [deg]`, `RA (deg)` or `ra_deg`."""
    square = [bare(text) for text in re.findall(r"\[(.*?)\]", name) if not text.isdigit()]
    ending = re.findall(r"[_/ ](deg|rad|arcmin|arcsec|px)$", name, re.IGNORECASE)
    round_ones = [bare(text) for text in re.findall(r"\((.*)\)", name)]
    # Round brackets also hold remarks, as in `e1 (corrected)`.
    stated = [*square, *(text for text in round_ones if text and is_unit(text)), *ending]
    return next(filter(None, stated), "")


def is_unit(written: str) -> bool:
    return _parse(written) is not None


def factor(written: str, wanted: str) -> float | None:
    """What turns values in one unit into the other. None if nothing does."""
    if written == wanted:
        return 1.0
    unit, target = _parse(written), _parse(wanted)
    if unit is None or not unit.is_equivalent(target):
        return None
    return float(unit.to(target))


@cache
def _parse(written: str) -> Any:
    """An astropy unit, or None."""
    from astropy import units

    text = bare(written)
    text = next((name for form, name in SPELLINGS.items() if re.fullmatch(form, text, re.IGNORECASE)), text)
    text = re.sub(r"\bc([kMG]pc)", r"\1", text)
    extra = []
    if "pc" in text and re.search(r"\bh\b", text):
        from astropy.cosmology.units import littleh

        extra = [littleh]
        text = re.sub(r"\bh\b", "littleh", text)  # and not the hour
    with units.add_enabled_units(extra), warnings.catch_warnings(action="ignore"):
        for style in ("generic", "cds"):
            unit = units.Unit(text, format=style, parse_strict="silent")  # pyright: ignore[reportCallIssue]
            if not isinstance(unit, units.UnrecognizedUnit):
                return unit
    return None
