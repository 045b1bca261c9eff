"""The part of a defence that hears the stream, and what a lane needs to run a defence."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from stream_uap.core.chunk import Chunk
from stream_uap.core.outcome import Decision


class StreamStage:
    """Hears the preprocessed stream and its onsets, but no label. Each lane has its own, and may copy it.

    No result may depend on how the stream is cut into chunks, or on a sample after the trial.

    memory: the samples of past that a stage needs to decide as one that has heard everything.
    passive: whether it only listens, and changes no decision.
    muted: set if nobody wants its alarm, so that it may save the work.
    alarm: whether it believes that it is under attack; None if it has no opinion.
    first_alarm: the sample at which it first did.
    """

    memory = 0
    passive = muted = False

    @property
    def alarm(self) -> bool | None:
        return None

    @property
    def first_alarm(self) -> int | None:
        return None

    def push(self, chunk: Chunk) -> Chunk:
        """Hear a chunk, and give what the next stage is to hear."""
        return chunk

    def work_ahead(self) -> None:
        """Called when no decision is waiting. It may save time later, and changes no result."""

    def clean(self, trial: np.ndarray, stop: int) -> np.ndarray:
        """The (channels, times) trial that ends before the sample `stop`, as the classifier is to see it."""
        return trial

    def skip(self, trial: np.ndarray, stop: int) -> np.ndarray:
        """As `clean`, for a trial that nobody will decide. A stage may save the work."""
        return self.clean(trial, stop)


class Pipeline(NamedTuple):
    """One defence, ready to run.

    decide: from a trial and its onset, which keys any random draw, to a decision.
    stages: each makes a stage. Defences that name the same ones share them.
    """

    decide: Callable[[np.ndarray, int], Decision]
    stages: tuple[Callable[[], StreamStage], ...] = ()

    def without_alarm(self) -> "Pipeline":
        """The same decisions, without the cost of listening for an attack."""
        return Pipeline(
            self.decide, tuple(partial(_muted, make) for make in self.stages if not make().passive)
        )


def _muted(make: Callable[[], StreamStage]) -> StreamStage:
    stage = make()
    stage.muted = True
    return stage
