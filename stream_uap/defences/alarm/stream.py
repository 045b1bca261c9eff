"""A memory of the stream, a search for a loop in it once a second, and the alarm."""

from collections import deque
from collections.abc import Mapping

import numpy as np

from stream_uap.core.chunk import Chunk
from stream_uap.core.history import History
from stream_uap.core.stage import StreamStage
from stream_uap.core.task import Task
from stream_uap.defences.alarm import periods

PERIOD_SECONDS = 16  # the stretch in which a period is sought
ALARM_SECONDS = 10  # an alarm stands this long after its last cause
ALARM_LEVEL = 9.0  # standard deviations


class PeriodDetector(StreamStage):
    """A search is put off until no decision is waiting. It keeps `seconds` of the stream, and a trial."""

    passive = True

    def __init__(self, task: Task, state: Mapping[str, np.ndarray], seconds: int = PERIOD_SECONDS) -> None:
        self._sfreq, self._second = task.sfreq, max(1, task.samples(1))
        self._kept = task.samples(seconds) + task.n_times
        self.history = History(self._kept + self._second, task.n_channels)
        self._due: deque[int] = deque()
        self._periods: dict[int, int] = {}
        self._causes: deque[int] = deque()  # the samples from which the alarm sounds
        self.memory = self._kept + (ALARM_SECONDS + 1) * self._second
        self._first_alarm: int | None = None

    @property
    def alarm(self) -> bool | None:
        """A search counts from half a second later, so that it is the same whenever it was made."""
        if self.muted:
            return None
        stop = self.history.stop
        self.search(stop - self._second // 2)
        return any(0 <= stop - cause <= ALARM_SECONDS * self._second for cause in self._causes)

    @property
    def first_alarm(self) -> int | None:
        self.search(self.history.stop)
        return self._first_alarm

    def raise_alarm(self, index: int, delay: int = 0) -> None:
        self._causes.append(index + delay)
        while self._causes[0] < index - (ALARM_SECONDS + 1) * self._second:
            self._causes.popleft()
        self._first_alarm = min(index, self._first_alarm or index)

    def push(self, chunk: Chunk) -> Chunk:
        """Gaps and NaNs are remembered as zeros."""
        history, gap, first = self.history, chunk.start - self.history.stop, chunk.start // self._second
        self.search(history.stop if gap else history.stop - self._second)
        if 0 < gap < self._kept and len(history):
            history.append(history.stop, np.zeros((gap, chunk.data.shape[1]), np.float32))
        history.append(chunk.start, np.where(np.isfinite(chunk.data), chunk.data, 0))
        if chunk.stop // self._second > first:
            self._due.extend(() if self.muted else range(first + 1, chunk.stop // self._second + 1))
            self._periods = {
                second: period for second, period in self._periods.items() if second >= first - 1
            }
        return chunk

    def work_ahead(self) -> None:
        self.search(self.history.stop)

    def recent(self, index: int) -> np.ndarray:
        return self.history.before(index, PERIOD_SECONDS * self._second)

    def search(self, index: int) -> None:
        """Look for a period at each whole second up to this sample."""
        while self._due and self._due[0] * self._second <= index:
            second = self._due.popleft()
            recent = self.recent(second * self._second)
            if len(recent) >= 4 * self._second:
                white = periods.whitened(recent, periods.whitener(recent))
                self._periods[second], level = periods.strongest_period(white, self._sfreq)
                if level > ALARM_LEVEL:
                    self.raise_alarm(second * self._second, delay=self._second // 2)

    def period(self, index: int) -> int | None:
        """The likeliest period at the last whole second before this sample, however weak the evidence."""
        if self.muted and index // self._second not in self._periods:
            self._due.append(index // self._second)
        self.search(index)
        return self._periods.get(index // self._second)
