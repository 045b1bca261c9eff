"""RIG-decisions: each decision as a marker, for the user's own application and for LabRecorder."""

from collections import deque

import numpy as np

from stream_uap.core.outcome import Decision, Event, Outcome, leading_defence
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


class DecisionOutlet:
    """Stamps each marker as the clean stream stamped its trial's onset."""

    def __init__(self, node: Node, task: Task, defences: list[str]) -> None:
        self._task, self._defence = task, leading_defence(defences)
        self._outlet = lsl.Outlet(f"{node.rig}-decisions", "Markers", node.peers)
        self._stamps: deque[tuple[int, float]] = deque()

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
        )
        self._outlet.send(marker, self._stamps[0][1])

    def close(self) -> None:
        self._outlet.close()
