"""Turns down whatever has become much louder than it was in training, band by band and direction by direction.

This needs nothing to repeat, so no schedule evades it. But it cannot tell an attack from the EEG that shares its
band and direction: it turns both down, where subtraction would keep the EEG.

The functions that take `xp` run on NumPy in the defence, and on torch in the attacker who knows it.
"""

from functools import lru_cache
from itertools import pairwise
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from scipy import fft

from stream_uap.core.task import Task

FLOOR = 1e-3  # power that any band and direction may have, even where training had none

Array = Any


class Tuning(NamedTuple):
    """Powers are multiples of what chance can give.

    edges: between the bands, in Hz.
    ramp: the powers over which a direction's correction fades in.
    gate: nothing is corrected until some direction has this power.
    """

    edges: tuple[int, ...]
    ramp: tuple[float, float]
    gate: float


def tuning_for(task: Task) -> Tuning:
    """Rhythms wax and wane between runs; evoked responses are slow, and harmed by an attack that is barely louder."""
    if not task.kind.evoked:
        return Tuning((4, 8, 12, 16, 22, 30, 42), (1.25, 2.0), 2.5)
    return Tuning((2, 4, 6, 8, 12, 16, 22, 30, 42), (1.0, 1.4), 1.0)


@lru_cache(maxsize=16)
def bands(n_samples: int, task: Task) -> list[slice]:
    """The bins of a real FFT that make up each band; none is empty."""
    bins = n_samples // 2 + 1
    inner = [
        int(np.ceil(edge * n_samples / task.sfreq))
        for edge in tuning_for(task).edges
        if edge < task.sfreq / 2
    ]
    return [slice(min(low, bins - 1), max(high, low + 1)) for low, high in pairwise([0, *inner, bins])]


def covariances(spectrum: Array, n_samples: int, task: Task, xp: ModuleType = np) -> Array:
    """(bands, channels, channels) from a real FFT (..., bins, channels); white noise of power 1 gives identities."""
    parts = [spectrum[..., band, :].reshape(-1, spectrum.shape[-1]) for band in bands(n_samples, task)]
    return xp.stack([(part.conj().T @ part).real / (len(part) * n_samples) for part in parts])


def colouring(usual: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each band, the matrices that whiten training data and that undo the whitening."""
    colour = np.linalg.cholesky(usual.astype(float) + FLOOR * np.eye(usual.shape[-1]))
    return np.linalg.inv(colour).astype(np.float32), colour.astype(np.float32)


def chance_level(n_samples: int, task: Task) -> np.ndarray:
    """(bands, 1): the largest whitened power that so short a stretch shows by chance (the Marchenko-Pastur edge)."""
    observations = np.array([[2 * (band.stop - band.start)] for band in bands(n_samples, task)])
    return np.square(1 + np.sqrt(task.n_channels / observations)).astype(np.float32)


def suspicion(power: Array, chance: Array, task: Task) -> Array:
    """0 for a direction whose whitened power is natural, rising to 1 for one that is not."""
    low, high = tuning_for(task).ramp
    return ((power / chance - low) / (high - low)).clip(0, 1)


def correction(
    power: Array, directions: Array, chance: Array, white: Array, colour: Array, task: Task
) -> Array:
    """(bands, channels, channels): brings each suspect direction back to the power that it had in training."""
    gain = power.clip(1) ** (-0.5 * suspicion(power, chance, task))
    return colour @ (directions * gain[:, None]) @ directions.mT @ white


def corrected(spectrum: Array, matrices: Array, n_samples: int, task: Task, xp: ModuleType = np) -> Array:
    """A real FFT (..., bins, channels) with each band's matrix applied."""
    result = xp.zeros_like(spectrum)
    for band, matrix in zip(bands(n_samples, task), matrices, strict=True):
        result[..., band, :] = spectrum[..., band, :] @ (matrix.T + 0j)
    return result


class Excess:
    """The directions of each band in which a stretch of the stream, (samples, channels), is louder than in training."""

    def __init__(self, stretch: np.ndarray, task: Task, white: np.ndarray, colour: np.ndarray) -> None:
        self._task, self._white, self._colour = task, white, colour
        n = fft.prev_fast_len(len(stretch), real=True)
        heard = covariances(fft.rfft(stretch[-n:], axis=0), n, task)
        self._power, self._directions = np.linalg.eigh(white @ heard @ white.mT)
        self._chance = chance_level(n, task)
        self._suspect = suspicion(self._power, self._chance, task)
        axes = white.mT @ self._directions * np.sqrt(self._suspect)[:, None]
        self._suspect_axes = [
            each[:, used > 0].astype(np.complex64) for each, used in zip(axes, self._suspect, strict=True)
        ]
        self.found = bool((self._power / self._chance).max() > tuning_for(task).gate)

    def share_left(self, trial: np.ndarray, rest: np.ndarray) -> float:
        """How much of a trial's excess power is still in what subtraction left of it."""
        if rest is trial:
            return 1.0
        spectra = fft.rfft(np.stack((trial, rest)), axis=1)
        power = np.zeros(2)
        for band, axes in zip(bands(len(trial), self._task), self._suspect_axes, strict=True):
            if axes.size:
                along = (spectra[:, band] @ axes).view(np.float32)
                power += np.einsum("nfd,nfd->n", along, along) / (along.shape[1] * len(trial))
        before, after = (power - self._suspect.sum()).tolist()
        return min(1.0, max(0.0, after / max(before, 1e-6)))

    def turned_down(self, trial: np.ndarray, share: float) -> np.ndarray:
        """The trial, corrected for this share of the excess; the very same array if that is nothing."""
        power = 1 + (self._power - 1) * share
        if not suspicion(power, self._chance, self._task).any():
            return trial
        matrices = correction(power, self._directions, self._chance, self._white, self._colour, self._task)
        n = fft.next_fast_len(len(trial) + self._task.samples(0.5), real=True)
        return fft.irfft(corrected(fft.rfft(trial, n, axis=0), matrices, n, self._task), n, axis=0)[
            : len(trial)
        ]
