"""Writes snapshots and catalogues to their codes' documented layouts, from Mpc/h and peculiar km/s."""

import struct
from pathlib import Path

import h5py
import hdf5plugin
import numpy as np

OMEGA_M, H = 0.143 / 0.67**2, 0.67


def particle_mass(size, count, omega_m=OMEGA_M):
    """In 1e10 Msun/h."""
    return omega_m * 27.7536627 * size**3 / count


def write_gadget(path, positions, velocities, size, redshift, ids=None, cuts=(), **options):
    """`cuts` are the rows at which further parts start."""
    count = len(positions)
    ids, parts = np.arange(count) if ids is None else ids, np.split(np.arange(count), cuts)
    for number, rows in enumerate(parts):
        name = f"{path}.{number}" if cuts else path
        gadget_part(name, positions[rows], velocities[rows], ids[rows], size, redshift, count, len(parts), **options)
    return Path(path)


def gadget_part(path, positions, velocities, ids, size, redshift, total, parts, unit=1000, gas=0, order="<", **options):
    """`gas` particles come first, and have a block of masses."""
    a, omega_m, real = 1 / (1 + redshift), options.get("omega_m", OMEGA_M), order + options.get("real", "f4")
    mass = particle_mass(size, total, omega_m)
    listed = 0 if options.get("mass_block") else mass

    def record(content):
        return struct.pack(f"{order}I", len(content)) + content + struct.pack(f"{order}I", len(content))

    def block(values, dtype):
        return np.concatenate([np.ones((gas, *values.shape[1:])), values], dtype=dtype, casting="unsafe").tobytes()

    head = struct.pack(f"{order}6I6d2d2i", gas, len(ids), 0, 0, 0, 0, 0, listed, 0, 0, 0, 0, a, redshift, 0, 0)
    head += struct.pack(
        f"{order}6I2i4d", gas * parts, total, 0, 0, 0, 0, 0, parts, size * unit, omega_m, 1 - omega_m, H
    )
    blocks = {
        b"HEAD": head.ljust(256, b"\0"),
        b"POS ": block(positions * unit, real),
        b"VEL ": block(velocities / np.sqrt(a), real),
        b"ID  ": block(ids, order + options.get("id_type", "u8")),
    } | ({} if listed else {b"MASS": block(np.full(len(ids), mass), real)})
    with Path(path).open("wb") as file:
        for label, content in blocks.items():
            if options.get("labelled"):
                file.write(record(label + struct.pack(f"{order}I", len(content) + 8)))
            file.write(record(content))


def write_hdf5(path, positions, velocities, size, redshift, ids=None, cuts=(), code="arepo", omega_m=OMEGA_M):
    """`code` is quijote (no units, Blosc), arepo (units in the header), gadget4 (with no h in its units) or swift."""
    count, a = len(positions), 1 / (1 + redshift)
    ids, parts = np.arange(count) if ids is None else ids, np.split(np.arange(count), cuts)
    has_h = code in ("quijote", "arepo")
    unit, mass = 1000 if has_h else 1 / H, particle_mass(size, count, omega_m) / (1 if has_h else H)
    units = {"UnitLength_in_cm": 3.085678e21 if has_h else 3.085678e24, "UnitMass_in_g": 1.989e43}
    units |= {"UnitVelocity_in_cm_per_s": 1e5}
    groups = {
        "quijote": {"Header": {"Omega0": omega_m, "HubbleParam": H}},
        "arepo": {"Header": {"Omega0": omega_m, "HubbleParam": H} | units},
        "gadget4": {"Parameters": {"Omega0": omega_m, "HubbleParam": 1.0, "Hubble": 100 * H} | units},
        "swift": {
            "Header": {"Time": [0.004], "Scale-factor": [a], "BoxSize": [size * unit] * 3, "MassTable": [0.0] * 7},
            "Cosmology": {"h": [H], "Omega_cdm": [omega_m - 0.05], "Omega_b": [0.05]},
            "Units": {
                "Unit length in cgs (U_L)": [3.08567758e24],
                "Unit mass in cgs (U_M)": [1.98841e43],
                "Unit time in cgs (U_t)": [3.08567758e19],
            },
        },
    }[code]
    for number, rows in enumerate(parts):
        with h5py.File(f"{path}.{number}.hdf5" if cuts else f"{path}.hdf5", "w") as file:
            file.create_group("Header").attrs.update(
                {"BoxSize": size * unit, "Redshift": redshift, "Time": a, "NumFilesPerSnapshot": len(parts)}
                | {"MassTable": [0, mass], "NumPart_ThisFile": [0, len(rows)], "NumPart_Total": [0, count]}
            )
            for name, attributes in groups.items():
                file.require_group(name).attrs.update(attributes)
            columns = {"Coordinates": np.float32(positions[rows] * unit), "ParticleIDs": np.uint32(ids[rows])}
            columns["Velocities"] = np.float32(velocities[rows] / (1 if code == "swift" else np.sqrt(a)))
            columns |= {"Masses": np.full(len(rows), mass)} if code == "swift" else {}
            for name, values in columns.items() if len(rows) else ():
                file.create_dataset(
                    f"PartType1/{name}", data=values, **(hdf5plugin.Blosc() if code == "quijote" else {})
                )
    return Path(path)


