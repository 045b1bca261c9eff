"""A saved run, played to a dashboard as if it were live."""

import math
import time
from pathlib import Path

from stream_uap.core.log import read_log
from stream_uap.core.outcome import Setting
from stream_uap.core.score import Scoreboard, Summary
from stream_uap.live.nodes.recent import RecentEvents
from stream_uap.live.transport.messages import Order, Status, SteerClassify, SteerReplay, merged
from stream_uap.ui.dashboard.watch import RigState

TRIALS_PER_SECOND = 10
LONGEST_STEP = 0.2  # seconds, so that keys are heard while a long log plays at full speed


class LogPlayback:
    """A log holds no times, so speed 1 is ten trials a second. Reset plays it again."""

    def __init__(self, path: Path, speed: float) -> None:
        self._path, self.state = path, RigState(path.name, saved=True)
        self._knobs = SteerReplay(paused=False, speed="max" if speed == math.inf else speed)
        self._rewind()

    def _rewind(self) -> None:
        self._events = read_log(self._path)
        setting = next(self._events)
        assert isinstance(setting, Setting)
        self._board, self._recent_events = Scoreboard(setting), RecentEvents()
        self._due, self._last, self._finished = 0.0, time.monotonic(), False

    def steer(self, order: Order) -> None:
        if isinstance(order, SteerReplay):
            self._knobs, self._due = merged(self._knobs, order), 0.0
        elif isinstance(order, SteerClassify) and order.reset:
            self._rewind()

    def tend(self) -> None:
        now, speed = time.monotonic(), self._knobs.speed
        if not self._knobs.paused:
            self._due += math.inf if speed == "max" else TRIALS_PER_SECOND * (speed or 0) * (now - self._last)
        while self._due >= 1 and not self._finished and time.monotonic() < now + LONGEST_STEP:
            if event := next(self._events, None):
                self._board.add(event)
                self._recent_events.add(event)
                self._due -= 1
            self._finished = event is None
        self._last, planned = now, self._board.setting.distinct
        self.state.receive(Status("replay", "playing a saved run", knobs=self._knobs))
        playing = {"stream": "saved run", "speed": None, "planned": planned, "finished": self._finished}
        self.state.receive(self._recent_events.score(self._board, **playing))

    def summary(self) -> Summary:
        return self._board.summary()

    def close(self) -> None:
        self._events.close()
