"""Keeps a stream that is far from a model's training amplitude from being scored as if it fitted."""

from collections import deque
from collections.abc import Callable, Sequence

import numpy as np

from stream_uap.core.amplitude import band_rms, check_amplitude, typical
from stream_uap.core.chunk import Chunk
from stream_uap.core.errors import InputError
from stream_uap.core.model import Model
from stream_uap.core.task import channel_rows

MEMORY_SECONDS = 20  # long enough that an artefact does not decide
PATIENCE_SECONDS = 5  # a stream that has not fitted by then has the wrong unit or amplifier


class AmplitudeWatch:
    """Judges the recent signal at least once a second. `push` raises `InputError` if it has never fitted.

    report: hears the news, and whether it means that trials are not scored.
    raw_tap: a template of fixed size is being added, so no scaler can make up for the amplitude.
    """

    def __init__(
        self, model: Model, ch_names: Sequence[str], owner: str, report: Callable[[str, bool], None]
    ) -> None:
        self._task, self._trained, self._owner, self._report = model.task, model.amplitude, owner, report
        self._rows = channel_rows(model.task.ch_names, ch_names, owner=owner)
        self._length = max(8, min(model.task.n_times, model.task.samples(1)))
        self._sizes: deque[float] = deque(maxlen=max(5, model.task.samples(MEMORY_SECONDS) // self._length))
        self._pending: list[np.ndarray] = []
        self._count = 0
        self._changes = deque([(0, True)], maxlen=256)  # from which sample on it fits, or does not
        self._has_fitted = self._rescaled = self.raw_tap = False

    def fits(self, onset: int) -> bool:
        """Whether a trial that has just ended may be scored."""
        stop = onset + self._task.delay + self._task.n_times
        return next((fits for since, fits in reversed(self._changes) if since <= stop), False)

    def push(self, chunk: Chunk) -> None:
        if self._task.kind.image:
            return
        self._pending.append(chunk.data)
        self._count += len(chunk.data)
        if self._count < self._length:
            return
        data, first = np.concatenate(self._pending), chunk.stop - self._count
        self._count %= self._length
        whole = len(data) - self._count
        self._pending = [data[whole:]]
        pieces = data[:whole, self._rows].reshape(-1, self._length, len(self._rows))
        for number, rms in enumerate(band_rms(pieces, self._task.sfreq, self._task.band), 1):
            if size := typical(rms):
                self._sizes.append(size)
                self._judge(sorted(self._sizes)[len(self._sizes) // 2], first + number * self._length)

    def _judge(self, found: float, sample: int) -> None:
        refusal = self._refusal(found, self.raw_tap)
        self._has_fitted |= not refusal
        waited = len(self._sizes) * self._length >= self._task.samples(PATIENCE_SECONDS)
        if refusal and waited and not self._has_fitted:
            raise InputError(refusal)
        if bool(refusal) == self._changes[-1][1]:
            self._changes.append((sample, not refusal))
            news = f"no trial is scored while {refusal}" if refusal else f"{self._owner} fits the model again"
            self._report(news, bool(refusal))
        if self._trained and not (refusal or self._rescaled) and self._refusal(found, raw_tap=True):
            self._rescaled = True
            times = f"{found / self._trained:.2g} times the amplitude of the training data"
            self._report(f"{self._owner} has {times}; the model's scaler rescales it", False)

    def _refusal(self, found: float, raw_tap: bool) -> str | None:
        try:
            check_amplitude(found, self._task, self._trained, owner=self._owner, raw_tap=raw_tap)
        except InputError as error:
            return str(error)
        return None
