"""One stream's way through the classifier: pick channels, preprocess, cut, decide."""

from collections import deque
from collections.abc import Callable, Container, Mapping, Sequence
from copy import deepcopy
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from stream_uap.core.chunk import UNLABELLED, Chunk, Cue
from stream_uap.core.epocher import Epocher
from stream_uap.core.outcome import Decision
from stream_uap.core.preprocess import Preprocessor
from stream_uap.core.stage import Pipeline, StreamStage
from stream_uap.core.task import Task, channel_rows


class Verdict(NamedTuple):
    """What one lane made of a trial. Both `trial` and `decisions` are None if it was damaged."""

    cue: Cue
    trial: np.ndarray | None
    decisions: dict[str, Decision] | None


class Lane:
    """Decodes the clean stream or its jammed twin; `tap` says which units it arrives in.

    `latest` is the last chunk as the victim sees it, for display. `alter` changes each trial after it is cut.
    With `only`, trials at other onsets get no decision.
    `memory` is how many samples of past its stream stages need to decide as if they had heard everything.
    """

    def __init__(
        self,
        task: Task,
        decoders: Mapping[str, Pipeline],
        *,
        ch_names: Sequence[str] | None = None,
        tap: str = "raw",
        alter: Callable[[Cue, np.ndarray], np.ndarray] | None = None,
        only: Container[int] | None = None,
    ) -> None:
        rows = channel_rows(
            task.ch_names, ch_names or task.ch_names, owner="the model does not fit: the stream"
        )
        self._rows = None if ch_names is None or rows == list(range(len(ch_names))) else rows
        self._preprocessor = Preprocessor(task) if tap == "raw" else None
        self._decoders, self._alter, self._only = decoders, alter, only
        self._epocher = Epocher(task)
        chains = dict.fromkeys(pipeline.stages for pipeline in decoders.values())
        self._chains = {makers: [make() for make in makers] for makers in chains}
        self._stages = [stage for chain in self._chains.values() for stage in chain]
        self.memory = max(
            (sum(stage.memory for stage in chain) for chain in self._chains.values()), default=0
        )
        self._end = task.delay + task.n_times
        self.latest: Chunk | None = None

    @property
    def alarm(self) -> bool | None:
        """Whether a stream stage believes that it is under attack; None if none has an alarm."""
        return _alarm_of(self._stages)

    @property
    def first_alarm(self) -> int | None:
        """The sample at which the alarm was first raised."""
        return min((stage.first_alarm for stage in self._stages if stage.first_alarm), default=None)

    def fork(self, tap: str) -> "Lane":
        """A lane with this raw lane's past, which goes on with the same channels in the units of `tap`."""
        shared = [self._decoders, self._alter, *self._chains]
        twin = deepcopy(self, {id(item): item for item in shared})
        if tap != "raw":
            twin._preprocessor = None
        return twin

    def push(self, chunk: Chunk) -> list[Verdict]:
        if self._rows:
            chunk = chunk.holding(chunk.data[:, self._rows])
        if self._preprocessor:
            chunk = self._preprocessor.push(chunk)
        self.latest = chunk
        verdicts, rest, trials = [], chunk, self._epocher.push(chunk)
        ends = deque(cue.onset + self._end for cue, _ in trials if self._wants(cue))
        for cue, trial in trials:
            # Up to the next decided trial's last sample, so that its alarm does not depend on where the chunk ends.
            if self._stages:
                heard, rest = rest.split(ends[0] if ends else chunk.stop)
                self._hear(heard)
            if self._wants(cue):
                ends.popleft()
            verdicts.append(self._decide(cue, trial))
        self._hear(rest)
        if not verdicts:
            for stage in self._stages:
                stage.work_ahead()
        return verdicts

    def _wants(self, cue: Cue) -> bool:
        return self._only is None or cue.onset in self._only

    def _hear(self, chunk: Chunk) -> None:
        if not (self._stages and len(chunk.data)):
            return
        if chunk.cues:
            chunk = chunk._replace(cues=tuple(cue._replace(label=UNLABELLED) for cue in chunk.cues))
        for chain in self._chains.values():
            heard = chunk
            for stage in chain:
                heard = stage.push(heard)

    def _decide(self, cue: Cue, trial: np.ndarray | None) -> Verdict:
        if trial is None:
            return Verdict(cue, None, None)
        if self._alter:
            trial = self._alter(cue, trial)
        views, wanted = dict.fromkeys(self._chains, trial), self._wants(cue)
        for makers, chain in self._chains.items():
            for stage in chain:
                views[makers] = (stage.clean if wanted else stage.skip)(views[makers], cue.onset + self._end)
        if not wanted:
            return Verdict(cue, trial, {})
        decisions = {}
        for name, (decide, makers) in self._decoders.items():
            decisions[name] = decide(views[makers], cue.onset)
            if (alarm := _alarm_of(self._chains[makers])) is not None:
                decisions[name] = replace(decisions[name], alarm=alarm)
        return Verdict(cue, trial, decisions)


def _alarm_of(stages: Sequence[StreamStage]) -> bool | None:
    return max((bool(alarm) for stage in stages if (alarm := stage.alarm) is not None), default=None)
