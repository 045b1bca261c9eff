"""The reactive jammer's own decoder: filter-bank CSP and shrinkage LDA, on power that it measures as it goes."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from scipy.linalg import eigh
from scipy.signal import firwin
from torch import Tensor

from stream_uap.core.covariance import class_means, shrunk
from stream_uap.core.reactor import RhythmMeter, beliefs_from
from stream_uap.models.training.trials import Trials

BANDS = ((4, 8), (8, 14), (14, 21), (21, 32))  # Hz
FILTER_SECONDS = 0.25
MOST_WINDOWS = 512
MOMENTS = 32  # of each window, at which the decoder is fitted
SHRINKAGE = 0.1
BLOCK = 2**14  # samples


class Belief(NamedTuple):
    """Its fields are those of a `Reaction`."""

    rhythm_mixing: np.ndarray
    rhythm_taps: np.ndarray
    weights: np.ndarray

    @classmethod
    def constant(cls, n_channels: int) -> "Belief":
        """For a jammer that does the same whatever the class."""
        return cls(np.zeros((0, n_channels)), np.zeros((0, 1)), np.zeros((1, 1)))

    def along(self, trials: Trials) -> Tensor:
        """(samples, beliefs), for the whole stream."""
        blocks = _log_powers(self.rhythm_mixing, self.rhythm_taps, trials)
        beliefs = np.concatenate([beliefs_from(block, self.weights) for block in blocks])
        return torch.as_tensor(beliefs, dtype=torch.float32, device=trials.device)


def fit_belief(trials: Trials, labels: Tensor) -> Belief:
    """One belief for each class among the `labels` of these trials, which come in random order."""
    task, starts, y = trials.task, trials.starts[:MOST_WINDOWS], labels[:MOST_WINDOWS].cpu().numpy()
    classes, y = np.unique(y, return_inverse=True)
    frequencies = np.fft.rfftfreq(task.n_times, 1 / task.sfreq)
    bins = {band: (band[0] <= frequencies) & (frequencies < band[1]) for band in BANDS}
    bands = [band for band in BANDS if band[1] < task.sfreq / 2 and bins[band].any()]
    if len(classes) < 2 or not bands:
        return Belief.constant(task.n_channels)

    spectra = np.fft.rfft(trials.windows(starts).cpu().numpy() * np.hanning(task.n_times) ** 0.5)
    filters = [_csp(spectra[..., bins[band]], y) for band in bands]
    taps = [firwin(task.samples(FILTER_SECONDS), band, pass_zero=False, fs=task.sfreq) for band in bands]
    mixing, each_taps = np.concatenate(filters), np.repeat(taps, len(filters[0]), axis=0)
    moments = starts.cpu().numpy()[:, None] + np.linspace(0, task.n_times - 1, MOMENTS).astype(int)
    needed, order = np.unique(moments.ravel(), return_inverse=True)
    blocks = enumerate(_log_powers(mixing, each_taps, trials))
    features = np.concatenate([block[needed[needed // BLOCK == n] % BLOCK] for n, block in blocks])[order]
    return Belief(mixing, each_taps, _lda(features, np.repeat(y, MOMENTS)))


def _csp(spectra: np.ndarray, y: np.ndarray) -> np.ndarray:
    """(filters, channels): for each class, the mixes in which it has the largest share of the power."""
    own = (spectra[y == k] for k in range(y.max() + 1))
    covariances = [np.tensordot(one, one.conj(), ((0, 2), (0, 2))).real / len(one) for one in own]
    total = shrunk(np.sum(covariances, axis=0), 1e-3)
    count = 2 if len(total) > 3 else 1
    return np.concatenate([eigh(covariance, total)[1].T[-count:] for covariance in covariances])


def _lda(features: np.ndarray, y: np.ndarray) -> np.ndarray:
    means = class_means(features, y)
    rest = features - means[y]
    slopes = np.linalg.solve(shrunk(rest.T @ rest / len(rest), SHRINKAGE), means.T)
    return np.vstack((slopes, -0.5 * (means.T * slopes).sum(0)))


def _log_powers(mixing: np.ndarray, taps: np.ndarray, trials: Trials) -> Iterator[np.ndarray]:
    """A block at a time, since the whole would take several times the stream's memory."""
    meter = RhythmMeter(mixing, taps, trials.task)
    return (meter.push(block.nan_to_num().cpu().numpy()) for block in trials.stream.split(BLOCK))
