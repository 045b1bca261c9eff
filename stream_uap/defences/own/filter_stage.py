"""Runs a user's stream filter in a lane."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from stream_uap.core.chunk import Chunk
from stream_uap.core.history import History
from stream_uap.core.stage import StreamStage
from stream_uap.core.task import Task


class StreamFilter(Protocol):
    def push(self, samples: np.ndarray) -> np.ndarray: ...


class FilterStage(StreamStage):
    """Each run, and the stream after each gap, gets a fresh filter. It hears a NaN as zero, which cannot poison it."""

    def __init__(self, task: Task, fresh: Callable[[], StreamFilter], memory: int) -> None:
        self._fresh, self.memory, self._run_start = fresh, memory, -1
        self._heard, self._made = (History(memory + task.n_times, task.n_channels) for _ in range(2))

    def push(self, chunk: Chunk) -> Chunk:
        if chunk.run_start != self._run_start or chunk.start != self._heard.stop:
            self._filter, self._run_start = self._fresh(), chunk.run_start
            self._heard.clear()
        samples = np.nan_to_num(chunk.data)
        self._heard.append(chunk.start, samples)
        self._made.append(chunk.start, self._filter.push(samples))
        return chunk.holding(self._made.before(chunk.stop, len(samples)))

    def clean(self, trial: np.ndarray, stop: int) -> np.ndarray:
        n = trial.shape[1]
        if np.array_equal(trial.T, self._heard.before(stop, n)):
            return self._made.before(stop, n).T.copy()
        # Overlapping trials were attacked one by one, so this one is not what the stream carried.
        samples = np.concatenate((self._heard.before(stop - n, self.memory), trial.T))
        return np.asarray(self._fresh().push(samples), np.float32)[-n:].T.copy()
