"""The stage that gives a box its theory curve, and the cosmology that it assumes."""

import math

from ....specs.errors import InputError
from ....specs.halo_mass import Cosmology, HaloMassSpec
from ...pipeline.stage import Stage
from ..arguments import Theory
from ..bins import MassBins
from .sources import Source, power_stage


def theory_stages(spec: HaloMassSpec, sources: list[Source], bins: MassBins) -> list[Stage]:
    """One for each box, or none if the cosmology of any is unknown."""
    stages = [stage for source in sources if (stage := _theory_stage(spec, source, bins))]
    return stages if len(stages) == len(sources) else []


def _theory_stage(spec: HaloMassSpec, source: Source, bins: MassBins) -> Stage | None:
    """None where the box's cosmology is unknown."""
    box = source.box
    spectrum = source.spectrum
    cosmology = spec.cosmology
    if spectrum.n_s:
        cosmology = cosmology.model_copy(update={"n_s": spectrum.n_s})
    if spectrum.sigma_8:
        return _stage(source, _with_matter(cosmology, source, box.omega_m, box.h or cosmology.h), bins)
    stated = ((box.omega_m, cosmology.omega_m), (box.h, cosmology.h))
    if not all(math.isclose(given or ours, ours, rel_tol=0.01) for given, ours in stated):
        return None
    if spectrum.omega_b:
        cosmology = _with_matter(cosmology, source, cosmology.omega_m, cosmology.h)
    return _stage(source, cosmology, bins)


def _with_matter(cosmology: Cosmology, source: Source, omega_m: float, h: float) -> Cosmology:
    omega_b = source.spectrum.omega_b or cosmology.omega_b
    if (omega_cdm := omega_m * h**2 - omega_b) <= 0:
        raise InputError(f"omega_b, which is Ω_b h², is {omega_b:g}: more than all the matter of {source.label}.")
    return cosmology.model_copy(update={"h": h, "omega_cdm": omega_cdm, "omega_b": omega_b})


def _stage(source: Source, cosmology: Cosmology, bins: MassBins) -> Stage:
    sigma_8 = source.spectrum.sigma_8
    arguments = Theory(
        power_stage(cosmology),
        A_s=None if sigma_8 else cosmology.A_s,
        sigma_8=sigma_8,
        omega_m=cosmology.omega_m,
        redshift=source.final_redshift,
        edges=bins.edges,
        mass_definition=source.theory_mass,
    )
    name = f"theory σ8={sigma_8:g}" if sigma_8 else f"theory A_s={cosmology.A_s:g}"
    return Stage.of(name, arguments, libraries=("colossus",))
