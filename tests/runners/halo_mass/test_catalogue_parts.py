"""The parts of a predicted catalogue and of its scores, each against a plain or an analytic answer."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from loads import LATTICE, make_glass, zeldovich

from dmreg.runners.analysis.samples import estimate_difference, estimate_metrics
from dmreg.runners.halo_mass.bins import mass_bins
from dmreg.runners.halo_mass.boxes.labels import Region, label_particles
from dmreg.runners.halo_mass.coverage import CountErrors, Coverage, Span, TrainingRanges
from dmreg.runners.halo_mass.preview import neighbours
from dmreg.runners.halo_mass.preview.calibration import Calibration, match_abundances
from dmreg.runners.halo_mass.preview.features import EMPTY, describe, lattice_cells
from dmreg.runners.halo_mass.preview.groups import Candidates, Catalogue, Groups
from dmreg.runners.halo_mass.preview.matching import match_halos
from dmreg.runners.halo_mass.preview.network import MARGIN, PreviewNetwork
from dmreg.runners.halo_mass.preview.run import run_preview
from dmreg.runners.halo_mass.prior import Census, measure_prior
from dmreg.runners.halo_mass.score import score
from dmreg.runners.halo_mass.tables.catalogue import Comparison
from dmreg.runners.halo_mass.tables.examples import clumps
from dmreg.runners.halo_mass.tables.mass_function import (
    Counts,
    chi2_terms,
    count_error,
    count_halos,
    hmf_table,
    judged_bins,
    measure_count_errors,
)
from dmreg.runners.halo_mass.tables.rows import Sample
from dmreg.runners.numerics.background import growth_factor, velocity_per_displacement
from dmreg.store.box import Box
from dmreg.store.snapshot import Snapshot, wrap

BOX = Box(10, 1000, 1e10, 100, 0.3, 0.7)
BINS = mass_bins(1e10, 20, 10**6, None, None, 0.2)


def scattered(box=BOX, seed=0):
    rng = np.random.default_rng(seed)
    positions = wrap(rng.uniform(0, box.size, (box.n_particles, 3)), box.size)
    return Snapshot(box, np.arange(box.n_particles), positions, rng.normal(size=positions.shape).astype(np.float32))


@pytest.mark.parametrize("redshift", [0, 1])
def test_a_preview_grows_a_long_wave_as_linear_theory_does(redshift):
    box = Box(100, 16**3, 1e10, 63, 0.3, 0.7)
    start = ((np.indices((16,) * 3).reshape(3, -1).T + 0.5) * (100 / 16)).astype(np.float32)
    wave = np.sin(2 * np.pi * start[:, 0] / 100)
    shift = np.outer(wave * growth_factor(1 / 64, 0.3), [1, 0, 0]).astype(np.float32)
    initial = Snapshot(box, np.arange(16**3), start + shift, shift * np.float32(velocity_per_displacement(1 / 64, 0.3)))
    preview = run_preview(initial, redshift, 32, 20)
    a = 1 / (1 + redshift)
    amplitude = (preview.positions - start)[:, 0] @ wave / (wave @ wave)
    assert amplitude == pytest.approx(growth_factor(a, 0.3), rel=0.03)
    speed = preview.velocities[:, 0] @ wave / (wave @ wave)
    assert speed == pytest.approx(growth_factor(a, 0.3) * velocity_per_displacement(a, 0.3), rel=0.05)


@pytest.mark.parametrize("size", [2.5, 5.3])
def test_surroundings_are_the_sums_over_all_periodic_pairs(size):
    rng = np.random.default_rng(1)
    positions, velocities = rng.uniform(0, size, (2, 300, 3)).astype(np.float32)
    values = rng.normal(size=(300, 2)).astype(np.float32)
    offsets = ((positions - positions[:, None] + size / 2) % size - size / 2) / neighbours.RADIUS
    relative = velocities - velocities[:, None]
    weights = (1 - (offsets**2).sum(axis=2)).clip(0)

    def mean(of_pairs):
        return np.einsum("ij,ij...->i...", weights / weights.sum(axis=1, keepdims=True), of_pairs)

    expected = np.column_stack(
        [
            weights.sum(axis=1),
            (1 - 4 * (offsets**2).sum(axis=2)).clip(0).sum(axis=1),
            mean((relative**2).sum(axis=2)),
            mean((relative * offsets).sum(axis=2)),
            mean(np.broadcast_to(values, (300, 300, 2))),
            mean(offsets),
            mean(relative),
        ]
    )
    np.testing.assert_allclose(neighbours.surroundings(positions, velocities, values, size), expected, atol=2e-4)


def test_a_sampled_dense_cell_still_gives_the_density():
    positions = np.random.default_rng(0).uniform(0, 4, (20_000, 3)).astype(np.float32)
    weight = neighbours.surroundings(positions, positions, positions[:, :2].copy(), 4)[:, neighbours.WEIGHT]
    assert weight.mean() == pytest.approx(20_000 / 4**3 * 8 * np.pi / 15 * neighbours.RADIUS**3, rel=0.02)


@pytest.mark.parametrize("corner", [0, 0.5, 0.25])
def test_each_particle_of_a_lattice_has_its_own_cell_whatever_its_id(power, corner):
    # In so small a box, particles have already moved by over half a spacing.
    initial = zeldovich(np.full((1, 3), corner), power, 16, 0.4, seed=1, redshift=20)
    order = np.random.default_rng(0).permutation(16**3)
    shuffled = replace(initial, positions=initial.positions[order], velocities=initial.velocities[order])
    _, occupant = lattice_cells(shuffled)
    steps = np.diff(np.array(np.unravel_index(order[occupant], (16,) * 3)), axis=1) % 16
    assert sorted(occupant.ravel()) == list(range(16**3))
    assert (steps == np.array([1, 0, 0])[:, None, None, None]).all()


def test_features_are_the_same_in_a_mirrored_box_and_in_one_scaled_to_another_cosmology():
    preview = clumps(BOX, 0)
    plain = describe(scattered(), preview)
    # Gravity has no scale: v² goes as Ω_m (1 + z) times the square of the length.
    box = replace(preview.box, size=2 * preview.box.size, omega_m=0.6, redshift=2 * (1 + preview.box.redshift) - 1)
    positions = wrap(-2 * preview.positions[:, ::-1], box.size)
    other = describe(scattered(), Snapshot(box, preview.ids, positions, -4 * preview.velocities[:, ::-1]))
    alone = plain.scalars[:, 3] < 1e-3  # out of the clumps, whose cells are sampled
    assert 300 < alone.sum() < 900
    np.testing.assert_allclose(other.scalars[alone], plain.scalars[alone], atol=2e-3)
    np.testing.assert_allclose(other.vectors[alone], -plain.vectors[alone][..., ::-1], atol=2e-3)
    np.testing.assert_array_equal(other.scalars[:, :2], plain.scalars[:, :2])


@pytest.mark.parametrize("is_glass", [False, True])
def test_the_whole_box_in_slabs_gives_each_particle_what_its_own_crop_does(power, monkeypatch, is_glass):
    monkeypatch.setattr("dmreg.runners.halo_mass.preview.network.PLANES_A_PASS", 5)
    monkeypatch.setattr("dmreg.runners.halo_mass.preview.network.PARTICLES_A_PASS", 300)
    initial = zeldovich(make_glass(6, steps=5) if is_glass else LATTICE, power, 12, 6, seed=1)
    features = describe(initial, run_preview(initial, 0, 24, 5))
    assert (features.occupant == EMPTY).any() == is_glass
    torch.manual_seed(0)
    network = PreviewNetwork(4)
    found = np.full(12**3, np.nan)
    with torch.no_grad():
        for rows, outputs in network.everywhere(features):
            found[rows] = outputs.membership
        assert np.isfinite(found).all()
        for row in range(0, 12**3, 97):
            centre = np.unravel_index(features.cell[row], (12,) * 3)
            crop = features.occupant[np.ix_(*[(along + np.arange(-MARGIN, MARGIN + 1)) % 12 for along in centre])]
            alone = network(features, np.array([row]), network.context(network.encoded(features, crop[None])))
            assert alone.membership.item() == pytest.approx(found[row], abs=1e-5)


@settings(max_examples=100)
@given(st.lists(st.tuples(st.integers(-1, 2), st.integers(-1, 3)), max_size=14))
def test_halos_match_just_when_each_holds_over_half_of_the_other(labels):
    true_of, predicted_of = np.array(labels, int).reshape(-1, 2).T
    true = [set(np.flatnonzero(true_of == halo)) for halo in range(3)]
    predicted = [set(np.flatnonzero(predicted_of == halo)) for halo in range(4)]
    expected = [
        (i, j, len(one & other) / len(one | other))
        for i, one in enumerate(true)
        for j, other in enumerate(predicted)
        if len(one & other) > len(one) / 2 and len(one & other) > len(other) / 2
    ]
    found = match_halos(true_of, np.array([*map(len, true)]), predicted_of, np.array([*map(len, predicted)]))
    assert list(zip(found.true, found.predicted, found.overlap, strict=True)) == expected


def power_law(count, rng):
    """Whole numbers of particles from 20 up, with n(> m) ∝ 1 / m."""
    return np.rint(19.5 / rng.uniform(0.001, 1, count))


@pytest.mark.parametrize("count", [1, 5, 2000])
def test_matching_abundances_undoes_a_bias_that_depends_on_mass(count):
    masses = power_law(count, np.random.default_rng(0))
    weights = 0.3 * masses**1.15
    calibration = Calibration(0.2, 19.5, *match_abundances(np.append(weights, [2, 3]), masses, 19.5))
    errors = np.log10(calibration.mass(weights) / masses)[np.argsort(-masses)]
    assert errors.mean() == pytest.approx(0, abs=0.002)
    assert np.all(abs(errors[5:]) < 0.02)  # the heaviest few share one correction
    assert np.all(np.diff(calibration.mass(np.geomspace(1, 1e7, 500))) > 0)
    assert calibration.mass(np.array([3.0])) < 19.5


def test_groups_of_one_size_get_different_weights_and_the_tightest_the_most():
    pairs = [(1, 0.02), (3, 0.15), (5, 0.08), (9.99, 0.05)]
    positions = np.array([[x + step * gap, 1, 1] for x, gap in pairs for step in (0, 1)], np.float32) % 10
    groups = Candidates(np.ones(8, bool), positions, None, 10).link(0.2)
    assert groups.weight[groups.group_of[::2]].tolist() == [2.375, 1.625, 1.875, 2.125]


def catalogue_of(group_of, mass, particles):
    members = np.bincount(group_of[group_of >= 0], minlength=len(mass))
    return Catalogue.of(Groups(group_of, members, members), np.array(mass, float), 19.5e10, particles)


def test_a_catalogue_has_the_heaviest_first_with_periodic_centres_and_mean_velocities():
    positions = np.array([[9.9, 1, 1], [0.3, 1, 1], [5, 5, 5], [5, 5, 6], [2, 2, 2], [7, 7, 7]], np.float32)
    particles = Snapshot(BOX, np.arange(6), positions, np.arange(18, dtype=np.float32).reshape(6, 3))
    catalogue = catalogue_of(np.array([0, 0, 2, 2, 1, -1]), [3e11, 1e11, 5e11], particles)
    assert catalogue.halo_of.tolist() == [1, 1, 0, 0, -1, -1]
    expected = [[5, 5, 5.5, 7.5, 8.5, 9.5, 5e11, 2], [0.1, 1, 1, 1.5, 2.5, 3.5, 3e11, 2]]
    np.testing.assert_allclose(catalogue.table().to_numpy(), expected, rtol=1e-5)
    assert catalogue_of(np.full(6, -1), [], particles).table().shape == (0, 8)


def test_completeness_purity_and_scatter_are_those_counted_by_hand():
    particles = scattered()
    members = np.array([200, 150, 120, 110, 100, 30])
    true_of = np.append(np.repeat(np.arange(6), members), np.full(290, -1))
    targets = label_particles(particles, true_of, members, members * 1e10, np.zeros((6, 3)))
    # Halos 0 and 1 are merged, so 0 matches and 1 is lost. 4 is not above 100 particles, but its prediction is.
    predicted_of = np.array([0, 0, 1, 2, 3, 4, -1])[true_of]
    predicted_of[-140:] = 5  # a false one
    catalogue = catalogue_of(predicted_of, [400e10, 120e10, 55e10, 105e10, 30e10, 140e10], particles)
    comparison = Comparison(targets, catalogue, 1e10)
    sums = comparison.sums_by_block(Region.WHOLE_BOX)
    rows = {name: sums[name].to_numpy() for name in sums} | {"sample": np.full(len(sums), Sample.HALOS)}
    scatter = np.std(np.log10([2, 1, 0.5]), ddof=1)
    assert score(rows) == pytest.approx({"completeness": 3 / 4, "purity": 3 / 4, "mass_scatter": scatter})
    assert comparison.table(first_true_row=10)["true_halo"].tolist() == [10, -1, 12, 14, 13, 15]
    parts = [comparison.sums_by_block(region).sum() for region in (Region.SLAB, Region.OUTSIDE_SLAB)]
    assert (parts[0] + parts[1]).to_dict() == pytest.approx(sums.sum().to_dict())


@pytest.mark.parametrize("halos_a_block", [1, 100])
def test_finding_every_one_of_n_halos_leaves_completeness_uncertain_by_3_in_n(halos_a_block):
    counted = ("completeness_out_of", "found", "purity_out_of", "real")
    rows = {name: np.full(30, halos_a_block) for name in counted} | {"unit": np.arange(30)}
    rows |= {"error": np.zeros(30), "squared_error": np.zeros(30), "sample": np.full(30, Sample.HALOS)}
    alone = estimate_metrics([rows] * 3, score)["completeness"]
    difference = estimate_difference("purity", score, [rows] * 3, [rows] * 3)
    assert [1 - alone.low, difference.high] == pytest.approx([3 / (30 * halos_a_block)] * 2, rel=0.05)


def coverage_of(members, boxes=1):
    prior = measure_prior([Census(np.log10(members * 1e10), members, boxes * 10**6, 1e10)], BINS)
    ranges = TrainingRanges(Span(0.3, 0.3), None, {})
    errors = CountErrors([1.0] * len(BINS.centres), 0)
    return Coverage(BINS, prior, BOX, ranges, boxes * 1e16, float(np.log10(members.max() * 1e10)), errors)


def test_the_priors_chi2_is_near_one_for_poisson_counts_and_opposite_misses_do_not_cancel():
    rng = np.random.default_rng(0)
    assert chi2_terms(rng.poisson(200, 20_000), np.full(20_000, 200.0)).mean() == pytest.approx(1, abs=0.03)
    assert chi2_terms(np.array([30, 10, 0, 0]), np.array([10, 30, 0, 1])).tolist() == [20, 20, 0, 2]
    true = np.zeros((2, len(BINS.centres)))
    true[:, :4] = [[9, 0, 2, 1], [9, 0, 0, 0]]
    assert np.flatnonzero(judged_bins([Counts(row, row + 5, 1) for row in true], BINS)).tolist() == [0, 2]


@pytest.mark.parametrize(("bias", "mass_error"), [(1, None), (1.4, None), (1, 0.03)])
def test_the_error_of_a_predicted_count_is_the_size_of_its_misses(bias, mass_error):
    """A model that knows only its training box, one that is also biased, and a catalogue with noisy masses."""
    rng = np.random.default_rng(0)

    def counts(coverage):
        masses = power_law(rng.poisson(2000), rng) * 1e10
        if mass_error is None:
            return Counts(count_halos(masses, BINS), bias * coverage.prior_counts(1e16), 1e16)
        guessed = (masses * 10 ** rng.normal(0, mass_error, len(masses))).clip(20e10)
        edges = 10 ** np.array(BINS.edges)
        agreeing = count_halos(masses[np.digitize(masses, edges) == np.digitize(guessed, edges)], BINS)
        return Counts(count_halos(masses, BINS), count_halos(guessed, BINS), 1e16, agreeing)

    misses, errors = [], []
    for _ in range(60):
        coverage = coverage_of(power_law(rng.poisson(8000), rng), boxes=4)
        coverage = replace(coverage, count_errors=measure_count_errors(coverage, [counts(coverage)]))
        test = counts(coverage)
        errors.append(count_error(coverage, test.predicted, 1e16)[:10])
        misses.append((test.predicted - test.true)[:10] / errors[-1])
    assert 0.85 < np.sqrt(np.mean(np.square(misses))) < 1.1
    assert np.mean(np.abs(misses) < 2) > 0.93
    if mass_error:
        assert np.mean(errors, axis=0)[2] < 0.7 * np.sqrt(test.true[2])


def test_a_bin_beyond_training_is_marked_and_its_error_allows_some_halos():
    coverage = replace(coverage_of(np.array([20, 25, 40, 300])), least_resolved=np.log10(49.5e10))
    true = count_halos(np.full(3, 5000e10), BINS)
    table = hmf_table(coverage, 1, 1e16, np.full(len(true), 2e-11), true=true)
    assert table["trained"].tolist() == (table["log_mass_low"] < np.log10(300e10)).tolist()
    assert table["resolved"].tolist() == [False, False] + [True] * (len(table) - 2)
    last = table.iloc[-1]
    assert (last["n_true"], last["trained"]) == (3, False)
    assert last["n_pred_error"] == pytest.approx(np.sqrt(2))
