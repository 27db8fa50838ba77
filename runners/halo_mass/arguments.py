"""The arguments of each stage, in the order of a run. Lengths are in Mpc/h, and masses in Msun/h."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Generic

from ...specs.halo_mass import Training
from ...store.box import Box
from ..pipeline.stage import Arguments, Input
from .bins import MassBins
from .recipe import PreviewRecipe, Recipe

if TYPE_CHECKING:
    from ...store.formats.snapshots.header import Units

STAGES = "dmreg.runners.halo_mass.stages"
PREVIEW_STAGES = "dmreg.runners.halo_mass.preview.stages"


@dataclass(frozen=True)
class LinearPower(Arguments):
    function: ClassVar[str] = f"{STAGES}.power:run"

    h: float
    omega_cdm: float
    omega_b: float
    n_s: float


@dataclass(frozen=True)
class InitialConditions(Arguments, Generic[Input]):
    """Either `A_s` or `sigma_8` sets the amplitude."""

    function: ClassVar[str] = f"{STAGES}.initial:run"

    power: Input
    A_s: float | None
    sigma_8: float | None
    box: Box
    particles_per_side: int
    lpt_order: int
    seed: int


@dataclass(frozen=True)
class Simulate(Arguments, Generic[Input]):
    function: ClassVar[str] = f"{STAGES}.nbody:run"

    initial: Input
    force: str  # mesh or p3m
    mesh: int  # cells a side
    steps: int
    redshift: float  # at which it stops


@dataclass(frozen=True)
class ReadSnapshot(Arguments):
    function: ClassVar[str] = f"{STAGES}.read:run"

    parts: list[Path]  # the reader finds the rest from the first, but all must be in the key
    units: "Units"


@dataclass(frozen=True)
class FindHalos(Arguments, Generic[Input]):
    function: ClassVar[str] = f"{STAGES}.halos:run"

    initial: Input
    final: Input
    linking_length: float  # in particle spacings
    min_members: int


@dataclass(frozen=True)
class ReadCatalogue(Arguments, Generic[Input]):
    function: ClassVar[str] = f"{STAGES}.catalogue:run"

    initial: Input
    catalogue_parts: list[Path]
    final_parts: list[Path]  # empty, unless the catalogue gives its members as rows of that snapshot
    units: "Units"
    mass_definition: str
    min_members: int
    redshift: float
    dark_mass: float  # of a particle at that redshift


@dataclass(frozen=True)
class CheckPairing(Arguments, Generic[Input]):
    """Whether a box's start and outcome are of one simulation. The files are there for messages to name."""

    function: ClassVar[str] = f"{STAGES}.check:pair"

    initial: Input
    outcome: Input
    outcome_is_labels: bool  # from a catalogue; otherwise it is the final snapshot
    initial_file: Path
    outcome_file: Path
    redshift: float  # of the outcome


@dataclass(frozen=True)
class PairedBox(Generic[Input]):
    """A user's box, once CheckPairing has seen it."""

    split: str
    pairing: Input
    outcome_file: Path


@dataclass(frozen=True)
class CheckDistinct(Arguments, Generic[Input]):
    function: ClassVar[str] = f"{STAGES}.check:distinct"

    boxes: list[PairedBox[Input]]


@dataclass(frozen=True)
class ListUnpaired(Arguments, Generic[Input]):
    function: ClassVar[str] = f"{STAGES}.check:unpaired"

    pairings: dict[str, Input]  # by the label of their box


@dataclass(frozen=True)
class MeasureLoad(Arguments, Generic[Input]):
    function: ClassVar[str] = f"{STAGES}.loads:measure"

    seen: Input


@dataclass(frozen=True)
class JudgeSpeeds(Arguments, Generic[Input]):
    function: ClassVar[str] = f"{STAGES}.loads:judge_speeds"

    loads: dict[str, Input]  # by the label of their box


@dataclass(frozen=True)
class JudgeLoads(Arguments, Generic[Input]):
    function: ClassVar[str] = f"{STAGES}.loads:judge"

    loads: dict[str, Input]  # by the label of their box
    resolution: float
    channels: list[str]
    image_size: int
    least_image_size: int
    narrowest_box: float


