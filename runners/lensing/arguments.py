"""The arguments of the stages of `lensing`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Generic

from ...specs.lensing import Method, Simulated
from ..pipeline.stage import Arguments, Input
from .assumptions import CatalogueOptions, Geometry, Priors, Radii, Weighing

STAGES = "dmreg.runners.lensing.stages"


@dataclass(frozen=True)
class SimulateSkies(Arguments):
    function: ClassVar[str] = f"{STAGES}.skies:simulated"

    design: Simulated
    geometry: Geometry
    stream: int  # each has its own skies


@dataclass(frozen=True)
class SkyFile(Generic[Input]):
    stem: str  # the file's name without its suffixes, which names the sky
    table: Input


@dataclass(frozen=True)
class ReadDarkWorlds(Arguments, Generic[Input]):
    function: ClassVar[str] = f"{STAGES}.skies:dark_worlds"

    files: list[SkyFile[Input]]
    halo_counts: Input | None
    units: dict[str, str]
    convention: str


@dataclass(frozen=True)
class ReadTruth(Arguments, Generic[Input]):
    function: ClassVar[str] = f"{STAGES}.skies:truth"

    skies: Input
    table: Input


@dataclass(frozen=True)
class ReadCatalogue(Arguments, Generic[Input]):
    function: ClassVar[str] = f"{STAGES}.skies:catalogue"

    name: str
    file: Input
    options: CatalogueOptions
    needs_redshifts: bool  # from a column


@dataclass(frozen=True)
class OneCluster:
    name: str
    ra: float
    dec: float
    redshift: float


@dataclass(frozen=True)
class CutFields(Arguments, Generic[Input]):
    function: ClassVar[str] = f"{STAGES}.cut:run"

    files: Input | dict[str, Input]  # one for all clusters, or each one's by its name
    clusters: Input | OneCluster
    options: CatalogueOptions
    needs_redshifts: bool
    radii: Radii
    omega_m: float


@dataclass(frozen=True)
class ComputePower(Arguments):
    function: ClassVar[str] = f"{STAGES}.power:run"

    omega_m: float
    sigma_8: float


@dataclass(frozen=True)
class CheckApart(Arguments, Generic[Input]):
    function: ClassVar[str] = f"{STAGES}.check:apart"

    field: str  # the spec's section that gave `seen`
    seen: Input
    test: Input


@dataclass(frozen=True)
class RefuseFitOnTest(Arguments):
    function: ClassVar[str] = f"{STAGES}.check:refuse_fit_on_test"


@dataclass(frozen=True)
class MassModel(Generic[Input]):
    weighing: Weighing
    source_redshift: float | None
    source_distribution: Input | None
    power: Input | None
    is_sample: bool


@dataclass(frozen=True)
class RealCatalogue(Generic[Input]):
    options: CatalogueOptions
    sky: Input  # as it was read with them
    has_redshifts: bool
    has_centres: bool  # so that `sky` holds the cuts round them
    masses: MassModel[Input] | None  # for the method that gives masses


@dataclass(frozen=True)
class Training(Generic[Input]):
    priors: Sequence[str]  # the names of those to fit
    folds: int
    skies: Input
    truth: Input | None


@dataclass(frozen=True)
class FitModel(Arguments, Generic[Input]):
    function: ClassVar[str] = f"{STAGES}.fit:run"

    method: Method
    geometry: Geometry
    priors: Priors  # as given, without the defaults that depend on the method
    decision: str
    seed: int
    catalogue: RealCatalogue[Input] | None
    training: Training[Input] | None


@dataclass(frozen=True)
class LocateHalos(Arguments, Generic[Input]):
    function: ClassVar[str] = f"{STAGES}.locate:run"

    fit: Input
    skies: Input


@dataclass(frozen=True)
class WeighClusters(Arguments, Generic[Input]):
    function: ClassVar[str] = f"{STAGES}.weigh:run"

    fit: Input
    fields: Input


@dataclass(frozen=True)
class EvaluateHalos(Arguments, Generic[Input]):
    function: ClassVar[str] = f"{STAGES}.evaluate:run"

    found: Input
    truth: Input | None
