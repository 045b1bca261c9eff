"""Canonical correlation analysis for SSVEP (Lin et al., 2006), and its filter-bank form (Chen et al., 2015).

ONNX has neither an inverse nor an eigenvalue, so both are found by matrix products. The same code then serves the
nodes and the attackers.
"""

from typing import Self

import numpy as np
import torch
from scipy.linalg import eigh
from scipy.signal import firwin
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from stream_uap.core import flicker
from stream_uap.core.errors import InputError
from stream_uap.core.task import Task
from stream_uap.models.networks.solved import Solved
from stream_uap.models.training.trials import Trials

# The share of a trial's power that is added to each channel, so that a flat or doubled one does no harm.
JITTER = 1e-5
NEWTON_STEPS = 21  # enough for a condition number of 1 / JITTER
SQUARINGS = 10
FILTERS = 3  # that a hardened classifier keeps
RIDGE = 2.5  # times the square of the budget: the noise that hardening expects on every electrode
FITTED_WINDOWS = 256
FIR_SECONDS = 0.25


def squared_correlations(x: Tensor, references: Tensor) -> Tensor:
    """The largest squared canonical correlation of x (..., channels, times) with each orthonormal set of references.

    references: (times, sets, waves). The result is (..., sets): the top eigenvalue of B' C⁻¹ B, where C = x x' and
    B = x references. It is stationary in the canonical directions, so no gradient need pass through their search.
    """
    _, n_sets, n_waves = map(int, references.shape)
    x = x - x.mean(-1, keepdim=True)
    x = x / (x.square().sum((-2, -1), keepdim=True) + 1e-30).sqrt()
    identity = torch.eye(int(x.shape[-2]), dtype=x.dtype, device=x.device)
    covariance = x @ x.transpose(-2, -1) + JITTER * identity
    cross = x @ references.flatten(1)

    inverse, fixed = identity, covariance.detach()
    for _ in range(NEWTON_STEPS):
        inverse = inverse @ (2 * identity - fixed @ inverse)
    filters = inverse @ cross.detach()
    left, right = (
        each.reshape(*x.shape[:-1], n_sets, n_waves).transpose(-3, -2)
        for each in (filters, 2 * cross - covariance @ filters)
    )
    explained = left.transpose(-2, -1) @ right

    top = explained.detach()
    for _ in range(SQUARINGS):
        top = top / (top.abs().sum((-2, -1), keepdim=True) + 1e-30)
        top = top @ top.transpose(-2, -1)
    return ((explained @ top) * top).sum((-2, -1)) / (top.square().sum((-2, -1)) + 1e-30)


class Correlations(nn.Module):
    """From sub-bands, (batch, bands, channels, times), to logits.

    gains: weigh each frequency; all 1 in the textbook form.
    rest: the score under which the rest class wins, if there is one.
    """

    references: Tensor
    band_weights: Tensor
    gains: Tensor
    rest: Tensor
    sharpness: Tensor

    def __init__(self, task: Task, harmonics: int, n_bands: int) -> None:
        super().__init__()
        sets = [flicker.references(task, hz, harmonics) for hz in task.frequencies.values()]
        weights = torch.arange(1.0, n_bands + 1) ** -1.25 + 0.25
        self.register_buffer("references", torch.from_numpy(np.stack(sets, 1)))
        self.register_buffer("band_weights", weights / weights.sum())
        self.register_buffer("gains", torch.ones(len(sets)))
        self.register_buffer("rest", torch.zeros(1))
        self.register_buffer("sharpness", torch.ones(1))
        place = {label: column for column, label in enumerate(task.frequencies)}
        self.columns = [place.get(label, len(sets)) for label in range(len(task.classes))]

    def scores(self, bands: Tensor) -> Tensor:
        """(batch, frequencies)."""
        squares = (squared_correlations(bands, self.references) * self.band_weights[:, None]).sum(1)
        return (self.gains * squares + 1e-8).sqrt()

    def logits(self, scores: Tensor) -> Tensor:
        return self.sharpness * torch.cat((scores, 0 * scores[:, :1] + self.rest), 1)[:, self.columns]

    def forward(self, bands: Tensor) -> Tensor:
        return self.logits(self.scores(bands))


