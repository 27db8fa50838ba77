"""The spec of the `halo_mass` kind: a CNN predicts each particle's final halo mass from initial conditions."""

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, reduce
from operator import or_
from typing import Annotated, Any, ClassVar, Literal, get_args

from pydantic import Field, create_model, field_validator

from .base import Conflict, Spec, unless_given
from .errors import InputError
from .halo_boxes import SPLITS, BoxFiles, BuiltinSimulation, Cosmology, FileSimulation, SeededBox
from .halo_learning import (
    CHANNELS,
    IMAGE_POISSON,
    AnyChannel,
    AnyLoss,
    AnyNetwork,
    Choice,
    FieldCnn,
    ImageNetwork,
    MassBins,
    Network,
    PaperCnn,
    PressSchechter,
    PreviewFof,
    PreviewModel,
)
from .plugins import plug_in_channels, plug_in_sections
from .section import Section
from .units import MAX_VOXELS

MIN_IMAGE_SIZE = 3
PAPER_CNN_MIN_SIZE = 11
MAX_NAMED_BOXES = 5  # in a message: two ranges may overlap in thousands


class Halos(Section):
    linking_length: float = Field(
        default=0.2, ge=0.05, le=1, description="Friends-of-friends b, in mean particle spacings."
    )
    min_members: int = Field(default=20, ge=2, description="Particles in the smallest resolved halo.")
    mass: Literal["vir", "vir_all", "200m", "200c", "500c", "fof", "members"] | None = Field(
        default=None, description="A catalogue's mass; by default vir for Rockstar, and fof for FoF/Subfind."
    )


class Sample(Section):
    min_log_mass: float | None = Field(
        default=None,
        gt=0,
        le=20,
        description="Least log10 halo mass scored, in Msun/h; by default the least resolved.",
    )
    max_log_mass: float | None = Field(
        default=None,
        gt=0,
        le=20,
        description="Halos from this log10 mass up, in Msun/h, are not scored; by default all are.",
    )
    bin_width: float = Field(default=0.2, ge=0.02, le=2, description="Approximate width of the mass bins, in dex.")


class Image(Section):
    size: int = Field(
        default=15,
        ge=MIN_IMAGE_SIZE,
        le=127,
        description="Side of what the network sees round a particle, in voxels; odd.",
    )
    resolution: float = Field(
        default=0.667, gt=1e-4, description="Side of a voxel in Mpc/h, rounded to whole voxels a box."
    )
    channels: list[AnyChannel] = Field(
        default=["density", "velocity"], min_length=1, description="The fields in an image."
    )
    window: Literal["sharp_k", "cube", "top_hat", "gaussian"] = Field(
        default="sharp_k", description="What smooths the particles into fields. The last three have a voxel's volume."
    )

    @field_validator("size")
    @classmethod
    def _odd(cls, size: int) -> int:
        if size % 2 == 0:
            raise ValueError(f"must be odd, so that the particle's voxel is at the centre. Try {size + 1}")
        return size

    @field_validator("channels")
    @classmethod
    def _distinct(cls, channels: list[str]) -> list[str]:
        if len(set(channels)) < len(channels):
            raise ValueError("names a channel twice")
        return channels

    def voxels(self, box_size: float) -> int:
        return round(box_size / self.resolution)


class Preview(Section):
    steps: int = Field(default=20, ge=1, le=1000, description="Time steps, uniform in a.")
    mesh: int | None = Field(
        default=None,
        ge=8,
        le=2048,
        description="Force cells along a side of the first training box; by default 2 × its particles a side.",
    )


class Training(Section):
    steps: int = Field(default=600, ge=1, description="Steps of the optimiser.")
    batch_size: int | None = Field(
        default=None,
        ge=1,
        le=2**20,
        description="Voxels in a step; by default 2048 for field_cnn, 64 for paper_cnn and 16384 for preview_cnn.",
    )
    learning_rate: float | None = Field(
        default=None,
        gt=0,
        description="Peak learning rate; by default 0.01 with muon, and the network's own with adam.",
    )
    optimiser: Literal["muon", "adam"] | None = Field(
        default=None,
        description="By default muon for field_cnn, multiscale_cnn and image_cnn, and adam for the others.",
    )
    precision: Literal["auto", "float32"] = Field(
        default="auto",
        description="With auto, field_cnn, multiscale_cnn and image_cnn train in bfloat16 if the CPU has it.",
    )


