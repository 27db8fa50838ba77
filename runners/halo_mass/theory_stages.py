"""The stage that gives a box its theory curve, and the cosmology that it assumes."""

import math

from ...specs.errors import InputError
from ...specs.halo_mass import HaloMassSpec
from ..pipeline.stage import Stage
from .bins import MassBins
from .sources import STAGES, Source, power_stage


def theory_stage(spec: HaloMassSpec, source: Source, bins: MassBins) -> Stage | None:
    """None where the box's cosmology is unknown."""
    cosmology, box = spec.cosmology, source.box
    if source.sigma_8:
        h = box.h or cosmology.h
        if (omega_cdm := box.omega_m * h**2 - cosmology.omega_b) <= 0:
            raise InputError(f"cosmology.omega_b is more than all the matter of {source.label}.")
        cosmology = cosmology.model_copy(update={"h": h, "omega_cdm": omega_cdm})
    elif not all(
        math.isclose(given or ours, ours, rel_tol=0.01)
        for given, ours in ((box.omega_m, cosmology.omega_m), (box.h, cosmology.h))
    ):
        return None
    return Stage(
        f"theory {f'σ8={source.sigma_8:g}' if source.sigma_8 else f'A_s={cosmology.A_s:g}'}",
        f"{STAGES}.theory:run",
        {
            "A_s": None if source.sigma_8 else cosmology.A_s,
            "sigma_8": source.sigma_8,
            "omega_m": cosmology.omega_m,
            "redshift": source.final_redshift,
            "edges": bins.edges,
            "definition": source.theory_mass,
        },
        {"power": power_stage(cosmology)},
        libraries=("colossus",),
    )
