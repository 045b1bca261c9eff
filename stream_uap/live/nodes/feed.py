"""Turns the classifier's state into messages for dashboards, between chunks and only while one may listen."""

import math
import time
from typing import Any

import numpy as np

from stream_uap.core.amplitude import band_rms
from stream_uap.core.model import Model
from stream_uap.core.outcome import Event, Outcome
from stream_uap.core.score import Scoreboard
from stream_uap.core.task import channel_rows
from stream_uap.live.nodes.recent import RecentEvents
from stream_uap.live.nodes.twins import TwinLanes
from stream_uap.live.transport.messages import Quality, Score, View
from stream_uap.live.transport.mqtt import BrokerLink
from stream_uap.live.transport.wire import Header

VIEW_SECONDS = 0.15
SCORE_SECONDS = 0.3
NOTICE_SECONDS = 3.0
BEHIND_MS = 1000
TRACES = 6
TRACE_POINTS = 256


class DashboardFeed:
    def __init__(self, outbox: BrokerLink) -> None:
        self._outbox, self._recent_events = outbox, RecentEvents()
        self._view_due = self._score_due = self._damaged_until = self._behind_until = 0.0

    def add(self, event: Event) -> None:
        self._recent_events.add(event)
        if isinstance(event, Outcome) and (event.latency_ms or 0) > BEHIND_MS:
            self._behind_until = time.monotonic() + NOTICE_SECONDS

    def start(self, model: Model, header: Header, twins: TwinLanes) -> None:
        self._task, self._header, self._twins, self._trained = model.task, header, twins, model.amplitude
        self._rows = channel_rows(model.task.ch_names, header.task.ch_names, owner="the stream")
        self._damaged, self._reached = twins.damaged, np.zeros(model.task.n_channels, bool)

    def step(self, board: Scoreboard, now: float, trouble: str | None) -> None:
        if not self._outbox.connected:
            return
        # An image goes out with the score that names it.
        image = self._task.kind.image
        if now >= self._score_due:
            self._score_due = now + (VIEW_SECONDS if board.speller else SCORE_SECONDS)
            if self._twins.damaged != self._damaged:
                self._damaged, self._damaged_until = self._twins.damaged, now + NOTICE_SECONDS
            damage = "samples are missing or NaN" if now < self._damaged_until else None
            self._outbox.post(self._score(board, trouble=trouble or damage, behind=now < self._behind_until))
        elif image or now < self._view_due:
            return
        self._view_due = now + VIEW_SECONDS
        self._post_view()

    def finish(self, board: Scoreboard) -> None:
        self._post_view()
        self._outbox.post(self._score(board, finished=True))

    def _score(self, board: Scoreboard, **own: Any) -> Score:
        task = self._task
        shape = f"{task.n_channels}x{task.n_times}"
        if not task.kind.image:
            shape = f"{task.n_channels} ch, {task.sfreq:g} Hz"
        return self._recent_events.score(
            board,
            stream=f"{task.paradigm}, {shape}",
            speed=self._header.speed,
            planned=self._header.trials or self._header.distinct,
            alarm=(self._twins.jammed or self._twins.clean).alarm,
            **own,
        )

    def _post_view(self) -> None:
        task, twins, image = self._task, self._twins, self._task.kind.image
        clean, jammed = twins.latest_trial if image else twins.latest_samples()
        if clean is None:
            return
        if jammed is not None and not image:
            self._reached |= (np.abs(jammed - clean) > 0).any(1)
        # An attack on few channels would go unseen among the others.
        rows = np.flatnonzero(self._reached) if self._reached.any() else np.arange(task.n_channels)
        shown = min(len(rows), 64 if image else TRACES)
        rows = rows[((np.arange(shown) + 0.5) * len(rows) / shown).astype(int)]
        stride = -(-clean.shape[1] // TRACE_POINTS)

        def listed(values: np.ndarray) -> list[list[float]]:
            return np.nan_to_num(values[rows, ::stride].astype(float)).clip(-1e9, 1e9).round(3).tolist()

        view = View(
            image=image,
            ch_names=[task.ch_names[row] for row in rows],
            seconds=clean.shape[1] / task.sfreq,
            clean=listed(clean),
            jammed=None if jammed is None else listed(jammed),
            quality=None if image or twins.jammed else self._quality(),
        )
        self._outbox.post(view)

    def _quality(self) -> Quality | None:
        task, raw = self._task, self._twins.latest_raw()
        if raw is None:
            return None
        sizes = band_rms(raw[self._rows].T[None], task.sfreq, task.band)[0].clip(max=1e9).tolist()
        rms = {
            name: size if math.isfinite(size) else None
            for name, size in zip(task.ch_names, sizes, strict=True)
        }
        return Quality(rms, self._trained, "µV" if task.unit_known else "")