@dataclass(frozen=True)
class ChannelField(Arguments, Generic[Input]):
    function: ClassVar[str] = f"{STAGES}.channel:run"

    seen: Input
    channel_function: str  # "module:name"
    voxels: int  # a side
    window: str
    density: Input | None = None  # on the same grid, for a channel that starts from it


@dataclass(frozen=True)
class RunPreview(Arguments, Generic[Input]):
    function: ClassVar[str] = f"{PREVIEW_STAGES}.run:run"

    initial: Input
    mesh: int  # cells a side
    steps: int
    redshift: float  # of the halos


@dataclass(frozen=True)
class DescribePreview(Arguments, Generic[Input]):
    function: ClassVar[str] = f"{PREVIEW_STAGES}.features:run"

    initial: Input
    preview: Input


@dataclass(frozen=True)
class BoxInputs(Generic[Input]):
    """All that a model needs of a box: either its channels, or its preview."""

    seen: Input  # a snapshot
    halos: Input  # each particle's label
    channels: list[Input]  # in the image's order
    preview: Input | None = None
    features: Input | None = None  # of the preview, for preview_cnn


@dataclass(frozen=True)
class FitData(Generic[Input]):
    bins: MassBins
    final_redshift: float
    least_resolved: float  # log M; 0 where it is not known
    train: list[BoxInputs[Input]]
    validation: list[BoxInputs[Input]]  # with none, a slab of each training box is held out


@dataclass(frozen=True)
class Fit(Arguments, Generic[Input]):
    function: ClassVar[str] = f"{STAGES}.fit:run"

    recipe: Recipe
    training: Training | None  # None for a model that learns nothing
    seed: int
    data: FitData[Input]


@dataclass(frozen=True)
class FitPreview(Arguments, Generic[Input]):
    function: ClassVar[str] = f"{PREVIEW_STAGES}.fit:run"

    recipe: PreviewRecipe
    training: Training | None  # None for preview_fof
    seed: int
    min_members: int  # of a halo in the catalogue
    data: FitData[Input]


@dataclass(frozen=True)
class Theory(Arguments, Generic[Input]):
    """Either `A_s` or `sigma_8` sets the amplitude."""

    function: ClassVar[str] = f"{STAGES}.theory:run"

    power: Input
    A_s: float | None
    sigma_8: float | None
    omega_m: float
    redshift: float
    edges: list[float]  # of the bins, in log10 M
    mass_definition: str | None  # None where no fit holds


@dataclass(frozen=True)
class BoxCosmology(Generic[Input]):
    """It has `sigma_8`, or `A_s` and `power`, or for a user's box perhaps none of them."""

    omega_m: float
    sigma_8: float | None = None
    A_s: float | None = None
    power: Input | None = None


@dataclass(frozen=True)
class DescribeCosmology(Arguments, Generic[Input]):
    function: ClassVar[str] = f"{STAGES}.theory:describe"

    boxes: dict[str, list[BoxCosmology[Input]]]  # by split
    redshift: float  # of the halos


@dataclass(frozen=True)
class Flows(Arguments, Generic[Input]):
    function: ClassVar[str] = f"{STAGES}.flows:run"

    snapshots: list[Input]


@dataclass(frozen=True)
class Validate(Arguments, Generic[Input]):
    function: ClassVar[str] = f"{STAGES}.evaluate:validate"

    fit: Input


@dataclass(frozen=True)
class ShownField(Generic[Input]):
    """The input field in the picture of the first test box."""

    channel: str
    field: Input


@dataclass(frozen=True)
class Test(Arguments, Generic[Input]):
    function: ClassVar[str] = f"{STAGES}.evaluate:test"

    fit: Input
    boxes: list[BoxInputs[Input]]
    box_numbers: list[int]  # for the `box` of the halos table
    theories: list[Input]  # one for each box, or none
    shown_field: ShownField[Input]
    flows: Input | None
    figures: list[str]  # the further ones, each of which needs a table
    noted_checks: list[Input]  # each has notes for the answer
