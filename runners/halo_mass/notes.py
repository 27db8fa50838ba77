"""What the answer says of the boxes, their halos and the theory curve."""

from collections.abc import Iterator
from itertools import chain

from ...specs.halo_boxes import BuiltinSimulation
from ...specs.halo_mass import HaloMassSpec
from ..listing import some_of
from .bins import MassBins
from .sources import Source, coarsest_source
from .unchecked import unchecked_notes


def run_notes(spec: HaloMassSpec, sources: dict[str, list[Source]], bins: MassBins, has_theory: bool) -> Iterator[str]:
    upper = f" < {bins.sample_high:.2f}" * (bins.sample_high < bins.edges[-1])
    yield f"Scored: particles that end in halos of {bins.sample_low:.2f} < log M{upper}, with M in Msun/h."
    coarsest = coarsest_source(sources)
    yield f"A halo weighs at least {coarsest.min_members} particles, of {coarsest.box.particle_mass:.3g} Msun/h each."
    if not isinstance(spec.simulation, BuiltinSimulation):
        masses = {source.mass: split for split, boxes in reversed(sources.items()) for source in boxes}
        if len(masses) > 1:
            listed = ", ".join(f"{mass} in {split}" for mass, split in reversed(masses.items()))
            yield f"The boxes define a halo's mass differently ({listed}), and the scores include that difference."
        else:
            yield f"Masses: {coarsest.mass}."
        if not has_theory:
            yield "No theory curve: the test boxes' Ω_m or h is not the spec's, and they have no sigma_8."
        else:
            amplitude = "" if all(source.sigma_8 for source in sources["test"]) else f"A_s = {spec.cosmology.A_s:g}, "
            yield f"The theory curve assumes the spec's {amplitude}omega_b and n_s = {spec.cosmology.n_s:g}."
            if without_h := [source.label for source in sources["test"] if source.box.h is None]:
                yield f"It assumes the spec's h = {spec.cosmology.h:g} for {some_of(without_h)}, with none stated."
        yield from unchecked_notes({source.label: source.unchecked for source in chain(*sources.values())})
    if has_theory and not all(source.theory_mass for source in sources["test"]):
        yield f"No theory curve: no fit holds for {sources['test'][0].mass}."
