"""Rockstar's binary catalogues, halos_N.0.bin onwards, which list each halo's particles."""

import math
import struct
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from ....specs.errors import InputError
from ....specs.units import CRITICAL_DENSITY
from ...snapshot import pieces
from ..snapshots.parts import first_bytes, present_parts, shared_name
from .catalogue import Catalogue, Hosts, Members, in_runs

MAGIC = struct.pack("<Q", 0xFADEDACEC0C0D0D0)
HEADER = struct.Struct("<8xqq4f6fqqff168x")
# Rockstar's own, then those of its build for galaxies and of MPI-Rockstar, whose further fields come last.
RECORD_BYTES = (264, 288, 312, 336)
MEMBERSHIP = (
    "all that Rockstar lists for it and its subhalos, bound or not. Those lists reach well beyond the virial radius, "
    "so many labelled particles lie outside the sphere whose mass they are given"
)
# The offset of each mass in a record. All but vir_all count bound particles only.
MASSES = {"vir": 72, "vir_all": 56, "200m": 116, "200c": 120, "500c": 124}
FIELDS = {"position": ("3<f4", 8), "radius": ("<f4", 60), "count": ("<i8", 200), "start": ("<i8", 216)} | {
    name: ("<f4", offset) for name, offset in MASSES.items()
}


@dataclass(frozen=True)
class Chunk:
    path: Path
    number: int
    run: tuple[float, float, float]  # the scale factor, box size and particle mass
    omega_m: float
    volume: float  # as a share of the box
    halos: int
    particles: int
    record_bytes: int


def open_rockstar(path: Path) -> Catalogue:
    chunks = [_read_chunk(part) for part in present_parts(path) or [path]]
    name = shared_name(path)
    (a, size, particle_mass) = chunks[0].run
    if other := next((chunk for chunk in chunks if chunk.run != chunks[0].run), None):
        raise InputError(f"{other.path} does not match {chunks[0].path.name}: they are of different snapshots.")
    # No header says how many chunks there are, but their bounds tile the box. A lone one's hug its particles.
    covered = sum(chunk.volume for chunk in chunks)
    is_tiled = math.isclose(covered, 1, abs_tol=0.2 if len(chunks) == 1 else 1e-4)
    if not is_tiled or [chunk.number for chunk in chunks] != list(range(len(chunks))):
        found = "is one chunk" if len(chunks) == 1 else f"has {len(chunks)} chunks"
        raise InputError(
            f"{name} {found} of a larger set, and covers {covered:.0%} of its box. The other chunks are missing."
        )
    paths = [chunk.path for chunk in chunks]
    count = sum(chunk.halos for chunk in chunks)
    hosts = partial(_read_hosts, chunks)
    return Catalogue(
        name,
        "Rockstar",
        paths,
        count,
        size,
        1 / a - 1,
        particle_mass,
        0,
        tuple(MASSES),
        False,
        hosts,
        MEMBERSHIP,
        names_masses=False,
    )


def scale_factor(path: Path) -> float | None:
    """None if the file has no Rockstar header."""
    raw = first_bytes(path, HEADER.size)
    return HEADER.unpack(raw)[2] if len(raw) == HEADER.size and raw.startswith(MAGIC) else None


def top_hosts(positions: np.ndarray, radii: np.ndarray, size: float) -> np.ndarray:
    """Each halo's outermost host, or itself. As in Rockstar's find_parents, a halo's parent is the smallest of the
    larger halos whose radius holds its centre, and parents chain."""
    from scipy.spatial import KDTree

    if not len(radii):
        return np.zeros(0, int)
    centres = positions.astype(float) % size % size  # the first can round up to `size`
    tree = KDTree(centres, boxsize=size)  # pyright: ignore[reportCallIssue, reportArgumentType]
    inside = tree.query_ball_point(centres, radii)
    outer = np.repeat(np.arange(len(radii)), [len(found) for found in inside])
    inner = np.concatenate(list(inside))
    pairs = np.flatnonzero(radii[inner] < radii[outer])
    pairs = pairs[np.argsort(radii[outer[pairs]], kind="stable")]
    subhalos, first = np.unique(inner[pairs], return_index=True)
    host = np.arange(len(radii))
    host[subhalos] = outer[pairs[first]]
    while not np.array_equal(host, host[host]):
        host = host[host]
    return host


