"""A user's halo catalogue in any format."""

import re
from pathlib import Path

from ...specs.errors import InputError
from . import gadget_hdf5, rockstar, subfind
from .catalogue import Catalogue
from .parts import find_part, first_bytes

# Rockstar's text files list no particles, so each stands for the binary catalogue beside it.
ROCKSTAR_TEXT = re.compile(r"out_(\w+)\.(?:list|parents)|halos_(\w+)\.\d+\.ascii")


def find_catalogue(path: Path) -> Catalogue | None:
    """It reads only headers. None if the file is of some other kind."""
    if path.is_file() and (text := ROCKSTAR_TEXT.fullmatch(path.name)):
        binary = path.with_name(f"halos_{text[1] or text[2]}.0.bin")
        if not binary.is_file():
            raise InputError(f"{path} lists no particles, and {binary.name}, which would, is missing.")
        path = binary
    start = first_bytes(part := find_part(path))
    if start == rockstar.MAGIC:
        return rockstar.open_rockstar(part)
    return subfind.open_subfind(part) if start.startswith(gadget_hdf5.MAGIC) and subfind.is_subfind(part) else None


def open_catalogue(path: Path) -> Catalogue:
    if catalogue := find_catalogue(path):
        return catalogue
    raise InputError(f"{path} is not a halo catalogue: it is neither Rockstar's binary, nor FoF/Subfind in HDF5.")
