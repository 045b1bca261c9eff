"""Tells a jammer's line from the user's: the jammer's stays while the gaze moves from one light to another."""

from collections import deque
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh
from scipy.special import gammainccinv

from stream_uap.core import flicker
from stream_uap.core.task import Task

BESIDE = (-4, -3, -2, 2, 3, 4)  # the bins around a frequency that show its background
TRIALS, SECONDS = 18, 120  # that are remembered
WITNESSES = 4  # trials in which the user must have answered to another light
JITTER = 1e-5
WEAKEST_SOURCE = 0.3  # of the strongest one in a foreign line


def level_for(background: np.ndarray, unrelated: np.ndarray, share: float) -> float:
    """What some rival frequency exceeds by chance in this share of trials, given powers that held no response.

    A few dozen trials cannot show a tail of 1%, so it is read from a gamma law with their moments.
    """
    if len(background) < 2 or not unrelated.any():
        return float(np.finfo(np.float32).max)
    mean, variance = background.mean() + 1e-12, background.var() + 1e-12
    return float(gammainccinv(mean**2 / variance, share / unrelated.sum(1).max()) * variance / mean)


def silent_in(labels: np.ndarray, task: Task) -> np.ndarray:
    """(trials, frequencies): whether it has nothing to do with what the user looked at."""
    return ~((labels[:, None] == list(task.frequencies)) @ ~flicker.unrelated(task))


class Heard(NamedTuple):
    """peaks: for each frequency, its squared canonical correlation over that of its background.

    cross: (frequencies, channels, waves), the trial's product with their references.
    """

    stop: int
    peaks: np.ndarray
    cross: np.ndarray
    covariance: np.ndarray


class Lines:
    """The stimulus frequencies in the latest trials. One stands out where its peak is above `level`."""

    def __init__(self, task: Task, level: float = np.inf) -> None:
        self._level, self._unrelated, self.memory = level, flicker.unrelated(task), task.samples(SECONDS)
        self._references = flicker.references_around(task, (0, *BESIDE))
        self._trials: deque[Heard] = deque(maxlen=TRIALS)

    def hear(self, trial: np.ndarray, stop: int) -> np.ndarray:
        """Remember a trial, (channels, times), and give its peaks."""
        x = trial - trial.mean(1, keepdims=True, dtype=float)
        covariance = x @ x.T + (JITTER * np.vdot(x, x) + 1e-30) * np.eye(len(x))
        cross = x.astype(np.float32) @ self._references
        white = np.linalg.inv(np.linalg.cholesky(covariance)) @ cross
        squares = np.linalg.eigvalsh(white.mT @ white)[..., -1]
        peaks = squares[:, 0] / (np.median(squares[:, 1:], 1) + 1e-30)
        self._trials.append(Heard(stop, peaks, cross[:, 0], covariance))
        while stop - self._trials[0].stop > self.memory:
            self._trials.popleft()
        return peaks

    def foreign(self) -> dict[int, list[Heard]]:
        """The frequencies that have stood out ever since the user answered to others, with the trials that show it."""
        newest_first = list(self._trials)[::-1]
        standing = np.array([trial.peaks > self._level for trial in newest_first])
        found = {}
        for frequency in np.flatnonzero(standing[0]).tolist():
            run = standing[: standing[:, frequency].cumprod().sum()]
            passing = self._unrelated[frequency] & ~run.all(0)
            witnesses = np.flatnonzero(run[:, passing].any(1))
            if len(witnesses) >= WITNESSES:
                found[frequency] = [newest_first[at] for at in witnesses]
        return found

    def estimate(self, frequency: int, witnesses: list[Heard]) -> np.ndarray:
        """The latest trial's share of a foreign line, (channels, times).

        Its field is learnt from the trials in which the user looked elsewhere. So the user's own response at this
        frequency stays, as far as its field differs.
        """
        now, noise = self._trials[-1], sum(one.covariance for one in witnesses)
        powers, filters = eigh(sum(one.cross[frequency] @ one.cross[frequency].T for one in witnesses), noise)
        fields = noise @ filters[:, powers >= WEAKEST_SOURCE * powers[-1]]
        weighed = np.linalg.solve(now.covariance, fields).T
        sources = np.linalg.solve(weighed @ fields, weighed @ now.cross[frequency])
        return (fields @ sources @ self._references[frequency, 0].T).astype(np.float32)
