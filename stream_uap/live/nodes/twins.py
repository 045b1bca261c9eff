"""Pairs each clean trial with its jammed twin, whenever the jammer comes or goes. No sockets."""

import math
from collections import deque
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from msgspec import UNSET

from stream_uap.core.chunk import Chunk, all_finite
from stream_uap.core.lane import Lane, Verdict
from stream_uap.core.outcome import Lost, Outcome
from stream_uap.core.preprocess import settling_samples
from stream_uap.core.stage import Pipeline
from stream_uap.core.task import Task

Pair = tuple[np.ndarray | None, np.ndarray | None]  # clean and jammed, each (channels, times)


class _Stretch:
    """The unbroken samples heard so far, and from where on they give what the whole stream would have.

    settling: what a preprocessor needs that starts in mid-run. memory: what the stream defences need after that.
    """

    def __init__(self, settling: int, memory: int = 0) -> None:
        self._settling, self._memory = settling, memory
        self._since = self._settled = 0
        self.stop: int | None = None

    def extend(self, chunk: Chunk) -> None:
        if chunk.start != self.stop:
            self._since, self._settled = chunk.start, chunk.start + self._settling
        if chunk.run_start >= self._since:
            self._settled = min(self._settled, chunk.run_start)
        self.stop = chunk.stop

    def is_exact(self, index: int) -> bool:
        return not self._since or index >= self._settled + self._memory


class _Tail:
    """A lane's last samples, for display. Chunks are only referenced until somebody looks."""

    def __init__(self, length: int) -> None:
        self._length = length
        self._chunks: deque[Chunk] = deque()

    def add(self, chunk: Chunk | None) -> None:
        assert chunk
        if self._chunks and chunk.start != self._chunks[-1].stop:
            self._chunks.clear()
        self._chunks.append(chunk)
        while chunk.stop - self._chunks[0].stop >= self._length:
            self._chunks.popleft()

    def until(self, stop: int) -> np.ndarray | None:
        if not self._chunks or self._chunks[-1].stop != stop:
            return None
        return np.concatenate([chunk.data for chunk in self._chunks])[-self._length :].T


