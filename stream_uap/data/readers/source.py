"""What every reader gives: one file's signal and events, before any choice is made about them."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from stream_uap.core.archive import release
from stream_uap.core.errors import InputError
from stream_uap.data.markers import Events
from stream_uap.data.timeline import Timeline

Note = Callable[[str], None]
"""Told, in a line, what was dropped, changed or inferred."""

Read = Callable[[Sequence[int], int, int], np.ndarray]
"""(channel rows, start, stop) -> (samples, channels). Long files are read a block at a time."""

MICROVOLTS = {"V": 1e6, "mV": 1e3, "uV": 1.0, "nV": 1e-3}
BLOCK_VALUES = 2**21
RATE_NAMES = r"s?rate|fs|sfreq|sampl(?:e|ing)[ _]?(?:rate|freq(?:uency)?)"

_KINDS = {
    "stim": r"(mark(er)?|trig(ger)?|sti(m|mulus)?|(feedback)?event|label|class|annotation|element|status"
    r"|target|condition)s?([ _-]?(channel|id|code|type|\d+))?",
    "eog": r".*eog.*",
    "ecg": r".*e[ck]g.*",
    "emg": r".*emg.*",
    "misc": r"(time|sample|index|count|packet|epoch|event|unnamed|acc|gyro|digital|analog|not used|other|batt"
    r"|valid|hsi_|headband|(delta|theta|alpha|beta|gamma)_|ppg|gsr|resp).*|.*aux.*|t|id|seconds",
}
_UNITS = {"V": r"v|volts?", "mV": r"mv|millivolts?", "uV": r"[uμ]v|microvolts?", "nV": r"nv|nanovolts?"}


@dataclass(frozen=True)
class Hints:
    """What the user says of a file that does not say it itself. See `import_recording`."""

    signal: str | None = None
    triggers: str | None = None
    labels: str | None = None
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
    """
    kinds: each channel's type, such as eeg, eog, stim, misc, or bad if the file marks it so.
    unit, sfreq: None if the file does not say.
    tracks: the events of each place that holds some: annotations, a trigger channel, a marker stream.
    rivals: the names of all arrays or streams that could be the EEG, if there are several.
    arrays: the file's other arrays, which --triggers and --labels may name.
    scale: times this, what `read` gives is in `unit`; MNE hands over volts, whatever the file holds.
    advice: the options of `import` that the file itself records.
    first_sample: the number by which the file's makers call its first sample.
    """

    name: str
    format: str
    ch_names: Sequence[str]
    kinds: Sequence[str]
    unit: str | None
    sfreq: float | None
    n_samples: int
    read: Read
    tracks: Mapping[str, Events]
    notes: Sequence[str] = ()
    rivals: Sequence[str] = ()
    arrays: Mapping[str, np.ndarray] = field(default_factory=dict)
    first_sample: int = 0
    timeline: Timeline | None = None
    cut: Cut | None = None
    simulated: bool = False
    scale: float = 1.0
    advice: Mapping[str, str] = field(default_factory=dict)

    def rate(self) -> float:
        if self.sfreq is None:
            raise InputError(f"{self.name} does not state its sampling rate; give it with --sfreq HZ")
        return self.sfreq

    def eeg_rows(self) -> list[int]:
        """The EEG channels, or in a file without any, all but the triggers."""
        eeg = [row for row, kind in enumerate(self.kinds) if kind == "eeg"]
        return eeg or [row for row, kind in enumerate(self.kinds) if kind != "stim"]

    def channel(self, row: int) -> np.ndarray:
        return whole_channel(self.read, row, self.n_samples, len(self.ch_names))


def whole_channel(read: Read, row: int, n_samples: int, n_channels: int) -> np.ndarray:
    step = max(1, 4 * BLOCK_VALUES // n_channels)
    blocks = [read([row], start, min(start + step, n_samples))[:, 0] for start in range(0, n_samples, step)]
    return np.concatenate(blocks)


def reader_of(signal: np.ndarray) -> Read:
    def read(rows: Sequence[int], start: int, stop: int) -> np.ndarray:
        release(signal)
        return signal[start:stop, rows]

    return read


def numbered(count: int) -> list[str]:
    return [f"ch{number}" for number in range(1, count + 1)]


def kind_of(name: str) -> str:
    """A channel's type as its name gives it away; most formats call every channel EEG."""
    key = " ".join(name.casefold().split())
    return next((kind for kind, pattern in _KINDS.items() if re.fullmatch(pattern, key)), "eeg")


def unit_of(text: str) -> str | None:
    key = text.casefold().strip(" ()[]")
    return next((unit for unit, pattern in _UNITS.items() if re.fullmatch(pattern, key)), None)


def trigger_rows(read: Read, n_samples: int, kinds: Sequence[str]) -> dict[int, Events]:
    """The would-be EEG channels that hold triggers, and their events."""
    whole = np.all(np.nan_to_num(read(range(len(kinds)), 0, min(1000, n_samples))) % 1 == 0, axis=0)
    suspects = [row for row, kind in enumerate(kinds) if whole[row] and kind in ("eeg", "stim")]
    start = read(suspects, 0, min(1000, n_samples))
    calm = [row for row, values in zip(suspects, start.T, strict=True) if len(np.unique(values)) <= 32]
    columns = {row: whole_channel(read, row, n_samples, len(kinds)) for row in calm}
    return {row: Events.of_channel(values) for row, values in columns.items() if looks_like_triggers(values)}


def looks_like_triggers(values: np.ndarray) -> bool:
    """A few whole numbers that seldom change. Such a column must never be taken for EEG: it is the answer."""
    values = np.nan_to_num(values)
    changes = np.flatnonzero(values[1:] != values[:-1])
    codes = np.unique(values[np.r_[0, changes + 1]]) if 0 < len(changes) <= len(values) / 4 else np.empty(0)
    return 1 < len(codes) <= 256 and bool(np.all(codes == np.rint(codes)))
