"""Two linear filters for the user's response. With d the mean response and S the covariance of the EEG:

    keen:  minimise  w'Sw / 2 - w'd                          (shrinkage LDA)
    wary:  minimise  w'Sw / 2 - w'd + xi * |sum over the flashes f of c[f] * w(t - onset[f])|_1

c[f] takes the mean of the targets less that of the others. The last term is then exactly the most that a jammer
within xi can add to one line's lead, where flashes overlap as they do.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve
from scipy.optimize import minimize

BLOCKS = 40  # each filter is constant over this many stretches of a trial
MOST_CHANNELS = 32
RIDGE = 0.03  # of the mean variance
MOST_SAMPLES = 6000  # of the stream, on which the jammer's reach is estimated
ITERATIONS = 120
SMOOTHING = 1e-2  # rounds the corner of |x|, as a share of a typical value
WAVES = 2  # in the response that the wary filter looks for; the rest of a mean is mostly noise


class Filters(NamedTuple):
    """weights: (2, channels, times), keen and wary. offsets: (2,), which put a flash without a response at 0.

    A keen score of 1 is the user's usual response, and a wary score of 1 the most that a jammer can add to a lead.
    spreads: (2,), the standard deviation of a flash's scores.
    """

    weights: np.ndarray
    offsets: np.ndarray
    spreads: np.ndarray


def fit_filters(x: np.ndarray, is_target: np.ndarray, onsets: np.ndarray, xi: float) -> Filters:
    """x: (flashes, channels, times), in the order of `onsets`."""
    n_times = x.shape[2]
    block = np.arange(n_times) * min(BLOCKS, n_times) // n_times
    means = np.eye(block[-1] + 1)[block] / np.bincount(block)  # (times, blocks)
    features = x @ means.astype(x.dtype)
    channels = _best_channels(features, is_target)
    features = features[:, channels].astype(float)
    features -= features[~is_target].mean(0)
    response = features[is_target].mean(0)
    covariance = _stationary_covariance(features - is_target[:, None, None] * response)

    keen = _keen(covariance, features[is_target].reshape(is_target.sum(), -1)).reshape(response.shape)
    maps, sizes, courses = np.linalg.svd(response, full_matrices=False)
    reach = _reach(onsets, is_target, means)
    wary = _wary(covariance, (maps * sizes)[:, :WAVES] @ courses[:WAVES], reach, xi)
    wary /= xi * np.abs(wary @ reach.T).sum() or 1.0
    weights = np.zeros((2, *x.shape[1:]), np.float32)
    weights[:, channels] = np.stack((keen, wary)) @ means.T
    scores = np.tensordot(x, weights, ((1, 2), (1, 2)))[~is_target]
    return Filters(weights, -scores.mean(0), scores.std(0))


def _best_channels(features: np.ndarray, is_target: np.ndarray) -> np.ndarray:
    response = features[is_target].mean(0) - features[~is_target].mean(0)
    clarity = np.square(response).mean(1) / features.var((0, 2)).clip(1e-12)
    return np.sort(np.argsort(-clarity)[:MOST_CHANNELS])


def _stationary_covariance(noise: np.ndarray) -> np.ndarray:
    """It depends on the lag alone (Sosulski and Tangermann, 2022), which few flashes suffice to estimate."""
    n_flashes, n_channels, n_blocks = noise.shape
    flat = noise.reshape(n_flashes, -1)
    sample = (flat.T @ flat / n_flashes).reshape(n_channels, n_blocks, n_channels, n_blocks)
    by_lag = np.stack([sample.trace(lag, 1, 3) for lag in range(1 - n_blocks, n_blocks)]) / n_blocks
    lags = n_blocks - 1 - np.subtract.outer(np.arange(n_blocks), np.arange(n_blocks))
    covariance = by_lag[lags].transpose(2, 0, 3, 1).reshape(flat.shape[1], -1)
    return covariance + max(1e-12, RIDGE * covariance.diagonal().mean()) * np.eye(len(covariance))


def _keen(covariance: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Scaled by each target's score under the filter of all the others, which is what new ones will get."""
    filters, count = solve(covariance, targets.T, assume_a="pos").T, len(targets)
    seen = filters.mean(0) @ targets.mean(0)
    unseen = (count * seen - np.vdot(filters, targets) / count) / max(1, count - 1)
    return filters.mean(0) / max(unseen, seen / 4, 1e-12)


def _reach(onsets: np.ndarray, is_target: np.ndarray, means: np.ndarray) -> np.ndarray:
    """(samples, blocks): times a channel's filter, it gives each sample's weight in the lead of the targets."""
    covered = np.unique(onsets[:, None] + np.arange(len(means)))
    some = np.random.default_rng(0).permutation(covered)[:MOST_SAMPLES]
    contrast = np.zeros(covered[-1] + len(means))
    contrast[onsets] = np.where(is_target, 1 / is_target.sum(), -1 / (~is_target).sum())
    return contrast[some[:, None] - np.arange(len(means))] @ means * len(covered) / len(some)


def _wary(covariance: np.ndarray, response: np.ndarray, reach: np.ndarray, xi: float) -> np.ndarray:
    # Where a jammer can forge the whole response the best filter is zero, so keep to what it finds hardest.
    xi = min(xi, np.abs(response).max() / 2)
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
