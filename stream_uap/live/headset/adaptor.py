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
from stream_uap.live.headset.flashes import FlashCounter, code_in
from stream_uap.live.headset.regular import Resampler, SampleGrid

LEAST_PIECES = 5  # half seconds that decide the unit, so that a transient does not
LONGEST_HOLD = 6.0  # seconds
MOST_WAITING = 100_000
MOST_CODES = 256
MOST_NOTES = 8


@dataclass(frozen=True)
class SourceLayout:
    """What a source sends. `rows` are the channels to keep, `trigger` marks trials, and `codes` a speller's."""

    sfreq: float
    n_channels: int
    rows: Sequence[int]
    unit: str | None = None
    trigger: int | None = None
    codes: int | None = None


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


class _Track:
    """The events of the trigger channel `row`, or of a marker stream, to which `meaning` gives a number."""

    def __init__(self, meaning: Callable[[object], int | None], row: int | None) -> None:
        self._meaning, self._row, self._trigger = meaning, row, Trigger()
        self._markers: list[tuple[float, int]] = []

    def mark(self, time: float, marker: object) -> None:
        if (number := self._meaning(marker)) is not None and math.isfinite(time):
            insort(self._markers, (time, number))
            del self._markers[MOST_WAITING:]

    def push(self, piece: np.ndarray, grid: SampleGrid, began: float) -> Iterator[tuple[float, int]]:
        """Those that the samples have reached with this piece: (sample, number)."""
        if self._row is not None:
            for at, code in self._trigger.push(piece[:, self._row]):
                # A code that is high at the first sample began at a time that is not known.
                if at and (number := self._meaning(code)) is not None:
                    yield at, number
        while self._markers and (place := grid.locate(self._markers[0][0])) is not None:
            time, number = self._markers.pop(0)
            if place > -math.inf or time > began:
                yield place, number


class Adaptor:
    """Give it markers and samples in any order, and in chunks of any size.

    A marker may come at any time before its trial's last sample, so no sample waits for one.
    hop: the seconds between sliding windows, which take the place of markers.
    flashes: if the trials are a speller's.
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
        flashes: FlashCounter | None = None,
        start: int = 0,
        trials: int = 0,
    ) -> None:
        self._task, self._layout, self._flashes, self._say = task, layout, flashes, say
        self._ratio = samples.ratio_of(layout.sfreq, task.sfreq)
        self._resampler = Resampler(self._ratio) if self._ratio != 1 else None
        self._grid = SampleGrid(layout.sfreq, layout.n_channels, reach=max(0, task.window[1]) + 5)
        self._unit = UnitProbe(layout, unit, say)
        self._marked, self._coded = _Track(labels.of, layout.trigger), _Track(code_in, layout.codes)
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

    def mark(self, time: float, marker: object, is_code: bool = False) -> None:
        (self._coded if is_code else self._marked).mark(time, marker)

    def push(self, data: np.ndarray, stamps: np.ndarray) -> Iterator[Chunk]:
        self._began = min(self._began, *stamps[:2])
        for piece in self._grid.push(data, stamps):
            if self._grid.missing:
                self._say_once("the source has dropped samples; the trials that they touch count as lost")
            self._onsets += self._placed(self._marked, piece)
            if self._flashes:
                self._flashes.codes += self._placed(self._coded, piece)
            piece = self._unit.push(piece[:, self._layout.rows])
            if len(piece) and len(piece := self._resampler.push(piece) if self._resampler else piece):
                start, self.stop = self.stop, self.stop + len(piece)
                with np.errstate(over="ignore"):
                    values = piece.astype(np.float32)
                yield Chunk(
                    start, values, self._start, self._cues(start - self._start, self.stop - self._start)
                )

    def _placed(self, track: _Track, piece: np.ndarray) -> list[tuple[int, int]]:
        found = track.push(piece, self._grid, self._began)
        return [(round(max(-1.0, place * float(self._ratio))), number) for place, number in found]

    def _cues(self, start: int, stop: int) -> tuple[Cue, ...]:
        """Each cue takes a sample of its own to travel in: its onset's, or the first free one after it."""
        while self._hop and self._next_window < stop:
            self._onsets.append((self._next_window, UNLABELLED))
            self._next_window += self._hop
        cues, free, flashes = [], start, self._flashes
        end = max(1, self._task.delay + self._task.n_times)
        while self._onsets and (told := max(onset := self._onsets[0][0], free)) < stop:
            if flashes and not flashes.knows(onset) and stop < onset + end:
                break  # its code, too, may come until the trial's last sample
            label = self._onsets.popleft()[1]
            flash = flashes.count(onset) if flashes and onset != self._latest else None
            if onset <= self._latest or told >= onset + end:
                self._say_once("a marker came after its trial, or out of order; such trials count as lost")
            elif flashes and not flash:
                self._say_once("a flash came before any of --codes; such trials count as lost")
            else:
                cues.append(Cue(self.trials, self._start + onset, label, flash))
                self._latest, free = onset, told + 1
            self.trials += 1
        return tuple(cues)

    def _say_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self._say(text)
