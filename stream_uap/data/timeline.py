"""From timestamps to sample numbers. Jitter is ignored; lost samples become NaN, so they shift nothing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

Read = Callable[[Sequence[int], int, int], np.ndarray]
"""(channel rows, start, stop) -> (samples, channels). Long files are read a block at a time."""

USUAL_RATES = np.array([100, 125, 128, 160, 200, 220, 250, 256, 300, 500, 512, 1000, 1024, 1200, 2000, 2048])
LONGEST_FILL = 5.0  # seconds; a longer pause is shortened to this
SHORTEST_GAP = 0.002  # seconds; less cannot be told from timestamps rounded to milliseconds


@dataclass(frozen=True, eq=False)
class Timeline:
    """
    stamps: each stored sample's time, without jitter. places: its number once the gaps are filled.
    measured: the rate at which the stamps run between the gaps.
    tick: the seconds that 1 is worth on the file's clock, if the stamps come from one.
    counts: the file's sample counter, if it has one that never wraps.
    """

    stamps: np.ndarray
    places: np.ndarray
    sfreq: float
    measured: float
    notes: tuple[str, ...]
    tick: float | None = None
    counts: np.ndarray | None = None

    @classmethod
    def of(cls, stamps: np.ndarray, sfreq: float | None = None, lost: np.ndarray | None = None) -> "Timeline":
        """`stamps` must advance. `lost` says how many samples are missing after each, if that is known."""
        period, lost = usual_period(stamps), lost_by_clock(stamps) if lost is None else lost
        edges = [0, *(np.flatnonzero(lost) + 1), len(stamps)]
        smooth = np.concatenate([_smoothed(stamps[low:high], period) for low, high in pairwise(edges)])
        measured = 1 / (np.diff(smooth)[lost == 0].mean() if not lost.all() else period)
        sfreq = sfreq or _rounded(measured)
        notes = []
        if lost.any():
            notes.append(
                f"{lost.sum()} samples are missing in {len(edges) - 2} gap(s), the first "
                f"{stamps[edges[1] - 1] - stamps[0]:.1f} s in; the gaps are filled with NaN"
            )
        if abs(measured / sfreq - 1) > 0.01:
            notes.append(f"the timestamps run at {measured:.4g} Hz, not at the stated {sfreq:g} Hz")
        places = np.r_[0, np.cumsum(1 + np.minimum(lost, max(1, round(LONGEST_FILL * sfreq))))]
        return cls(np.maximum.accumulate(smooth), places, sfreq, measured, tuple(notes))

    def __len__(self) -> int:
        return int(self.places[-1]) + 1

    def locate(self, times: np.ndarray) -> np.ndarray:
        """The sample at each time; below 0 or past the end for times outside the recording."""
        outside = times - np.clip(times, self.stamps[0], self.stamps[-1])
        return np.interp(times, self.stamps, self.places) + outside * self.sfreq

    def place(self, rows: np.ndarray) -> np.ndarray:
        """The sample that each stored row has become."""
        inside = np.clip(rows, 0, len(self.places) - 1).astype(int)
        return self.places[inside] + rows - inside

    def filling(self, read: Read) -> Read:
        def filled(rows: Sequence[int], start: int, stop: int) -> np.ndarray:
            low, high = np.searchsorted(self.places, (start, stop))
            if high - low == stop - start:
                return read(rows, low, high)
            block = np.full((stop - start, len(rows)), np.nan)
            if low < high:
                block[self.places[low:high] - start] = read(rows, low, high)
            return block

        return filled


def usual_period(stamps: np.ndarray) -> float:
    """Measured over many samples, because a packet's samples often share one stamp."""
    lag = int(np.clip(len(stamps) // 8, 1, 240))
    step = 1 + len(stamps) // 2**16
    return float(np.median(stamps[lag::step] - stamps[:-lag:step])) / lag


def _rounded(sfreq: float) -> float:
    """The rate that the amplifier was set to; no crystal keeps it exactly."""
    for near, tolerance in (
        (USUAL_RATES[np.abs(USUAL_RATES - sfreq).argmin()], 0.005),
        (round(sfreq), 0.001),
    ):
        if abs(near / sfreq - 1) < tolerance:
            return float(near)
    return float(f"{sfreq:.5g}")


def lost_by_clock(stamps: np.ndarray) -> np.ndarray:
    """How many samples are missing after each. A gap is a jump beyond the jitter, and one that lasts:
    after a packet that is merely late, the stamps catch up.
    """
    period = usual_period(stamps)
    jumps = np.diff(stamps) / period - 1
    lost = np.zeros(len(jumps), np.int64)
    lost[jumps * period < -1] = 1  # the clock was set back
    width = int(np.clip(0.25 / period, 8, 256))
    count = len(jumps) // width
    if count < 3:
        return np.where(jumps > width, np.rint(jumps), lost).astype(np.int64)
    behind = (stamps - stamps[0]) / period - np.arange(len(stamps))
    levels = np.median(behind[: count * width].reshape(count, width), axis=1)
    wander = np.quantile(np.abs(np.diff(levels)), 0.5)
    least = max(0.5, SHORTEST_GAP / period, 8 * wander)
    jitter = np.median(jumps[: count * width].reshape(count, width).max(1))
    for at in np.flatnonzero(jumps > least + jitter):
        before, after = behind[max(0, at + 1 - 8 * width) : at + 1], behind[at + 1 : at + 1 + 8 * width]
        step = np.median(after[:width]) - np.median(before[-width:])
        if step > least and after.min() - before[-width:].min() > step / 2:
            lost[at] = round(min(step, jumps[at]))
    return lost


def by_ticks(stamps: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """What a clock of whole seconds, given in samples, adds to the `places` that are known.

    Each row's drift, the samples missing after it, and the (first, last) rows of each tick that lacks some.
    """
    ticks, lost = np.flatnonzero(np.diff(stamps) > 0) + 1, np.zeros(len(stamps), np.int64)
    late = stamps[ticks] - places[ticks]
    level = np.median([np.r_[late[0], late[:-1]], late, np.r_[late[1:], late[-1]]], axis=0)
    usual = np.median(np.diff(late))
    jumps, early = np.diff(level) - usual, usual - np.diff(late)  # only jitter makes up for lateness
    lost[ticks[1:]] = np.rint(jumps) * (
        jumps > 2.5 + 2 * np.median(early[early > 0] if any(early > 0) else 0)
    )
    drift = np.interp(places, places[ticks], level - level[0] - lost.cumsum()[ticks])
    return drift, lost[1:], np.column_stack((ticks[:-1], ticks[1:]))[lost[ticks[1:]] > 0]


def steps_of_counter(counter: np.ndarray) -> np.ndarray | None:
    """How many samples on each row is from the one before. None if these values count no samples."""
    whole = np.rint(counter)  # EDF stores them to its own precision
    steps = np.diff(counter := whole if np.all(np.abs(counter - whole) < 0.3) else counter)
    step = np.median(steps) if len(steps) else 0
    if not step >= 1 or step % 1 or np.mean(steps == step) < 0.8 or np.isnan(steps).any():
        return None
    around = np.ptp(counter) + step
    odd = (steps != step) & (steps != step - around)
    if odd.sum() > 1 and np.all(counter[1:][odd] == counter.min()):
        return None  # it starts anew with each trial
    round_number = np.log2(around) % 1 == 0 or around % 100 == 0
    if np.any(steps == step - around) and (round_number or np.sum(steps < 0) > 1):
        steps %= around
    return np.rint(steps / step).astype(np.int64)


def _smoothed(stamps: np.ndarray, period: float) -> np.ndarray:
    """A straight line through the stamps, bent by what they do over half a minute."""
    if len(stamps) < 3:
        return stamps
    steps = np.arange(len(stamps)) - (len(stamps) - 1) / 2
    times = stamps - stamps[0]
    line = times.mean() + steps * (steps @ times / (steps @ steps))
    reach = int(np.clip(15 / period, 1, len(stamps) // 2))
    sums = np.pad(times - line, (reach + 1, reach), "symmetric").cumsum()
    return stamps[0] + line + (sums[2 * reach + 1 :] - sums[: len(stamps)]) / (2 * reach + 1)
