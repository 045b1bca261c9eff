"""The causal band-pass and scaler. No output depends on chunking or on a later sample."""

from functools import lru_cache
from itertools import pairwise

import numpy as np
from scipy.signal import butter, lfilter, sosfilt_zi

from stream_uap.core.chunk import Chunk, all_finite
from stream_uap.core.sections import filter_in_place
from stream_uap.core.task import FILTER_ORDER, Task

MEMORY_SECONDS = 15
RINGING_LEFT_OUT = 1e-4  # share of the filter's impulse response, by energy
EMS_DECAY = 0.999
FLAT_POWER = 1e-6  # µV²; keeps a flat channel at zero instead of blowing up its rounding error


@lru_cache(maxsize=16)
def _designed(low: float, high: float, sfreq: float) -> tuple[np.ndarray, np.ndarray]:
    sos = butter(FILTER_ORDER, (low, high), "bandpass", fs=sfreq, output="sos")
    return sos, sosfilt_zi(sos)


class BandPass:
    """A Butterworth band-pass that starts as if its first sample had always been there, so DC never rings."""

    def __init__(self, band: tuple[float, float], sfreq: float) -> None:
        self.sos, self._at_rest = _designed(*band, sfreq)
        self._state: np.ndarray | None = None

    def restart(self) -> None:
        self._state = None

    def push(self, data: np.ndarray) -> np.ndarray:
        if self._state is None:
            self._state = np.ascontiguousarray(self._at_rest * data[0, :, None, None])
        filtered = data.T.astype(np.float64, order="C")
        filter_in_place(self.sos, filtered, self._state)
        return filtered.T


def impulse_response(band: tuple[float, float], sfreq: float) -> np.ndarray:
    impulse = np.zeros((round(20 * sfreq / band[0]), 1))
    impulse[1] = 1
    response = BandPass(band, sfreq).push(impulse)[1:, 0]
    energy = np.cumsum(response**2)
    return response[: 1 + np.searchsorted(energy, (1 - RINGING_LEFT_OUT) * energy[-1])].astype(np.float32)


class RunningScaler:
    """Divides each channel by the median of its RMS in each of the last 15 whole seconds.

    The median forgets a blink or a start-up transient at once. The memory is finite and aligned to the run,
    so a node that joins late comes to the very same values as one that was there from the start.
    """

    def __init__(self, sfreq: float, n_channels: int) -> None:
        self._block = np.empty((max(1, round(sfreq)), n_channels))
        self._filled = self._second = 0
        self._powers: list[np.ndarray] = []
        self._gain = np.ones(n_channels)

    def gain(self, data: np.ndarray, age: int) -> np.ndarray:
        """The factor for each value of (samples, channels), whose first sample is `age` samples into its run."""
        second, place = divmod(age, len(self._block))
        room = len(self._block) - place
        if len(data) <= room:
            return self._gain_within(second, data)
        edges = [0, *range(room, len(data), len(self._block)), len(data)]
        gain = np.empty(data.shape)
        for step, (low, high) in enumerate(pairwise(edges)):
            gain[low:high] = self._gain_within(second + step, data[low:high])
        return gain

    def _gain_within(self, second: int, data: np.ndarray) -> np.ndarray:
        if second != self._second and self._filled:
            self._powers = [
                *self._powers[1 - MEMORY_SECONDS :],
                np.square(self._block[: self._filled]).mean(0),
            ]
            self._gain = _inverse_rms(np.sort(self._powers, axis=0)[len(self._powers) // 2])
            self._filled = 0
        self._second = second
        before, self._filled = self._filled, self._filled + len(data)
        self._block[before : self._filled] = data
        if self._powers:
            return self._gain
        so_far = np.square(self._block[: self._filled]).cumsum(0) / np.arange(1, self._filled + 1)[:, None]
        return _inverse_rms(so_far[before:])


class ExponentialScaler:
    """The attack paper's scaler for MI: power[t] = 0.999 power[t-1] + 0.001 x[t]², corrected for its start."""

    def __init__(self, n_channels: int) -> None:
        self._state = np.zeros((1, n_channels + 1))

    def gain(self, data: np.ndarray, age: int) -> np.ndarray:
        squares_and_ones = np.column_stack((np.square(data), np.ones(len(data))))
        sums, self._state = lfilter([1.0], [1.0, -EMS_DECAY], squares_and_ones, axis=0, zi=self._state)
        return _inverse_rms(sums[:, :-1] / sums[:, -1:])


def _inverse_rms(power: np.ndarray) -> np.ndarray:
    return 1 / np.sqrt(np.maximum(power, FLAT_POWER))


def _scaler(task: Task, n_channels: int) -> RunningScaler | ExponentialScaler | None:
    if task.fixed_unit:
        return None
    return (
        RunningScaler(task.sfreq, n_channels) if task.scaling == "running" else ExponentialScaler(n_channels)
    )


def settling_samples(task: Task) -> int:
    """How long a preprocessor that starts in mid-run takes to agree with one that started with the run."""
    ringing = task.samples(6 / task.band[0]) if task.band else 0
    memory = {"running": task.samples(MEMORY_SECONDS + 1), "ems": round(5 / (1 - EMS_DECAY))}
    return ringing + memory.get(str(task.scaling), 0)


class Preprocessor:
    """Microvolts in, normalised units out. A value that is not finite comes out as NaN and harms no other.

    `gain` is what the scaler multiplied the latest chunk by.
    """

    def __init__(self, task: Task) -> None:
        self._task = task
        self._filter = BandPass(task.band, task.sfreq) if task.band else None
        self._idle = not (task.band or task.clip or task.scaling != "none")
        self._run_start = self._next = -1
        self.gain: np.ndarray | float = 1 / (task.fixed_unit or 1)

    def push(self, chunk: Chunk) -> Chunk:
        data = chunk.data
        if self._idle or not len(data):
            return chunk
        fresh = chunk.run_start != self._run_start
        if fresh:
            self._scaler = _scaler(self._task, data.shape[1])
            self._last = np.zeros(data.shape[1], np.float32)
        if self._filter and (fresh or chunk.start != self._next):
            self._filter.restart()
        self._run_start, self._next = chunk.run_start, chunk.stop

        finite = None if all_finite(data) else np.isfinite(data)
        if finite is not None:
            data = self._hold_last(data, finite)
        self._last = data[-1]
        if self._filter:
            data = self._filter.push(data)
        if self._scaler:
            self.gain = self._scaler.gain(data, chunk.start - chunk.run_start)
        scaled = (data * self.gain).astype(np.float32, order="C")
        if limit := self._task.clip:
            np.minimum(np.maximum(scaled, -limit, out=scaled), limit, out=scaled)
        if finite is not None:
            scaled[~finite] = np.nan
        return chunk.holding(scaled)

    def _hold_last(self, data: np.ndarray, finite: np.ndarray) -> np.ndarray:
        latest = np.maximum.accumulate(finite * np.arange(1, len(data) + 1)[:, None], axis=0)
        return np.take_along_axis(np.vstack((self._last, data)), latest, axis=0)
