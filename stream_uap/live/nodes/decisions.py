"""RIG-decisions: each decision as a marker, for the user's own application and for LabRecorder."""

from collections import deque

import numpy as np
from msgspec import UNSET, UnsetType

from stream_uap.core.outcome import Decision, Event, Outcome, leading_defence
from stream_uap.core.score import Scoreboard
from stream_uap.core.speller.score import Typed
from stream_uap.core.task import Task
from stream_uap.live.decoder import TrialDecision
from stream_uap.live.node import Node
from stream_uap.live.transport import lsl, wire


class DecisionMarker(TrialDecision, frozen=True, kw_only=True):
    """The leading defence's decision, with all of them in `defences`: of the jammed twin, if there is one."""

    trial: int
    defence: str
    jammed: bool
    defences: dict[str, Decision]
    typed: str | UnsetType = UNSET


class DecisionOutlet:
    """Stamps each marker as the clean stream stamped its trial's onset. `board` tells what a speller has typed."""

    def __init__(self, node: Node, task: Task, defences: list[str]) -> None:
        self._task, self._defence = task, leading_defence(defences)
        self._outlet = lsl.Outlet(f"{node.rig}-decisions", "Markers", node.peers)
        self._stamps: deque[tuple[int, float]] = deque()
        self.board: Scoreboard | None = None
        self._typed: Typed | None = None

    def hear(self, rows: np.ndarray, stamps: list[float], offset: float) -> None:
        """Rows of the clean stream, whose stamps are `offset` behind this machine's clock."""
        for at in rows[:, wire.CUE].nonzero()[0].tolist():
            stamp = stamps[at] + offset - rows[at, wire.LATE] / self._task.sfreq
            self._stamps.append((int(rows[at, wire.TRIALS]) - 1, stamp))

    def add(self, event: Event) -> None:
        number = getattr(event, "trial", -1)
        while self._stamps and self._stamps[0][0] < number:
            self._stamps.popleft()
        if not isinstance(event, Outcome):
            return
        decisions = event.attacked or event.clean
        made = decisions[self._defence]
        marker = DecisionMarker(
            onset=event.onset,
            predicted=made.predicted,
            name=self._task.classes[made.predicted],
            accepted=made.accepted,
            scores=made.scores,
            alarm=bool(made.alarm),
            trial=event.trial,
            defence=self._defence,
            jammed=event.attacked is not None,
            defences=decisions,
            typed=self._newly_typed(),
        )
        self._outlet.send(marker, self._stamps[0][1])

    def _newly_typed(self) -> str | UnsetType:
        speller = self.board.speller if self.board else None
        if not (speller and speller.typed) or speller.typed[-1] is self._typed:
            return UNSET
        self._typed = speller.typed[-1]
        return (self._typed.attacked or self._typed.clean)[self._defence]

    def close(self) -> None:
        self._outlet.close()
