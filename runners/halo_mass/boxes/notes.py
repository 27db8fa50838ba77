"""What the answer says of the boxes, their halos and the theory curve."""

from collections.abc import Iterator
from itertools import chain

from ....specs.halo_boxes import BuiltinSimulation
from ....specs.halo_mass import HaloMassSpec
from ...listing import some_of
from ..bins import MassBins
from .sources import Source, coarsest_source
from .unchecked import unchecked_notes

# An omega_cdm above the first, which gives an Ω_m above the second, was probably meant as Ω_m.
LEAST_USUAL_OMEGA_M, MOST_USUAL_OMEGA_M = 0.2, 0.45


def run_notes(spec: HaloMassSpec, sources: dict[str, list[Source]], bins: MassBins, has_theory: bool) -> Iterator[str]:
    yield from _likely_mix_ups(spec, sources)
    upper = f" < {bins.sample_high:.2f}" if bins.sample_high < bins.edges[-1] else ""
    yield f"Scored: particles that end in halos of {bins.sample_low:.2f} < log M{upper}, with M in Msun/h."
    coarsest = coarsest_source(sources)
    yield f"A halo weighs at least {coarsest.min_members} particles, of {coarsest.box.particle_mass:.3g} Msun/h each."
    lightest = min((source.box for source in chain(*sources.values())), key=lambda box: box.particle_mass)
    if lightest.has_lighter_particles_than(coarsest.box):
        yield (
            f"Other boxes have lighter particles, down to {lightest.particle_mass:.3g} Msun/h. Their halos below "
            f"log M = {bins.edges[0]:.2f} count as none, so that all boxes share their mass bins."
        )
    for membership in dict.fromkeys(source.membership for source in chain(*sources.values())):
        yield f"A halo's particles are {membership}."
    if not isinstance(spec.simulation, BuiltinSimulation):
        masses = {source.mass: split for split, boxes in reversed(sources.items()) for source in boxes}
        if len(masses) > 1:
            listed = ", ".join(f"{mass} in {split}" for mass, split in reversed(masses.items()))
            yield f"The boxes define a halo's mass differently ({listed}), and the scores include that difference."
        else:
            yield f"Masses: {coarsest.mass}."
        if split := [source.label for source in chain(*sources.values()) if source.has_split_gas]:
            yield (
                f"Gas was split off the initial particles of {some_of(split)}. Where dmreg counts a halo's particles, "
                "each weighs what it did before that, baryons included."
            )
        if not has_theory:
            yield "No theory curve: the test boxes' Ω_m or h is not the spec's, and they have no sigma_8."
        else:
            if assumed := _assumed(spec, sources["test"]):
                yield f"The theory curve assumes the spec's {', '.join(assumed)}."
            if without_h := [source.label for source in sources["test"] if source.box.h is None]:
                yield f"The theory curve assumes the spec's h = {spec.cosmology.h:g} for {some_of(without_h)}."
        yield from unchecked_notes({source.label: source.unchecked for source in chain(*sources.values())})
    if has_theory and not all(source.theory_mass for source in sources["test"]):
        yield f"No theory curve: no fit holds for {sources['test'][0].mass}."


def _likely_mix_ups(spec: HaloMassSpec, sources: dict[str, list[Source]]) -> Iterator[str]:
    for cosmology in dict.fromkeys(source.cosmology or spec.cosmology for source in chain(*sources.values())):
        given = cosmology.omega_cdm
        if given and given >= LEAST_USUAL_OMEGA_M and cosmology.matter > MOST_USUAL_OMEGA_M:
            yield (
                f"Check the cosmology: omega_cdm is Ω_cdm h², so {given:g} gives Ω_m = {cosmology.matter:.3g}. "
                f"If you meant Ω_m = {given:g}, write `omega_m: {given:g}` in its place."
            )
            return


def _assumed(spec: HaloMassSpec, test: list[Source]) -> list[str]:
    """The parameters that some test box takes from the spec."""
    cosmology = spec.cosmology
    assumed = []
    if not all(source.spectrum.sigma_8 for source in test):
        assumed.append(f"A_s = {cosmology.A_s:g}")
    if not all(source.spectrum.omega_b for source in test):
        assumed.append(f"omega_b = {cosmology.omega_b:g} (Ω_b h²)")
    if not all(source.spectrum.n_s for source in test):
        assumed.append(f"n_s = {cosmology.n_s:g}")
    return assumed
