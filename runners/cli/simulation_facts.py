"""What `dmreg inspect` says of a snapshot or a halo catalogue."""

from pathlib import Path

import numpy as np

from ...store.formats.halos.catalogue import Catalogue
from ...store.formats.snapshots.header import Units
from ...store.formats.snapshots.particles import open_snapshot
from ..reporting.terminal import Facts


def snapshot_facts(path: Path, given: Units) -> Facts:
    file = open_snapshot(path, given)
    box, header = file.box, file.parts[0].header
    first_and_last = file.sorted_ids()[[0, -1]].tolist()
    squares = sum(np.square(chunk.velocities).sum(dtype=float) for chunk in file.chunks())
    is_stated = header.units.length_unit or given.length_unit
    fitted = "density" if header.size else "box size"
    return {
        "format": (header.format, ""),
        "parts": (len(file.parts), ""),
        "n_particles": (box.n_particles, "of dark matter"),
        "ids": (first_and_last, "") if file.has_ids else (None, "(none, so rows are numbered)"),
        "box_size": (box.size, "Mpc/h"),
        "length_unit": (
            file.units.length_unit,
            "Mpc/h" if is_stated else f"Mpc/h (not stated; no other fits the {fitted})",
        ),
        "redshift": (box.redshift, ""),
        "particle_mass": (box.particle_mass, "Msun/h"),
        "velocity_rms": (float(np.sqrt(squares / box.n_particles)), "km/s, peculiar, in three dimensions"),
        "omega_m": (box.omega_m, "" if header.units.omega_m or given.omega_m else "(not stated; the particles' own)"),
        "h": (box.h, "" if box.h else "(not stated)"),
    }


def halo_facts(catalogue: Catalogue) -> Facts:
    hosts, default = catalogue.hosts(None), catalogue.definitions[0]
    unit = "Msun/h" if catalogue.size > 0 else "Msun/h, if it is stored in 1e10 Msun/h"
    return {
        "format": (catalogue.format, ""),
        "parts": (len(catalogue.paths), ""),
        "n_halos": (catalogue.n_halos, ""),
        "n_hosts": (len(hosts), "with subhalos folded in"),
        "box_size": (catalogue.size, "Mpc/h") if catalogue.size > 0 else (None, "(its units are not stated)"),
        "redshift": (catalogue.redshift, "(not stated)" if catalogue.redshift is None else ""),
        "masses": (list(catalogue.definitions), "for halos.mass; the first is the default"),
        "members": (catalogue.membership, ""),
        "largest_mass": (float(hosts.masses[default].max()), unit) if len(hosts) else (None, "(it is empty)"),
    }
