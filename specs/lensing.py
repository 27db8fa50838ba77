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
Role = Literal["ra", "dec", "g1", "g2", "weight", "m", "z"]
Extension = Annotated[
    float,
    Field(ge=1, le=100, description="While a sky's chains disagree, its steps grow fourfold, up to this many times."),
]
Convention = Literal["west_north", "east_north", "north_east", "north_west"]
MassDefinition = Literal["200c", "200m", "500c", "vir"]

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
DEFAULT_RADII = (0.1, 3.0)  # physical Mpc/h
NAME_MARK = "{name}"  # in the path of a sample that has a file for each cluster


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
    root_uniform: Pair | None = Field(default=None, description="Least and greatest; it is even in the square root.")
    normal: Pair | None = Field(default=None, description="Mean and standard deviation.")
    log_normal: Pair | None = Field(default=None, description="Median, and standard deviation of the natural log.")

    @model_validator(mode="after")
    def _one_form(self) -> "Distribution":
        if sum(value is not None for value in vars(self).values()) != 1:
            raise ValueError(f"must have exactly one of {', '.join(vars(self))}")
        if (ends := self.uniform or self.log_uniform or self.root_uniform) and ends[0] >= ends[1]:
            raise ValueError("must give the least value first")
        if (shape := self.normal or self.log_normal) and shape[1] <= 0:
            raise ValueError("must have a positive standard deviation")
        if (logged := self.log_uniform or self.log_normal) and logged[0] <= 0:
            raise ValueError("must be positive, to have a logarithm")
        if self.root_uniform and self.root_uniform[0] < 0:
            raise ValueError("must not be negative, to have a square root")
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
        return self.uniform or self.log_uniform or self.root_uniform or [self.fixed or 0] * 2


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


class Centre(Section):
    ra: float | None = Field(default=None, ge=-360, le=360, description="In degrees. A sample's are in its table.")
    dec: float | None = Field(default=None, ge=-90, le=90, description="In degrees.")
    sigma: float | None = Field(
        default=None, gt=0, le=600, description="In arcsec, of a Gaussian prior on each axis; by default it is fixed."
    )


