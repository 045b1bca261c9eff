"""A model's defence as a part of your own program: microvolts in, decisions out."""

import math
import os
import warnings
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from stream_uap.core.chunk import UNLABELLED, Chunk, Cue, Flash
from stream_uap.core.errors import InputError, ResultWarning, names_in
from stream_uap.core.files import PathLike
from stream_uap.core.lane import Lane, Verdict
from stream_uap.core.model import Model, load_model
from stream_uap.core.outcome import Decision, leading_defence
from stream_uap.core.speller.evidence import Testimony
from stream_uap.core.speller.grid import Grid, SpellerSetting
from stream_uap.core.speller.score import read_character
from stream_uap.data.samples import ratio_of
from stream_uap.defences.runtime import decoders
from stream_uap.live.amplitude_watch import AmplitudeWatch
from stream_uap.live.headset.regular import Resampler

BLOCK = 2048  # samples; a longer push is taken in pieces, so that memory stays flat


class TrialDecision(msgspec.Struct, frozen=True):
    """What a defence made of one trial. Act on it only if it is `accepted`.

    onset: the trial's, in samples since the stream began.
    predicted, name: the class's index and name; None if the trial could not be decided.
    scores: the probability of each class.
    alarm: whether the defence believes that it is under attack; False if it has no alarm.
    witness: what the witness of a speller says of the flash, for `Decoder.character`.
    """

    onset: int
    predicted: int | None = None
    name: str | None = None
    accepted: bool = False
    scores: tuple[float, ...] = ()
    alarm: bool = False
    witness: Testimony | msgspec.UnsetType = msgspec.UNSET

    def __repr__(self) -> str:
        shown = (
            f"{name}={own!r}"
            for name, own in msgspec.structs.asdict(self).items()
            if own is not msgspec.UNSET
        )
        return f"TrialDecision({', '.join(shown)})"


