from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import integrate
from scipy.ndimage import gaussian_filter
from sklearn.metrics import mean_squared_error, r2_score

from dmreg.runners.halo_mass import training
from dmreg.runners.halo_mass.bins import MassBins
from dmreg.runners.halo_mass.coverage import CountErrors, Coverage, Span, TrainingRanges
from dmreg.runners.halo_mass.crops import SYMMETRIES, Crops, CropShape, LabelledBox, cut, turn, voxel_labels
from dmreg.runners.halo_mass.kind import recipe_of
from dmreg.runners.halo_mass.losses import CauchyLoss
from dmreg.runners.halo_mass.model import Design, Model
from dmreg.runners.halo_mass.networks import FieldCnn, ImageCnn, MultiscaleCnn, PaperCnn, WithImagePoisson
from dmreg.runners.halo_mass.prior import Census, measure_prior
from dmreg.runners.halo_mass.score import contrasts, score
from dmreg.runners.halo_mass.tables.accuracy import Tally
from dmreg.runners.halo_mass.tables.rows import summed_rows
from dmreg.runners.numerics import winograd
from dmreg.runners.numerics.muon import Muon, orthogonalised
from dmreg.runners.pipeline.evaluation import Evaluation
from dmreg.specs import halo_learning as sections
from dmreg.specs.halo_mass import HaloMassSpec, Image
from dmreg.store.box import Box

IS_VECTOR = [False, True, True, True]
BINS = MassBins(np.linspace(10, 14, 17).tolist(), 10.0, 14.0)
BOX = Box(32, 32**3, 1e9, 100, 0.3, 0.7)


def divergence(vectors):
    return sum(np.roll(vectors[..., axis], -1, axis) - np.roll(vectors[..., axis], 1, axis) for axis in range(3))


def synthetic_box(seed):
    """Mass follows the local infall alone. The density is unrelated noise, and the whole box drifts fast."""
    rng = np.random.default_rng(seed)
    field = gaussian_filter(rng.normal(size=(32, 32, 32, 4)), (1.5, 1.5, 1.5, 0), mode="wrap")
    field /= field.std()
    infall = -divergence(field[..., 1:])
    field[..., 1:] += 20 * rng.normal(size=3)
    labels = np.where(infall > -0.5 * infall.std(), 11.5 + 2 * np.tanh(0.3 * infall), 0)
    return LabelledBox(field.astype(np.float32), labels.astype(np.float32))


def census(labels):
    """Halos of two particles each, so that their number is known."""
    members = labels[labels > 0][::2]
    return Census(members, np.full(len(members), 2), labels.size, BOX.particle_mass)


def fitted(components, loss=None, model=None, size=7, steps=150, batch_size=None, **options):
    boxes = [synthetic_box(seed) for seed in range(4)]
    *learned, held_out = [LabelledBox(box.field[..., : sum(components)].copy(), box.labels) for box in boxes]
    prior = measure_prior([census(box.labels) for box in learned], BINS)
    spec = HaloMassSpec(
        kind="halo_mass",
        model=model or sections.FieldCnn(width=8),
        loss=loss or sections.MassBins(),
        image=Image(size=size),
    )
    ranges = TrainingRanges(Span.of([BOX.omega_m]), None, {})
    coverage = Coverage(
        BINS,
        prior,
        BOX,
        ranges,
        learned_mass=len(learned) * BOX.n_particles * BOX.particle_mass,
        heaviest_trained=max(float(box.labels.max()) for box in learned),
        count_errors=CountErrors([1.0] * len(BINS.centres), 0),
    )
    torch.manual_seed(0)
    net = Model(Design(recipe_of(spec), components, [1, 1]), coverage)
    training.train(net, learned, [held_out], batch_size, training.Schedule(steps, seed=0, **options))
    return net, held_out


def r2(model, box, step=1):
    members = np.flatnonzero(box.labels)[::step]
    predicted = model.predict(box.field, np.bincount(members, minlength=32**3), BOX).log_mass
    return r2_score(box.labels.ravel()[members], predicted[members])


@pytest.mark.parametrize(("channels", "expected"), [(4, 577_617), (1, 565_617)])
def test_table_1(channels, expected):
    network = PaperCnn(15, IS_VECTOR[:channels], outputs=1)
    assert sum(weight.numel() for weight in network.parameters()) == expected
    features, shapes = torch.zeros(1, channels, 15, 15, 15), []
    for layer in network.layers:
        shapes.append(tuple((features := layer(features)).shape[1:]))
    assert list(dict.fromkeys(shapes)) == [
        *[(32, 15, 15, 15), (32, 13, 13, 15), (32, 7, 7, 15), (64, 7, 7, 15), (64, 4, 4, 15), (64, 2, 2, 15)],
        *[(3840,), (120,), (60,), (1,)],
    ]


