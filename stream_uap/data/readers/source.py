"""What every reader gives: one file's signal and events, before any choice is made about them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from stream_uap.core.archive import release
from stream_uap.core.errors import InputError
from stream_uap.core.task import channel_key
from stream_uap.data.markers import Events
from stream_uap.data.timeline import Read, Timeline
from stream_uap.data.units import MICROVOLTS, Unit

Note = Callable[[str], None]
"""Told, in a line, what was dropped, changed or inferred."""

BLOCK_VALUES = 2**21
PROBES = 12
RATE_NAMES = r"s?rate|fs(?:ample)?|sfreq|sampl(?:e|ing)[ _]?(?:rate|freq(?:uency)?)"


@dataclass(frozen=True)
class Hints:
    """What the user says of a file. It goes before what the file says. See `import_recording`."""

    signal: str | None = None
    triggers: str | None = None
    labels: str | None = None
    onsets: str | None = None
    sfreq: float | None = None
    names: Sequence[str] | None = None
    unit: str | None = None


@dataclass(frozen=True)
class Cut:
    """How ready-cut epochs lie end to end in a source.

    tmin: seconds from an event to its epoch's start, if known.
    origins: the sample of the continuous recording at which each was cut, if known.
    """

    n_times: int
    tmin: float | None = None
    origins: np.ndarray | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Source:
    """A reader fills in what the file states, and `open_source` settles the rest.

    kinds, units: for each channel, if stated. Once settled, a kind is eeg, stim, bad, misc, eog and so on.
    unit, size: the settled unit, and the EEG's typical RMS in the file's own numbers.
    tracks: the events of each place that holds some: annotations, a trigger channel, a marker stream.
    breaks: the marks that spoil a trial, from whichever track.
    rivals: the names of all arrays or streams that could be the EEG, if there are several.
    arrays: the file's other arrays, and the columns that float32 would spoil. Options may name them.
    regular: the format vouches for the rate, so no column is taken for a clock.
    timeline: where the stored samples lie in time. If a reader gives one, its tracks are placed on it.
    first_sample: the number by which the file's makers call its first sample.
    advice: the options of `import` that the file itself records.
    """

    name: str
    format: str
    ch_names: Sequence[str]
    sfreq: float | None
    n_samples: int
    read: Read
    kinds: Sequence[str] = ()
    units: Sequence[str | None] = ()
    unit: Unit = Unit("uV", False)  # noqa: RUF009
    size: float = 0.0
    tracks: Mapping[str, Events] = field(default_factory=dict)
    breaks: Events = field(default_factory=lambda: Events.joined([]))
    notes: Sequence[str] = ()
    rivals: Sequence[str] = ()
    arrays: Mapping[str, np.ndarray] = field(default_factory=dict)
    regular: bool = False
    timeline: Timeline | None = None
    first_sample: int = 0
    cut: Cut | None = None
    simulated: bool = False
    advice: Mapping[str, str] = field(default_factory=dict)

    def rate(self) -> float:
        if self.sfreq is None:
            raise InputError(f"{self.name} does not state its sampling rate; give it with --sfreq HZ")
        return self.sfreq

    def eeg_rows(self) -> list[int]:
        return [row for row, kind in enumerate(self.kinds) if kind == "eeg"]

    def microvolts(self, rows: Sequence[int]) -> np.ndarray:
        """What a value of each channel is worth."""
        return np.array([MICROVOLTS[self.units[row] or self.unit.name] for row in rows])

    def row_of(self, name: str) -> int | None:
        keys = list(map(channel_key, self.ch_names))
        return keys.index(channel_key(name)) if channel_key(name) in keys else None

    def columns(self, rows: Sequence[int]) -> np.ndarray:
        """(channels, samples): all of a few channels."""
        step, n = max(1, 4 * BLOCK_VALUES // len(self.ch_names)), self.n_samples
        blocks = [self.read(rows, start, min(start + step, n)) for start in range(0, n, step) if rows]
        return np.concatenate(blocks or [np.empty((n, 0))]).T

    def named(self, name: str) -> np.ndarray | None:
        """The array or the channel of this name, whatever its case."""
        exact = (array for key, array in self.arrays.items() if key.casefold() == name.casefold())
        found, row = self.arrays.get(name, next(exact, None)), self.row_of(name)
        return self.columns([row])[0] if found is None and row is not None else found

    def probe(self, rows: Sequence[int]) -> np.ndarray:
        """(stretches, samples, channels): seconds or epochs from all over the file."""
        length = min(self.cut.n_times if self.cut else max(8, round(self.sfreq or 256)), self.n_samples)
        starts = np.unique(np.linspace(0, self.n_samples // length - 1, PROBES).astype(int)) * length
        return np.array([self.read(rows, start, start + length) for start in starts.tolist()], float)

    def placed(self, events: Events) -> Events:
        """Events by stored sample, as events on the timeline."""
        return replace(events, onsets=self.timeline.place(events.onsets)) if self.timeline else events

    def on(self, timeline: Timeline | None) -> "Source":
        """The source with this timeline, and its tracks placed on it."""
        timed = replace(self, timeline=timeline)
        return replace(timed, tracks={name: timed.placed(own) for name, own in self.tracks.items()})


def as_slice(rows: Sequence[int]) -> slice | Sequence[int]:
    """If they are adjacent, since a slice copies nothing."""
    adjacent = len(rows) and list(rows) == list(range(rows[0], rows[-1] + 1))
    return slice(rows[0], rows[-1] + 1) if adjacent else rows


def reader_of(signal: np.ndarray) -> Read:
    def read(rows: Sequence[int], start: int, stop: int) -> np.ndarray:
        release(signal)
        return signal[start:stop, as_slice(rows)]

    return read
