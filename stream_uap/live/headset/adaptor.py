"""From another program's samples and markers to the chunks of a rig's clean stream. No sockets."""

import math
from bisect import insort
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from stream_uap.core.chunk import UNLABELLED, Chunk, Cue
from stream_uap.core.task import Task
from stream_uap.data import samples, units
from stream_uap.data.markers import code_name, event_pairs, matching_codes
from stream_uap.data.triggers import Trigger
from stream_uap.live.headset.regular import Resampler, SampleGrid

LEAST_PIECES = 5  # half seconds that decide the unit, so that a transient does not
LONGEST_HOLD = 6.0  # seconds
MOST_WAITING = 100_000
MOST_CODES = 256
MOST_NOTES = 8


@dataclass(frozen=True)
class SourceLayout:
    """What a source sends. `rows` are the channels to keep, and `trigger` is the one that marks trials."""

    sfreq: float
    n_channels: int
    rows: Sequence[int]
    unit: str | None = None
    trigger: int | None = None


class MarkerLabels:
    """Which markers are trials: those that `events` names, or without it those that name a class."""

    def __init__(self, task: Task, events: str | None, say: Callable[[str], None]) -> None:
        self._say = say
        self._known: dict[str, int | None] = {}
        self._ignored = 0
        self._patterns = [(name, label) for label, name in enumerate(task.classes)]
        if events:
            classes = {name.casefold(): label for name, label in self._patterns}
            self._patterns = [
                (code, classes.get(code.casefold(), UNLABELLED) if code == name else task.class_index(name))
                for code, name in event_pairs(events, ())
            ]
        self._example = None if events else task.classes[0]

    def of(self, marker: object) -> int | None:
        if (code := code_name(marker)) in self._known:
            return self._known[code]
        # As in `import`, a tag or a wildcard gives way to the code's own entry.
        own_first = sorted(self._patterns, key=lambda pair: code_name(pair[0]) != code)
        label = next((label for name, label in own_first if matching_codes(code_name(name), [code])), None)
        if len(self._known) < MOST_CODES:
            self._known[code] = label
        if label is None and self._ignored < MOST_NOTES:
            self._ignored += 1
            hint = f"; --events '{code[:40]}={self._example}' would make it one" if self._example else ""
            self._say(f"the marker {code[:40]!r} is not a trial{hint}")
        return label


class UnitProbe:
    """Turns samples into microvolts. The first are held until it is plain which unit EEG could have here."""

    def __init__(self, layout: SourceLayout, told: str | None, say: Callable[[str], None]) -> None:
        self._layout, self._say = layout, say
        self._microvolts = units.settle(0, None, told).microvolts if told else 0.0
        self._held = np.empty((0, len(layout.rows)))

    def push(self, piece: np.ndarray) -> np.ndarray:
        if self._microvolts:
            return piece * self._microvolts
        held, sfreq, stated = np.concatenate((self._held, piece)), self._layout.sfreq, self._layout.unit
        heard = held[np.isfinite(held).any(axis=1)]
        size = units.size_of(heard, sfreq)
        unit = units.settle(size, stated, None)
        if not (size and (unit.known or units.size_of(heard, sfreq, LEAST_PIECES))):
            # What has been flat for so long is no signal, in any unit.
            excess = max(0, len(held) - round(LONGEST_HOLD * sfreq))
            self._held = held[excess:]
            return np.full_like(held[:excess], np.nan)
        if unit.note:
            self._say(unit.note)
        self._microvolts = unit.microvolts
        return held * self._microvolts


class Adaptor:
    """Give it markers and samples in any order, and in chunks of any size.

    A marker may come at any time before its trial's last sample, so no sample waits for one.
    hop: the seconds between sliding windows, which take the place of markers.
    start, trials: where the numbers of samples and trials begin.
    """

    def __init__(
        self,
        task: Task,
        layout: SourceLayout,
        labels: MarkerLabels,
        say: Callable[[str], None],
        *,
        hop: float | None = None,
        unit: str | None = None,
        start: int = 0,
        trials: int = 0,
    ) -> None:
        self._task, self._layout, self._labels, self._say = task, layout, labels, say
        self._ratio = samples.ratio_of(layout.sfreq, task.sfreq)
        self._resampler = Resampler(self._ratio) if self._ratio != 1 else None
        self._grid = SampleGrid(layout.sfreq, layout.n_channels, reach=max(0, task.window[1]) + 5)
        self._unit, self._trigger = UnitProbe(layout, unit, say), Trigger()
        self._markers: list[tuple[float, int]] = []
        self._onsets: deque[tuple[int, int]] = deque()
        self._hop = max(1, task.samples(hop)) if hop else None
        self._next_window = max(0, -task.delay)
        self._began = math.inf
        self._start, self._latest = start, -1
        self._said: set[str] = set()
        self.stop, self.trials = start, trials

    @property
    def time(self) -> float:
        """The source's timestamp of the last sample given out."""
        place = (self.stop - 1 - self._start) / float(self._ratio)
        return self._grid.time - (self._grid.stop - 1 - place) / self._layout.sfreq

    def mark(self, time: float, marker: object) -> None:
        if (label := self._labels.of(marker)) is not None and math.isfinite(time):
            insort(self._markers, (time, label))
            del self._markers[MOST_WAITING:]

    def push(self, data: np.ndarray, stamps: np.ndarray) -> Iterator[Chunk]:
        self._began = min(self._began, *stamps[:2])
        for piece in self._grid.push(data, stamps):
            if self._grid.missing:
                self._say_once("the source has dropped samples; the trials that they touch count as lost")
            self._find_onsets(piece)
            piece = self._unit.push(piece[:, self._layout.rows])
            if len(piece) and len(piece := self._resampler.push(piece) if self._resampler else piece):
                start, self.stop = self.stop, self.stop + len(piece)
                with np.errstate(over="ignore"):
                    values = piece.astype(np.float32)
                yield Chunk(
                    start, values, self._start, self._cues(start - self._start, self.stop - self._start)
                )

    def _find_onsets(self, piece: np.ndarray) -> None:
        found: list[tuple[float, int | None]] = []
        if self._layout.trigger is not None:
            pulses = self._trigger.push(piece[:, self._layout.trigger])
            # A code that is high at the first sample began at a time that is not known.
            found = [(at, self._labels.of(code)) for at, code in pulses if at]
        while self._markers and (place := self._grid.locate(self._markers[0][0])) is not None:
            time, label = self._markers.pop(0)
            if place > -math.inf or time > self._began:
                found.append((place, label))
        self._onsets += [
            (round(max(-1.0, place * float(self._ratio))), label)
            for place, label in found
            if label is not None
        ]

    def _cues(self, start: int, stop: int) -> tuple[Cue, ...]:
        """Each cue takes a sample of its own to travel in: its onset's, or the first free one after it."""
        while self._hop and self._next_window < stop:
            self._onsets.append((self._next_window, UNLABELLED))
            self._next_window += self._hop
        cues, free = [], start
        while self._onsets and (told := max(self._onsets[0][0], free)) < stop:
            onset, label = self._onsets.popleft()
            if onset > self._latest and told < onset + max(1, self._task.delay + self._task.n_times):
                cues.append(Cue(self.trials, self._start + onset, label))
                self._latest, free = onset, told + 1
            else:
                self._say_once("a marker came after its trial, or out of order; such trials count as lost")
            self.trials += 1
        return tuple(cues)

    def _say_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self._say(text)
