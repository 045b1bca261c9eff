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
RESTART_SECONDS = 5.0  # stamps that go back by more are those of a new clock
MOST_DRIFT = 0.1  # no clock is this slow, so samples are missing


class SampleGrid:
    """Numbers the samples, fills dropped packets with NaN, and finds the sample of a moment.

    A sample's lag is how far its stamp is behind its number. Jitter raises the lag and gives it back;
    loss only raises it. So a gap is a jump beyond the jitter after which the lag stays up, and samples are
    held back only while that is undecided. Where the lag climbs steadily without a jump that stands out,
    the gaps cannot be placed, and all samples are NaN. `reach` is how many seconds back `locate` must see.
    """

    def __init__(self, sfreq: float, n_channels: int, reach: float) -> None:
        self._sfreq, self._block = sfreq, max(4, round(BLOCK_SECONDS * sfreq))
        self._memory = MEMORY_BLOCKS * self._block
        self._keep = self._memory + self._block + math.ceil(reach * sfreq)
        self._held, self._held_stamps = np.empty((0, n_channels)), np.empty(0)
        self._stamps = np.empty(0)  # the latest ones since the last pause
        self._tolerance, self._starved = 0.0, False
        self.stop, self.missing, self.time = 0, 0, 0.0

    def push(self, data: np.ndarray, stamps: np.ndarray) -> Iterator[np.ndarray]:
        """Yield (samples, channels) piece by piece; `stop`, `time` (the last stamp) and `locate` follow each."""
        self._held = np.concatenate((self._held, data))
        self._held_stamps = np.concatenate((self._held_stamps, stamps))
        if not self._tolerance:
            if len(self._held) < LEAST_BLOCKS * self._block:
                return
            # LSL takes a stamp of 0 for none, and puts its own clock's there.
            if self._held_stamps[0] > self._held_stamps[1] + RESTART_SECONDS:
                self._held_stamps[0] = self._held_stamps[1] - 1 / self._sfreq
            self._measure(self._held_stamps[: LEAST_BLOCKS * self._block])
        while len(self._held_stamps):
            stamps = self._held_stamps[: self._block - self.stop % self._block]
            before = self._stamps[-1] if len(self._stamps) else stamps[0]
            steps = np.diff(stamps, prepend=before) * self._sfreq - 1
            jumps = (steps > self._tolerance / 2) | (steps < -RESTART_SECONDS * self._sfreq)
            if jumps[0]:
                if (gap := self._gap() if steps[0] > 0 else round(-steps[0])) is None:
                    return
                if gap:
                    yield self._fill(gap)
                    continue
            count = 1 + _first(jumps[1:])
            piece = self._held[:count]
            self._held, self._held_stamps = self._held[count:], self._held_stamps[count:]
            if self._starved:
                piece, self.missing = np.full_like(piece, np.nan), self.missing + count
            self._number(stamps[:count])
            yield piece

    def _lags(self, stamps: np.ndarray, first: int) -> np.ndarray:
        return stamps * self._sfreq - np.arange(first, first + len(stamps))

    def _floor(self) -> float:
        """The lag of a punctual sample."""
        recent = self._stamps[-self._block :]
        return float(self._lags(recent, self.stop - len(recent)).min())

    def _gap(self) -> int | None:
        """How many samples are missing before the held ones, or None if only later ones can tell."""
        stamps = self._held_stamps
        decided = _first(stamps > stamps[0] + BLOCK_SECONDS)
        rise = self._lags(stamps[: decided + 1], self.stop).min() - self._floor()
        if rise <= self._tolerance:
            return 0
        return round(rise) if decided < len(stamps) else None

    def _fill(self, gap: int) -> np.ndarray:
        self.missing += gap
        if gap > (count := math.ceil(LONGEST_FILL * self._sfreq)):
            self._stamps, self.stop = np.empty(0), self.stop + count
            self.time += count / self._sfreq
        else:
            count = gap
            self._number((self._floor() + np.arange(self.stop, self.stop + count)) / self._sfreq)
        return np.full((count, self._held.shape[1]), np.nan)

    def _number(self, stamps: np.ndarray) -> None:
        self._stamps = np.concatenate((self._stamps[-self._keep :], stamps))
        blocks, self.stop, self.time = self.stop // self._block, self.stop + len(stamps), float(stamps[-1])
        if self.stop // self._block > blocks and len(self._stamps) >= LEAST_BLOCKS * self._block:
            self._measure(self._stamps[-self._memory :])

    def _measure(self, stamps: np.ndarray) -> None:
        lags = self._lags(stamps[len(stamps) % self._block :], 0)
        given_back = np.sort(lags - np.minimum.accumulate(lags[::-1])[::-1])
        self._tolerance = max(0.6, SHORTEST_GAP * self._sfreq, 2 * given_back[-1 - len(lags) // 10])
        climbs = np.sort(np.diff(lags.reshape(-1, self._block).min(axis=1)))
        self._starved = climbs[(len(climbs) - 1) // 2] > MOST_DRIFT * self._block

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
