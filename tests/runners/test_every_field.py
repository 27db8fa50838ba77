"""Changing any field of any kind changes the key of the stage that reads it."""

import json
import re
from contextlib import suppress
from typing import get_args

import numpy as np
import pytest
from pydantic import BaseModel, ValidationError
from writers import write_gadget, write_hdf5, write_subfind

from dmreg import specs
from dmreg.runners.pipeline.plan import Plan
from dmreg.specs.base import Spec
from dmreg.specs.kinds import installed_kinds
from dmreg.specs.loading.layers import SWITCHES
from dmreg.store.home import Home

BOXES = [{"initial": f"{name}0", "final": f"{name}1.hdf5", "halos": f"{name}h.hdf5"} for name in "ab"]
FILES = {
    "source": "files",
    "train": BOXES[:1],
    "test": [BOXES[1] | {"sigma_8": [0.8], "omega_b": [0.02], "n_s": [0.96]}],
}
SKIES = {"source": "dark_worlds", "path": "a.csv", "halo_counts": "b.csv", "truth": "c.csv"}
# Between them, these hold every section, and use every field.
BASES = {
    "halo_mass": [
        {},
        {"model": {"type": "multiscale_cnn"}, "loss": {"type": "cauchy"}},
        {"model": {"type": "image_cnn"}, "loss": {"type": "mse"}},
        *({"model": {"type": name}} for name in ("paper_cnn", "press_schechter", "preview_fof", "preview_cnn")),
        {"cosmology": {"omega_m": 0.3, "sigma_8": 0.8}},
        {"simulation": {"test": [{"seed": 9, "h": 0.7, "omega_m": 0.3, "sigma_8": 0.8, "omega_b": 0.02, "n_s": 1}]}},
        {"simulation": {"test": [{"seed": 9, "omega_cdm": 0.1, "A_s": 2e-9}]}},
        {"simulation": FILES},
        {"simulation": FILES | {"test": [BOXES[1] | {"sigma_8": [0.8], "Omega_b": [0.05]}]}},
    ],
    "pikan": [
        {},
        {"model": {"type": "mlp"}, "optimiser": {"type": "adam"}, "time": {"start": 3, "end": 0.9}},
        {"optimiser": {"type": "lbfgs"}},
        {"initial": {"table": "a.csv"}, "time": {"start": 1}},
        {"initial": {"gaussian": {}}, "time": {"end": 2}},
    ],
    "lensing": [
        {"fit": {"priors": ["noise"]}},
        *({"method": {"type": name}} for name in ("salimans", "murray", "pires", "gridded_signal", "random")),
        {"skies": SKIES},
        {"skies": {"source": "catalogue", "path": "a.csv"}},
        {
            "skies": {"source": "catalogue", "path": "a.csv", "centre": {"ra": 5, "dec": 5}, "radii": [1, 9]},
            "lens": {"redshift": 0.3, "source_distribution": "b.csv", "boost": {"amplitude": 0.2, "scale": 0.3}},
        },
        {"skies": {"source": "catalogue", "path": "a.csv", "clusters": "b.csv"}, "lens": {"source_redshift": 1}},
    ],
}
# The function of a stage that reads the field. The first pattern that fits counts.
READERS = {
    "halo_mass": {
        "cosmology.(A_s|sigma_8)": "initial:run",
        "cosmology": "power:run",
        "simulation.(mesh|steps|z_input|z_final|force)": "nbody:run",
        r"simulation.(units|\w+.0.initial)": "read:run",
        r"simulation.\w+.0.(final|halos)|halos.mass": "catalogue:run",
        "simulation.test.0.sigma_8": "theory:run",
        "simulation.test.0.(omega_b|Omega_b|n_s)": "power:run",
        "simulation": "initial:run",
        "halos": "halos:run",
        "image.(resolution|window|channels)": "channel:run",
        "preview": "preview.stages.run:run",
        "figures": "evaluate:test",
        "": "fit:run",
    },
    "pikan": {
        "initial.table": "from_table",
        "initial.gaussian": "multidim.stages.fit:run",
        "initial|time.start": "from_modes",
        "backward": "late_state",
        "reference|output.times": "reference:run",
        "output|convergence.max_error": "evaluate:test",
        "": "fit:run",
    },
    "lensing": {
        "skies.truth": "skies:truth",
        "skies.(centre.(ra|dec)|clusters|radii)": "cut:run",
        "skies.centre.sigma": "fit:run",
        "lens.sigma_8": "power:run",
        "skies|validation|fit.skies": "skies:",
        "": "fit:run",
    },
}
# A range of boxes only stands for their paths, and a distribution's forms are one value.
UNTRIED = {
    ("BoxFiles", "i"),
    *(("Distribution", form) for form in ("fixed", "uniform", "log_uniform", "root_uniform", "normal", "log_normal")),
}
OTHERS = [1, 2, 0.5, 0.9, 12, 13.0, 64, 200, True, False, [77], [2.0], [0], ["ra", "dec", "g1", "g2"], {"count": 11}]
OTHERS += [1e-3, 1e10, {"fixed": 0.5}, {"fixed": 1e14}, "d.csv", "c0", "c1.hdf5", "ch.hdf5"]
OTHERS += [{"ra": "rad"}, {"x": "arcsec"}, ["flags == 0"], 3]


