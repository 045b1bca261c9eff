"""A small, quick network that learns to answer as a black-box victim does."""

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool1d, elu

from stream_uap.attacks.victim import Response
from stream_uap.core.task import Task

SOURCES = 16
BINS = 32  # in time, after pooling
FILTER_SECONDS = 0.25
EXCESS_PER_LOGIT = 0.05


class Substitute(nn.Module):
    """A `Victim`: spatial and temporal filters, the waves and the sizes that they pass, and one more layer.

    While it is `bare` it rejects nothing.
    """

    noisy = capturable = False

    def __init__(self, task: Task, lead: int) -> None:
        super().__init__()
        self.lead, self.bare, self.n_times = lead, True, task.n_times
        self.stride, outputs = max(1, task.n_times // BINS), len(task.classes) + 1
        taps = min(task.n_times, max(3, task.samples(FILTER_SECONDS)))
        self.spatial = nn.Parameter(0.3 * torch.randn(task.n_channels, SOURCES) / task.n_channels**0.5)
        self.temporal = nn.Parameter(torch.randn(SOURCES, taps) / taps**0.5)
        self.offset = nn.Parameter(torch.zeros(SOURCES, 1))
        self.mixing = nn.Conv1d(2 * SOURCES, SOURCES, 5, padding=2)
        self.in_time = nn.Linear(3 * SOURCES * (task.n_times // self.stride), outputs)
        self.overall = nn.Linear(3 * SOURCES, outputs)
        for layer in (self.in_time, self.overall):
            nn.init.zeros_(layer.weight)

    def stem(self, x: Tensor) -> Tensor:
        sources, delay = (x[..., self.lead :].mT @ self.spatial).mT, self.temporal.shape[1] // 2
        n = -(-(self.n_times + delay) // 64) * 64
        filtered = torch.fft.irfft(torch.fft.rfft(sources, n) * torch.fft.rfft(self.temporal, n), n)
        return filtered[..., delay : delay + self.n_times]

    def outputs(self, sources: Tensor) -> Tensor:
        """The logits of the classes, and last that of a rejection."""
        sources = sources + self.offset
        waves, power = avg_pool1d(sources, self.stride), avg_pool1d(sources * sources, self.stride)
        first = torch.cat((waves, (power + 0.1).sqrt() - 0.5), 1)
        features = torch.cat((first, elu(self.mixing(first))), 1)
        # The many weights over time learn more slowly than the few that hold throughout, or they would fit noise.
        return 0.1 * self.in_time(features.flatten(1)) + self.overall(features.mean(2))

    def head(self, x: Tensor, added: Tensor | None = None) -> Response:
        outputs = self.outputs(x)
        return Response(outputs[:, :-1], None if self.bare else 1 + EXCESS_PER_LOGIT * outputs[:, -1])
