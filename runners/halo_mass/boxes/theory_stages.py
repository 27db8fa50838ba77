"""The stages that give a box its theory curve, and the answer its note on the cosmology."""

import math

from ....specs.errors import InputError
from ....specs.halo_boxes import Cosmology
from ....specs.halo_mass import HaloMassSpec
from ...pipeline.stage import Stage
from ..arguments import BoxCosmology, DescribeCosmology, Theory
from ..bins import MassBins
from .sources import Source, Sources, amplitude_label, power_stage


def theory_stages(spec: HaloMassSpec, sources: list[Source], bins: MassBins) -> list[Stage]:
    """One for each box, or none if the cosmology of any is unknown."""
    stages = [stage for source in sources if (stage := _theory_stage(spec, source, bins))]
    return stages if len(stages) == len(sources) else []


def cosmology_note(sources: Sources) -> Stage:
    boxes = {split: list(map(_box_cosmology, listed)) for split, listed in sources.items() if listed}
    return Stage.of("describe the cosmology", DescribeCosmology(boxes, sources["test"][0].final_redshift))


def _box_cosmology(source: Source) -> BoxCosmology[Stage]:
    omega_m = source.box.omega_m
    cosmology = source.cosmology
    if cosmology is None:
        return BoxCosmology(omega_m, source.spectrum.sigma_8)
    if cosmology.sigma_8:
        return BoxCosmology(omega_m, cosmology.sigma_8)
    return BoxCosmology(omega_m, A_s=cosmology.A_s, power=power_stage(cosmology))


def _theory_stage(spec: HaloMassSpec, source: Source, bins: MassBins) -> Stage | None:
    """None where the box's cosmology is unknown."""
    if source.cosmology:
        return _stage(source, source.cosmology, bins)
    box = source.box
    spectrum = source.spectrum
    cosmology = spec.cosmology
    if spectrum.n_s:
        cosmology = cosmology.model_copy(update={"n_s": spectrum.n_s})
    if spectrum.sigma_8:
        cosmology = cosmology.model_copy(update={"sigma_8": spectrum.sigma_8, "A_s": None})
        return _stage(source, _with_matter(cosmology, source, box.omega_m, box.h or cosmology.h), bins)
    stated = ((box.omega_m, cosmology.matter), (box.h, cosmology.h))
    if not all(math.isclose(given or ours, ours, rel_tol=0.01) for given, ours in stated):
        return None
    if spectrum.omega_b:
        cosmology = _with_matter(cosmology, source, cosmology.matter, cosmology.h)
    return _stage(source, cosmology, bins)


def _with_matter(cosmology: Cosmology, source: Source, omega_m: float, h: float) -> Cosmology:
    omega_b = source.spectrum.omega_b or cosmology.omega_b
    if (omega_cdm := omega_m * h**2 - omega_b) <= 0:
        raise InputError(f"omega_b, which is Ω_b h², is {omega_b:g}: more than all the matter of {source.label}.")
    return cosmology.model_copy(update={"h": h, "omega_m": None, "omega_cdm": omega_cdm, "omega_b": omega_b})


def _stage(source: Source, cosmology: Cosmology, bins: MassBins) -> Stage:
    arguments = Theory(
        power_stage(cosmology),
        A_s=cosmology.A_s,
        sigma_8=cosmology.sigma_8,
        omega_m=cosmology.matter,
        redshift=source.final_redshift,
        edges=bins.edges,
        mass_definition=source.theory_mass,
    )
    return Stage.of(f"theory {amplitude_label(cosmology)}", arguments, libraries=("colossus",))
