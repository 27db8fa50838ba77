"""Checks every CUDA path against the CPU, and times both: python benchmarks/gpu.py [--device cuda:N] [--small]

It runs from a bare checkout, with only torch, numpy, scipy, numba, pandas and safetensors. The exit status is 0 if
every check held, 1 if one failed, and 3 if none failed but one could not be made. `--device cpu` only rehearses.
"""

import argparse
import copy
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any, NoReturn, TypeVar

import numpy as np
import torch

REPOSITORY = Path(__file__).resolve().parents[1]
LAST_START = 400  # seconds after which no check begins, so that the whole takes under eight minutes
EXIT_STATUS = {"failed": 1, "could not be made": 3, "held": 0}  # the worst first

Result = TypeVar("Result")
Values = Mapping[str, Any]  # arrays or tensors, by name

# The spec's sections need pydantic, and pikan only reads their fields.
Kan, Mlp, Adam, Lbfgs, LevenbergMarquardt = (
    type(name, (SimpleNamespace,), {}) for name in ("Kan", "Mlp", "Adam", "Lbfgs", "LevenbergMarquardt")
)


def _module(name: str, **contents: Any) -> ModuleType:
    module = ModuleType(name)
    vars(module).update(contents)
    return module


def _absent(*arguments: Any) -> NoReturn:
    raise ImportError("a check needs a library that this script does without")


@contextmanager
def bare_checkout() -> Iterator[None]:
    """Meanwhile `dmreg` is this checkout, less its specs and the libraries that no CUDA path calls."""
    sections = {one.__name__: one for one in (Kan, Mlp, Adam, Lbfgs, LevenbergMarquardt)}
    annotations = dict.fromkeys(("Architecture", "OptimiserSettings", "Background", "Mode"), Any)
    libraries = [_module("pydantic", TypeAdapter=_absent), _module("finufft")]
    packages = [
        _module("dmreg", __path__=[str(REPOSITORY)]),
        _module("dmreg.specs", __path__=[str(REPOSITORY / "specs")]),
        _module("dmreg.specs.pikan", **sections, **annotations),
    ]
    sys.modules.update({module.__name__: module for module in (*packages, *libraries)})
    yield
    for library in libraries:
        del sys.modules[library.__name__]


with bare_checkout():
    from dmreg.runners.execution.devices import Devices
    from dmreg.runners.halo_mass import training
    from dmreg.runners.halo_mass.bins import mass_bins
    from dmreg.runners.halo_mass.boxes.labels import Region, Targets, label_particles
    from dmreg.runners.halo_mass.coverage import CountErrors, Coverage, Span, TrainingRanges
    from dmreg.runners.halo_mass.crops import LabelledBox
    from dmreg.runners.halo_mass.model import Design, Model, exact_convolutions
    from dmreg.runners.halo_mass.preview import training as preview_training
    from dmreg.runners.halo_mass.preview.features import Features, describe
    from dmreg.runners.halo_mass.preview.model import PreviewCnn, PreviewDesign
    from dmreg.runners.halo_mass.prior import Census, measure_prior
    from dmreg.runners.halo_mass.recipe import Channel, Image, Part, PreviewRecipe, Recipe
    from dmreg.runners.halo_mass.simulation import nbody
    from dmreg.runners.halo_mass.simulation.centres import periodic_centres
    from dmreg.runners.halo_mass.simulation.fof import friends_of_friends
    from dmreg.runners.halo_mass.simulation.initial_conditions import lagrangian, linear_field
    from dmreg.runners.pikan import training as pikan_training
    from dmreg.runners.pikan.onedim import solution as pikan
    from dmreg.runners.pikan.onedim.course import LineCourse
    from dmreg.runners.pikan.universe import Background, zeldovich
    from dmreg.specs.errors import InputError
    from dmreg.store.box import Box
    from dmreg.store.process_state import using_attribute
    from dmreg.store.snapshot import Snapshot