class HaloMassSpec(Spec):
    implementation: ClassVar[str] = "dmreg.runners.halo_mass.kind:KIND"

    cosmology: Cosmology = Field(
        default=Cosmology(), description="Flat ΛCDM. With files, it sets only the theory curve."
    )
    simulation: Annotated[
        BuiltinSimulation | FileSimulation, Field(discriminator="source"), unless_given(source="builtin")
    ] = Field(default=BuiltinSimulation(), description="Where the boxes come from.")
    halos: Halos = Field(default=Halos(), description="How halos are found in the final snapshot.")
    sample: Sample = Field(default=Sample(), description="The particles that mse and r2 score.")
    image: Image = Field(default=Image(), description="What the network sees.")
    preview: Preview = Field(
        default=Preview(), description="The short run from the same initial conditions, which preview models correct."
    )
    model: Annotated[AnyNetwork, Field(discriminator="type"), unless_given(type="field_cnn")] = Field(
        default=FieldCnn(), description="The network."
    )
    loss: Annotated[AnyLoss, Field(discriminator="type"), unless_given(type="mass_bins")] = Field(
        default=MassBins(), description="What training minimises."
    )
    training: Training = Field(default=Training(), description="How the network is fitted.")
    figures: list[Literal["ncp", "variance", "convergence", "ratio", "deviation", "violins", "speeds"]] = Field(
        default=[], description="Further figures of the paper, each with a table of its numbers."
    )

    @classmethod
    def with_plug_ins(cls) -> type[Spec]:
        choices, channels = tuple(plug_in_sections(Choice)), tuple(plug_in_channels())
        return _extended(cls, choices, channels) if choices or channels else cls

    @property
    def sees_images(self) -> bool:
        return not isinstance(self.model, PreviewModel)

    @property
    def least_image_size(self) -> int:
        return PAPER_CNN_MIN_SIZE if isinstance(self.model, PaperCnn) else MIN_IMAGE_SIZE

    def conflicts(self) -> Iterator[Conflict]:
        yield from super().conflicts()
        yield from self._shared_boxes()
        yield from self._impossible_cosmologies()
        low, high = self.sample.min_log_mass, self.sample.max_log_mass
        if low is not None and high is not None and low >= high:
            message = f"sample.min_log_mass, {low:g}, must be below sample.max_log_mass, {high:g}."
            yield Conflict(message, ("sample.min_log_mass", "sample.max_log_mass"))
        if self.image.size < self.least_image_size:
            message = (
                f"{self.model.type} needs an image.size of {self.least_image_size} or more, not {self.image.size}."
            )
            yield Conflict(message, ("image.size", "model.type"))
        if isinstance(self.model, PressSchechter) and "density" not in self.image.channels:
            yield Conflict("press_schechter needs density among image.channels.", ("image.channels", "model.type"))
        if self.sees_images and IMAGE_POISSON in self.image.channels and not isinstance(self.model, ImageNetwork):
            message = f"{IMAGE_POISSON} differs for every image, so it needs the model image_cnn or paper_cnn."
            yield Conflict(message, ("image.channels", "model.type"))
        if self.halos.mass and not any(isinstance(box, BoxFiles) and box.halos for _, box in self._boxes()):
            yield Conflict("halos.mass chooses among a catalogue's masses, but no box has `halos`.", ("halos.mass",))
        if isinstance(simulation := self.simulation, BuiltinSimulation):
            yield from _redshift_conflicts(simulation)
            boxes = [box for split in SPLITS for box in simulation.boxes(split)]
            heaviest = max(simulation.particle_mass(box.cosmology(self.cosmology)) for box in boxes)
            yield from self.box_conflicts(simulation.box_size, simulation.particles**3, heaviest)

    def box_conflicts(self, size: float, n_particles: int, particle_mass: float) -> Iterator[Conflict]:
        """What cannot be done in a box of `size` Mpc/h. For files, `plan` calls this with each header."""
        image, sample = self.image, self.sample
        geometry = ("image.size", "image.resolution", "simulation.box_size")
        if self.sees_images and image.size > image.voxels(size):
            yield Conflict(
                f"The image is wider than its box: image.size {image.size} × image.resolution {image.resolution:g} is "
                f"{image.size * image.resolution:.4g} Mpc/h, and the box is {size:g}. Lower one of them.",
                geometry,
            )
        if self.sees_images and image.voxels(size) > MAX_VOXELS:
            message = f"image.resolution gives {image.voxels(size):,} voxels a side, over the limit of {MAX_VOXELS}."
            yield Conflict(message, geometry[1:])
        masses = ("halos.min_members", "simulation.particles", "simulation.box_size", "cosmology")
        least, whole = (math.log10(count * particle_mass) for count in (self.halos.min_members, n_particles))
        if least > whole:
            yield Conflict(f"halos.min_members is more than the box's {n_particles:,} particles.", masses[:2])
        if sample.max_log_mass is not None and sample.max_log_mass <= least:
            yield Conflict(
                f"No halo lies below sample.max_log_mass, {sample.max_log_mass:g}: the least resolved has log M = "
                f"{least:.2f}. Raise it, or use more particles.",
                ("sample.max_log_mass", *masses),
            )
        if sample.min_log_mass is not None and sample.min_log_mass >= whole:
            message = f"sample.min_log_mass, {sample.min_log_mass:g}, is above the whole box's log M = {whole:.2f}."
            yield Conflict(message, ("sample.min_log_mass", *masses))

    def unused_fields(self) -> dict[str, str]:
        unused = {}
        if isinstance(self.simulation, FileSimulation):
            unused["cosmology"] = "the files fix the cosmology. Remove it; `grid: null` drops an inherited grid."
        if isinstance(self.model, PressSchechter):
            unused |= dict.fromkeys(("loss", "training"), "press_schechter learns nothing.")
        if self.sees_images:
            unused["preview"] = "only preview_fof and preview_cnn use the preview."
        else:
            unused["image"] = f"{self.model.type} sees no image. Its preview follows every particle of the box."
            unused["loss"] = f"{self.model.type} has no choice of loss."
        if isinstance(self.model, PreviewFof):
            unused["training"] = "preview_fof has no network to train."
        return unused

    def _boxes(self) -> list[tuple[str, SeededBox | BoxFiles]]:
        return [(split, box) for split in SPLITS for box in self.simulation.boxes(split)]

    def _impossible_cosmologies(self) -> Iterator[Conflict]:
        if fault := self.cosmology.fault:
            yield Conflict(fault, tuple(f"cosmology.{name}" for name in ("omega_m", "omega_cdm", "h", "omega_b")))
            return
        for split, box in self._boxes():
            if isinstance(box, SeededBox) and (fault := box.cosmology(self.cosmology).fault):
                yield Conflict(f"In box {box.seed}, {fault}", (f"simulation.{split}",))

    def _shared_boxes(self) -> Iterator[Conflict]:
        """One conflict for each two splits that share boxes. Training may use a seed once for each cosmology."""
        trained: set[tuple[int, Cosmology]] = set()
        first_split: dict[int | str, str] = {}
        shared: dict[tuple[str, str], list[int | str]] = defaultdict(list)
        for split, box in self._boxes():
            if isinstance(box, SeededBox) and split == "train":
                universe = box.seed, box.cosmology(self.cosmology)
                if universe not in trained:
                    first_split.pop(box.seed, None)
                trained.add(universe)
            names = [box.seed] if isinstance(box, SeededBox) else dict.fromkeys(box.paths.values())
            for name in names:
                if name in first_split:
                    shared[first_split[name], split].append(name)
                else:
                    first_split[name] = split
        for (earlier, later), names in shared.items():
            where = f"twice in {later}" if earlier == later else f"in both {earlier} and {later}"
            message = f"{_boxes_are(list(dict.fromkeys(names)))} {where}. Use each box once."
            if later != "train" and any(isinstance(box, SeededBox) and box.own_fields for _, box in self._boxes()):
                message += " A seed gives the same pattern of ripples in every cosmology, so only train may repeat one."
            yield Conflict(message, (f"simulation.{later}", f"simulation.{earlier}"))