def words(annotation):
    return (
        [annotation] if isinstance(annotation, str) else [word for part in get_args(annotation) for word in words(part)]
    )


def sections(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return {annotation}.union(*(sections(field.annotation) for field in annotation.model_fields.values()))
    return set().union(*map(sections, get_args(annotation)))


def fields(section, location=()):
    for name, value in section:
        here = (*location, name)
        first = value[0] if isinstance(value, list) and value else None
        if name in SWITCHES or (not location and name in Spec.model_fields):
            continue
        if isinstance(value, BaseModel) and type(value).__name__ != "Distribution":
            yield from fields(value, here)
        elif isinstance(first, BaseModel):
            yield from fields(first, (*here, 0))
        else:
            yield section, here, value


def variations(spec, section, location, value):
    choices = words(type(section).model_fields[location[-1]].annotation)
    near = [value + 2, value * 0.9] if type(value) in (int, float) else []
    near += (
        [[item * 1.1 for item in value]] if value and isinstance(value, list) and type(value[0]) in (int, float) else []
    )
    for other in [*near, *choices, *([word] for word in choices), *OTHERS]:
        tree = holder = spec.model_dump()
        for part in location[:-1]:
            holder = holder[part]
        holder[location[-1]] = other
        with suppress(ValidationError, specs.InputError):
            varied = type(spec).model_validate(tree)
            if varied != spec and not list(varied.conflicts()):
                yield Plan(varied, Home()).stages()


@pytest.mark.parametrize("kind", BASES)
def test_every_field_changes_the_key_of_a_stage_that_reads_it(kind, write):
    for number, name in enumerate("abcd"):
        write(name, f"{name}.csv")
        points = np.full((64, 3), number + 1.0)
        write_gadget(f"{name}0", points, points, 20, 100)
        write_hdf5(f"{name}1", points, points, 20, 0)
        write_subfind(f"{name}h", np.array([40 + number]), np.array([1e14]), 20)
    reached = set()
    for base in BASES[kind]:
        spec = specs.load(write(json.dumps({"kind": kind} | base)))
        before = Plan(spec, Home()).stages()
        for section, location, value in fields(spec):
            name, field = ".".join(map(str, location)), (type(section).__name__, location[-1])
            reader = next(function for pattern, function in READERS[kind].items() if re.match(pattern, name))
            if field not in reached and any(
                reader in stage.function and key not in before
                for after in variations(spec, section, location, value)
                for key, stage in after.items()
            ):
                reached.add(field)
    own = installed_kinds()[kind].load()
    leaves = {
        (section.__name__, name)
        for section in sections(own) - sections(Spec)
        for name, field in section.model_fields.items()
        if name not in SWITCHES and not (section is own and name in Spec.model_fields)
        if not sections(field.annotation) or "Distribution" in str(field.annotation)
    }
    assert leaves - reached - UNTRIED == set()
