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
    """A defence that remembers the preprocessed stream, and uses its past to clean each trial."""

    @property
    def first_alarm(self) -> int | None: ...

    @property
    def alarm(self) -> bool: ...

    def push(self, chunk: Chunk) -> None: ...

    def work_ahead(self) -> None:
        """Called when no decision is waiting. It may save time later, and changes no result."""

    def clean(self, trial: np.ndarray, stop: int) -> tuple[np.ndarray, bool]:
        """The cleaned trial, and whether part of an attack is probably still in it."""


class Decoder(NamedTuple):
    """One defence, ready to run.

    decide: from a (channels, times) trial and its onset, which keys any random mask, to a decision.
    stream_defence: makes the stage that this defence puts on the stream. Defences that name the same one share it.
    decide_in_doubt: takes over for the trials that the stage could not clean fully.
    """

    decide: Callable[[np.ndarray, int], Decision]
    stream_defence: Callable[[], StreamDefence] | None = None
    decide_in_doubt: Callable[[np.ndarray, int], Decision] | None = None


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
        self._stages = {make: make() for make in makers if make}
        self._end = task.delay + task.n_times
        self.latest: Chunk | None = None

    @property
    def alarm(self) -> bool | None:
        """Whether a stream defence believes that it is under attack; None if there is none."""
        return any(stage.alarm for stage in self._stages.values()) if self._stages else None

    @property
    def first_alarm(self) -> int | None:
        """The sample at which the alarm was first raised."""
        return min((stage.first_alarm for stage in self._stages.values() if stage.first_alarm), default=None)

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
        for stage in self._stages.values():
            stage.push(chunk)
        verdicts = []
        for cue, trial in self._epocher.push(chunk):
            if trial is None:
                verdicts.append(Verdict(cue, None, None))
                continue
            if self._alter:
                trial = self._alter(cue, trial)
            views = {make: stage.clean(trial, cue.onset + self._end) for make, stage in self._stages.items()}
            decisions = {}
            for name, (decide, make, decide_in_doubt) in self._decoders.items():
                view, doubt = views[make] if make else (trial, False)
                decisions[name] = (decide_in_doubt if doubt and decide_in_doubt else decide)(view, cue.onset)
            verdicts.append(Verdict(cue, trial, decisions))
        for stage in () if verdicts else self._stages.values():
            stage.work_ahead()
        return verdicts
