"""A `LockedReaction` in torch: it reads an evoked wave as it unfolds, and pushes against the class that it sees.

With the noise's covariance L L' in the order of time, z = L⁻¹ x is white, and each value depends on earlier
samples alone. So the sum of z * L⁻¹ mean_k up to any moment is the best linear evidence for class k by then.
"""

from collections.abc import Callable

import numpy as np
import torch
from scipy.linalg import eigh, solve_triangular
from scipy.ndimage import gaussian_filter1d
from torch import Tensor

from stream_uap.attacks.reactive.filters import SHARPNESS
from stream_uap.core.covariance import class_means, shrunk, stationary_covariance
from stream_uap.core.reactive import LockedReaction, block_of, blocks_heard, latency_samples
from stream_uap.models.training.trials import Trials

MOST_SOURCES = 8
MOST_WINDOWS = 2048
SMOOTHING = 0.7  # blocks, of the classes' mean waves
SHRINKAGE = 0.003


class LockedDesign:
    """The decoder, which is fitted once. Each copy starts `offset` samples late; `before` is as in `BlindDesign`."""

    def __init__(self, trials: Trials, labels: Tensor, latency: float, before: int, offset: int) -> None:
        task, self.latency, self.device = trials.task, latency, trials.device
        self._offset, self._block = offset, block_of(task.n_times)
        self.shape = task.n_channels, task.n_times
        x = self._block_means(trials, trials.starts[:MOST_WINDOWS]).double().cpu().numpy()
        _, y = np.unique(labels[:MOST_WINDOWS].cpu().numpy(), return_inverse=True)
        self.mixing = _sources(x, y)
        self.weights, self.bias = _evidence(self.mixing @ x, y)
        columns = np.arange(-before - offset, task.n_times - offset).clip(0, task.n_times - 1)
        heard = blocks_heard(columns, latency_samples(latency, task), self._block)
        self.columns, self.heard = (torch.as_tensor(one, device=self.device) for one in (columns, heard))

    def _block_means(self, trials: Trials, starts: Tensor) -> Tensor:
        times = torch.arange(self.shape[1] // self._block * self._block, device=self.device)
        samples = (starts[:, None] + self._offset + times).clamp(0, len(trials.stream) - 1)
        return trials.stream[samples].nan_to_num().unflatten(1, (-1, self._block)).mean(2).mT

    def hearing(self, trials: Trials) -> Callable[[Tensor], Tensor]:
        """From the starts of windows to the evidence after each number of blocks: (windows, blocks + 1, beliefs)."""
        mixing, weights, bias = map(trials.stream.new_tensor, (self.mixing, self.weights, self.bias))
        return lambda starts: (
            torch.einsum("nsb,hksb->nhk", mixing @ self._block_means(trials, starts), weights) + bias
        )

    def filters(self) -> "LockedFilters":
        return LockedFilters(self)


class LockedFilters:
    """`parameters`: for each moment the evidence's weight and a prior, and for each belief a waveform."""

    rate = 0.05

    def __init__(self, design: LockedDesign) -> None:
        self._design, (moments, beliefs) = design, design.bias.shape
        self.parameters = [
            torch.ones(moments, 1, device=design.device, requires_grad=True),
            torch.zeros(moments, beliefs, device=design.device, requires_grad=True),
            torch.zeros(beliefs, *design.shape, device=design.device, requires_grad=True),
        ]

    def learning(self, evidence: Tensor, sharpness: float) -> Tensor:
        """The reaction, (windows, channels, times), with softer choices that let more gradient through."""
        design, (trust, prior, waveforms) = self._design, self.parameters
        beliefs = (sharpness / 2 * (trust * evidence + prior)).softmax(2)[:, design.heard]
        drive = (beliefs.mT[:, :, None] * waveforms[..., design.columns]).sum(1)
        return torch.tanh(sharpness * drive)

    def played(self, evidence: Tensor) -> Tensor:
        return self.learning(evidence, SHARPNESS)

    def reaction(self) -> LockedReaction:
        design = self._design
        trust, prior, waveforms = (SHARPNESS * one.detach().double().cpu().numpy() for one in self.parameters)
        weights, bias = trust[..., None, None] * design.weights / 2, (trust * design.bias + prior) / 2
        return LockedReaction(design.latency, design.mixing, weights, bias, waveforms)


def _sources(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """(sources, channels): a basis of the mixes in which the classes' waves differ most, as in xDAWN."""
    means = class_means(x, y)
    signal, noise = (
        np.tensordot(one, one, ((0, 2), (0, 2))) for one in (means - means.mean(0), x - means[y])
    )
    return np.linalg.qr(eigh(signal, shrunk(noise, SHRINKAGE))[1][:, -MOST_SOURCES:])[0].T


def _evidence(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weights and bias of a `LockedReaction` whose evidence has a spread of 1 at each moment."""
    means, (_, n_sources, n_blocks) = class_means(x, y), x.shape
    by_time = np.arange(n_sources * n_blocks).reshape(n_sources, n_blocks).T.ravel()
    covariance = shrunk(stationary_covariance(x - means[y]), SHRINKAGE)[np.ix_(by_time, by_time)]
    whitening = solve_triangular(np.linalg.cholesky(covariance), np.eye(len(by_time)), lower=True)
    waves = gaussian_filter1d(means - means.mean(0), SMOOTHING).mT.reshape(len(means), -1) @ whitening.T
    each = (waves[:, :, None] * whitening).reshape(len(means), n_blocks, n_sources, n_blocks, n_sources)
    weights = np.pad(each.sum(2).cumsum(1), ((0, 0), (1, 0), (0, 0), (0, 0))).transpose(1, 0, 3, 2)
    weights /= np.tensordot(x, weights, ((1, 2), (2, 3))).std((0, 2))[:, None, None, None] + 1e-12
    return weights, -np.tensordot(weights, means.mean(0), 2)