@dataclass(frozen=True)
class Sizes:
    particles: int  # a side
    voxels: int  # a side
    image: int
    width: int
    steps: int  # of training
    batch: int | None  # None is each network's own
    images: int  # that a network for single images predicts


USUAL = Sizes(particles=128, voxels=64, image=15, width=16, steps=20, batch=None, images=512)
SMALL = Sizes(particles=16, voxels=12, image=11, width=4, steps=4, batch=8, images=8)


class Mismatch(Exception):
    pass


class Interrupted(Exception):
    pass


@dataclass
class Check:
    """One path's comparisons. Each raises Mismatch if it does not hold."""

    device: str
    sizes: Sizes
    lines: list[str] = field(default_factory=list)

    def on_both(self, label: str, work: Callable[[str], Result]) -> tuple[Result, Result]:
        """The CPU's result and the device's. Each is timed on its second turn, so no compiling counts."""
        results, seconds = [], []
        for device in ("cpu", self.device):
            work(device)
            started = time.perf_counter()
            results.append(work(device))
            if device.startswith("cuda"):
                torch.cuda.synchronize(device)
            seconds.append(time.perf_counter() - started)
        cpu, other = seconds
        self.lines.append(f"{label}: CPU {cpu:.3g} s, {self.device} {other:.3g} s, {cpu / other:.3g} times as fast")
        return results[0], results[1]

    def close(self, label: str, expected: Values, found: Values, limit: float, share: float = 1) -> None:
        """That `share` of each array's values differ by at most `limit` of its largest."""
        errors = {}
        for name in expected:
            ours, theirs = _array(expected[name]), _array(found[name])
            if ours.shape != theirs.shape or not ours.size or not np.isfinite([ours, theirs]).all():
                raise Mismatch(f"{label}: {name} is empty, not finite, or of another shape")
            errors[name] = np.quantile(abs(ours - theirs), share) / (abs(ours).max() or 1)
        worst = max(errors, key=errors.__getitem__)
        if errors[worst] > limit:
            raise Mismatch(f"{label}: {worst} differs by {errors[worst]:.2g}, and the limit is {limit:g}")
        self.lines.append(f"{label}: " + (f"within {errors[worst]:.2g}, of {limit:g} allowed" if limit else "equal"))

    def resumed(self, trainer: ModuleType, train: Callable[..., Result]) -> Result:
        """What train(device, report, checkpoint) gives if it is stopped half way, and started again."""

        def stop(step: int, metrics: Mapping[str, float]) -> None:
            if step > self.sizes.steps / 2:
                raise Interrupted

        with tempfile.TemporaryDirectory() as folder, using_attribute(trainer, "CHECKPOINT_SECONDS", 0):
            checkpoint = Path(folder, "checkpoint")
            with suppress(Interrupted):
                train(self.device, stop, checkpoint)
                raise Mismatch("the training could not be stopped")
            if not checkpoint.exists():
                raise Mismatch("the training left no checkpoint")
            return train(self.device, _ignore, checkpoint)


def _array(values: Any) -> np.ndarray:
    return np.asarray(values.detach().cpu() if isinstance(values, torch.Tensor) else values, float)


def _ignore(step: int, metrics: Mapping[str, float]) -> None:
    pass


@cache
def initial_box(side: int) -> Snapshot:
    k = np.geomspace(1e-3, 1e2, 200)
    power = 2e6 * k / (1 + (k / 0.02) ** 2) ** 1.4  # roughly that of cold dark matter
    box = Box(float(side), side**3, 8.3e10, 49, 0.3, 0.7)
    return lagrangian(linear_field(k, power, side, box.size, seed=1), box)


def check_simulation(check: Check) -> None:
    """Against the compiled step that the CPU uses. Orbits in halos magnify rounding, so a hundredth may stray."""
    initial = initial_box(check.sizes.particles)
    size = initial.box.size

    def simulate(device: str) -> Values:
        final = nbody.snapshot_at(0, initial, 2 * check.sizes.particles, check.sizes.steps, device=device)
        moved = (final.positions - initial.positions + size / 2) % size - size / 2
        return {"displacement": moved, "velocity": final.velocities}

    expected, found = check.on_both(f"{check.sizes.particles}³ particles", simulate)
    check.close("particles at z = 0", expected, found, 2e-3, share=0.99)
    check.close("a second run", found, simulate(check.device), 0)


