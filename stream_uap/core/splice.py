"""Puts trials that were attacked after they were cut back into their stream.

A stream defence then remembers the attack, as it would live, instead of each trial's clean twin.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import tee

import numpy as np

from stream_uap.core.chunk import Chunk, Cue
from stream_uap.core.lane import Verdict
from stream_uap.core.task import Task

Alter = Callable[[Iterator[Verdict]], Iterator[np.ndarray]]
"""Gives the attacked twin of each whole trial. It may read ahead, to work in batches."""


class Splice:
    """Where trials overlap, the stream carries the later one, and `trial` gives each its own."""

    def __init__(self, task: Task, clean: Iterable[Verdict], alter: Alter) -> None:
        ours, theirs = tee(verdict for verdict in clean if verdict.trial is not None)
        self._twins = zip((verdict.cue.onset + task.delay for verdict in ours), alter(theirs), strict=True)
        self._coming = next(self._twins, None)
        self._open: deque[tuple[int, np.ndarray]] = deque()  # by their first samples
        self._delay = task.delay

    def push(self, chunk: Chunk) -> Chunk:
        while self._coming and self._coming[0] < chunk.stop:
            self._open.append(self._coming)
            self._coming = next(self._twins, None)
        data = chunk.data.copy()
        for start, trial in self._open:
            low, high = max(start, chunk.start), min(start + trial.shape[1], chunk.stop)
            if low < high:
                data[low - chunk.start : high - chunk.start] = trial.T[low - start : high - start]
        return chunk.holding(data)

    def trial(self, cue: Cue, spliced: np.ndarray) -> np.ndarray:
        is_next = self._open and self._open[0][0] == cue.onset + self._delay
        return self._open.popleft()[1] if is_next else spliced
