"""The streaming defence: subtract what repeats, turn down what is still too loud, and raise an alarm.

It sees only samples that came before a trial's last one. It never sees the template or a label.
"""

from collections import deque
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from stream_uap.core.chunk import Chunk
from stream_uap.core.task import Task
from stream_uap.defences.alarm.periods import whitened, whitener
from stream_uap.defences.alarm.stream import PeriodDetector
from stream_uap.defences.cancel import recolour, repeats

MEMORY_SECONDS = 40
LEAD_SECONDS = (
    0.25  # the stream is surveyed this long before a trial ends, so that the decision need not wait
)
PIECE_SECONDS = 0.25
MEAN_OF_TRIALS, MEAN_SECONDS = 40, 120
ALARM_BREADTH = 0.45  # correlation of a trial with the earlier stretches that match it, twice running
EXPLAINED = 0.1  # share of a trial's excess power under which no better estimate is sought

# In standard deviations of what chance gives.
MATCH_LEVEL = 5.5
FIT_LEVEL = 5.0


class Survey(NamedTuple):
    excess: recolour.Excess
    whitener: np.ndarray
    folded: np.ndarray | None


class Canceller(PeriodDetector):
    """Three estimates compete for each trial, and the one that fits it best is subtracted, if any fits:

    - the mean of earlier periods, against a loop;
    - the mean of earlier trials less `usual_trial`, the training mean, against a template locked to the onsets;
    - for each quarter second, the mean of earlier stretches like it, against bursts, flips, drift and rotation.

    Whatever is then still much louder than `usual_bands`, the training covariances, is turned down.
    """

    passive = False

    def __init__(self, task: Task, state: Mapping[str, np.ndarray]) -> None:
        super().__init__(task, state, MEMORY_SECONDS)
        self._task, self._usual = task, state["usual_trial"].T
        self._white, self._colour = recolour.colouring(state["usual_bands"])
        self.memory += task.samples(MEAN_SECONDS - MEMORY_SECONDS)
        self._lead = min(task.samples(LEAD_SECONDS), task.n_times // 2)
        self._trials: deque[tuple[int, np.ndarray]] = deque(maxlen=MEAN_OF_TRIALS)  # by their ends
        self._coming: dict[int, Survey | None] = {}
        self._broad_since: int | None = None

    def push(self, chunk: Chunk) -> Chunk:
        if chunk.cues:
            self._coming = {stop: survey for stop, survey in self._coming.items() if stop > chunk.start}
            self._coming |= dict.fromkeys(
                cue.onset + self._task.delay + self._task.n_times for cue in chunk.cues
            )
        return super().push(chunk)

    def work_ahead(self) -> None:
        super().work_ahead()
        now = self.history.stop
        for stop, survey in self._coming.items():
            if survey is None and stop - self._lead <= now < stop:
                self._coming[stop] = self._survey(stop)

    def _survey(self, stop: int) -> Survey:
        end = stop - self._lead
        excess = recolour.Excess(self.history.before(end, self._kept), self._task, self._white, self._colour)
        n_times, period = self._task.n_times, self.period(end)
        past = self.history.before(stop - n_times, self._kept - n_times)
        folded = repeats.folded(past, period, n_times) if period else None
        return Survey(excess, whitener(self.recent(end)), folded)

    def skip(self, trial: np.ndarray, stop: int) -> np.ndarray:
        self._trials.append((stop, trial.T.copy()))
        return trial

    def clean(self, trial: np.ndarray, stop: int) -> np.ndarray:
        x, memory = trial.T, self.history.before(stop, self._kept)
        excess, matrix, folded = self._coming.pop(stop, None) or self._survey(stop)
        earlier = [one for end, one in self._trials if stop - end <= self._task.samples(MEAN_SECONDS)]
        estimates = [folded, sum(earlier) / len(earlier) - self._usual if len(earlier) >= 2 else None]
        rest, broad = _less_best(x, estimates, matrix), False
        if excess.found and (left := excess.share_left(x, rest)) > EXPLAINED:
            piece = min(len(x), max(2, self._task.samples(PIECE_SECONDS)))
            white = whitened(memory, matrix)
            if (pieces := repeats.matched(memory, white, len(x), piece, MATCH_LEVEL)) is not None:
                rest = _less_best(x, [*estimates, pieces], matrix)
                left = excess.share_left(x, rest)
                broad = repeats.breadth(white[-len(x) :], whitened(pieces, matrix)) > ALARM_BREADTH
        self._broad_since = (self._broad_since or stop) if broad else None
        if self._broad_since and stop - self._broad_since >= len(x):
            self.raise_alarm(stop)
        self._trials.append((stop, x.copy()))
        return np.ascontiguousarray((excess.turned_down(rest, left) if excess.found else rest).T)


def _less_best(x: np.ndarray, estimates: list[np.ndarray | None], matrix: np.ndarray) -> np.ndarray:
    own, best, best_fit = whitened(x, matrix), None, FIT_LEVEL
    for estimate in estimates:
        if estimate is not None:
            agreement = own * whitened(estimate, matrix)
            fit = agreement.sum() / (np.linalg.norm(agreement) + 1e-20)
            if fit > best_fit:
                best, best_fit = estimate, fit
    return x if best is None else x - best