def _read_chunk(path: Path) -> Chunk:
    raw = first_bytes(path, HEADER.size)
    if len(raw) < HEADER.size or not raw.startswith(MAGIC):
        raise InputError(f"{path} is truncated or corrupt: it has no Rockstar header.")
    _, number, a, omega_m, _, _, *bounds, halos, particles, size, particle_mass = HEADER.unpack(raw)
    if not all(0 < value < 1e30 for value in (a, omega_m, size, particle_mass)) or min(halos, particles) < 0:
        raise InputError(f"{path} is corrupt: its header holds impossible numbers.")
    body = path.stat().st_size - HEADER.size
    width = next((width for width in RECORD_BYTES if body == halos * width + 8 * particles), None)
    if halos and (not particles or body in [halos * width for width in RECORD_BYTES]):
        raise InputError(
            f"{path} holds no particle IDs, so it cannot say which halo a particle ends in. "
            "Give `final: SNAPSHOT` in place of `halos`, and dmreg will find the halos itself."
        )
    if width is None:
        raise InputError(
            f"{path} is truncated, or from a build of Rockstar that dmreg does not know: {halos:,} halos with "
            f"{particles:,} particles do not fill its {body:,} bytes."
        )
    volume = math.prod((high - low) / size for low, high in zip(bounds[:3], bounds[3:], strict=True))
    return Chunk(path, number, (a, size, particle_mass), omega_m, volume, halos, particles, width)


def _records(chunk: Chunk) -> dict[str, np.ndarray]:
    formats, offsets = zip(*FIELDS.values(), strict=True)
    dtype = np.dtype({"names": list(FIELDS), "formats": formats, "offsets": offsets, "itemsize": chunk.record_bytes})
    records = np.fromfile(chunk.path, dtype, chunk.halos, offset=HEADER.size)
    count = records["count"]
    size = chunk.run[1]
    is_whole = (count >= 0).all() and count.sum(dtype=float) == chunk.particles
    is_whole = is_whole and np.array_equal(records["start"], np.cumsum(count) - count)
    is_whole = is_whole and ((records["radius"] >= 0) & (records["radius"] < 1e3 * size)).all()
    if not (is_whole and all(np.isfinite(records[name]).all() for name in ("position", *MASSES))):
        raise InputError(f"{chunk.path} is corrupt: its halos hold impossible numbers.")
    return {name: records[name].copy() for name in FIELDS}


def _read_hosts(chunks: list[Chunk], _snapshot: object) -> Hosts:
    records = [_records(chunk) for chunk in chunks]
    halos = {name: np.concatenate([part[name] for part in records]) for name in FIELDS}
    kept, host_of = np.unique(top_hosts(halos["position"], halos["radius"] / 1000, chunks[0].run[1]), False, True)

    def members() -> Members:
        hosts = np.split(host_of, np.cumsum([chunk.halos for chunk in chunks]))
        for chunk, part, host in zip(chunks, records, hosts, strict=False):
            first = HEADER.size + chunk.halos * chunk.record_bytes
            ids = (
                np.fromfile(chunk.path, "<i8", rows.stop - rows.start, offset=first + 8 * rows.start)
                for rows in pieces(chunk.particles)
            )
            yield from in_runs(ids, part["count"], host)

    # No header says which mass Rockstar was set to measure, but its radius does.
    largest = np.argsort(-halos["radius"])[:20]
    volumes = 4 / 3 * np.pi * (halos["radius"][largest].astype(float) / 1000) ** 3
    densities = halos["vir"][largest][volumes > 0] / volumes[volumes > 0] / (chunks[0].omega_m * CRITICAL_DENSITY)
    overdensity = float(np.median(densities)) if len(densities) else None
    masses = {name: halos[name][kept].astype(float) for name in MASSES}
    return Hosts(masses, members, halos["position"][kept], stored_size=chunks[0].run[1], overdensity=overdensity)
