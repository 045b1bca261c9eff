"""The streaming defence: subtract what repeats, turn down what is still too loud, and raise an alarm.

It sees only samples that came before a trial's last one. It never sees the template or a label.
"""

from typing import NamedTuple

import numpy as np

from stream_uap.core.chunk import Chunk
from stream_uap.core.task import Task
from stream_uap.defences import recolour, repeats
from stream_uap.defences.lookout import PeriodDetector

MEMORY_SECONDS = 40
LEAD_SECONDS = (
    0.25  # the stream is surveyed this long before a trial ends, so that the decision need not wait
)
PIECE_SECONDS = 0.25
MEAN_OF_TRIALS = 40
ALARM_BREADTH = 0.45  # correlation of a trial with the earlier stretches that match it, twice running
EXPLAINED = 0.1  # share of a trial's excess power under which no better estimate is sought

# In standard deviations of what chance gives.
MATCH_LEVEL = 5.5
FIT_LEVEL = 5.0


class Survey(NamedTuple):
    excess: recolour.Excess
    whitener: np.ndarray
    folded: np.ndarray | None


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
        self._memory = task.samples(MEMORY_SECONDS) + task.n_times
        self._lead = min(task.samples(LEAD_SECONDS), task.n_times // 2)
        self._lookout = PeriodDetector(task, self._memory)
        self._mean, self._trials = np.zeros_like(self._usual), 0
        self._coming: dict[int, Survey | None] = {}  # by the trial's end
        self._broad_since: int | None = None

    @property
    def alarm(self) -> bool:
        return self._lookout.alarm

    @property
    def first_alarm(self) -> int | None:
        return self._lookout.first_alarm

    def push(self, chunk: Chunk) -> None:
        self._lookout.push(chunk)
        if chunk.cues:
            self._coming = {stop: survey for stop, survey in self._coming.items() if stop > chunk.start}
            self._coming |= dict.fromkeys(
                cue.onset + self._task.delay + self._task.n_times for cue in chunk.cues
            )

    def work_ahead(self) -> None:
        now = self._lookout.history.stop
        self._lookout.search(now)
        for stop, survey in self._coming.items():
            if survey is None and stop - self._lead <= now < stop:
                self._coming[stop] = self._survey(stop)

    def _survey(self, stop: int) -> Survey:
        lookout, end = self._lookout, stop - self._lead
        excess = recolour.Excess(
            lookout.history.before(end, self._memory), self._task, self._white, self._colour
        )
        n_times, period = self._task.n_times, lookout.period(end)
        past = lookout.history.before(stop - n_times, self._memory - n_times)
        folded = repeats.folded(past, period, n_times) if period else None
        return Survey(excess, repeats.whitener(lookout.recent(end)), folded)

    def clean(self, trial: np.ndarray, stop: int) -> tuple[np.ndarray, bool]:
        """The (channels, times) trial that ends before sample `stop`, cleaned; and whether it had to be recoloured."""
        x, memory = trial.T, self._lookout.history.before(stop, self._memory)
        excess, matrix, folded = self._coming.pop(stop, None) or self._survey(stop)
        estimates = [folded, self._mean if self._trials >= 2 else None]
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
            self._lookout.raise_alarm(stop)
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
