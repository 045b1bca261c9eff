"""Plays a template's copies where its schedule places them."""

import numpy as np

from stream_uap.core.chunk import Chunk
from stream_uap.core.reactor import Reactor
from stream_uap.core.schedule import place
from stream_uap.core.task import Task
from stream_uap.core.timing import Timing

LOOKAHEAD = 512


class Copies:
    """`columns` is the template as (columns, rows). With fewer rows than channels, it moves over them."""

    def __init__(
        self, task: Task, columns: np.ndarray, n_channels: int, seed: int, reactor: Reactor | None
    ) -> None:
        self._task, self._columns, self._seed, self._reactor = task, columns, seed, reactor
        self._n_channels = n_channels
        self._timing: Timing | None = None
        self._start = self._stop = 0

    def push(self, chunk: Chunk, timing: Timing) -> np.ndarray:
        # Between onsets all is known in advance, which keeps placement off the path of most chunks.
        is_known = timing is self._timing and (timing.schedule.blind or not chunk.cues)
        if not (is_known and self._start <= chunk.start and chunk.stop <= self._stop):
            self._timing = timing
            self._start, self._stop = chunk.start, max(chunk.stop, chunk.start + LOOKAHEAD)
            self._values, self._playing = self.placed(np.arange(self._start, self._stop), timing)
        now = slice(chunk.start - self._start, chunk.stop - self._start)
        if self._reactor:
            return self._values[now] * self._reactor.push(chunk, self._playing[now])
        return self._values[now]

    def placed(self, samples: np.ndarray, timing: Timing) -> tuple[np.ndarray, np.ndarray]:
        """At these stream indices: the values before any reaction, and the column that plays, or -1 in silence."""
        width, height = self._columns.shape
        column, factor, row = place(
            timing.schedule,
            self._task,
            samples,
            columns=width,
            spare_rows=self._n_channels - height,
            onsets=timing.onsets(samples),
            seed=self._seed,
        )
        values = self._columns[column] * factor[:, None]
        if height < self._n_channels:
            narrow, values = values, np.zeros((len(samples), self._n_channels), np.float32)
            np.put_along_axis(values, row[:, None] + np.arange(height), narrow, axis=1)
        return values, np.where(factor, column, -1)
