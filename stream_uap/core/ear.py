"""How a jammer hears the EEG."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from stream_uap.core.chunk import Chunk
from stream_uap.core.preprocess import Preprocessor
from stream_uap.core.task import Task


class Ear:
    """Picks `rows` of the clean raw stream, and preprocesses them as the template's task does."""

    def __init__(self, task: Task, ch_names: Sequence[str], rows: list[int]) -> None:
        self.task = replace(task, ch_names=tuple(ch_names[row] for row in rows))
        self._rows, self._preprocessor = rows, Preprocessor(task)

    def push(self, chunk: Chunk) -> Chunk:
        return self._preprocessor.push(chunk.holding(chunk.data[:, self._rows]))

    def samples(self, chunk: Chunk) -> np.ndarray:
        """The same as (samples, channels), in which a damaged value is silence."""
        data = self.push(chunk).data
        return np.where(np.isfinite(data), data, 0)
