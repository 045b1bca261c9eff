"""The part of a speller's jammer that decodes the user, so that it can cancel the true response."""

from collections import deque
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from stream_uap.core.chunk import Chunk, Cue, Flash
from stream_uap.core.epocher import Epocher
from stream_uap.core.preprocess import Preprocessor
from stream_uap.core.speller.grid import Grid
from stream_uap.core.task import Task


class Eavesdropper:
    """Scores the clean stream's flashes with the linear filter `ear`, (times, channels). It reads no label."""

    def __init__(self, ear: np.ndarray, task: Task, ch_names: Sequence[str], grid: Grid, rounds: int) -> None:
        task = replace(task, ch_names=tuple(ch_names))
        self._preprocessor, self._epocher = Preprocessor(task), Epocher(task)
        self._ear, self._grid, self._rounds, self._end = ear.T, grid, rounds, task.delay + task.n_times
        self._heard: deque[tuple[int, Flash, float]] = deque()

    def push(self, chunk: Chunk) -> list[bool]:
        """For each of the raw chunk's cues, whether its line seems to be the user's."""
        for cue, trial in self._epocher.push(self._preprocessor.push(chunk)):
            if cue.flash and trial is not None:
                self._heard.append((cue.onset + self._end, cue.flash, float((self._ear * trial).sum())))
        return list(map(self._suspects, chunk.cues))

    def _suspects(self, cue: Cue) -> bool:
        """By the flashes whose trials had ended at its onset, once it has listened for some rounds."""
        if not cue.flash or cue.flash.place < self._rounds * self._grid.n_codes:
            return False
        while self._heard and self._heard[0][1].character < cue.flash.character:
            self._heard.popleft()
        sums, counts = np.zeros((2, self._grid.n_codes))
        for end, flash, score in self._heard:
            if end <= cue.onset:
                sums[flash.code - 1] += score
                counts[flash.code - 1] += 1
        means = np.where(counts, sums / counts.clip(1), -np.inf)
        return cue.flash.code - 1 in (axis.start + means[axis].argmax() for axis in self._grid.axes)