@pytest.mark.parametrize("size", [3, 5, 7, 9, 11, 13, 15, 21, 31, 35])
@pytest.mark.parametrize("network", [FieldCnn, MultiscaleCnn])
def test_field_cnn_sees_its_whole_image_and_no_further(network, size):
    crop = torch.randn(1, size + 2, size + 2, size + 2, 4, requires_grad=True)
    outputs = network(size, IS_VECTOR, 1, width=4)(crop, stride=1)
    assert outputs.shape == (1, 3, 3, 3, 1)
    outputs[0, 1, 1, 1].backward()
    seen = crop.grad[0].abs().sum(-1) > 0
    assert seen[1:-1, 1:-1, 1:-1].all()
    assert seen.sum() == size**3


@pytest.mark.parametrize(
    "network",
    [
        FieldCnn(15, IS_VECTOR, 2, 4),
        FieldCnn(5, IS_VECTOR, 2, 4),
        PaperCnn(11, IS_VECTOR, 2),
        ImageCnn(9, IS_VECTOR, 2, 4),
    ],
)
@torch.no_grad()
def test_a_box_gives_each_voxel_the_output_of_its_own_image_whatever_the_bulk_flow(network):
    rng, size = np.random.default_rng(0), network.eval().size
    field = rng.normal(size=(47, 47, 47, 4)).astype(np.float32)
    voxels = np.unique(np.r_[0, 47**3 - 1, rng.integers(20 * 47**2, size=30)])
    corners = np.array(np.unravel_index(voxels, (47,) * 3)).T - size // 2
    images = np.stack([np.roll(field, -corner, (0, 1, 2))[:size, :size, :size] for corner in corners])
    found = torch.cat(list(network.at_voxels(field + np.float32([0, 5, -3, 8]), voxels)))
    torch.testing.assert_close(found, network(torch.from_numpy(images)).flatten(0, 3))


@pytest.mark.parametrize(
    ("network", "size"), [(FieldCnn, 15), (MultiscaleCnn, 15), (MultiscaleCnn, 21), (MultiscaleCnn, 31)]
)
@torch.no_grad()
def test_training_sees_every_fourth_output_of_the_same_function(network, size):
    network, crop = network(size, IS_VECTOR, 2, 4), torch.randn(1, size + 8, size + 8, size + 8, 4)
    torch.testing.assert_close(network(crop), network(crop, stride=1)[:, ::4, ::4, ::4])


def test_averaged_over_all_symmetries_a_prediction_turns_with_its_box():
    plain, box = fitted([1, 3], steps=3)
    averaged = Model(replace(plain.design, recipe=replace(plain.design.recipe, symmetries=48)), plain.coverage)
    averaged.load_state_dict(plain.state_dict())
    field, everywhere = box.field[:9, :9, :9].copy(), np.ones(9**3, int)

    def mismatch(model):
        before = model.predict(field, everywhere, BOX).log_mass.reshape(9, 9, 9, 1)
        after = model.predict(turn(field, 29, IS_VECTOR), everywhere, BOX).log_mass
        return abs(turn(before, 29, [False]).ravel() - after).max()

    assert mismatch(averaged) < 1e-5 < 1e-3 < mismatch(plain)


def test_an_images_own_poisson_velocity_is_newtons_and_turns_with_it():
    network = WithImagePoisson([False], 0, lambda is_vector: ImageCnn(15, is_vector, 1, 4))
    offsets = np.moveaxis(np.indices((15,) * 3) - 7, 0, -1)
    clump = np.exp(-(offsets**2).sum(-1) / 2)
    shift = network.solve(torch.tensor(clump / clump.sum(), dtype=torch.float32)[None])[0]
    # A point mass, less the mean density that it gives the padded cube.
    expected = -1 / (4 * np.pi * 4**2) + 4 / (3 * network.padded[0] ** 3)
    assert shift[11, 7, 7].tolist() == pytest.approx([expected, 0, 0], rel=0.02, abs=1e-7)
    noise = np.random.default_rng(0).normal(size=(15, 15, 15, 1)).astype(np.float32)
    solved, turned = (
        network.solve(torch.from_numpy(d[None, ..., 0]))[0].numpy() for d in (noise, turn(noise, 29, [False]))
    )
    np.testing.assert_allclose(turn(solved.copy(), 29, [True] * 3), turned, atol=1e-5)


