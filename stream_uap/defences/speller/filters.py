"""Two linear filters for the user's response. With d the mean response and S the covariance of the EEG:

    keen:  minimise  w'Sw / 2 - w'd                          (shrinkage LDA)
    wary:  minimise  w'Sw / 2 - w'd + xi * |sum over the flashes f of c[f] * w(t - onset[f])|_1

c[f] takes the mean of the targets less that of the others. The last term is then exactly the most that a jammer
within xi can add to one line's lead, where flashes overlap as they do. It is averaged over the two taps.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve
from scipy.optimize import minimize

from stream_uap.core.preprocess import BandPass
from stream_uap.core.task import Task

BLOCKS = 40  # each filter is constant over this many stretches of a trial
MOST_CHANNELS = 32
RIDGES = (0.03, 0.2, 1.0)  # of the mean variance
FOLDS = 4
MOST_SAMPLES = 5000  # of the stream, on which the jammer's reach is estimated
ITERATIONS = 120
SMOOTHING = 1e-2  # rounds the corner of |x|, as a share of a typical value
WAVES = 2  # in the response that the wary filter looks for; the rest of a mean is mostly noise


class Filters(NamedTuple):
    """weights: (2, channels, times), keen and wary. offsets: (2,), which put a flash without a response at 0.

    A keen score of 1 is the user's usual response, and a wary score of 1 the most that a jammer can add at either tap.
    spreads: (2,), the standard deviation of a flash's scores.
    """

    weights: np.ndarray
    offsets: np.ndarray
    spreads: np.ndarray


def fit_filters(x: np.ndarray, is_target: np.ndarray, onsets: np.ndarray, xi: float, task: Task) -> Filters:
    """x: (flashes, channels, times), in the order of `onsets`."""
    n_times = x.shape[2]
    block = np.arange(n_times) * min(BLOCKS, n_times) // n_times
    means = np.eye(block[-1] + 1)[block] / np.bincount(block)  # (times, blocks)
    features = x @ means.astype(x.dtype)
    channels = _best_channels(features, is_target)
    features = features[:, channels].astype(float)
    features -= features[~is_target].mean(0)
    response = features[is_target].mean(0)
    maps, sizes, courses = np.linalg.svd(response, full_matrices=False)
    reach, covariance = _reach(onsets, is_target, means, task), _covariance(features, is_target)
    wary = _wary(_shrunk(covariance, RIDGES[0]), (maps * sizes)[:, :WAVES] @ courses[:WAVES], reach, xi)
    wary /= xi * np.abs(reach @ wary.T).sum((1, 2)).max() or 1.0
    keen, keen_spread = _keen(features, is_target, covariance)

    weights = np.zeros((2, *x.shape[1:]), np.float32)
    weights[:, channels] = np.stack((keen, wary)) @ means.T
    scores = np.tensordot(x, weights, ((1, 2), (1, 2)))[~is_target]
    return Filters(weights, -scores.mean(0), np.array([keen_spread, scores[:, 1].std()]))


def _best_channels(features: np.ndarray, is_target: np.ndarray) -> np.ndarray:
    response = features[is_target].mean(0) - features[~is_target].mean(0)
    clarity = np.square(response).mean(1) / features.var((0, 2)).clip(1e-12)
    return np.sort(np.argsort(-clarity)[:MOST_CHANNELS])


def _covariance(features: np.ndarray, is_target: np.ndarray) -> np.ndarray:
    """Of the noise, by lag alone (Sosulski and Tangermann, 2022), which few flashes suffice to estimate."""
    n_flashes, n_channels, n_blocks = features.shape
    classes = np.stack((features[~is_target].mean(0), features[is_target].mean(0)))
    flat = (features - classes[is_target.astype(int)]).reshape(n_flashes, -1)
    sample = (flat.T @ flat / n_flashes).reshape(n_channels, n_blocks, n_channels, n_blocks)
    by_lag = np.stack([sample.trace(lag, 1, 3) for lag in range(1 - n_blocks, n_blocks)]) / n_blocks
    lags = n_blocks - 1 - np.subtract.outer(np.arange(n_blocks), np.arange(n_blocks))
    return by_lag[lags].transpose(2, 0, 3, 1).reshape(flat.shape[1], -1)


def _shrunk(covariance: np.ndarray, ridge: float) -> np.ndarray:
    return covariance + max(1e-12, ridge * covariance.diagonal().mean()) * np.eye(len(covariance))


def _keen(features: np.ndarray, is_target: np.ndarray, covariance: np.ndarray) -> tuple[np.ndarray, float]:
    """The filter and its spread. Its ridge, scale and spread come from flashes that were held out, as new ones are."""
    flat = features.reshape(len(features), -1)

    def discriminant(known: np.ndarray, covariance: np.ndarray, ridge: float) -> np.ndarray:
        response = flat[known & is_target].mean(0) - flat[known & ~is_target].mean(0)
        return solve(_shrunk(covariance, ridge), response, assume_a="pos")

    # Stretches of time, each with its share of either class.
    rank = np.where(
        is_target, is_target.cumsum() / is_target.sum(), (~is_target).cumsum() / (~is_target).sum()
    )
    fold, scores = np.ceil(FOLDS * rank), np.empty((len(RIDGES), len(flat)))
    for known in (fold != number for number in np.unique(fold)):
        own = _covariance(features[known], is_target[known])
        scores[:, ~known] = [flat[~known] @ discriminant(known, own, ridge) for ridge in RIDGES]
    sizes, spreads = (
        scores[:, is_target].mean(1) - scores[:, ~is_target].mean(1),
        scores[:, ~is_target].std(1),
    )
    best = int(np.argmax(sizes / spreads.clip(1e-12)))
    size = max(sizes[best], spreads[best] / 10, 1e-12)
    weights = discriminant(np.ones_like(is_target), covariance, RIDGES[best])
    return weights.reshape(features.shape[1:]) / size, spreads[best] / size


def _reach(onsets: np.ndarray, is_target: np.ndarray, means: np.ndarray, task: Task) -> np.ndarray:
    """(taps, samples, blocks): times a channel's filter, it gives each added sample's weight in the targets' lead."""
    covered = np.unique(onsets[:, None] + np.arange(len(means)))
    some = np.random.default_rng(0).permutation(covered)[:MOST_SAMPLES]
    contrast = np.zeros(covered[-1] + len(means))
    contrast[onsets] = np.where(is_target, 1 / is_target.sum(), -1 / (~is_target).sum())
    taps = [contrast]
    if task.band:  # what is added at the raw tap may come out of the band-pass larger than it went in
        taps.append(BandPass(task.band, task.sfreq).push(contrast[::-1, None])[::-1, 0])
    return np.stack(taps)[:, some[:, None] - np.arange(len(means))] @ means * len(covered) / len(some)


def _wary(covariance: np.ndarray, response: np.ndarray, reach: np.ndarray, xi: float) -> np.ndarray:
    # Where a jammer can forge the whole response the best filter is zero, so keep to what it finds hardest.
    xi = min(xi, np.abs(response).max() / 2)
    reach = np.concatenate(reach) / len(reach)
    corner = SMOOTHING * np.abs(reach).max() * np.abs(response).max() / covariance.diagonal().mean()

    def cost(flat: np.ndarray) -> tuple[float, np.ndarray]:
        exposed, pull = flat.reshape(response.shape) @ reach.T, covariance @ flat
        size = np.sqrt(exposed**2 + (corner or 1.0) ** 2)
        slope = pull + (xi * (exposed / size) @ reach - response).ravel()
        return flat @ (pull / 2 - response.ravel()) + xi * size.sum(), slope

    found = minimize(
        cost, np.zeros(response.size), jac=True, method="L-BFGS-B", options={"maxiter": ITERATIONS}
    )
    return found.x.reshape(response.shape)
