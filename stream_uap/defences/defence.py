"""The one interface of a defence: its training, what runs, and what an attacker differentiates."""

from collections.abc import Callable, Mapping
from typing import ClassVar

import numpy as np
from torch import Tensor, nn

from stream_uap.core.stage import StreamStage
from stream_uap.core.task import Task
from stream_uap.defences.training import Training

Output = Tensor | tuple[Tensor, Tensor]


def trials_in(made: Output) -> Tensor:
    return made if isinstance(made, Tensor) else made[0]


class Defence(nn.Module):
    """Override what yours needs. Trials are (batch, channels, times), in normalised units.

    The constructor may ask for `task`, `sfreq`, `n_channels`, `n_times` or `n_classes` by name.

    name: of its row; by default the class's, in lower case.
    votes: for a defence that draws random numbers from torch, how many draws decide each trial.
    random: whether it draws any. A user's is found by trying.
    memory: the seconds after which `push` has forgotten a sample.
    options: those of `train` that its training reads.
    stage: makes its stage from the task and its weights, where the stream needs more than `push`.
    """

    name: str | None = None
    votes = 1
    random = False
    memory = 2.0
    options: ClassVar[tuple[str, ...]] = ()
    stage: Callable[[Task, Mapping[str, np.ndarray]], StreamStage] | None = None

    def fit(self, training: Training) -> None:
        """Learn from the training and validation trials. Parameters, buffers, arrays and numbers are stored."""

    def retrain(self, training: Training) -> nn.Module:
        """A training method: return the classifier that is to decide, made from `training.untrained()`."""
        return training.classifier

    def push(self, samples: np.ndarray) -> np.ndarray:
        """A stream filter: (samples, channels) in and out, in chunks of any size. Each stream gets a fresh copy."""
        return samples

    def forward(self, x: Tensor) -> Output:
        """The trials as the classifier is to see them. A detector adds a score for each, which rejects above 1."""
        return x

    def surrogate(self, x: Tensor) -> Output:
        """What an attacker differentiates in the place of `forward`."""
        return self(x)

    def stream_surrogate(self, x: Tensor, added: Tensor) -> Tensor:
        """What an attacker differentiates in the place of `stage`. `added` is the attack as the stream carries it."""
        return x

    def does(self, method: str) -> bool:
        """Whether it overrides this method."""
        return getattr(type(self), method) is not getattr(Defence, method)
