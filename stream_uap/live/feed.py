"""Turns the classifier's state into messages for dashboards, between chunks and only while one may listen."""

from collections import deque
from typing import Protocol

import numpy as np

from stream_uap.core.outcome import Lost, Outcome
from stream_uap.core.score import Scoreboard, fooled
from stream_uap.core.task import Task
from stream_uap.live.messages import Message, Score, View
from stream_uap.live.twins import Twins
from stream_uap.live.wire import Header

VIEW_SECONDS = 0.15
SCORE_SECONDS = 0.3
RECENT = 48
HISTORY = 256
TRACES = 6
TRACE_POINTS = 256


class Outbox(Protocol):
    connected: bool

    def post(self, message: Message) -> None: ...


class History:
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


class Feed:
    def __init__(self, outbox: Outbox) -> None:
        self._outbox = outbox
        self._recent: deque[Outcome | Lost] = deque(maxlen=RECENT)
        self._history = History()
        self._view_due = self._score_due = 0.0

    def start(self, task: Task, header: Header) -> None:
        self._task, self._header = task, header

    def add(self, event: Outcome | Lost) -> None:
        self._recent.append(event)
        if isinstance(event, Outcome):
            self._history.add(event)

    def step(self, board: Scoreboard, twins: Twins, now: float) -> None:
        if not self._outbox.connected:
            return
        # An image goes out with the score that names it.
        image = self._task.paradigm == "image"
        if now >= self._score_due:
            self._score_due = now + SCORE_SECONDS
            self._outbox.post(self._score(board, twins))
        elif image or now < self._view_due:
            return
        self._view_due = now + VIEW_SECONDS
        if view := self._view(twins):
            self._outbox.post(view)

    def finish(self, board: Scoreboard, twins: Twins) -> None:
        if view := self._view(twins):
            self._outbox.post(view)
        self._outbox.post(self._score(board, twins, finished=True))

    def _score(self, board: Scoreboard, twins: Twins, *, finished: bool = False) -> Score:
        task = self._task
        shape = f"{task.n_channels}x{task.n_times}"
        if task.paradigm != "image":
            shape = f"{task.n_channels} ch, {task.sfreq:g} Hz"
        return Score(
            summary=board.summary(),
            stream=f"{task.paradigm}, {shape}",
            speed=self._header.speed,
            planned=self._header.trials or self._header.distinct,
            recent=list(self._recent),
            history={name: list(curve) for name, curve in self._history.curves.items()},
            alarm=(twins.jammed or twins.clean).alarm,
            finished=finished,
        )

    def _view(self, twins: Twins) -> View | None:
        task, image = self._task, self._task.paradigm == "image"
        clean, jammed = twins.latest_trial if image else twins.latest_samples()
        if clean is None:
            return None
        shown = min(task.n_channels, 64 if image else TRACES)
        rows = ((np.arange(shown) + 0.5) * task.n_channels / shown).astype(int)
        stride = -(-clean.shape[1] // TRACE_POINTS)

        def listed(values: np.ndarray) -> list[list[float]]:
            return np.nan_to_num(values[rows, ::stride].astype(float)).round(3).tolist()

        return View(
            image=image,
            ch_names=[task.ch_names[row] for row in rows],
            seconds=clean.shape[1] / task.sfreq,
            clean=listed(clean),
            jammed=None if jammed is None else listed(jammed),
        )
