"""Two linear filters for the user's response. With d the mean response and S the covariance of the EEG:

    keen:  minimise  w'Sw / 2 - w'd                          (shrinkage LDA)
    wary:  minimise  w'Sw / 2 - w'd + (xi * |sum over the flashes f of c[f] * w(t - onset[f])|_1)^2

c[f] takes the mean of the targets less that of the others. What is squared is then exactly the most that a jammer
within xi can lift a line above the rest, where flashes overlap as they do: its reach. With as many others as targets
it is the most that a jammer can part two lines: its swing. The filter is trained on a blend of both, at both taps.
Unsquared, the best filter would be zero for a user whose whole response can be forged.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve
from scipy.optimize import minimize
from scipy.signal import oaconvolve

from stream_uap.core.covariance import class_means, shrunk, stationary_covariance
from stream_uap.core.preprocess import BandPass
from stream_uap.core.speller.steering import block_means
from stream_uap.core.task import Task

BLOCKS = 40  # each filter is constant over this many stretches of a trial
MOST_CHANNELS = 32
RIDGES = (0.03, 0.2, 1.0)  # of the mean variance
FOLDS = 4
MOST_SAMPLES = 5000  # of the stream, on which the wary filter is trained
ITERATIONS = 75
SMOOTHINGS = (0.1, 0.02)  # in turn, they round the corner of |x|, as a share of a typical value
WAVES = 2  # in the response that the wary filter looks for; the rest of a mean is mostly noise
BLEND = (0.8, 0.3)  # of the reach and the swing

Fit = Callable[[np.ndarray, np.ndarray], np.ndarray]


class WitnessFilters(NamedTuple):
    """weights: (2, channels, times), keen and wary. offsets: (2,), which put a flash without a response at 0.

    spreads, leads: (2,) each, the rest of a `Testimony`, which also gives the scores' units.
    """

    weights: np.ndarray
    offsets: np.ndarray
    spreads: np.ndarray
    leads: np.ndarray


class Flashes:
    """Training flashes as (flashes, channels, blocks), on their clearest channels."""

    def __init__(self, x: np.ndarray, is_target: np.ndarray) -> None:
        self._shape, n_times = x.shape[1:], x.shape[2]
        self.means = block_means(n_times, min(BLOCKS, n_times))
        features = x @ self.means.astype(x.dtype)
        clarity = np.square(_response(features, is_target)).mean(1) / features.var((0, 2)).clip(1e-12)
        self._channels = np.sort(np.argsort(-clarity)[:MOST_CHANNELS])
        self._features, self._is_target = features[:, self._channels].astype(float), is_target

    def best_of(self, fits: list[Fit]) -> tuple[np.ndarray, float, float]:
        """A filter, (channels, times), with the response's size and a flash's spread in it.

        The choice, size and spread come from flashes that were held out, as new ones are.
        """
        features, is_target = self._features, self._is_target
        # Stretches of time, each with its share of either class.
        targets, others = (one.cumsum() / one.sum() for one in (is_target, ~is_target))
        rank = np.where(is_target, targets, others)
        fold, scores = np.ceil(FOLDS * rank), np.empty((len(features), len(fits)))
        for known in (fold != number for number in np.unique(fold)):
            moments = _moments(features[known], is_target[known])
            scores[~known] = np.tensordot(features[~known], [fit(*moments) for fit in fits], ((1, 2), (1, 2)))
        sizes, spreads = _response(scores, is_target), scores[~is_target].std(0).clip(1e-12)
        best = int(np.argmax(sizes / spreads))
        weights = np.zeros(self._shape)
        weights[self._channels] = fits[best](*_moments(features, is_target)) @ self.means.T
        return weights, max(sizes[best], spreads[best] / 10), spreads[best]


def keen_filter(flashes: Flashes) -> tuple[np.ndarray, float]:
    """The filter and its spread."""
    weights, size, spread = flashes.best_of([partial(_keen, ridge=ridge) for ridge in RIDGES])
    return weights / size, spread / size


def fit_filters(
    x: np.ndarray, is_target: np.ndarray, onsets: np.ndarray, xi: float, task: Task
) -> WitnessFilters:
    """x: (flashes, channels, times), in the order of `onsets`."""
    flashes, rng = Flashes(x, is_target), np.random.default_rng(0)
    is_rival = np.isin(onsets, rng.permutation(onsets[~is_target])[: is_target.sum()])
    lift, swing = (_contrast(onsets, is_target, others, task) for others in (~is_target, is_rival))
    covered = np.unique(onsets[:, None] + np.arange(task.n_times))
    some = rng.permutation(covered)[:MOST_SAMPLES, None] - np.arange(task.n_times)
    contrasts = np.concatenate((BLEND[0] * lift, BLEND[1] * swing)) * len(covered) / len(some) / len(lift)
    exposure = np.concatenate([contrast[some] @ flashes.means for contrast in contrasts], dtype=np.float32)

    keen, keen_spread = keen_filter(flashes)
    wary, size, spread = flashes.best_of([partial(_wary, exposure=np.float32(xi) * exposure)])
    reach = xi * _most_added(lift, wary) or 1.0
    weights = np.stack((keen, wary / reach)).astype(np.float32)
    offsets = -np.tensordot(x[~is_target].mean(0), weights, ((0, 1), (1, 2)))
    leads = np.array([size, xi * _most_added(swing, wary)]) / reach
    return WitnessFilters(weights, offsets, np.array([keen_spread, spread / reach]), leads)


def _response(values: np.ndarray, is_target: np.ndarray) -> np.ndarray:
    return values[is_target].mean(0) - values[~is_target].mean(0)


def _moments(features: np.ndarray, is_target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The response, and the covariance of the rest."""
    classes = class_means(features, is_target.astype(int))
    return classes[1] - classes[0], stationary_covariance(features - classes[is_target.astype(int)])


