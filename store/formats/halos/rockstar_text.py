"""Rockstar's text catalogues. They list no particles, so each stands for the binary catalogue of its snapshot."""

import math
import re
from pathlib import Path

from ....specs.errors import InputError
from ..snapshots.parts import first_bytes
from .rockstar import scale_factor

NAME = re.compile(r"out_(\w+)\.(?:list|parents)|halos_(.+)\.\d+\.ascii|hlist_[\d.]+\.list")
COMMENT_BYTES = 16_384
SCALE_FACTOR = re.compile(rb"^#a = (\d+\.\d+)", re.MULTILINE)  # to six decimals


def is_rockstar_text(path: Path) -> bool:
    if not path.is_file():
        return False
    return bool(NAME.fullmatch(path.name)) or b"\n#Rockstar Version" in first_bytes(path, COMMENT_BYTES)


def binary_of(text: Path) -> Path:
    """Its first chunk. Names cannot tell: Rockstar numbers its lists in order, but may name its binaries otherwise."""
    binaries = sorted(text.parent.glob("halos_*.0.bin"))
    wanted = ""
    if stated := SCALE_FACTOR.search(first_bytes(text, COMMENT_BYTES)):
        a = float(stated[1])
        binaries = [path for path in binaries if math.isclose(scale_factor(path) or math.nan, a, abs_tol=2e-6)]
        wanted = f" at a = {a:g}"
    if not binaries:
        raise InputError(
            f"{text} gives each halo's mass and position but lists no particles, so it cannot say which halo a "
            f"particle ends in. Rockstar lists them in halos_*.bin, and there is none{wanted} beside it. Name those "
            "as `halos`, or give `final: SNAPSHOT` in place of `halos`, and dmreg will find the halos itself."
        )
    if len(binaries) > 1 or not stated:
        cause = f"several binary catalogues beside it are{wanted}" if stated else "it states no scale factor"
        raise InputError(
            f"{text} lists no particles, and {cause}. Name the binary catalogue that you mean, "
            f"such as `halos: {binaries[0]}`."
        )
    return binaries[0]
