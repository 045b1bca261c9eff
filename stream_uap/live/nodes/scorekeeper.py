"""The classifier's books: the score, its segments and the log. No sockets."""

from collections import deque
from collections.abc import Callable, Iterable

import msgspec
import numpy as np

from stream_uap.core.errors import RunError
from stream_uap.core.outcome import Event, Lost, Outcome, Setting
from stream_uap.core.score import Scoreboard
from stream_uap.core.speller.flashes import MAX_FLASHES
from stream_uap.core.task import Task
from stream_uap.data.flashes import paced
from stream_uap.live.transport.wire import Threat

MOST_UNWRITTEN = 200_000


class BufferedLog:
    """Keeps the lines that a full disk refuses, and writes them, in order, once there is room again."""

    def __init__(self, write: Callable[[Event], None], say: Callable[[str], None]) -> None:
        self._write, self._say = write, say
        self._unwritten: deque[Event] = deque()
        self.trouble: str | None = None

    def add(self, event: Event) -> None:
        self._unwritten.append(event)
        self.flush(insist=len(self._unwritten) > MOST_UNWRITTEN)

    def flush(self, *, insist: bool = False) -> None:
        try:
            while self._unwritten:
                self._write(self._unwritten[0])
                self._unwritten.popleft()
        except RunError as error:
            if insist:
                raise RunError(f"{error}; it lacks the last {len(self._unwritten)} lines") from error
            if not self.trouble:
                self._say(f"{error}; its lines are kept")
            self.trouble = str(error)
        else:
            if self.trouble:
                self._say("the log is whole again")
            self.trouble = None


class Scorekeeper:
    """Counts each trial in the segment in which it ends, and tells `listeners` of every event.

    A trial that a change cuts through has met two attacks, so only its clean twin counts.
    times_flashes: the speller is a source's, whose pace, and so its bits a minute, only its flashes can tell.
    """

    def __init__(
        self,
        task: Task,
        setting: Setting,
        listeners: Iterable[Callable[[Event], None]],
        limit: int | None,
        *,
        times_flashes: bool = False,
    ) -> None:
        self._task, self._listeners, self.limit = task, list(listeners), limit
        self.board = Scoreboard(setting)
        self._changes: deque[tuple[int, Threat | None]] = deque()
        self._since: int | None = None
        self._times_flashes, self._flashes = times_flashes, deque[tuple[int, int, int]](maxlen=MAX_FLASHES)
        self._record(setting)

    @property
    def full(self) -> bool:
        return self.board.trials + self.board.lost == self.limit

    def change(self, sample: int, threat: Threat | None = None) -> None:
        """From this sample on the jammer does something else, or without a threat the score starts afresh."""
        self._changes.append((sample, threat))

    def count(self, events: Iterable[Outcome | Lost], position: int) -> None:
        """`events` are those of the trials that ended before the sample `position`."""
        for event in events:
            if self.full:
                return
            if isinstance(event, Outcome):
                start = event.onset + self._task.delay
                self._turn(start + self._task.n_times)
                if self._since is not None and start < self._since:
                    event = msgspec.structs.replace(event, attacked=None)
                if self._times_flashes:
                    self._time(event)
            elif self.limit:
                event = Lost(event.trial, min(event.count, self.limit - self.board.trials - self.board.lost))
            self._record(event)
        if not self.full:
            self._turn(position + 1)

    def _time(self, outcome: Outcome) -> None:
        flash, setting = outcome.flash, self.board.setting
        if not (flash and setting.speller):
            return
        self._flashes.append((outcome.trial, outcome.onset, flash.character))
        if flash.place == flash.total - 1:
            trials, steps, characters = np.diff(self._flashes, axis=0).T
            waits, pauses = (steps[(trials == 1) & (characters == turns)] for turns in (0, 1))
            if len(waits):
                grid = paced(setting.speller.grid, waits, pauses, self._task.sfreq)
                speller = msgspec.structs.replace(setting.speller, grid=grid)
                self._record(msgspec.structs.replace(setting, speller=speller))

    def _turn(self, before: int) -> None:
        while self._changes and self._changes[0][0] < before:
            (sample, threat), setting = self._changes.popleft(), self.board.setting
            # The first jammer to join continues the segment: until then nothing was jammed.
            if not threat or setting.threat:
                setting = msgspec.structs.replace(setting, segment=setting.segment + 1, start=sample)
            if threat:
                setting, self._since = under(setting, threat), sample
            self._record(setting)

    def _record(self, event: Event) -> None:
        self.board.add(event)
        for listener in self._listeners:
            listener(event)


def under(setting: Setting, threat: Threat) -> Setting:
    names = {name.casefold(): name for name in setting.classes}
    target = threat.target and names.get(threat.target.casefold())
    speller = setting.speller and msgspec.structs.replace(setting.speller, spelling=threat.spelling)
    return msgspec.structs.replace(setting, threat=threat.line, target=target, speller=speller)