@cache
def labelled_box(side: int) -> tuple[LabelledBox, Coverage]:
    """A density and a velocity of noise, and masses that follow the density."""
    values = np.random.default_rng(0).standard_normal((side, side, side, 4), np.float32)
    labels = np.where(values[..., 0] > -0.5, 13 + 0.4 * values[..., 0], 0).astype(np.float32)
    box = Box(100.0, 64**3, 1e11, 49, 0.3, 0.7)
    bins = mass_bins(box.particle_mass, 20, box.n_particles, None, None, 0.25)
    halos = labels[labels > 0]
    prior = measure_prior([Census(halos, np.ones(len(halos)), labels.size, box.particle_mass)], bins)
    ranges = TrainingRanges(Span(0.3, 0.3), None, {})
    return LabelledBox(values, labels), Coverage(bins, prior, box, ranges, 1e16, 15, CountErrors([], 0))


def new_model(sizes: Sizes, network: str, loss: str, solves_poisson: bool, symmetries: int) -> Model:
    package = "dmreg.runners.halo_mass"
    recipe = Recipe(
        Part(f"{package}.networks:{network}", {} if network == "PaperCnn" else {"width": sizes.width}),
        Part(f"{package}.losses:{loss}", {"gamma": 0.2} if loss == "CauchyLoss" else {}),
        Image(sizes.image, 1.0, "", [Channel("density", "", solves_poisson), Channel("velocity", "")]),
        symmetries,
    )
    torch.manual_seed(0)
    return Model(Design(recipe, [1, 3], [1.0, 1.0]), labelled_box(sizes.voxels)[1])


def check_training(check: Check, fresh: Any, fit: Callable[[Any, training.Schedule], None]) -> Any:
    """Returns the model that the device trained. Optimisers magnify rounding, so only the losses are compared."""

    def train(device: str, report: Any = _ignore, checkpoint: Path | None = None, model: Any = fresh) -> Any:
        model = copy.deepcopy(model).to(device)
        fit(model, training.Schedule(check.sizes.steps, 0, report=report, checkpoint=checkpoint, needs_float32=True))
        return model

    steady = copy.deepcopy(fresh)
    for layer in steady.modules():
        if isinstance(layer, torch.nn.Dropout):
            layer.p = 0  # a card draws other random numbers than the CPU

    def losses(device: str) -> Values:
        curve = []
        train(device, lambda step, metrics: curve.append(metrics), model=steady)
        return {name: [point[name] for point in curve] for name in ("train_loss", "validation_loss")}

    check.close("losses in training", *check.on_both(f"{check.sizes.steps} steps of training", losses), 0.02)
    unbroken = train(check.device)
    check.close("weights after a resume", unbroken.state_dict(), check.resumed(training, train).state_dict(), 0)
    return unbroken


def check_gradients(check: Check, model: Any, loss_of: Callable[[Any], torch.Tensor]) -> None:
    def gradients(device: str) -> Values:
        placed = copy.deepcopy(model).to(device).eval()
        with exact_convolutions():
            loss = loss_of(placed)
            parts = torch.autograd.grad(loss, list(placed.parameters()))
        return {"loss": loss, "gradient": torch.cat([part.ravel() for part in parts])}

    check.close("loss and gradient", gradients("cpu"), gradients(check.device), 2e-3)


