"""Cuts trials, overlapping or not, out of a stream."""

from collections import deque

import numpy as np

from stream_uap.core.chunk import Chunk, Cue
from stream_uap.core.task import Task


class Epocher:
    """Hands out each trial with the chunk that brings its last sample."""

    def __init__(self, task: Task) -> None:
        self._delay, self._n_times = task.delay, task.n_times
        self._history = task.n_times + max(0, -task.delay)
        self._buffer = np.empty((4 * self._history, task.n_channels), np.float32)
        self._filled = 0
        self._run_start = self._next = -1
        self._pending: deque[Cue] = deque()

    def push(self, chunk: Chunk) -> list[tuple[Cue, np.ndarray | None]]:
        """Return the finished trials: float32 (channels, times), or None where a gap or a NaN touched one."""
        if chunk.start != self._next or chunk.run_start != self._run_start:
            self._filled = 0
        self._run_start, self._next = chunk.run_start, chunk.stop
        self._append(chunk.data)
        self._pending.extend(chunk.cues)
        finished = []
        while self._pending and self._pending[0].onset + self._delay + self._n_times <= self._next:
            cue = self._pending.popleft()
            finished.append((cue, self._cut(cue.onset + self._delay)))
        return finished

    def _append(self, data: np.ndarray) -> None:
        if self._filled + len(data) > len(self._buffer):
            kept = self._buffer[max(0, self._filled - self._history) : self._filled]
            if len(kept) + len(data) > len(self._buffer):
                self._buffer = np.empty((self._history + len(data), data.shape[1]), np.float32)
            self._filled = len(kept)
            self._buffer[: self._filled] = kept
        self._buffer[self._filled : self._filled + len(data)] = data
        self._filled += len(data)

    def _cut(self, start: int) -> np.ndarray | None:
        row = start - (self._next - self._filled)
        if row < 0:
            return None
        trial = self._buffer[row : row + self._n_times].T.copy()
        return trial if np.isfinite(trial).all() else None
