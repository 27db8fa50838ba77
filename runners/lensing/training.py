"""Fits priors to training skies by marginal likelihood.

Each sky is sampled once under wide priors. Reweighting those samples gives its marginal likelihood under any narrower
prior, which expectation–maximisation then maximises over log-normals.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.special import logsumexp, softmax

from ...specs.lensing import Distribution
from ...store.formats.dark_worlds import Truth
from .inference.priors import PLACES, quantiles
from .inference.state import COUNT, SKY, STATE_SHAPE
from .model import Model
from .sky import Sky

WIDENING = 3.0  # the factor by which a prior is widened at both ends
NOISE_WIDENING = 1.5
LEAST_WIDTH = 0.1  # of a fitted log-normal: the samples resolve no narrower one
LEAST_NOISE_WIDTH = 0.01
EFFORT = 0.5  # of the method's steps
ROUNDS = 60

Report = Callable[[int, Mapping[str, float]], None]


def fit_priors(
    model: Model,
    names: Sequence[str],
    skies: Sequence[Sky],
    truths: Mapping[str, Truth],
    folds: int,
    report: Report,
    checkpoint: Path | None = None,
) -> Model:
    """Where a sky's truth is given, its halos are held at their true positions."""
    ranges = {name: _wide_range(name, model.priors.distributions[name]) for name in names}
    wide_priors = {name: Distribution(log_uniform=ends.tolist()) for name, ends in ranges.items()}
    wide = replace(model, priors=model.priors.updated(wide_priors))
    samples = []
    for number, sky in enumerate(skies):
        truth = truths.get(sky.name)
        target = wide.target(replace(sky, halos=len(truth.halos)) if truth else sky)
        if truth:
            target.quantiles[: len(truth.halos), :2] = truth.halos[..., None]
        (chains,) = wide.sample([target], [sky], EFFORT, checkpoint)
        samples.append(chains.reshape(-1, *STATE_SHAPE)[::2])
        report(number + 1, {})
    fingerprints = sorted({sky.fingerprint for sky in skies})
    fold_of = {fingerprint: number % folds for number, fingerprint in enumerate(fingerprints)}
    fold = np.array([fold_of[sky.fingerprint] for sky in skies])
    stacked = np.array(samples)
    priors, evidence = _maximise(stacked, ranges)
    for step, value in enumerate(evidence, len(skies) + 1):
        report(step, {"log_marginal_likelihood": value})
    fold_priors = [
        model.priors.updated(_maximise(stacked[fold != left_out], ranges)[0]) for left_out in np.unique(fold)
    ]
    return replace(model, priors=model.priors.updated(priors), fold_of=fold_of, fold_priors=fold_priors)


def _wide_range(name: str, prior: Distribution) -> np.ndarray:
    widening = NOISE_WIDENING if name == "noise" else WIDENING
    return quantiles(prior, np.array([0.01, 0.99])) * widening ** np.array([-1, 1])


def _maximise(samples: np.ndarray, ranges: Mapping[str, np.ndarray]) -> tuple[dict[str, Distribution], list[float]]:
    """The best priors, and each round's log marginal likelihood over that of the wide priors.

    `samples` is (sky, sample, *STATE_SHAPE), drawn under log-uniform priors with these `ranges`.
    """
    moments = {}  # for each sample: how many values follow this prior, and the sums of their logs and squared logs
    for name in ranges:
        rows, column = PLACES[name]
        there = (np.array(rows) < samples[..., SKY, COUNT, None].astype(int)) | (np.array(rows) == SKY)
        logs = np.log(samples[:, :, rows, column])
        moments[name] = np.stack([np.where(there, logs**power, 0).sum(axis=-1) for power in range(3)])
    log_weights = np.zeros(samples.shape[:2])
    evidence = []
    priors = {}
    for _ in range(ROUNDS):
        weights = softmax(log_weights, axis=1)
        log_weights = np.zeros(samples.shape[:2])
        for name, (count, total, squares) in moments.items():
            if (expected := np.sum(weights * count)) == 0:
                continue
            mean = np.sum(weights * total) / expected
            least_width = LEAST_NOISE_WIDTH if name == "noise" else LEAST_WIDTH
            width = np.sqrt(max(np.sum(weights * squares) / expected - mean**2, least_width**2))
            priors[name] = Distribution(log_normal=[float(np.exp(mean)), float(width)])
            log_weights += count * np.log(np.ptp(np.log(ranges[name])) / (width * np.sqrt(2 * np.pi)))
            log_weights -= (squares - 2 * mean * total + count * mean**2) / (2 * width**2)
        evidence.append(float(np.sum(logsumexp(log_weights, axis=1) - np.log(samples.shape[1]))))
    return priors, evidence
