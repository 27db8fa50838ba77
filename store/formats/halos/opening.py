"""A user's halo catalogue in any format."""

from pathlib import Path

from ....specs.errors import InputError
from ..snapshots import gadget_hdf5
from ..snapshots.parts import find_part, first_bytes
from . import group_tab, rockstar, rockstar_text, subfind
from .catalogue import Catalogue


def find_catalogue(path: Path) -> Catalogue | None:
    """It reads only headers. None if the file is of some other kind."""
    if groups := group_tab.find_group_tab(path):
        return group_tab.open_group_tab(groups)
    if rockstar_text.is_rockstar_text(path):
        path = rockstar_text.binary_of(path)
    start = first_bytes(part := find_part(path))
    if start == rockstar.MAGIC:
        return rockstar.open_rockstar(part)
    return subfind.open_subfind(part) if start.startswith(gadget_hdf5.MAGIC) and subfind.is_subfind(part) else None


def open_catalogue(path: Path) -> Catalogue:
    if catalogue := find_catalogue(path):
        return catalogue
    raise InputError(f"{path} is not a halo catalogue: dmreg reads Rockstar's, FoF/Subfind in HDF5, and group_tab.")
