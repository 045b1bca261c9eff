"""One stream's way through the classifier: pick channels, preprocess, cut, decide."""

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from typing import NamedTuple, Protocol

import numpy as np

from stream_uap.core.chunk import Chunk, Cue
from stream_uap.core.epocher import Epocher
from stream_uap.core.outcome import Decision
from stream_uap.core.preprocess import Preprocessor
from stream_uap.core.task import Task, channel_rows


class StreamDefence(Protocol):
    """A defence that works on the preprocessed stream, before trials are cut."""

    alarm: bool

    def push(self, chunk: Chunk) -> Chunk: ...


class Decoder(NamedTuple):
    """One defence, ready to run.

    decide: from a (channels, times) trial and its onset, which keys any random mask, to a decision.
    stream_defence: makes the stage that this defence puts on the stream. Defences that name the same one share it.
    """

    decide: Callable[[np.ndarray, int], Decision]
    stream_defence: Callable[[], StreamDefence] | None = None


class Verdict(NamedTuple):
    """What one lane made of a trial. Both `trial` and `decisions` are None if it was damaged."""

    cue: Cue
    trial: np.ndarray | None
    decisions: dict[str, Decision] | None


class Lane:
    """Decodes the clean stream or its jammed twin; `tap` says which units it arrives in.

    `latest` is the last chunk as the victim sees it, for display. `alter` changes each trial after it is cut.
    """

    def __init__(
        self,
        task: Task,
        decoders: Mapping[str, Decoder],
        *,
        ch_names: Sequence[str] | None = None,
        tap: str = "raw",
        alter: Callable[[Cue, np.ndarray], np.ndarray] | None = None,
    ) -> None:
        rows = channel_rows(
            task.ch_names, ch_names or task.ch_names, owner="the model does not fit: the stream"
        )
        self._rows = None if ch_names is None or rows == list(range(len(ch_names))) else rows
        self._preprocessor = Preprocessor(task) if tap == "raw" else None
        self._decoders, self._alter = decoders, alter
        self._epocher = Epocher(task)
        makers = {decoder.stream_defence for decoder in decoders.values()}
        self._stages = {make: (make(), Epocher(task)) for make in makers if make}
        self.latest: Chunk | None = None

    @property
    def alarm(self) -> bool | None:
        """Whether a stream defence believes that it is under attack; None if there is none."""
        return any(stage.alarm for stage, _ in self._stages.values()) if self._stages else None

    def fork(self, tap: str) -> "Lane":
        """A lane with this raw lane's past, which goes on with the same channels in the units of `tap`."""
        shared = [self._decoders, self._alter, *self._stages]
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
        defended = {make: epocher.push(stage.push(chunk)) for make, (stage, epocher) in self._stages.items()}
        verdicts = []
        for position, (cue, trial) in enumerate(self._epocher.push(chunk)):
            if trial is None:
                verdicts.append(Verdict(cue, None, None))
                continue
            if self._alter:
                trial = self._alter(cue, trial)
            decisions = {}
            for name, (decide, make) in self._decoders.items():
                view = defended[make][position][1] if make else None
                decisions[name] = decide(trial if view is None else view, cue.onset)
            verdicts.append(Verdict(cue, trial, decisions))
        return verdicts
