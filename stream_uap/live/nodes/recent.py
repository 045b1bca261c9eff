"""The latest events of a run, as a dashboard shows them."""

from collections import deque
from typing import Any

from stream_uap.core.outcome import Event, Lost, Outcome, Setting
from stream_uap.core.score import Scoreboard, fooled
from stream_uap.live.transport.messages import Score

RECENT = 48
SEGMENTS = 16
HISTORY = 256


class AsrHistory:
    """Each defence's running ASR. Every other point is dropped as it fills, so its size stays flat."""

    def __init__(self) -> None:
        self.curves: dict[str, list[float]] = {}
        self._fooled: dict[str, int] = {}
        self._paired, self._stride = 0, 1

    def add(self, outcome: Outcome) -> None:
        if outcome.attacked is None:
            return
        self._paired += 1
        for name, decision in outcome.attacked.items():
            self._fooled[name] = self._fooled.get(name, 0) + fooled(outcome.clean[name], decision)
            if self._paired % self._stride == 0:
                self.curves.setdefault(name, []).append(round(self._fooled[name] / self._paired, 3))
        if self._paired == HISTORY * self._stride:
            self.curves = {name: curve[1::2] for name, curve in self.curves.items()}
            self._stride *= 2


class RecentEvents:
    """What a score shows beside its totals, from the events of a live run or of a log."""

    def __init__(self) -> None:
        self._recent: deque[Outcome | Lost] = deque(maxlen=RECENT)
        self._history, self._segment = AsrHistory(), 0

    def add(self, event: Event) -> None:
        if not isinstance(event, Setting):
            self._recent.append(event)
        elif event.segment != self._segment:
            self._history, self._segment = AsrHistory(), event.segment
        if isinstance(event, Outcome):
            self._history.add(event)

    def score(self, board: Scoreboard, **own: Any) -> Score:
        summary = board.summary()
        if "segments" in summary:
            summary["segments"] = summary["segments"][-SEGMENTS:]
        history = {name: list(curve) for name, curve in self._history.curves.items()}
        if speller := board.speller:
            own |= {"typed": list(speller.typed)[-RECENT:], "spelling": speller.under_way}
        return Score(summary=summary, recent=list(self._recent), history=history, **own)