class Decoder:
    """Decides a stream's trials as `evaluate` and `classify` do, however the samples are cut into chunks.

        decoder = stream_uap.Decoder("me.model.npz", defence="guard")
        for decision in decoder.push(microvolts, onsets=[...]):
            ...

    model: a model, or its file.
    defence: one of the model's; by default `guard`, or else the last that it was trained with.
    hop: the seconds between sliding windows, which take the place of onsets.
    ch_names, sfreq: the stream's, if it has other channels or another rate than the model.
    seed: keys a randomised defence.
    """

    def __init__(
        self,
        model: Model | PathLike,
        defence: Any = None,
        *,
        hop: float | None = None,
        ch_names: str | Sequence[str] | None = None,
        sfreq: float | None = None,
        seed: int = 0,
    ) -> None:
        model = load_model(model) if isinstance(model, str | os.PathLike) else model
        if not isinstance(model, Model):
            raise InputError(f"model must be a Model or its file's name, got a {type(model).__name__}")
        for argument, value in (("hop", hop), ("sfreq", sfreq)):
            if value is not None and not 0 < value < math.inf:
                raise InputError(f"{argument} must be above 0, got {value}")
        ready = decoders(model, defence or leading_defence(model.pick(None)), seed=seed)
        if len(ready) != 1:
            raise InputError(f"defence must be one defence, got {', '.join(ready)}; make a Decoder for each")
        self.task, (self.defence,) = model.task, ready
        self.ch_names = tuple(names_in(ch_names)) if ch_names is not None else self.task.ch_names
        self._lane = Lane(self.task, ready, ch_names=self.ch_names)
        self._amplitude = AmplitudeWatch(model, self.ch_names, "the stream", _warn)
        self._ratio = ratio_of(sfreq or self.task.sfreq, self.task.sfreq)
        self._resampler = Resampler(self._ratio) if self._ratio != 1 else None
        self._hop = max(1, self.task.samples(hop)) if hop else None
        self._next_window = max(0, -self.task.delay)
        self._waiting: list[Cue] = []
        self._given: dict[int, int] = {}  # each undecided trial's onset, as the caller counts
        self._stop = self._trials = 0
        self._latest = -1
        self.position = 0
        """How many samples have been pushed."""

    def __repr__(self) -> str:
        return f"<Decoder: {self.defence}, classes {', '.join(self.task.classes)}, at sample {self.position}>"

    @property
    def alarm(self) -> bool:
        """Whether the defence believes, at the latest sample, that it is under attack."""
        return bool(self._lane.alarm)

    def push(self, microvolts: ArrayLike, onsets: Iterable[int] | None = None) -> list[TrialDecision]:
        """Take the next (samples, channels), and give the decisions of the trials that they complete.

        `onsets` count samples from the stream's start. Give each once and in order, at any time before
        the push that follows its trial's last sample. Push lost samples as NaN: the trials that they touch
        come back undecided, as do those of a stream that strays far from the training amplitude.
        """
        data = self._checked(microvolts)
        if onsets is not None:
            self._expect(onsets)
        self.position += len(data)
        decided: list[TrialDecision] = []
        for chunk in self._chunks(data):
            self._amplitude.push(chunk)
            decided += map(self._decision, self._lane.push(chunk))
        return decided

    def character(
        self, decisions: Sequence[TrialDecision], codes: Sequence[int], grid: str, target: str = "target"
    ) -> str | None:
        """What a speller types for one character's flashes so far, given the code of each; None to ask again.

        `grid` is as in `import --grid`, and `target` the class of the flashes that hold the user's character.
        """
        layout = msgspec.structs.replace(Grid.of(grid), target=target)
        wanted = layout.target_in(self.task.classes)
        if len(codes) != len(decisions) or not set(codes) <= set(range(1, layout.n_codes + 1)):
            raise InputError(
                f"codes must give each of {len(decisions)} decisions a code from 1 to {layout.n_codes}"
            )
        flashes, made = [], []
        for place, (code, one) in enumerate(zip(codes, decisions, strict=True)):
            if one.predicted is not None:
                flashes.append(Flash(int(code), 0, place, len(codes)))
                made.append(Decision(one.predicted, one.accepted, one.scores, witness=one.witness))
        if 2 * len(made) <= len(codes):
            return None
        cell = read_character(SpellerSetting(layout), wanted, flashes, made)[0][-1]
        return layout.characters[cell] if cell >= 0 else None

    def _checked(self, microvolts: ArrayLike) -> np.ndarray:
        data, width = np.asarray(microvolts), len(self.ch_names)
        if not data.size:
            return np.empty((0, width))
        if data.ndim != 2 or data.shape[1] != width or data.dtype.kind not in "fiu":
            raise InputError(
                f"microvolts must be numbers of shape (samples, {width}), got {data.dtype} {data.shape}; "
                "if the stream has other channels than the model, give the Decoder their ch_names"
            )
        return data

    def _expect(self, onsets: Iterable[int]) -> None:
        """Nothing changes unless all are sound."""
        given = np.sort(np.atleast_1d(list(onsets) if isinstance(onsets, Iterable) else onsets))
        if not given.size:
            return
        if self._hop:
            raise InputError("sliding windows take the place of onsets; leave out hop, or onsets")
        if given.ndim != 1 or given.dtype.kind not in "fiu" or not (given == given.astype(int)).all():
            raise InputError(f"onsets must be whole numbers of samples, got {given[:3].tolist()}")
        first, end = int(given[0]), self.task.delay + self.task.n_times
        if (
            first <= self._latest
            or round(first * self._ratio) + end <= self._stop
            or not np.diff(given).all()
        ):
            raise InputError(
                f"the onset {first} comes twice, out of order or after its trial; onsets count from the stream's "
                f"start, which is now {self.position} samples ago"
            )
        self._latest = int(given[-1])
        for onset in map(int, given):
            self._add_trial(round(onset * self._ratio), onset)

    def _add_trial(self, onset: int, given: int) -> None:
        self._waiting.append(Cue(self._trials, onset, UNLABELLED))
        self._given[self._trials] = given
        self._trials += 1

    def _chunks(self, data: np.ndarray) -> Iterator[Chunk]:
        for low in range(0, len(data), BLOCK):
            block = data[low : low + BLOCK]
            if self._resampler and not len(block := self._resampler.push(block)):
                continue
            start, self._stop = self._stop, self._stop + len(block)
            while self._hop and self._next_window < self._stop:
                self._add_trial(self._next_window, round(self._next_window / self._ratio))
                self._next_window += self._hop
            # A window that ends before its onset is due before it.
            due = self._stop - min(0, self.task.delay + self.task.n_times - 1)
            count = bisect_left(self._waiting, due, key=lambda cue: cue.onset)
            cues = tuple(self._waiting[:count])
            del self._waiting[:count]
            # A copy, since the caller may fill the same buffer again.
            yield Chunk(start, block.astype(np.float32, order="C"), 0, cues)

    def _decision(self, verdict: Verdict) -> TrialDecision:
        onset = self._given.pop(verdict.cue.number)
        if verdict.decisions is None or not self._amplitude.admits(verdict.cue.onset):
            return TrialDecision(onset, alarm=self.alarm)
        made = verdict.decisions[self.defence]
        name = self.task.classes[made.predicted]
        return TrialDecision(
            onset, made.predicted, name, made.accepted, made.scores, bool(made.alarm), made.witness
        )


def _warn(news: str, unscored: bool) -> None:
    warnings.warn(news, ResultWarning, stacklevel=5)
