"""The unit in which samples pass from one stage to the next."""

from bisect import bisect_left
from typing import NamedTuple

import numpy as np

UNLABELLED = -1


def all_finite(values: np.ndarray) -> bool:
    """Counting takes half the time of `all()` on a live chunk."""
    return np.count_nonzero(np.isfinite(values)) == values.size


class Flash(NamedTuple):
    """A speller's stimulus code, its character's number along the stream, and its place in that one's `total`."""

    code: int
    character: int
    place: int
    total: int


class Cue(NamedTuple):
    """A trial's onset. Trials are numbered from 0 along the stream, so a missing one is noticed."""

    number: int
    onset: int
    label: int
    flash: Flash | None = None


class Chunk(NamedTuple):
    """Consecutive samples of one run.

    start: the stream index of the first sample. Time is this index, never a timestamp.
    data: float32 (samples, channels). Stages do not write to it.
    run_start: the index at which this run began; filters and scalers start afresh there.
    cues: the trials whose onsets lie in this chunk.
    """

    start: int
    data: np.ndarray
    run_start: int = 0
    cues: tuple[Cue, ...] = ()

    @property
    def stop(self) -> int:
        return self.start + len(self.data)

    def split(self, index: int) -> tuple["Chunk", "Chunk"]:
        """The samples before this stream index, and the others. Either may be empty."""
        cut = min(max(index - self.start, 0), len(self.data))
        early = bisect_left(self.cues, self.start + cut, key=lambda cue: cue.onset) if cut else 0
        return (
            Chunk(self.start, self.data[:cut], self.run_start, self.cues[:early]),
            Chunk(self.start + cut, self.data[cut:], self.run_start, self.cues[early:]),
        )

    def holding(self, data: np.ndarray) -> "Chunk":
        """The same stretch of the stream with other values."""
        return Chunk(self.start, data, self.run_start, self.cues)
