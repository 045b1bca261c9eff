"""Cuts trials, overlapping or not, out of a stream."""

from collections import deque

import numpy as np

from stream_uap.core.chunk import Chunk, Cue, all_finite
from stream_uap.core.history import History
from stream_uap.core.task import Task


class Epocher:
    """Hands out each trial with the chunk that brings its last sample."""

    def __init__(self, task: Task) -> None:
        self._delay, self._n_times = task.delay, task.n_times
        self._history = History(task.n_times + max(0, -task.delay), task.n_channels)
        self._run_start = -1
        self._pending: deque[Cue] = deque()

    def push(self, chunk: Chunk) -> list[tuple[Cue, np.ndarray | None]]:
        """Return the finished trials: float32 (channels, times), or None where a gap or a NaN touched one."""
        if chunk.run_start != self._run_start:
            self._history.clear()
            self._run_start = chunk.run_start
        self._history.append(chunk.start, chunk.data)
        self._pending.extend(chunk.cues)
        finished = []
        while (
            self._pending
            and (stop := self._pending[0].onset + self._delay + self._n_times) <= self._history.stop
        ):
            trial = self._history.before(stop, self._n_times).T.copy()
            whole = trial.shape[1] == self._n_times and all_finite(trial)
            finished.append((self._pending.popleft(), trial if whole else None))
        return finished