class Catalogue(Section):
    source: Literal["catalogue"] = Field(default="catalogue", description="A real shear catalogue.")
    path: UserPath = Field(
        description="Text, FITS, HDF5, VOTable or Parquet, perhaps gzipped. `{name}` stands for each cluster's name."
    )
    table: str | int | None = Field(
        default=None, description="A FITS extension or a path in HDF5; by default the only one that holds galaxies."
    )
    columns: list[str] | dict[Role, str] | None = Field(
        default=None,
        description="What each column is, in order, or a header's name for each of ra, dec, g1, g2, weight, m and z.",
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
    halos: HaloCount | None = Field(
        default=None, description="Halos in the field; by default one round a given centre, or else the data choose."
    )
    centre: Centre | None = Field(default=None, description="Of the main halo; by default the data find it.")
    clusters: UserPath | None = Field(default=None, description="A sample: a table of name, ra, dec and z.")
    radii: Pair | None = Field(
        default=None,
        description="Galaxies between these distances from a halo weigh it; by default {:g} to {:g} Mpc/h.".format(
            *DEFAULT_RADII
        ),
    )
    radii_unit: Literal["arcmin", "Mpc/h"] = Field(
        default="arcmin", description="Of `radii`. Mpc/h are physical, at the halo's redshift."
    )

    @property
    def has_centres(self) -> bool:
        return self.centre is not None or self.clusters is not None


SquareSkies = Annotated[Simulated | DarkWorlds, Field(discriminator="source"), unless_given(source="simulated")]


class Boost(Section):
    amplitude: float = Field(ge=0, le=100, description="B(R) = 1 + amplitude × an NFW-like profile of R / scale.")
    scale: float = Field(ge=0.001, le=100, description="In physical Mpc/h.")


class Lens(Section):
    redshift: Redshift | None = Field(
        default=None,
        description=f"Of the halos. A catalogue needs it for masses; other skies assume {DESIGN_LENS_REDSHIFT:g}.",
    )
    source_redshift: Redshift | None = Field(
        default=None,
        description=f"One for all galaxies. Skies that are no catalogue assume {SOURCE_REDSHIFT:g}.",
    )
    source_distribution: UserPath | None = Field(
        default=None, description="A table of z and n(z), in place of `source_redshift` or a catalogue's column z."
    )
    omega_m: float = Field(default=0.3, ge=0.01, le=1, description="Of flat ΛCDM.")
    mass_definition: MassDefinition = Field(default="200c", description="Of a catalogue's `mass`.")
    large_scale_structure: bool = Field(
        default=True, description="Whether a catalogue's errors include unrelated matter along the line of sight."
    )
    sigma_8: float = Field(default=0.8, ge=0.3, le=1.5, description="For the large-scale structure only.")
    boost: Boost | None = Field(default=None, description="Corrects for cluster members among the galaxies.")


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
        default=None, description="In px, or for a catalogue in arcsec west of its middle; by default the whole field."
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
        default=Priors(),
        description="Each is one of `fixed`, `uniform`, `log_uniform`, `root_uniform`, `normal` and `log_normal`.",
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
        yield from self._redshift_conflicts()
        if isinstance(self.skies, Catalogue):
            yield from self._centre_conflicts(self.skies)
            yield from self._weighing_conflicts(self.skies)
        method = self.method
        is_real = isinstance(self.skies, Catalogue)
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
        """Where galaxies have several, it is only the one that their lensing efficiencies are relative to."""
        if self.lens.source_redshift is not None:
            return self.lens.source_redshift
        return self.lens_redshift + 1 if self._source_fields else SOURCE_REDSHIFT

    @property
    def has_redshifts(self) -> bool:
        """Whether it is a catalogue with the distances that masses need."""
        return isinstance(self.skies, Catalogue) and bool(self._source_fields)

    @property
    def has_redshift_column(self) -> bool:
        """A list names a file's unused columns too, so its z counts only where nothing else gives redshifts."""
        skies = self.skies
        if not isinstance(skies, Catalogue) or "z" not in (skies.columns or ()):
            return False
        if isinstance(skies.columns, dict):
            return True
        has_lens = self.lens.redshift is not None or skies.clusters is not None
        has_sources = self.lens.source_redshift is not None or self.lens.source_distribution is not None
        return has_lens and not has_sources and "z" not in skies.ignore

    @property
    def _source_fields(self) -> list[str]:
        """Those that give the galaxies' redshifts."""
        given = {
            "lens.source_redshift": self.lens.source_redshift is not None,
            "lens.source_distribution": self.lens.source_distribution is not None,
            "skies.columns": self.has_redshift_column,
        }
        return [name for name, is_given in given.items() if is_given]

    @property
    def seeks_halos(self) -> bool:
        """Whether the method has halos to find, and not only given centres to weigh."""
        return not (isinstance(self.skies, Catalogue) and self.skies.has_centres and self.skies.halos in (None, 1))

    @property
    def counts_known(self) -> bool:
        skies = self.skies
        if isinstance(skies, Simulated):
            return skies.counts_known
        if isinstance(skies, DarkWorlds):
            return skies.halo_counts is not None
        return skies.halos is not None

    def _redshift_conflicts(self) -> Iterator[Conflict]:
        lens = self.lens
        skies = self.skies
        sources = self._source_fields
        choices = "lens.source_redshift, lens.source_distribution and a column z in skies.columns"
        is_sample = isinstance(skies, Catalogue) and skies.clusters is not None
        if not isinstance(skies, Catalogue):
            if lens.source_distribution or lens.boost or lens.mass_definition != "200c":
                fields = ("lens.source_distribution", "lens.boost", "lens.mass_definition")
                yield Conflict("Only a catalogue takes a source_distribution, a boost or a mass_definition.", fields)
        elif len(sources) > 1:
            yield Conflict(f"Give only one of {choices}.", tuple(sources))
        elif is_sample and lens.redshift is not None:
            yield Conflict("A sample's redshifts are in its table. Leave out lens.redshift.", ("lens.redshift",))
        elif (is_sample or lens.redshift is not None) != bool(sources):
            message = f"Masses need both lens.redshift, or a sample's table, and one of {choices}."
            yield Conflict(message, ("lens.redshift", "skies.clusters", *sources))
            return
        elif sources and self.method.type != "physical":
            message = "Only the physical method turns redshifts into masses."
            yield Conflict(message, ("method.type", "lens.redshift", *sources))
        if not is_sample and self.source_redshift <= self.lens_redshift:
            fields = ("lens.redshift", "lens.source_redshift")
            yield Conflict("lens.source_redshift must be beyond lens.redshift.", fields)

    def _centre_conflicts(self, skies: Catalogue) -> Iterator[Conflict]:
        angles = [] if skies.centre is None else [skies.centre.ra, skies.centre.dec]
        if skies.clusters is None:
            if None in angles:
                yield Conflict("skies.centre needs both ra and dec.", ("skies.centre",))
            if NAME_MARK in skies.path:
                yield Conflict(f"A path with {NAME_MARK} needs skies.clusters.", ("skies.path",))
        else:
            if any(angle is not None for angle in angles):
                yield Conflict("A sample's centres are in its table. Give skies.centre only sigma.", ("skies.centre",))
            if skies.halos not in (None, 1):
                yield Conflict("A sample has one halo at each centre.", ("skies.halos", "skies.clusters"))
        if skies.centre is not None and skies.halos == 0:
            yield Conflict("skies.centre is that of a halo, so skies.halos cannot be 0.", ("skies.halos",))
        if skies.has_centres and (self.priors.main_x or self.priors.main_y):
            message = "The centre places the main halo. Leave out priors.main_x and priors.main_y."
            yield Conflict(message, ("priors.main_x", "priors.main_y", "skies.centre"))

    def _weighing_conflicts(self, skies: Catalogue) -> Iterator[Conflict]:
        if skies.radii and not 0 < 1.2 * skies.radii[0] <= skies.radii[1]:
            message = "skies.radii must be two positive distances, the second at least 1.2 times the first."
            yield Conflict(message, ("skies.radii",))
        given = {
            "skies.centre": skies.centre is not None,
            "skies.clusters": skies.clusters is not None,
            "skies.radii": skies.radii is not None,
            "lens.boost": self.lens.boost is not None,
            "lens.mass_definition": self.lens.mass_definition != "200c",
        }
        for name in (name for name, is_given in given.items() if is_given):
            if not self.has_redshifts:
                yield Conflict(f"{name} serves to weigh a cluster, which needs the redshifts under lens.", (name,))
            elif self.priors.nfw_share not in (None, 1):
                yield Conflict(f"{name} is for NFW halos. Leave out priors.nfw_share.", (name, "priors.nfw_share"))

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
        unused = {f"priors.{name}": f"{self.method.type} does not use it." for name in names}
        if not self.seeks_halos:
            for name in ("sub_x", "sub_y", "sub_m200", "axis_ratio", "noise"):
                unused[f"priors.{name}"] = "One halo at a given centre is weighed without it."
        return unused
