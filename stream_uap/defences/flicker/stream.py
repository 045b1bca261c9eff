"""The alarm and the canceller for SSVEP. The usual ones are deaf to a single line, or would take the user's for one."""

from collections.abc import Mapping

import numpy as np

from stream_uap.core import flicker
from stream_uap.core.task import Task
from stream_uap.defences.alarm.stream import PeriodDetector
from stream_uap.defences.cancel.stream import Canceller
from stream_uap.defences.flicker.lines import Lines


class LineDetector(PeriodDetector):
    """Sounds for a loop, and for a foreign line."""

    def __init__(self, task: Task, state: Mapping[str, np.ndarray]) -> None:
        super().__init__(task, state)
        self._lines = Lines(task, state["level"].item())
        self.memory += self._lines.memory

    def clean(self, trial: np.ndarray, stop: int) -> np.ndarray:
        self._lines.hear(trial, stop)
        if self._lines.foreign():
            self.raise_alarm(stop)
        return trial


class LineCanceller(Canceller):
    """Cancels as usual between the stimulus lines. On them it subtracts only what has been shown to be foreign."""

    def __init__(self, task: Task, state: Mapping[str, np.ndarray]) -> None:
        super().__init__(task, state)
        self._lines, self._spared = Lines(task, state["level"].item()), flicker.span(task)

    def _between_lines(self, trial: np.ndarray) -> np.ndarray:
        return trial - trial @ self._spared @ self._spared.T

    def skip(self, trial: np.ndarray, stop: int) -> np.ndarray:
        self._lines.hear(trial, stop)
        super().skip(self._between_lines(trial), stop)
        return trial

    def clean(self, trial: np.ndarray, stop: int) -> np.ndarray:
        between = self._between_lines(trial)
        removed = self._between_lines(between - super().clean(between, stop))
        self._lines.hear(trial, stop)
        for frequency, witnesses in self._lines.foreign().items():
            removed += self._lines.estimate(frequency, witnesses)
            self.raise_alarm(stop)
        return trial - removed