def check_network(network: str, loss: str, check: Check, solves_poisson: bool = False, symmetries: int = 1) -> None:
    sizes = check.sizes
    box, coverage = labelled_box(sizes.voxels)
    fresh = new_model(sizes, network, loss, solves_poisson, symmetries)
    trained = check_training(
        check, fresh, lambda model, schedule: training.train(model, [box], [box], sizes.batch, schedule)
    )
    images = np.random.default_rng(1).standard_normal((8, *[sizes.image] * 3, 4), np.float32)
    labels = np.linspace(12.9, 13.9, len(images), dtype=np.float32)

    def loss_of(model: Model) -> torch.Tensor:
        outputs = model.network(torch.from_numpy(images).to(model.network.vector_mask.device))
        return model.loss(outputs.flatten(0, 3), labels)

    check_gradients(check, trained, loss_of)
    occupancy = np.ones(box.labels.size, int)
    if fresh.network.images_per_side == 1:
        occupancy[sizes.images :] = 0

    def predict(device: str) -> Values:
        prediction = copy.deepcopy(trained).to(device).predict(box.field, occupancy, coverage.box)
        return {name: getattr(prediction, name)[occupancy > 0] for name in ("log_mass", "p_halo")}

    expected, found = check.on_both(f"predicting {occupancy.sum():,} voxels", predict)
    check.close("log masses", {"log_mass": expected["log_mass"]}, found, 1e-4)
    # The other losses look their probability up in a table, and rounding may carry a voxel into the next row.
    check.close("probabilities", {"p_halo": expected["p_halo"]}, found, 1e-3, 1 if loss == "MassBinsLoss" else 0.9)


def previewed_box(side: int) -> tuple[Features, Targets]:
    """The preview's own groups stand in for the true halos."""
    initial = initial_box(side)
    size = initial.box.size
    preview = nbody.snapshot_at(0, initial, 2 * side, 10)
    halo_of, members = friends_of_friends(preview.positions, size, 0.3, 10)
    centres = periodic_centres(preview.positions, halo_of, len(members), size)
    targets = label_particles(initial, halo_of, members, members * initial.box.particle_mass, centres)
    return describe(initial, preview), targets


def check_preview(check: Check) -> None:
    sizes = check.sizes
    features, targets = previewed_box(sizes.particles)
    box = preview_training.LabelledPreview(
        features, targets, initial_box(sizes.particles).box.particle_mass, Region.WHOLE_BOX
    )
    torch.manual_seed(0)
    fresh = PreviewCnn(PreviewDesign(PreviewRecipe(10, 2, sizes.width)), labelled_box(sizes.voxels)[1])
    trained = check_training(
        check, fresh, lambda model, schedule: preview_training.train(model.network, [box], [box], sizes.batch, schedule)
    )

    def loss_of(model: PreviewCnn) -> torch.Tensor:
        _, outputs = next(model.network.everywhere(features))
        return torch.stack([values.square().mean() for values in outputs]).sum()

    check_gradients(check, trained, loss_of)

    def guess(device: str) -> Values:
        guessed = copy.deepcopy(trained).to(device).guess(features)
        return {"p_halo": guessed.p_halo, "log_size": guessed.log_size}

    check.close("guesses", *check.on_both(f"predicting {sizes.particles}³ particles", guess), 1e-3)