def test_each_particle_of_a_voxel_is_equally_likely_to_label_it():
    chunks = [(np.arange(20**3).repeat(len(labels)), np.tile(np.float32(labels), 20**3)) for labels in ([1], [2, 3, 4])]
    labels = voxel_labels(chunks, 20, np.random.default_rng(0))
    np.testing.assert_allclose(np.unique(labels, return_counts=True)[1] / 20**3, [0.25] * 4, atol=0.015)


def test_vectors_turn_with_each_of_the_48_symmetries():
    field = np.random.default_rng(0).normal(size=(6, 6, 6, 4)).astype(np.float32)
    field[..., 0] = divergence(field[..., 1:])
    turned = np.empty((len(SYMMETRIES), *field.shape), np.float32)
    for out, (axes, signs) in zip(turned, SYMMETRIES, strict=True):
        cut(field, np.array([-2, 3, 5]), 1, axes, signs, np.array([1]), out)
        np.testing.assert_allclose(divergence(out[..., 1:]), out[..., 0], atol=1e-5)
    assert len({out.tobytes() for out in turned}) == 48


def test_crops_carry_the_labels_of_their_images_centres_under_all_symmetries():
    labels = np.arange(20**3, dtype=np.float32).reshape(20, 20, 20)
    field = np.stack([labels, *np.full((20, 20, 20, 3), [1, 2, 3]).T], axis=-1, dtype=np.float32)
    crops, drawn = Crops([LabelledBox(field, labels)], IS_VECTOR, CropShape(7, 4, 3), np.isfinite).draw(
        600, np.random.default_rng(0)
    )
    np.testing.assert_array_equal(crops[:, 3:-3:4, 3:-3:4, 3:-3:4, 0], drawn)
    assert len({tuple(crop[0, 0, 0, 1:]) for crop in crops}) == 48


@pytest.mark.parametrize("loss", [sections.MassBins(), sections.Mse(), sections.Cauchy()], ids=str)
def test_field_cnn_learns_labels_that_depend_on_velocity_alone(loss):
    model, box = fitted([1, 3], loss)
    print(f"R² with velocity {r2(model, box):.3f}")
    assert r2(model, box) > 0.9
    prediction, in_halo = model.predict(box.field, np.ones(32**3, int), BOX), box.labels.ravel() > 0
    assert prediction.p_halo.mean() == pytest.approx(in_halo.mean(), abs=0.02)
    assert np.mean((prediction.p_halo > 0.5) == in_halo) > 0.9
    assert prediction.halo_counts.sum() == pytest.approx(in_halo.sum() / 2, rel=0.05)


def test_without_velocity_it_cannot():
    found = r2(*fitted([1]))
    print(f"R² without velocity {found:.3f}")
    assert abs(found) < 0.03


def test_paper_cnn_learns_them_too():
    assert r2(*fitted([1, 3], sections.Mse(), sections.PaperCnn(), size=11, steps=250, batch_size=16), step=40) > 0.3


def test_the_cauchy_loss_is_a_normalised_density():
    loss = CauchyLoss(BINS, measure_prior([census(np.float32([11, 11, 12]))], BINS), gamma=0.2)
    total, _ = integrate.quad(lambda y: float(torch.exp(-loss.penalty(torch.tensor(0.7), torch.tensor(y)))), -1, 1)
    assert total == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("optimiser", ["muon", "adam"])
