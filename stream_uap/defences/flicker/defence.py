"""What the alarm and the canceller for SSVEP learn of clean data."""

import numpy as np
import torch
from torch import Tensor

from stream_uap.core import flicker
from stream_uap.core.task import Task
from stream_uap.defences.cancel.defence import Cancel
from stream_uap.defences.defence import Defence
from stream_uap.defences.flicker.lines import Lines, level_for, silent_in
from stream_uap.defences.flicker.stream import LineCanceller, LineDetector
from stream_uap.defences.training import Training

FALSE_PEAKS = 0.01  # share of clean trials in which a second frequency stands out
MOST_TRIALS = 128


def _level(training: Training) -> float:
    task, background = training.task, []
    for split in (training.train, training.validation):
        some, lines = split.spread(MOST_TRIALS), Lines(task)
        peaks = np.array([lines.hear(trial, 0) for trial in some.windows().cpu().numpy()])
        background.append(peaks[silent_in(some.labels.cpu().numpy(), task)])
    return level_for(np.concatenate(background), flicker.unrelated(task), FALSE_PEAKS)


class LineAlarm(Defence):
    """level: the peak above which a frequency stands out."""

    stage = LineDetector
    level: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("level", torch.ones(1))

    def fit(self, training: Training) -> None:
        self.level.fill_(_level(training))


class LineCancel(Cancel):
    stage = LineCanceller
    level: Tensor
    spared: Tensor

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.register_buffer("level", torch.ones(1))
        self.register_buffer("spared", torch.tensor(flicker.span(task)), persistent=False)

    def fit(self, training: Training) -> None:
        super().fit(training)
        self.level.fill_(_level(training))

    def stream_surrogate(self, x: Tensor, added: Tensor) -> Tensor:
        """As for a loop, an attacker escapes the subtraction of a line by the choice of schedule."""
        on_lines = x @ self.spared @ self.spared.T
        between = super().stream_surrogate(x - on_lines, added)
        return on_lines + between - between @ self.spared @ self.spared.T
