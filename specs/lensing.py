"""The spec of the `lensing` kind: halos are found from the shapes of the galaxies behind them."""

from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, Field, SerializerFunctionWrapHandler, model_serializer, model_validator

from .base import Conflict, Spec, UserPath, unless_given
from .conditions import Condition
from .errors import InputError
from .section import Section, Seed
from .units import MAX_HALOS, PRIOR_SIGMAS

Pair = Annotated[list[float], Field(min_length=2, max_length=2)]
HaloCount = Annotated[int, Field(ge=0, le=MAX_HALOS)]
Redshift = Annotated[float, Field(gt=0, le=20)]
Role = Literal["ra", "dec", "g1", "g2", "weight", "m"]
Extension = Annotated[
    float,
    Field(ge=1, le=100, description="While a sky's chains disagree, its steps grow fourfold, up to this many times."),
]
Convention = Literal["west_north", "east_north", "north_east", "north_west"]

EMPIRICAL_PRIORS = ("main_mass", "sub_mass", "main_core", "sub_core")
PHYSICAL_PRIORS = ("main_m200", "sub_m200", "concentration", "axis_ratio", "nfw_share")
POSITION_PRIORS = ("main_x", "main_y", "sub_x", "sub_y")
# The least and greatest value of a prior that is not of a position.
PRIOR_LIMITS = {"axis_ratio": (0.05, 1), "main_m200": (1e9, 1e18), "sub_m200": (1e9, 1e18)}
OTHER_PRIOR_LIMITS = (1e-3, 1e6)

# The redshifts where a spec gives none. They reach the stages as the values of arguments.
DESIGN_LENS_REDSHIFT = 0.6
CLUSTER_LENS_REDSHIFT = 0.3  # a typical one, which serves for a catalogue's positions but not for its masses
SOURCE_REDSHIFT = 1.0


def _condition(written: str) -> str:
    try:
        Condition.parse(written)
    except InputError:
        raise ValueError("must be a column, one of == != < <= > >=, and a value, such as `flags == 0`") from None
    return written