def test_training_resumes_from_a_checkpoint_with_the_same_numbers(tmp_path, monkeypatch, optimiser):
    fit = partial(fitted, [1, 3], steps=20, optimiser=optimiser)

    def interrupt(step, metrics):
        if step == 12:
            raise KeyboardInterrupt

    unbroken_curve, resumed_curve, steps_taken = [], [], []
    monkeypatch.setattr(training, "CURVE_POINTS", 5)
    unbroken, _ = fit(report=lambda *point: unbroken_curve.append(point))
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        fit(checkpoint=tmp_path / "checkpoint", report=interrupt)
    kind = {"muon": Muon, "adam": torch.optim.AdamW}[optimiser]
    take_step = kind.step
    monkeypatch.setattr(kind, "step", lambda self: steps_taken.append(take_step(self)))
    resumed, _ = fit(checkpoint=tmp_path / "checkpoint", report=lambda *p: resumed_curve.append(p))
    assert len(steps_taken) == 9
    assert resumed_curve == unbroken_curve
    torch.testing.assert_close(resumed.state_dict(), unbroken.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("shape", [(16, 108), (64, 24), (1, 64)])
def test_muon_keeps_the_singular_vectors_and_evens_out_the_singular_values(shape):
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    values = torch.logspace(0, -1, min(shape))
    found = left.T @ orthogonalised(1e-4 * left * values @ right) @ right.T
    torch.testing.assert_close(found, found.diag().diag(), rtol=0, atol=1e-4)
    assert 0.65 < found.diag().min() <= found.diag().max() < 1.25


def test_muon_learns_more_than_adam_in_the_same_steps():
    muon, adam = (r2(*fitted([1, 3], steps=40, optimiser=name)) for name in ("muon", "adam"))
    assert muon > adam + 0.02


@pytest.mark.parametrize(
    ("model", "step"),
    [
        (sections.FieldCnn(width=8), 1),
        pytest.param(sections.MultiscaleCnn(width=8), 1, marks=pytest.mark.long),
        pytest.param(sections.ImageCnn(width=8), 10, marks=pytest.mark.long),
    ],
    ids=lambda value: getattr(value, "type", ""),
)
def test_bfloat16_costs_no_accuracy_even_in_a_fast_bulk_flow(monkeypatch, model, step):
    monkeypatch.setattr(training, "has_fast_bfloat16", lambda device: True)
    coarse, exact = (r2(*fitted([1, 3], model=model, steps=80, needs_float32=flag), step) for flag in (False, True))
    print(f"R² in bfloat16 {coarse:.4f}, and in float32 {exact:.4f}")
    assert coarse != exact
    assert coarse > exact - 0.005


@pytest.mark.parametrize(("dilation", "planes"), [(2, 5), (2, 12), (4, 24), (4, 29)])
def test_winograds_convolution_is_torchs(dilation, planes):
    torch.manual_seed(0)
    features = torch.randn(2, 16, planes, 11, 13).to(memory_format=torch.channels_last_3d)
    weight, bias = torch.randn(5, 16, 3, 3, 3) / 20, torch.randn(5)
    expected = torch.conv3d(features.double(), weight.double(), bias.double(), dilation=dilation)
    torch.testing.assert_close(winograd.conv3d(features, weight, bias, dilation).double(), expected, rtol=0, atol=3e-5)


def test_a_diverging_fit_fails():
    with pytest.raises(FloatingPointError, match="learning_rate"):
        fitted([1, 3], sections.Mse(), steps=20, learning_rate=1e12)


def test_metrics_agree_with_scikit_learn_and_d_keeps_its_sign():
    rng = np.random.default_rng(0)
    true, noise = rng.uniform(11, 12, 3000), rng.normal(0, 0.2, 3000)
    unit, mass_bin = rng.integers(20, size=3000), ((true - 10) * 4).astype(int)
    assert score(summed_rows(unit, mass_bin, true, true + noise)) == pytest.approx(
        {"mse": mean_squared_error(true, true + noise), "r2": r2_score(true, true + noise)}
    )
    tally, first = Tally(BINS), true < 11.25
    for rows in (slice(1000), slice(1000, None)):
        tally.add(true[rows], (true + noise)[rows])
    first_bin = tally.accuracy(11.5).iloc[0]
    assert first_bin["r2"] == pytest.approx(r2_score(true[first], (true + noise)[first]))
    assert first_bin["mse_prior"] == pytest.approx(np.mean((true[first] - 11.5) ** 2))
    assert first_bin["pred_p75"] == pytest.approx(np.percentile((true + noise)[first], 75), abs=0.005)
    assert tally.violins()["n_particles"].sum() == 3000

    hmf = pd.DataFrame({"log_mass_low": BINS.edges[:-1], "log_mass_high": BINS.edges[1:]})
    good, bad = (
        [Evaluation(summed_rows(unit, mass_bin, true, true + k * noise), {}, {"hmf": hmf})] * 2 for k in (1, 2)
    )
    np.testing.assert_allclose(contrasts(baseline=bad, arm=good)["d"]["d"], [3] * 4)
    np.testing.assert_allclose(contrasts(baseline=good, arm=bad)["d"]["d"], [-0.75] * 4)
