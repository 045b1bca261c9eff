"""Runs a user's stream filter over a batch of windows, as an attacker needs it at every step."""

from contextlib import suppress
from copy import deepcopy

import numpy as np

from stream_uap.defences.own.filter_stage import StreamFilter


class WindowReplay:
    """Each window meets a fresh filter.

    A filter that loops over samples takes little longer for many channels than for few. So if it treats each
    channel by itself, the windows go through side by side, as one wide stream. One window of every batch also
    goes through alone, and after any difference they all do.
    """

    def __init__(self, fresh: StreamFilter) -> None:
        self._fresh = fresh
        self._widens: bool | None = None

    def __call__(self, windows: np.ndarray) -> np.ndarray:
        """(batch, samples, channels) in, and the same as float32 out."""
        if len(windows) > 2:
            if self._widens is None:  # on two first, since mixing many channels may cost their cube
                self._widens = self._side_by_side(windows[:2]) is not None
            if self._widens and (made := self._side_by_side(windows)) is not None:
                return made
            self._widens = False
        return np.array([self._alone(window) for window in windows])

    def _alone(self, window: np.ndarray) -> np.ndarray:
        return np.asarray(deepcopy(self._fresh).push(np.array(window, order="C")), np.float32)

    def _side_by_side(self, windows: np.ndarray) -> np.ndarray | None:
        count, n_samples, n_channels = windows.shape
        wide, last = deepcopy(self._fresh), self._alone(windows[-1])
        for name, value in vars(wide).items():
            if isinstance(value, np.ndarray) and n_channels in value.shape:
                vars(wide)[name] = np.concatenate([value] * count, value.shape.index(n_channels))
        with suppress(Exception):  # whatever the unexpected width causes in the user's code
            stream = np.array(windows.swapaxes(0, 1), order="C").reshape(n_samples, -1)
            made = np.reshape(wide.push(stream), (n_samples, count, n_channels)).swapaxes(0, 1)
            if np.array_equal((made := made.astype(np.float32, order="C"))[-1], last):
                return made
        return None