class FilterBank(nn.Module):
    """Spatial filters, then a high-pass for each band. It gives (batch, bands, channels, times)."""

    spatial: Tensor
    taps: Tensor

    def __init__(self, n_channels: int, taps: np.ndarray) -> None:
        super().__init__()
        self.register_buffer("spatial", torch.eye(n_channels))
        self.register_buffer("taps", torch.tensor(taps, dtype=torch.float32)[:, None, None])

    def forward(self, x: Tensor) -> Tensor:
        used = int(self.spatial.any(1).sum())  # hardening leaves the last filters at zero
        mixed, half = self.spatial[:used] @ x, int(self.taps.shape[-1]) // 2
        if not half:
            return mixed
        if torch.jit.is_tracing():  # the exporter has no FFT, which in torch is six times as fast
            return nn.functional.conv2d(mixed, self.taps, padding=(0, half))
        n = 64 * (1 + (x.shape[-1] + half) // 64)
        filtered = torch.fft.irfft(torch.fft.rfft(mixed, n) * torch.fft.rfft(self.taps[:, 0].flip(2), n), n)
        return filtered[..., half : half + x.shape[-1]]


class CCA(Solved):
    """Picks the frequency whose sinusoids correlate best with some mix of the channels.

    Training changes no choice among the frequencies. It sets a rest class's threshold, and how sure the logits are.
    """

    harmonics = flicker.HARMONICS
    capturable = False

    def __init__(self, task: Task) -> None:
        super().__init__()
        if task.n_times <= task.n_channels + 2 * self.harmonics:
            raise InputError(
                f"CCA on {task.n_channels} channels needs trials of over {task.n_channels + 2 * self.harmonics} "
                f"samples, got {task.n_times}; import a longer --window, or fewer --channels"
            )
        self.task, taps = task, self.band_taps(task)
        self.front = FilterBank(task.n_channels, taps)
        self.head = Correlations(task, self.harmonics, len(taps))

    @classmethod
    def for_task(cls, task: Task) -> Self:
        others = [name for label, name in enumerate(task.classes) if label not in task.frequencies]
        if len(others) > 1:
            raise InputError(
                f"CCA knows frequencies and one rest class, but {' and '.join(others[:2])} are no frequencies; "
                "give them one name with `import --events`, or train a network"
            )
        return cls(task)

    @staticmethod
    def band_taps(task: Task) -> np.ndarray:
        return np.ones((1, 1))

    @torch.no_grad()
    def scores(self, x: Tensor) -> Tensor:
        return torch.cat([self.head.scores(self.stem(some)) for some in x.split(64)])

    def shown(self, labels: Tensor) -> Tensor:
        """(trials, frequencies): whether the user looked at it."""
        return labels[:, None] == labels.new_tensor(list(self.task.frequencies))

    def solve(self, x: Tensor, labels: Tensor, validation: Trials) -> None:
        scores, shown = self.scores(x), self.shown(labels)
        weights = 1 / torch.bincount(labels, minlength=len(self.task.classes)).clamp(min=1).float()
        if not shown.any(1).all():
            self.head.rest.fill_(_rest_threshold(scores, shown, weights[labels]))
        logits = self.head.logits(scores)
        tried = torch.logspace(-1, 1, 21, device=x.device) / (scores.std() + 1e-6)
        losses = [cross_entropy(factor * logits, labels, weights, label_smoothing=0.05) for factor in tried]
        self.head.sharpness.mul_(tried[torch.stack(losses).argmin()])

    def harden(self, train: Trials, validation: Trials, xi: float) -> None:
        windows = train.spread(max(FITTED_WINDOWS, min(len(train), 8 * FITTED_WINDOWS)))
        x, labels = windows.windows(), windows.labels
        self.focus(x, labels, xi)
        self.solve(x, labels, validation)

    def focus(self, x: Tensor, labels: Tensor, xi: float) -> None:
        """Keep the few spatial filters in which this user responds, and score each frequency against its background.

        Plain CCA picks its filter anew in each trial, so it finds a sinusoid wherever the EEG is quiet.
        """
        shown, x = self.shown(labels), x - x.mean(2, keepdim=True)
        sets = self.head.references.unbind(1)
        responses = torch.cat([x[looked] @ waves for looked, waves in zip(shown.T, sets, strict=True)])
        signal, noise = ((one @ one.mT).mean(0).double().cpu().numpy() / x.shape[2] for one in (responses, x))
        ridge = RIDGE * xi**2 + JITTER * np.trace(noise) + 1e-30
        filters = eigh(signal, noise + ridge * np.eye(len(noise)))[1].T[-FILTERS:]
        self.front.spatial.zero_()[: len(filters)] = torch.from_numpy(filters.copy())
        background = (self.scores(x).square() * ~shown).sum(0) / (~shown).sum(0)
        self.head.gains.div_(background)


class FilterBankCCA(CCA):
    """Adds up CCA over sub-bands that leave out the lower harmonics one by one, where the EEG is loudest."""

    harmonics = flicker.MOST_HARMONICS

    @staticmethod
    def band_taps(task: Task) -> np.ndarray:
        starts = flicker.lines(task, min(task.frequencies.values()), flicker.MOST_HARMONICS)
        length = task.samples(FIR_SECONDS) // 2 * 2 + 1
        edges = np.maximum(starts - 2, starts / 2)
        return np.array([firwin(length, edge, fs=task.sfreq, pass_zero=False) for edge in edges])


def _rest_threshold(scores: Tensor, shown: Tensor, weights: Tensor) -> float:
    """The threshold on the top score that gives the best balanced accuracy; halfway between two trials' scores."""
    top, winner = scores.max(1)
    right = shown.gather(1, winner[:, None])[:, 0]
    top, order = top.sort()
    gain_as_rest = (weights * ((~shown.any(1)).float() - right.float()))[order]
    last = int(gain_as_rest.cumsum(0).argmax())
    return float(top[last : last + 2].mean())
