"""Keeps a stream that is far from a model's training amplitude from being scored as if it fitted."""

from collections import deque
from collections.abc import Callable, Sequence
from statistics import median_low

import numpy as np

from stream_uap.core.amplitude import amplitude_in, check_amplitude
from stream_uap.core.chunk import Chunk
from stream_uap.core.errors import InputError
from stream_uap.core.history import History
from stream_uap.core.model import Model
from stream_uap.core.task import channel_rows

MEMORY_SECONDS = 20  # long enough that an artefact does not decide
LEAST_TRIALS = 3
PATIENCE_SECONDS = 5  # a stream that has not fitted by then has the wrong unit or amplifier


class AmplitudeWatch:
    """Measures trials, as training did, but one a second at most. It raises `InputError` if none has ever fitted.

    report: hears the news, and whether it means that trials are not scored.
    raw_tap: a template of fixed size is being added, so no scaler can make up for the amplitude.
    """

    def __init__(
        self, model: Model, ch_names: Sequence[str], owner: str, report: Callable[[str, bool], None]
    ) -> None:
        self._task, self._trained, self._owner, self._report = model.task, model.amplitude, owner, report
        self._rows = channel_rows(model.task.ch_names, ch_names, owner=owner)
        self._history = History(model.task.n_times, len(ch_names))
        self._sizes: deque[tuple[int, float]] = deque()  # each with its trial's end
        self._unmeasured: tuple[int, np.ndarray] | None = None
        self._due = 0
        self._has_fitted = self._in_trouble = self._rescaled = self.raw_tap = False

    def push(self, chunk: Chunk) -> None:
        self._measure()
        self._history.append(chunk.start, chunk.data)

    def admits(self, onset: int) -> bool:
        """Whether a trial that the latest chunk has completed may be scored."""
        task = self._task
        self._measure()
        stop = onset + task.delay + task.n_times
        if stop >= self._due and not task.kind.image:
            self._due = stop + task.samples(1)
            self._unmeasured = stop, self._history.before(stop, task.n_times)[:, self._rows]
            if self._in_trouble or not self._has_fitted:  # otherwise no decision need wait for it
                self._measure()
        return not self._in_trouble

    def _measure(self) -> None:
        if not self._unmeasured:
            return
        (stop, trial), self._unmeasured, sizes = self._unmeasured, None, self._sizes
        if size := amplitude_in(trial, self._task):
            sizes.append((stop, size))
            while len(sizes) > LEAST_TRIALS and stop - sizes[0][0] > self._task.samples(MEMORY_SECONDS):
                sizes.popleft()
            waited = len(sizes) >= LEAST_TRIALS and stop - sizes[0][0] >= self._task.samples(PATIENCE_SECONDS)
            self._judge(median_low(size for _, size in sizes), waited)

    def _judge(self, found: float, waited: bool) -> None:
        refusal = self._refusal(found, self.raw_tap)
        self._has_fitted |= not refusal
        if refusal and waited and not self._has_fitted:
            raise InputError(refusal)
        if bool(refusal) != self._in_trouble:
            self._in_trouble = bool(refusal)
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
