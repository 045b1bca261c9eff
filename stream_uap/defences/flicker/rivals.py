"""Refuses a trial in which two frequencies respond. A jammer can add a response, but hardly remove the user's."""

import numpy as np
import torch
from torch import Tensor

from stream_uap.core import flicker
from stream_uap.core.task import Task
from stream_uap.defences.defence import Defence
from stream_uap.defences.flicker.lines import level_for, silent_in
from stream_uap.defences.training import Training
from stream_uap.models.networks.architectures import ARCHITECTURES
from stream_uap.models.networks.cca import CCA, FITTED_WINDOWS
from stream_uap.models.training.trials import Trials


class Rivals(Defence):
    """It scores as a hardened CCA does, whichever classifier decides.

    threshold: the score that the background gives some other frequency in `false_rejects` of the trials.
    """

    options = ("robust_xi", "false_rejects")
    capturable = False
    unrelated: Tensor
    threshold: Tensor

    def __init__(self, task: Task, arch: str) -> None:
        super().__init__()
        victim = ARCHITECTURES.get(arch, CCA)
        self.cca = victim(task) if issubclass(victim, CCA) else CCA(task)
        self.register_buffer("unrelated", torch.from_numpy(flicker.unrelated(task)).float())
        self.register_buffer("threshold", torch.ones(1))

    def fit(self, training: Training) -> None:
        train, validation = (one.spread(FITTED_WINDOWS) for one in (training.train, training.validation))
        self.cca.focus(train.windows(), train.labels, training.settings["robust_xi"])
        background = np.concatenate([self._background(train), self._background(validation)])
        level = level_for(background, flicker.unrelated(training.task), training.settings["false_rejects"])
        self.threshold.fill_(level**0.5)

    def _background(self, trials: Trials) -> np.ndarray:
        squares = self.cca.scores(trials.windows()).square().cpu().numpy()
        return squares[silent_in(trials.labels.cpu().numpy(), trials.task)]

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        scores = self.cca.head.scores(self.cca.stem(x))
        return x, (scores * self.unrelated[scores.argmax(1)]).amax(1) / self.threshold