def _keen(response: np.ndarray, covariance: np.ndarray, ridge: float) -> np.ndarray:
    return solve(shrunk(covariance, ridge), response.ravel(), assume_a="pos").reshape(response.shape)


def _contrast(onsets: np.ndarray, raised: np.ndarray, lowered: np.ndarray, task: Task) -> np.ndarray:
    """(taps, samples): convolved with a filter, each added sample's weight in one mean score less another."""
    contrast = np.zeros(onsets[-1] + 2 * task.n_times)
    contrast[onsets] = raised / raised.sum() - lowered / lowered.sum()
    taps = [contrast]
    if task.band:  # what is added at the raw tap may come out of the band-pass larger than it went in
        taps.append(BandPass(task.band, task.sfreq).push(contrast[::-1, None])[::-1, 0])
    return np.stack(taps)


def _most_added(contrast: np.ndarray, weights: np.ndarray) -> float:
    """To this contrast of a filter's scores, by a jammer within 1, at the worse tap."""
    return max(sum(np.abs(oaconvolve(tap, row)).sum() for row in weights if row.any()) for tap in contrast)


def _wary(response: np.ndarray, covariance: np.ndarray, exposure: np.ndarray) -> np.ndarray:
    """Of a fixed L1 norm, so that the filters of different folds score alike."""
    maps, sizes, courses = np.linalg.svd(response, full_matrices=False)
    wave, covariance = ((maps * sizes)[:, :WAVES] @ courses[:WAVES]).ravel(), shrunk(covariance, RIDGES[0])

    def exposed(flat: np.ndarray) -> np.ndarray:
        return flat.reshape(response.shape).astype(np.float32) @ exposure.T

    def cost(flat: np.ndarray, corner: np.float32) -> tuple[float, np.ndarray]:
        weights, pull = exposed(flat), covariance @ flat
        size = np.sqrt(weights**2 + corner**2)
        reach = (size - corner).sum(dtype=float)
        slope = pull - wave + 2 * reach * (weights / size @ exposure).ravel()
        return flat @ (pull / 2 - wave) + reach**2, slope

    # The best multiple of the wave itself.
    flat = wave * (wave @ wave) / (wave @ covariance @ wave + 2 * np.abs(exposed(wave)).sum() ** 2 or 1.0)
    options = {"maxiter": ITERATIONS, "ftol": 0, "gtol": 0}
    for smoothing in SMOOTHINGS:
        corner = np.float32(smoothing * np.abs(exposed(flat)).mean() or 1.0)
        flat = minimize(cost, flat, (corner,), "L-BFGS-B", jac=True, options=options).x
    return flat.reshape(response.shape) / (np.abs(exposed(flat)).sum() or 1.0)
