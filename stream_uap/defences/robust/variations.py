"""Fresh versions of the training trials. A hardened network overfits sooner than a plain one, and needs more."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from stream_uap.models.training.trials import Trials

SHIFT = 0.1  # of a trial, for a rhythm
JITTER_SECONDS = 0.012  # for an evoked wave
AVERAGED_AT_ONCE = 256

Variations = Callable[[Tensor], Tensor]
"""From the indices of some trials to a batch, (trials, channels, times)."""


def variations_of(trials: Trials) -> Variations:
    if trials.task.kind.image:
        return trials.crops
    return NewBackgrounds(trials) if trials.task.kind.evoked else Recombined(trials)


class Recombined:
    """Takes quarters in turn from two trials of one class. A rhythm also survives a change of sign and a shift."""

    def __init__(self, trials: Trials) -> None:
        self._trials, self._by_class = trials, trials.labels.argsort(stable=True)
        self._counts = torch.bincount(trials.labels)
        self._firsts = self._counts.cumsum(0) - self._counts

    def __call__(self, index: Tensor) -> Tensor:
        trials, device, n = self._trials, index.device, self._trials.task.n_times
        labels, times = trials.labels[index], torch.arange(n, device=device)
        among = torch.randint(2**31 - 1, index.shape, device=device) % self._counts[labels]
        own, other = (
            trials.crops(i) * _signs(i) for i in (index, self._by_class[self._firsts[labels] + among])
        )
        cut = torch.randint(n, (len(index), 1, 1), device=device)
        x = own.where((times + cut) * 4 // n % 2 == 0, other)
        most = round(SHIFT * n)
        shift = torch.randint(-most, most + 1, cut.shape, device=device)
        return x.gather(2, ((times + shift) % n).expand_as(x))


class NewBackgrounds:
    """Keeps each class's mean wave, and mixes the rest of a trial with another's, at the same power."""

    def __init__(self, trials: Trials) -> None:
        self._trials, self._jitter = trials, trials.task.samples(JITTER_SECONDS)
        classes = range(len(trials.task.classes))
        self._means = torch.stack([_mean(trials, trials.starts[trials.labels == k]) for k in classes])

    def __call__(self, index: Tensor) -> Tensor:
        trials, device = self._trials, index.device
        shift = torch.randint(-self._jitter, self._jitter + 1, index.shape, device=device)
        starts = (trials.starts[index] + shift).clamp(0, len(trials.stream) - trials.task.n_times)
        own, mean = trials.windows(starts).nan_to_num(), self._means[trials.labels[index]]
        other = torch.randint(len(trials), index.shape, device=device)
        background = (trials.crops(other) - self._means[trials.labels[other]]) * _signs(index)
        angle = torch.rand(len(index), 1, 1, device=device) * (math.pi / 2)
        return mean + angle.cos() * (own - mean) + angle.sin() * background


def _mean(trials: Trials, starts: Tensor) -> Tensor:
    return torch.stack([trials.windows(some).sum(0) for some in starts.split(AVERAGED_AT_ONCE)]).sum(0) / len(
        starts
    )


def _signs(index: Tensor) -> Tensor:
    return 2.0 * torch.randint(2, (len(index), 1, 1), device=index.device) - 1