def write_subfind(path, lengths, masses, size, cuts=(), centres=1, ids=None):
    """As AREPO writes it, with no offsets, or with `ids` as Gadget-3 does. Masses are in Msun/h."""
    parts = np.split(np.arange(len(lengths)), cuts)
    for number, rows in enumerate(parts):
        with h5py.File(f"{path}.{number}.hdf5" if cuts else f"{path}.hdf5", "w") as file:
            counts = {"Ngroups_ThisFile": len(rows), "Ngroups_Total": len(lengths), "NumFiles": len(parts)}
            file.create_group("Header").attrs.update(counts | {"BoxSize": size * 1000, "Redshift": 0.0})
            file["Group/GroupLenType"] = np.stack([0 * lengths[rows], lengths[rows]], axis=1)
            file["Group/GroupMass"] = np.float32(masses[rows] / 1e10)
            file["Group/GroupPos"] = np.float32(1000 * np.broadcast_to(centres, (len(lengths), 3))[rows])
            if ids is not None:
                file["IDs/ID"] = np.array_split(ids, len(parts))[number]


def write_rockstar(path, centres, radii, masses, counts, ids, size, mass, record_bytes=264, a=1):
    """One chunk. `ids` yields the members' IDs, halo by halo. Radii are in Mpc/h."""
    words = np.zeros((len(counts), record_bytes // 4), "<f4")
    words[:, 2:5], words[:, 14], words[:, 15], words[:, 18] = centres, masses, 1000 * radii, masses
    words.view("<i8")[:, 25], words.view("<i8")[:, 27] = counts, np.cumsum(counts) - counts
    head = struct.pack("<Qqq4f6f", 0xFADEDACEC0C0D0D0, 0, 0, a, OMEGA_M, 1 - OMEGA_M, H, 0, 0, 0, size, size, size)
    with Path(path).open("wb") as file:
        file.write((head + struct.pack("<qqff", len(counts), np.sum(counts), size, mass)).ljust(256, b"\0"))
        words.tofile(file)
        for piece in ids:
            piece.astype("<i8").tofile(file)
    return Path(path)


def write_group_tab(folder, lengths, masses, ids=None, id_type="<u4", centres=1, unit=1000):
    """As Gadget-3 writes it, in two parts, whose members are not split where their groups are."""
    (folder := Path(folder)).mkdir()
    for number, rows in enumerate(np.array_split(np.arange(len(lengths)), 2)):
        by_type = np.zeros((len(rows), 6))
        by_type[:, 1] = lengths[rows]
        columns = [np.int32(lengths[rows]), np.int32((np.cumsum(lengths) - lengths)[rows])]
        columns += [
            np.float32(masses[rows] / 1e10),
            np.float32(unit * np.broadcast_to(centres, (len(lengths), 3))[rows]),
            np.ones((len(rows), 3), "f4"),
            np.int32(by_type),
            np.float32(by_type),
        ]
        listed = np.array_split(np.arange(lengths.sum()), 2)[number]
        head = struct.pack("<iiiqi", len(rows), len(lengths), len(listed), lengths.sum(), 2)
        (folder / f"group_tab_004.{number}").write_bytes(head + b"".join(column.tobytes() for column in columns))
        if ids is not None:
            members = struct.pack("<i", listed[0]) + ids[listed].astype(id_type).tobytes()
            (folder / f"group_ids_004.{number}").write_bytes(head + members)
    return folder