class Distribution(Section):
    is_one_value: ClassVar[bool] = True

    fixed: float | None = Field(default=None, description="One value.")
    uniform: Pair | None = Field(default=None, description="Least and greatest.")
    log_uniform: Pair | None = Field(default=None, description="Least and greatest.")
    normal: Pair | None = Field(default=None, description="Mean and standard deviation.")
    log_normal: Pair | None = Field(default=None, description="Median, and standard deviation of the natural log.")

    @model_validator(mode="after")
    def _one_form(self) -> "Distribution":
        if sum(value is not None for value in vars(self).values()) != 1:
            raise ValueError(f"must have exactly one of {', '.join(vars(self))}")
        if (ends := self.uniform or self.log_uniform) and ends[0] >= ends[1]:
            raise ValueError("must give the least value first")
        if (shape := self.normal or self.log_normal) and shape[1] <= 0:
            raise ValueError("must have a positive standard deviation")
        if (logged := self.log_uniform or self.log_normal) and logged[0] <= 0:
            raise ValueError("must be positive, to have a logarithm")
        return self

    @model_serializer(mode="wrap")
    def _given_form(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {form: value for form, value in dump(self).items() if value is not None}

    @property
    def bounds(self) -> list[float]:
        """Where it is cut off."""
        sigmas = (-PRIOR_SIGMAS, PRIOR_SIGMAS)
        if self.normal:
            return [self.normal[0] + sigma * self.normal[1] for sigma in sigmas]
        if self.log_normal:
            return [self.log_normal[0] * 2.72 ** min(sigma * self.log_normal[1], 100) for sigma in sigmas]
        return self.uniform or self.log_uniform or [self.fixed or 0] * 2


class Simulated(Section):
    source: Literal["simulated"] = Field(default="simulated", description="Skies of the Dark Worlds design.")
    count: int = Field(default=120, ge=1, le=10_000, description="Skies.")
    seed: Seed = Field(
        default=0, description="Of the skies. Training and validation skies never share a draw with them."
    )
    halos: list[HaloCount] = Field(default=[1, 2, 3], min_length=1, description="Halos in a sky, taken in turn.")
    counts_known: bool = Field(default=True, description="Whether the method is told the number of halos.")
    profiles: list[Literal["nfw", "isothermal"]] = Field(
        default=["nfw", "isothermal"], min_length=1, description="Each sky draws one, for all its halos."
    )
    density: Pair = Field(default=[30, 80], description="Range of galaxies in a square arcminute.")
    shape_noise: float = Field(default=0.3, gt=0, le=0.6, description="The rms intrinsic |e|.")


class DarkWorlds(Section):
    source: Literal["dark_worlds"] = Field(default="dark_worlds", description="Files in the competition's format.")
    path: UserPath = Field(description="A folder of skies, or one sky: tables of x, y, e1 and e2.")
    halo_counts: UserPath | None = Field(
        default=None, description="A table of SkyId and numberHalos; without it, the data choose from 0 to 3."
    )
    truth: UserPath | None = Field(default=None, description="The true positions, which only the scorer sees.")
    units: dict[Literal["x", "y"], str] = Field(
        default={}, description="Of x and y in skies that state none, such as arcsec; by default px."
    )
    convention: Convention = Field(
        default="west_north", description="As for a catalogue, with x taken as west: east_north flips e2."
    )


class Catalogue(Section):
    source: Literal["catalogue"] = Field(default="catalogue", description="A real shear catalogue.")
    path: UserPath = Field(description="Text, FITS, HDF5, VOTable or Parquet, perhaps gzipped.")
    table: str | int | None = Field(
        default=None, description="A FITS extension or a path in HDF5; by default the only one that holds galaxies."
    )
    columns: list[str] | dict[Role, str] | None = Field(
        default=None,
        description="What each column is, in order, or a header's name for each of ra, dec, g1, g2, weight and m.",
    )
    units: dict[Literal["ra", "dec"], str] = Field(
        default={}, description="Of ra and dec in a file that states none, such as rad; by default degrees."
    )
    shapes: Literal["shear", "ellipticity", "distortion"] | None = Field(
        default=None, description="What g1 and g2 hold. It is needed unless their columns are named as shear."
    )
    response: Annotated[float, Field(gt=0)] | str | None = Field(
        default=None, description="A number or a column: ⟨shape⟩ = response × (1 + m) × g. 1, or 2R for distortions."
    )
    where: list[Annotated[str, AfterValidator(_condition)]] = Field(
        default=[], description="Conditions that a row must all meet, such as `flags == 0`."
    )
    ignore: list[str] = Field(
        default=[], description="Columns to leave unused, though they look like a weight, a flag or a calibration."
    )
    convention: Convention = Field(
        default="west_north", description="The directions of the +x and +y axes that define g1 and g2."
    )
    halos: HaloCount | None = Field(default=None, description="Halos in the field; by default the data choose.")


SquareSkies = Annotated[Simulated | DarkWorlds, Field(discriminator="source"), unless_given(source="simulated")]


class Lens(Section):
    redshift: Redshift | None = Field(
        default=None,
        description=f"Of the halos. A catalogue needs it for masses; other skies assume {DESIGN_LENS_REDSHIFT:g}.",
    )
    source_redshift: Redshift | None = Field(
        default=None,
        description=f"Of the galaxies. A catalogue needs it for masses; other skies assume {SOURCE_REDSHIFT:g}.",
    )
    omega_m: float = Field(default=0.3, ge=0.01, le=1, description="Of flat ΛCDM.")


class Sampled(Section):
    chains: int = Field(default=4, ge=2, le=64, description="Chains, each restarted at a random point.")
    extension: Extension = 4


class Salimans(Sampled):
    type: Literal["salimans"] = Field(default="salimans", description="The winner: cored 1/r halos, by Metropolis.")
    steps: int = Field(default=12_000, ge=500, le=10**8, description="Steps in each chain, a third of them burn-in.")


class Murray(Sampled):
    type: Literal["murray"] = Field(default="murray", description="The runner-up: the same halos, by slice sampling.")
    steps: int = Field(default=3000, ge=500, le=10**8, description="Steps in each chain, a third of them burn-in.")
    core_variance: float = Field(default=1.5, ge=1, description="The variance inside a core, over that outside.")


class Physical(Sampled):
    type: Literal["physical"] = Field(
        default="physical", description="Reduced shear of NFW or elliptical isothermal halos, by parallel tempering."
    )
    steps: int = Field(default=20_000, ge=500, le=10**8, description="Steps at each temperature of each chain.")
    extension: Extension = 16


class Pires(Section):
    type: Literal["pires"] = Field(
        default="pires", description="A reconstruction of the third place, by maximum likelihood."
    )
    large: Pair = Field(default=[40, 180], description="Range of the first halo's strength, in px.")
    medium: Pair = Field(default=[15, 40], description="Range of the second's.")
    small: Pair = Field(default=[8, 20], description="Range of the third's.")


class GriddedSignal(Section):
    type: Literal["gridded_signal"] = Field(
        default="gridded_signal", description="A baseline: the cells whose own galaxies are most tangential."
    )
    cells: int = Field(default=15, ge=2, le=1000, description="Along a side.")


class Random(Section):
    type: Literal["random"] = Field(default="random", description="A baseline that ignores the galaxies.")


SampledMethod = Physical | Salimans | Murray
Method = SampledMethod | Pires | GriddedSignal | Random


class Priors(Section):
    main_x: Distribution | None = Field(
        default=None, description="In px, or for a catalogue in arcsec west of its centre; by default the whole field."
    )
    main_y: Distribution | None = Field(default=None, description="Likewise, to the north.")
    sub_x: Distribution | None = Field(default=None, description="Likewise, for the other halos.")
    sub_y: Distribution | None = Field(default=None, description="Likewise.")
    noise: Distribution | None = Field(
        default=None,
        description="σ of one component: by default √0.05, but inferred by physical, and measured in a catalogue.",
    )
    main_mass: Distribution = Field(
        default=Distribution(log_uniform=[40, 180]), description="Not for physical: m in e = m / max(r, core), in px."
    )
    sub_mass: Distribution = Field(default=Distribution(fixed=20), description="Likewise, for the other halos.")
    main_core: Distribution = Field(default=Distribution(fixed=240), description="Not for physical: in px.")
    sub_core: Distribution = Field(default=Distribution(fixed=70), description="Likewise, for the other halos.")
    main_m200: Distribution | None = Field(
        default=None, description="For physical: M200c in Msun/h. The manual gives the defaults of these five."
    )
    sub_m200: Distribution | None = Field(default=None, description="For physical: the other halos' M200c.")
    concentration: Distribution | None = Field(default=None, description="For physical: c200c of an NFW halo.")
    axis_ratio: Distribution | None = Field(default=None, description="For physical: b/a of an isothermal halo.")
    nfw_share: float | None = Field(default=None, ge=0, le=1, description="For physical: the chance that a sky is NFW.")


class Fit(Section):
    priors: list[
        Literal["noise", "main_mass", "sub_mass", "main_core", "sub_core", "main_m200", "sub_m200", "concentration"]
    ] = Field(default=[], description="The priors to fit by marginal likelihood, each as a log-normal.")
    skies: SquareSkies | None = Field(
        default=None, description="The training skies, as for `skies`; by default the scored ones, without their truth."
    )
    folds: int = Field(
        default=5, ge=2, le=100, description="A training sky is predicted without the fold that holds it."
    )


class LensingSpec(Spec):
    implementation: ClassVar[str] = "dmreg.runners.lensing.kind:KIND"

    skies: Annotated[
        Simulated | DarkWorlds | Catalogue, Field(discriminator="source"), unless_given(source="simulated")
    ] = Field(default=Simulated(), description="The skies in which halos are found.")
    lens: Lens = Field(default=Lens(), description="What turns shear into mass.")
    method: Annotated[
        Method,
        Field(discriminator="type"),
        unless_given(type="physical"),
    ] = Field(default=Physical(), description="How halos are found.")
    priors: Priors = Field(
        default=Priors(), description="Each is one of `fixed`, `uniform`, `log_uniform`, `normal` and `log_normal`."
    )
    fit: Fit = Field(default=Fit(), description="Fits priors to training skies.")
    decision: Literal["distance", "metric"] = Field(
        default="distance", description="What the reported positions minimise, in expectation."
    )
    validation: SquareSkies = Field(
        default=Simulated(count=12), description="Other skies, with truth, on which a search is judged; as for `skies`."
    )

    def conflicts(self) -> Iterator[Conflict]:
        yield from super().conflicts()
        yield from self._prior_conflicts()
        lens = self.lens
        method = self.method
        is_real = isinstance(self.skies, Catalogue)
        redshifts = ("lens.redshift", "lens.source_redshift")
        if is_real and (lens.redshift is None) != (lens.source_redshift is None):
            yield Conflict("Masses need both lens.redshift and lens.source_redshift.", redshifts)
        elif self.source_redshift <= self.lens_redshift:
            yield Conflict("lens.source_redshift must be beyond lens.redshift.", redshifts)
        if is_real and lens.redshift and method.type != "physical":
            yield Conflict("Only the physical method turns redshifts into masses.", ("method.type", *redshifts))
        if not isinstance(method, Sampled):
            if not self.counts_known:
                yield Conflict(f"{method.type} cannot choose the number of halos. Give it.", ("method.type", "skies"))
            if self.decision == "metric" or self.fit.priors:
                message = f"{method.type} has no posterior, so it can neither fit priors nor use the metric decision."
                yield Conflict(message, ("method.type", "decision", "fit.priors"))
        if is_real and (self.fit.priors or self.decision == "metric"):
            message = "Fitted priors and the metric decision need many skies, and a catalogue is one."
            yield Conflict(message, ("fit.priors", "decision", "skies.source"))
        if isinstance(self.validation, DarkWorlds) and self.validation.truth is None:
            yield Conflict("validation.truth is required.", ("validation",))
        ranges = {f"method.{name}": getattr(method, name, None) for name in ("large", "medium", "small")}
        for name, skies in (("skies", self.skies), ("validation", self.validation), ("fit.skies", self.fit.skies)):
            ranges[f"{name}.density"] = getattr(skies, "density", None)
        for name, ends in ranges.items():
            if ends and not 1 <= ends[0] <= ends[1] <= 10_000:
                yield Conflict(f"{name} must be a range within 1 to 10,000, least first.", (name,))

    @property
    def lens_redshift(self) -> float:
        if self.lens.redshift is not None:
            return self.lens.redshift
        return CLUSTER_LENS_REDSHIFT if isinstance(self.skies, Catalogue) else DESIGN_LENS_REDSHIFT

    @property
    def source_redshift(self) -> float:
        return self.lens.source_redshift or SOURCE_REDSHIFT

    @property
    def counts_known(self) -> bool:
        skies = self.skies
        if isinstance(skies, Simulated):
            return skies.counts_known
        if isinstance(skies, DarkWorlds):
            return skies.halo_counts is not None
        return skies.halos is not None

    def _prior_conflicts(self) -> Iterator[Conflict]:
        for name, prior in vars(self.priors).items():
            if isinstance(prior, Distribution) and name not in POSITION_PRIORS:
                least, most = PRIOR_LIMITS.get(name, OTHER_PRIOR_LIMITS)
                if not least <= prior.bounds[0] <= prior.bounds[1] <= most:
                    yield Conflict(f"priors.{name} must lie within {least:g} to {most:g}.", (f"priors.{name}",))
        for name in self.fit.priors:
            if f"priors.{name}" in self.unused_fields():
                yield Conflict(f"{self.method.type} has no prior {name} to fit.", ("fit.priors", "method.type"))

    def unused_fields(self) -> dict[str, str]:
        if isinstance(self.method, Physical):
            names = EMPIRICAL_PRIORS
        elif isinstance(self.method, Sampled):
            names = PHYSICAL_PRIORS
        elif isinstance(self.method, Pires):
            names = (*PHYSICAL_PRIORS, "main_mass", "sub_mass", "noise")
        else:
            names = tuple(vars(self.priors))
        return {f"priors.{name}": f"{self.method.type} does not use it." for name in names}
