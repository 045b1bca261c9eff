"""When a jammer plays: its schedule, and the cues that have started copies."""

from collections import deque

import numpy as np

from stream_uap.core.chunk import Chunk, Cue
from stream_uap.core.schedule import Schedule, phase_of
from stream_uap.core.strikes import Strikes
from stream_uap.core.template import Template


class Timing:
    """Steering makes a new one, which goes on with the same `cues`.

    cues: those whose copies may still be playing; under strikes, only those that are hit.
    late: the schedule's offset in samples.
    """

    def __init__(self, template: Template, schedule: Schedule, seed: int, cues: deque[Cue]) -> None:
        task, width = template.task, template.width
        self.schedule, self.cues, self.late = schedule, cues, task.samples(schedule.offset)
        self._memory = 2 * (abs(task.delay) + abs(self.late) + task.n_times + width)
        self.strikes: Strikes | None = None
        if schedule.isolated:
            self.strikes = Strikes(schedule, task, width, phase_of(seed, schedule.slot(width, task)))
            cues.clear()

    def hear(self, chunk: Chunk) -> list[int]:
        """Gives the onsets that no strike hits."""
        spared = []
        for cue in chunk.cues:
            if self.strikes and not self.strikes.hits(cue.onset):
                spared.append(cue.onset)
            else:
                self.cues.append(cue)
        while self.cues and self.cues[0].onset + self._memory < chunk.start:
            self.cues.popleft()
        return spared

    def onsets(self, samples: np.ndarray) -> np.ndarray:
        """Those that `place` needs for these samples."""
        if self.strikes and self.schedule.blind:
            return self.strikes.slots(samples)
        return np.array([cue.onset for cue in self.cues], np.int64)