def _redshift_conflicts(simulation: BuiltinSimulation) -> Iterator[Conflict]:
    for name, redshift in (("z_input", simulation.z_input), ("z_final", simulation.z_final)):
        if redshift is not None and redshift >= simulation.z_ini:
            message = f"simulation.{name} must be later than simulation.z_ini, so below {simulation.z_ini:g}."
            yield Conflict(message, (f"simulation.{name}", "simulation.z_ini"))
    if simulation.z_input is not None and simulation.z_input <= simulation.z_final:
        message = f"simulation.z_input must be earlier than simulation.z_final, so above {simulation.z_final:g}."
        yield Conflict(message, ("simulation.z_input", "simulation.z_final"))


def _boxes_are(names: list[int | str]) -> str:
    """Such as "Box 2 is" or "Boxes 2, 3 are", of seeds. A path needs no such noun."""
    listed = ", ".join(map(str, names[:MAX_NAMED_BOXES]))
    if len(names) > MAX_NAMED_BOXES:
        listed += f" and {len(names) - MAX_NAMED_BOXES:,} more"
    noun, verb = ("Box", "is") if len(names) == 1 else ("Boxes", "are")
    return f"{noun} {listed} {verb}" if isinstance(names[0], int) else f"{listed} {verb}"


@cache
def _extended(spec: type[HaloMassSpec], choices: tuple[type[Choice], ...], channels: tuple[str, ...]) -> type[Spec]:
    """A subclass whose `model`, `loss` and `image.channels` have further alternatives."""
    networks = [*get_args(AnyNetwork), *(choice for choice in choices if issubclass(choice, Network))]
    losses = [*get_args(AnyLoss), *(choice for choice in choices if not issubclass(choice, Network))]
    for names in (list(map(_type_of, networks)), list(map(_type_of, losses)), [*CHANNELS, *channels]):
        if taken := [name for name in names if names.count(name) > 1]:
            raise InputError(f"A plug-in defines {taken[0]}, but that name is taken.")
    channel_list: Any = list[Literal[(*CHANNELS, *channels)]]  # pyright: ignore[reportInvalidTypeForm]
    image = create_model("Image", __base__=Image, channels=(channel_list, Image.model_fields["channels"]))
    return create_model(
        spec.__name__,
        __base__=spec,
        image=(image, Field(default=image(), description=spec.model_fields["image"].description)),
        model=(reduce(or_, networks), spec.model_fields["model"]),
        loss=(reduce(or_, losses), spec.model_fields["loss"]),
    )


def _type_of(choice: type[Choice]) -> str:
    literal = get_args(choice.model_fields["type"].annotation) if "type" in choice.model_fields else ()
    if not literal:
        raise InputError(f'The plug-in\'s {choice.__name__} needs a field `type: Literal["NAME"] = "NAME"`.')
    return literal[0]
