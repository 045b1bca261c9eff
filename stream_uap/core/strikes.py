"""Isolated strikes: one copy now and then, so that nothing repeats. Only the trials that they hit are scored."""

from collections.abc import Container
from copy import copy
from functools import lru_cache

import numpy as np

from stream_uap.core.schedule import Schedule
from stream_uap.core.task import Task


class Strikes:
    """Time is cut into slots, of which one begins at the sample `phase`.

    `strike` hits the first trial of each slot. `blind-strike` hears no onset: it loops at the start of each slot for a
    copy and a trial, and hits the trials that lie wholly in that. `strike` lets the onsets in `spared` pass.
    """

    def __init__(
        self, schedule: Schedule, task: Task, width: int, phase: int, spared: Container[int] = ()
    ) -> None:
        self._blind, self._width, self.phase = schedule.blind, width, phase
        self._slot, self._late = schedule.slot(width, task), task.delay + task.samples(schedule.offset)
        self._delay, self._spared = task.delay, spared
        self._heard: int | None = None
        self._struck = -width
        self.ordered = False  # whether somebody has asked for the next trial

    def hits(self, onset: int) -> bool:
        """Call it once for each onset, in order."""
        if self._blind:
            return (onset + self._delay - self._late - self.phase) % self._slot <= self._width
        before, self._heard = self._heard, onset
        # A jammer that has only just begun to listen cannot know that a trial is the first of its slot.
        since = (onset - self.phase) % self._slot
        due = since == 0 if before is None else since < onset - before
        if not (due or self.ordered) or onset - self._struck < self._width or onset in self._spared:
            return False
        self._struck, self.ordered = onset, False
        return True

    def slots(self, samples: np.ndarray) -> np.ndarray:
        """The starts of the slots whose strikes may reach these samples. They stand in for a blind jammer's onsets."""
        first, last = (np.array([samples.min(), samples.max()]) - self._late - self.phase) // self._slot
        return self.phase + self._slot * np.arange(first, last + 1)


@lru_cache(maxsize=16)
def passes(
    schedule: Schedule, task: Task, width: int, onsets: tuple[int, ...], phase: int, seed: int
) -> list[tuple[Strikes, frozenset[int]]]:
    """Unused strikes, from this phase on, that between them hit every trial; each with those that it hits first."""
    waiting, rng, plan = dict.fromkeys(onsets), np.random.default_rng(seed), []
    while waiting:
        # After a pause a slot's first trial comes late, and its copy would keep the one at `phase` from being hit.
        strikes = Strikes(schedule, task, width, phase, spared=range(phase - width + 1, phase))
        hit = frozenset(filter(copy(strikes).hits, onsets)).intersection(waiting)
        plan.append((strikes, hit))
        waiting = dict.fromkeys(onset for onset in waiting if onset not in hit)
        phase = next(iter(waiting), 0)
        if schedule.blind:
            phase -= task.samples(schedule.offset) + int(rng.integers(width))
    return plan
