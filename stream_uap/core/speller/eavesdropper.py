"""The part of a speller's jammer that decodes the user, so that it can cancel the true response."""

from collections import deque

import numpy as np

from stream_uap.core.chunk import Chunk, Cue, Flash
from stream_uap.core.ear import Ear
from stream_uap.core.epocher import Epocher
from stream_uap.core.speller.grid import Grid


class Eavesdropper:
    """Scores the clean stream's flashes with the linear filter `weights`, (times, channels). It reads no label."""

    def __init__(self, weights: np.ndarray, ear: Ear, grid: Grid, rounds: int) -> None:
        self._weights, self._ear, self._epocher = weights.T, ear, Epocher(ear.task)
        self._grid, self._rounds, self._end = grid, rounds, ear.task.delay + ear.task.n_times
        self._heard: deque[tuple[int, Flash, float]] = deque()

    def push(self, chunk: Chunk) -> list[bool]:
        """For each of the raw chunk's cues, whether its line seems to be the user's."""
        for cue, trial in self._epocher.push(self._ear.push(chunk)):
            if cue.flash and trial is not None:
                self._heard.append((cue.onset + self._end, cue.flash, float((self._weights * trial).sum())))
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
