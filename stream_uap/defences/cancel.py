"""The streaming defence: subtract what repeats, turn down what is still too loud, and raise an alarm.

It sees only samples that came before a trial's last one. It never sees the template or a label.
"""

import numpy as np

from stream_uap.core.chunk import Chunk
from stream_uap.core.history import History
from stream_uap.core.task import Task
from stream_uap.defences import recolour, repeats

MEMORY_SECONDS = 40
PERIOD_SECONDS = 16  # the stretch in which a period is sought, once a second
PIECE_SECONDS = 0.25
MEAN_OF_TRIALS = 40
ALARM_SECONDS = 10  # an alarm stands this long after its last cause
ALARM_BREADTH = 0.45  # correlation of a trial with the earlier stretches that match it, twice running
EXPLAINED = 0.1  # share of a trial's excess power under which no better estimate is sought

# In standard deviations of what chance gives.
ALARM_LEVEL = 9.0
MATCH_LEVEL = 5.5
FIT_LEVEL = 5.0


class Canceller:
    """Three estimates compete for each trial, and the one that fits it best is subtracted, if any fits:

    - the mean of earlier periods, against a loop;
    - the mean of earlier trials less `usual_trial`, the training mean, against a template locked to the onsets;
    - for each quarter second, the mean of earlier stretches like it, against bursts, flips, drift and rotation.

    Whatever is then still much louder than `usual_bands`, the training covariances, is turned down.
    """

    def __init__(self, task: Task, usual_trial: np.ndarray, usual_bands: np.ndarray) -> None:
        self._task, self._usual = task, usual_trial.T
        self._white, self._colour = recolour.colouring(usual_bands)
        self._second = max(1, task.samples(1))
        self._memory = task.samples(MEMORY_SECONDS) + task.n_times
        self._history = History(self._memory, task.n_channels)
        self._mean, self._trials = np.zeros_like(self._usual), 0
        self._periods: dict[int, int] = {}
        self._alarm_until = -1
        self._broad_since: int | None = None
        self.first_alarm: int | None = None

    @property
    def alarm(self) -> bool:
        return self._history.stop <= self._alarm_until

    def _raise_alarm(self, index: int) -> None:
        self._alarm_until = max(self._alarm_until, index + self._task.samples(ALARM_SECONDS))
        self.first_alarm = index if self.first_alarm is None else min(index, self.first_alarm)

    def push(self, chunk: Chunk) -> None:
        """Remember a chunk, and look for a period at each whole second. Gaps and NaNs are remembered as zeros."""
        history, gap = self._history, chunk.start - self._history.stop
        if 0 < gap < self._memory and len(history):
            history.append(history.stop, np.zeros((gap, chunk.data.shape[1]), np.float32))
        history.append(chunk.start, np.where(np.isfinite(chunk.data), chunk.data, 0))
        first = chunk.start // self._second
        self._periods = {first: self._periods[first]} if first in self._periods else {}
        for second in range(first + 1, chunk.stop // self._second + 1):
            recent = history.before(second * self._second, PERIOD_SECONDS * self._second)
            if len(recent) >= 4 * self._second:
                white = repeats.whitened(recent, repeats.whitener(recent))
                self._periods[second], level = repeats.strongest_period(white, self._task.sfreq)
                if level > ALARM_LEVEL:
                    self._raise_alarm(second * self._second)

    def clean(self, trial: np.ndarray, stop: int) -> tuple[np.ndarray, bool]:
        """The (channels, times) trial that ends before sample `stop`, cleaned; and whether it had to be recoloured."""
        x, memory = trial.T, self._history.before(stop, self._memory)
        excess = recolour.Excess(memory, self._task, self._white, self._colour)
        matrix = repeats.whitener(memory[-PERIOD_SECONDS * self._second :])
        period = self._periods.get(stop // self._second)
        estimates = [
            repeats.folded(memory, period, len(x)) if period else None,
            self._mean if self._trials >= 2 else None,
        ]
        rest, broad = _less_best(x, estimates, matrix), False
        if excess.found and (left := excess.share_left(x, rest)) > EXPLAINED:
            piece = min(len(x), max(2, self._task.samples(PIECE_SECONDS)))
            white = repeats.whitened(memory, matrix)
            if (pieces := repeats.matched(memory, white, len(x), piece, MATCH_LEVEL)) is not None:
                rest = _less_best(x, [*estimates, pieces], matrix)
                left = excess.share_left(x, rest)
                broad = repeats.breadth(white[-len(x) :], repeats.whitened(pieces, matrix)) > ALARM_BREADTH
        self._broad_since = (self._broad_since or stop) if broad else None
        if self._broad_since and stop - self._broad_since >= len(x):
            self._raise_alarm(stop)
        self._trials += 1
        self._mean += (x - self._usual - self._mean) / min(self._trials, MEAN_OF_TRIALS)
        recoloured = excess.turned_down(rest, left) if excess.found else rest
        return np.ascontiguousarray(recoloured.T), recoloured is not rest


def _less_best(x: np.ndarray, estimates: list[np.ndarray | None], whitener: np.ndarray) -> np.ndarray:
    own, best, best_fit = repeats.whitened(x, whitener), None, FIT_LEVEL
    for estimate in estimates:
        if estimate is not None:
            agreement = own * repeats.whitened(estimate, whitener)
            fit = agreement.sum() / (np.linalg.norm(agreement) + 1e-20)
            if fit > best_fit:
                best, best_fit = estimate, fit
    return x if best is None else x - best
