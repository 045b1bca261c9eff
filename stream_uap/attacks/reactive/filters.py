"""`core.reactor` in torch, in a form that gradient descent finds easy."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from stream_uap.attacks.reactive.belief import Belief
from stream_uap.core.reactive import Reaction, latency_samples
from stream_uap.models.training.trials import Trials

SOURCES = 16
FILTER_SECONDS = 0.5
WHITENED_WINDOWS = 128
SHARPNESS = 8.0  # the drive's RMS as it is played: the tanh is nearly a sign, and spends the whole budget


class Earshot(NamedTuple):
    """What the jammer knows at each sample that it adds to some windows.

    samples: (windows, channels, lags - 1 + times). beliefs: (windows, beliefs, times).
    """

    samples: Tensor
    beliefs: Tensor


class BlindDesign:
    """What stays fixed while the filters are sought. The jammer plays from `before` samples ahead of each window."""

    def __init__(self, trials: Trials, belief: Belief, latency: float, before: int) -> None:
        self.belief, self.latency, self._before = belief, latency, before
        self.whitening = Whitening.of(trials)

    def hearing(self, trials: Trials) -> Callable[[Tensor], Earshot]:
        """Cuts what the jammer has heard of one split, for the windows at some starts."""
        beliefs, delay = self.belief.along(trials), latency_samples(self.latency, trials.task)
        times = torch.arange(-self._before, trials.task.n_times, device=trials.device) - delay
        return lambda starts: Earshot(
            trials.windows(starts - delay, self._before + lags_of(trials) - 1),
            beliefs[(starts[:, None] + times).clamp(min=0)].mT.contiguous(),
        )

    def filters(self) -> "ReactionFilters":
        return ReactionFilters(self)


def lags_of(trials: Trials) -> int:
    return max(2, min(trials.task.samples(FILTER_SECONDS), 256))


class Whitening(NamedTuple):
    """Bases of the channels and of the lags in which the EEG is white.

    To predict a rhythm across the latency, or to find one source among correlated channels, takes large weights
    that nearly cancel. In these bases they are ordinary ones.
    """

    channels: Tensor
    lags: Tensor

    @classmethod
    def of(cls, trials: Trials) -> "Whitening":
        x, n = trials.windows(trials.starts[:WHITENED_WINDOWS]), trials.task.n_times
        lags = torch.arange(lags_of(trials), device=trials.device)
        channels = _inverse_root((x @ x.mT).mean(0) / n)
        power = torch.fft.rfft(channels @ x, n + len(lags)).abs().square().mean((0, 1))
        correlation = torch.fft.irfft(power, n + len(lags)) / n
        return cls(channels, _inverse_root(correlation[(lags[:, None] - lags).abs()]))


def _inverse_root(covariance: Tensor) -> Tensor:
    values, vectors = torch.linalg.eigh(covariance)
    return vectors * (values + 0.01 * values.mean() + 1e-12).rsqrt() @ vectors.T


def _mixed(weights: Tensor, signals: Tensor) -> Tensor:
    """`weights @ signals`, for which torch would copy the signals with time as their slowest axis."""
    return weights.expand(len(signals), -1, -1).bmm(signals)


class ReactionFilters:
    """A reaction's filters as `parameters`. Their scale does not matter, since each channel's drive is normalised."""

    rate = 0.25

    def __init__(self, design: BlindDesign) -> None:
        self._design, whitening, n_beliefs = design, design.whitening, design.belief.weights.shape[1]
        channels, device = len(whitening.channels), whitening.lags.device
        self.parameters = [
            torch.randn(SOURCES, channels, device=device),
            torch.randn(SOURCES, len(whitening.lags), device=device),
            0.1 * torch.randn(channels, n_beliefs * SOURCES, device=device),
            torch.zeros(channels, n_beliefs, device=device),
        ]
        for parameter in self.parameters:
            parameter.requires_grad_()
        self._rms = torch.ones(channels, 1, device=device)

    def _sources(self) -> tuple[Tensor, Tensor]:
        (mixing, taps), whitening = self.parameters[:2], self._design.whitening
        return normalize(mixing) @ whitening.channels, normalize(taps) @ whitening.lags

    def _drive(self, heard: Earshot) -> Tensor:
        (mixing, taps), (output, offset) = self._sources(), self.parameters[2:]
        length = heard.samples.shape[-1]
        n = -(-length // 64) * 64
        sources = torch.fft.irfft(
            torch.fft.rfft(_mixed(mixing, heard.samples), n) * torch.fft.rfft(taps, n), n
        )
        gated = heard.beliefs[:, :, None] * sources[:, None, :, taps.shape[1] - 1 : length]
        return _mixed(output, gated.flatten(1, 2)) + _mixed(offset, heard.beliefs)

    def learning(self, heard: Earshot, sharpness: float) -> Tensor:
        """The reaction, (windows, channels, times), with a softer tanh that lets more gradient through."""
        drive = self._drive(heard)
        rms = (drive.square().mean((0, 2)) + 1e-12).sqrt()[:, None]
        self._rms = rms.detach()
        return torch.tanh(drive * (sharpness / rms))

    def played(self, heard: Earshot) -> Tensor:
        """What `reaction` will give on the stream."""
        return torch.tanh(self._drive(heard) * (SHARPNESS / self._rms))

    @torch.no_grad()
    def reaction(self) -> Reaction:
        output, offset = self.parameters[2:]
        output = torch.cat((output.unflatten(1, (-1, SOURCES)), offset[..., None]), 2).permute(1, 2, 0)
        arrays = (*self._sources(), output * (SHARPNESS / self._rms.T))
        mixing, taps, played = (array.double().contiguous().cpu().numpy() for array in arrays)
        return Reaction(self._design.latency, mixing, taps, played, **self._design.belief._asdict())
