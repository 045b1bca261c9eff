"""Puts another program's samples on a regular grid at the rate wanted. No output depends on chunking."""

import math
from collections.abc import Iterator
from fractions import Fraction

import numpy as np

from stream_uap.data.samples import resampling_matrix
from stream_uap.data.timeline import SHORTEST_GAP

BLOCK_SECONDS = 0.25
MEMORY_BLOCKS, LEAST_BLOCKS = 8, 4
LONGEST_FILL = 1.0  # seconds; a longer pause is shortened to this


class SampleGrid:
    """Numbers the samples, fills dropped packets with NaN, and finds the sample of a moment.

    A sample's lag is how far its stamp is behind its number. A gap is a jump of the lag beyond the jitter,
    and one that lasts: after a packet that is merely late, the stamps catch up. Samples are held back only
    while that is undecided. `reach` is how many seconds into the past `locate` must see.
    """

    def __init__(self, sfreq: float, n_channels: int, reach: float) -> None:
        self._sfreq, self._block = sfreq, max(4, round(BLOCK_SECONDS * sfreq))
        self._memory = MEMORY_BLOCKS * self._block
        self._keep = self._memory + self._block + math.ceil(reach * sfreq)
        self._held, self._held_stamps = np.empty((0, n_channels)), np.empty(0)
        self._stamps = np.empty(0)  # the latest ones since the last pause
        self._level, self._bar = 0.0, math.inf
        self.stop, self.missing, self.time = 0, 0, 0.0

    def push(self, data: np.ndarray, stamps: np.ndarray) -> Iterator[np.ndarray]:
        """Yield (samples, channels) piece by piece; `stop`, `time` (the last stamp) and `locate` follow each."""
        self._held = np.concatenate((self._held, data))
        self._held_stamps = np.concatenate((self._held_stamps, stamps))
        while len(stamps := self._held_stamps):
            lags = stamps * self._sfreq - np.arange(self.stop, self.stop + len(stamps))
            if (count := _first(lags > self._bar)) == 0:
                count, decided = _first(lags <= self._bar), _first(stamps > stamps[0] + BLOCK_SECONDS)
                if count == decided == len(stamps):
                    return
                if count > decided:
                    yield self._fill(round(lags[: decided + 1].min() - self._level))
                    continue
            count = min(count, self._block - self.stop % self._block)
            piece, self._held, self._held_stamps = self._held[:count], self._held[count:], stamps[count:]
            self._number(stamps[:count])
            yield piece

    def _fill(self, gap: int) -> np.ndarray:
        self.missing += gap
        if gap > (count := math.ceil(LONGEST_FILL * self._sfreq)):
            self._stamps, self._bar, self.stop = np.empty(0), math.inf, self.stop + count
            self.time += count / self._sfreq
        else:
            count = max(1, gap)
            self._number((self._level + np.arange(self.stop, self.stop + count)) / self._sfreq)
        return np.full((count, self._held.shape[1]), np.nan)

    def _number(self, stamps: np.ndarray) -> None:
        self._stamps = np.concatenate((self._stamps[-self._keep :], stamps))
        self.stop, self.time = self.stop + len(stamps), float(stamps[-1])
        if self.stop % self._block == 0 and len(self._stamps) >= LEAST_BLOCKS * self._block:
            recent = self._stamps[-self._memory :]
            lags = np.sort(recent * self._sfreq - np.arange(self.stop - len(recent), self.stop))
            low, self._level, high = lags[[len(lags) // 10, len(lags) // 2, -1 - len(lags) // 10]].tolist()
            self._bar = self._level + max(0.6, SHORTEST_GAP * self._sfreq, 2 * (high - low))

    def locate(self, time: float) -> float | None:
        """The sample of a moment, by a robust line through the stamps before it.

        None if the stream has not got there yet, and -inf if the moment lies before all that is remembered.
        """
        if (end := _first(self._stamps >= time)) == len(self._stamps):
            return None
        if time < self._stamps[0] - 0.5 / self._sfreq:
            return -math.inf
        stamps = self._stamps[max(0, end + 1 - self._memory) : end + 1]
        half = len(stamps) // 2
        span = float(np.median(stamps[-half:] - stamps[:half])) if half > self._block else 0.0
        period = span / (len(stamps) - half) if span > 0 else 1 / self._sfreq
        back = np.median((time - stamps) / period - np.arange(len(stamps))[::-1])
        return self.stop - len(self._stamps) + end + float(back)


def _first(flags: np.ndarray) -> int:
    at = int(flags.argmax()) if len(flags) else 0
    return at if len(flags) and flags[at] else len(flags)


class Resampler:
    """The filter that `import` resamples with, run sample by sample. It shifts nothing, so it must wait
    for the 8 samples of the lower rate that follow each output.
    """

    def __init__(self, ratio: Fraction) -> None:
        self._up, self._down = ratio.numerator, ratio.denominator
        matrix, _, self._margin = resampling_matrix(ratio)
        self._taps = np.arange(2 * self._margin)
        phases = np.arange(self._up)[:, None]
        self._weights = matrix[phases, phases * self._down // self._up + 1 + self._taps]
        self._kept: np.ndarray | None = None
        self._first, self._made = -self._margin, 0

    def push(self, data: np.ndarray) -> np.ndarray:
        before = np.repeat(data[:1], self._margin, axis=0) if self._kept is None else self._kept
        data = np.concatenate((before, data))
        usable = self._first + len(data) - self._margin
        outputs = np.arange(self._made, -(-usable * self._up // self._down))
        lows = outputs * self._down // self._up + 1 - self._margin - self._first
        made = self._weights[outputs % self._up, None] @ data[lows[:, None] + self._taps]
        self._kept = data[-2 * self._margin :]
        self._first, self._made = self._first + len(data) - len(self._kept), self._made + len(outputs)
        return made[:, 0]