def check_pikan(architecture: Any, optimiser: type, check: Check) -> None:
    """Runs of this kind stay on the CPU. These times show whether that is right on this machine."""
    edges = [0.9, 1.1, 1.3]
    settings = optimiser(steps=check.sizes.steps // 2, learning_rate=0.01, decay=True)
    if optimiser is Lbfgs:
        check = replace(check, sizes=SMALL)  # each of its steps is twenty
        settings.steps = SMALL.steps // 2
    design = pikan.Design(architecture, edges, Background(), odd=True, exact=True, centres=[0.0])
    initial = zeldovich([SimpleNamespace(k=1, amplitude=1, phase=0)], Background(), edges[0])
    q = np.linspace(-0.5, 0.5, 101)

    def solve(device: str, report: Any = _ignore, checkpoint: Path | None = None) -> Values:
        solution = pikan.Solution(design, initial)
        course = LineCourse(solution, settings, 5 * check.sizes.voxels, 8, seed=0, device=device)
        pikan_training.train(course, tolerance=np.inf, report=report, checkpoint=checkpoint)
        # Zel'dovich's solution coasts, so what is left is all the network's.
        coasting = solution.chunks[0].coasting(initial.at(q), np.full(len(q), edges[-1]))
        return {"learned displacement": (solution(q, edges[-1]) - coasting)[0]}

    expected, found = check.on_both(f"{2 * settings.steps} steps of training", solve)
    check.close("solution", expected, found, 0.03)
    check.close("solution after a resume", found, check.resumed(pikan_training, solve), 0)


KAN = Kan(widths=[3], base="linear", grid=SimpleNamespace(q=16, tau=3, hidden=104))
DEEP_KAN = Kan(widths=[3, 2], base="silu", grid=SimpleNamespace(q=6, tau=2, hidden=24))
CHECKS: dict[str, Callable[[Check], None]] = {
    "simulation": check_simulation,
    "field_cnn, mass_bins": partial(check_network, "FieldCnn", "MassBinsLoss"),
    "multiscale_cnn, mse, 2 symmetries": partial(check_network, "MultiscaleCnn", "MseLoss", symmetries=2),
    "image_cnn with Poisson's equation, cauchy": partial(check_network, "ImageCnn", "CauchyLoss", solves_poisson=True),
    "preview_cnn": check_preview,
    "pikan: kan, levenberg_marquardt": partial(check_pikan, KAN, LevenbergMarquardt),
    "pikan: a deeper kan with silu, adam": partial(check_pikan, DEEP_KAN, Adam),
    "pikan: mlp, lbfgs": partial(check_pikan, Mlp(widths=[16, 8]), Lbfgs),
    "paper_cnn, mse": partial(check_network, "PaperCnn", "MseLoss"),
}


def outcome_of(run: Callable[[Check], None], check: Check) -> str:
    is_card = check.device.startswith("cuda")
    if is_card:
        torch.cuda.reset_peak_memory_stats(check.device)
    try:
        run(check)
    except Mismatch as error:
        check.lines.append(str(error))
        return "failed"
    except Exception:  # a tensor on the wrong device raises, and the other checks are still wanted
        check.lines += traceback.format_exc().splitlines()
        return "failed"
    if is_card:
        check.lines.append(f"at most {torch.cuda.max_memory_allocated(check.device) / 1e9:.2f} GB on the card")
    return "held"


def run_checks(device: str, sizes: Sizes, deadline: float) -> int:
    outcomes = []
    for name, run in CHECKS.items():
        check = Check(device, sizes)
        if time.monotonic() < deadline:
            outcomes.append(outcome_of(run, check))
        else:
            outcomes.append("could not be made")
            check.lines.append("the time ran out: try --small")
        print(f"{name}: {outcomes[-1]}", *check.lines, sep="\n    ", flush=True)
    print(", ".join(f"{outcomes.count(outcome)} {outcome}" for outcome in reversed(EXIT_STATUS)))
    return next(status for outcome, status in EXIT_STATUS.items() if outcome in outcomes)


def main() -> int:
    deadline = time.monotonic() + LAST_START
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", help="cuda, cuda:N, or cpu to rehearse")
    parser.add_argument("--small", action="store_true", help="tiny inputs, whose times mean little")
    options = parser.parse_args()
    sizes = SMALL if options.small else USUAL
    if options.device == "cpu":
        print("A rehearsal on the CPU. The checks of CUDA could not be made.")
        return run_checks("cpu:0", sizes, deadline)  # under another name, the CPU takes a card's paths
    try:
        device = Devices(options.device).place(0).device
    except InputError as error:
        device = "cpu"
        print(error)
    if device == "cpu":
        print("The checks could not be made: there is no GPU that works.")
        return EXIT_STATUS["could not be made"]
    print(f"{torch.cuda.get_device_name(device)}, torch {torch.__version__}, {torch.get_num_threads()} CPU threads")
    torch.cuda.init()
    return run_checks(device, sizes, deadline)


if __name__ == "__main__":
    sys.exit(main())