class TwinLanes:
    """Step by step: `hear_clean`, then `hear_jammed` while `behind`, then `events`.

    The jammed lane is forked from the clean one, as a victim hears the clean stream until a jammer starts.
    So both have the same past, and a zero template scores exactly 0 however late it comes. Trials are paired
    only once that past no longer matters, so that each is decided as if the jammer had always been there.
    """

    def __init__(self, task: Task, decoders: Mapping[str, Pipeline], ch_names: Sequence[str]) -> None:
        self._task = task
        self.clean = Lane(task, decoders, ch_names=ch_names)
        self.jammed: Lane | None = None
        self._clean_heard = _Stretch(settling_samples(task), self.clean.memory)
        self._jammed_heard: _Stretch | None = None
        self._verdicts: list[Verdict] = []
        self._twins: dict[int, Verdict] = {}
        self._spared: deque[int] = deque()
        self._next_trial: int | None = None
        self._tap, self._jammed_next = "raw", 0
        self._alarmed: Lane | None = None  # the first jammed lane to raise an alarm, or else the latest
        self._under_way = 0
        self._twins_from = math.inf  # a later trial without a twin is lost, not merely clean
        self._clean_tail, self._jammed_tail = _Tail(task.n_times), _Tail(task.n_times)
        self._raw_tail = _Tail(max(task.n_times, task.samples(2)))
        self.latest_trial: Pair = None, None
        self.damaged = 0  # chunks so far that follow a gap or hold a NaN

    @property
    def position(self) -> int:
        return self._clean_heard.stop or 0

    @property
    def behind(self) -> int:
        """How many jammed samples are due; 1 while it is unknown where the jammed stream stands."""
        heard = self._jammed_heard
        if heard is None:
            return 0
        return 1 if heard.stop is None else max(0, self.position - heard.stop)

    @property
    def expects_jammed(self) -> bool:
        """Whether the samples that are due will come. A jammer that joins late may have missed them."""
        return bool(self.jammed or (self._jammed_heard and self._jammed_heard.stop is not None))

    def attach(self, tap: str) -> None:
        """A jammer has joined. At the preprocessed tap, its own preprocessor may have to settle first."""
        self._tap = tap
        self._jammed_heard = _Stretch(settling_samples(self._task) if tap == "preprocessed" else 0)

    def detach(self) -> None:
        self.jammed = self._jammed_heard = None
        self._twins_from = math.inf

    def hear_clean(self, chunks: list[Chunk]) -> None:
        first, heard = chunks[0], self._jammed_heard
        if self._next_trial is None and first.start == 0:
            self._next_trial = 0
        at_hand = heard and heard.stop == first.start
        in_step = heard and at_hand and (heard.is_exact(first.start) or first.start == first.run_start)
        if heard and not self.jammed and (in_step or first.start == 0):
            self.jammed = self.clean.fork(self._tap)
            if not (self._alarmed and self._alarmed.first_alarm):
                self._alarmed = self.jammed
            self._lane_heard = _Stretch(
                settling_samples(self._task) if self._tap == "raw" else 0, self.clean.memory
            )
            self._jammed_next = first.start
        for chunk in chunks:
            follows_gap = self._clean_heard.stop not in (None, chunk.start)
            self.damaged += follows_gap or not all_finite(chunk.data)
            self._clean_heard.extend(chunk)
            self._under_way += len(chunk.cues)
            for verdict in self.clean.push(chunk):
                self._under_way -= 1
                if self._clean_heard.is_exact(verdict.cue.onset + self._task.delay):
                    self._verdicts.append(verdict)
                elif self._next_trial is not None:
                    self._verdicts.append(Verdict(verdict.cue, None, None))
            self._clean_tail.add(self.clean.latest)
            self._raw_tail.add(chunk)

    def hear_jammed(self, chunks: list[Chunk], spared: Sequence[int] = ()) -> None:
        """`spared` are the trials that no isolated strike hits. They count as clean only."""
        assert self._jammed_heard
        self._spared += spared
        for chunk in chunks:
            self._jammed_heard.extend(chunk)
            if chunk.start != self._jammed_next:
                self.jammed = None
            if self.jammed:
                self._jammed_next = chunk.stop
                self._lane_heard.extend(chunk)
                if self._lane_heard.is_exact(chunk.start):
                    self._twins_from = min(self._twins_from, chunk.start)
                for verdict in self.jammed.push(chunk):
                    if self._lane_heard.is_exact(verdict.cue.onset + self._task.delay):
                        self._twins[verdict.cue.number] = verdict
                self._jammed_tail.add(self.jammed.latest)

    def first_alarm_seconds(self) -> dict[str, float | None]:
        """For each stream, when its alarm was first raised; empty if no defence has an alarm."""
        lanes = {"clean": self.clean, "attacked": self._alarmed}
        return {
            name: lane.first_alarm and lane.first_alarm / self._task.sfreq
            for name, lane in lanes.items()
            if lane and lane.alarm is not None
        }

    def latest_raw(self) -> np.ndarray | None:
        """The last seconds of the clean stream as it came, in all its channels."""
        return self._raw_tail.until(self.position)

    def latest_samples(self) -> Pair:
        """The same stretch of both streams as the victim sees them, a trial long at most."""
        clean, jammed = self._clean_tail.until(self.position), self._jammed_tail.until(self.position)
        if clean is None or jammed is None:
            return clean, None
        length = min(clean.shape[1], jammed.shape[1])
        return clean[:, -length:], jammed[:, -length:]

    def events(self, latency_ms: Callable[[int], float | None]) -> list[Outcome | Lost]:
        """What became of the trials that ended in this step; `latency_ms` is given each one's last sample."""
        events: list[Outcome | Lost] = []
        for cue, trial, decisions in self._verdicts:
            if self._next_trial is not None and cue.number > self._next_trial:
                events.append(Lost(self._next_trial, cue.number - self._next_trial))
            self._next_trial = cue.number + 1
            twin = self._twins.get(cue.number)
            start = cue.onset + self._task.delay
            attacked = twin.decisions if twin else None
            if trial is None or decisions is None or (attacked is None and start >= self._twins_from):
                events.append(Lost(cue.number))
                continue
            self.latest_trial = trial, twin.trial if twin else None
            latency = latency_ms(start + self._task.n_times - 1)
            events.append(
                Outcome(
                    trial=cue.number,
                    onset=cue.onset,
                    label=cue.label,
                    clean=decisions,
                    attacked=None if self._is_spared(cue.number) else attacked,
                    latency_ms=latency,
                    flash=cue.flash or UNSET,
                )
            )
        self._verdicts, self._twins = [], {}
        return events

    def _is_spared(self, number: int) -> bool:
        while self._spared and self._spared[0] < number:
            self._spared.popleft()
        return bool(self._spared) and self._spared[0] == number

    def finish(self, onsets: int) -> list[Lost]:
        """The stream has ended after this many onsets. An unheard trial is lost; one under way is not."""
        if self._next_trial is None:
            return []
        missing = onsets - self._next_trial - self._under_way
        return [Lost(self._next_trial, missing)] if missing > 0 else []
