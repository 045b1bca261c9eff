"""What every reader gives: one file's signal and events, before any choice is made about them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from stream_uap.core.errors import InputError

Note = Callable[[str], None]
"""Told, in a line, what was dropped, changed or inferred."""

MICROVOLTS = {"V": 1e6, "mV": 1e3, "uV": 1.0, "nV": 1e-3}


@dataclass(frozen=True, kw_only=True)
class Hints:
    """What the user says of a file that does not say it itself. See `import_recording`."""

    signal: str | None = None
    triggers: str | None = None
    sfreq: float | None = None
    names: Sequence[str] | None = None


@dataclass(frozen=True, eq=False)
class Events:
    """onsets: samples. codes: strings, as the file spells them. seconds: how long each lasts, or 0."""

    onsets: np.ndarray
    codes: np.ndarray
    seconds: np.ndarray

    @classmethod
    def at(
        cls, onsets: Sequence | np.ndarray, codes: Sequence | np.ndarray, seconds: object = 0.0
    ) -> "Events":
        places = np.rint(np.asarray(onsets, float)).astype(np.int64)
        order = np.argsort(places, kind="stable")
        names = np.array([code_name(code) for code in codes], dtype=object)
        return cls(
            places[order], names[order], np.broadcast_to(np.asarray(seconds, float), order.shape)[order]
        )

    @classmethod
    def of_channel(cls, values: np.ndarray) -> "Events":
        """An event wherever a trigger channel changes to something other than 0."""
        values = np.nan_to_num(values)
        onsets = np.flatnonzero((values != 0) & np.r_[True, values[1:] != values[:-1]])
        return cls.at(onsets, values[onsets])

    def counts(self) -> dict[str, int]:
        codes, counts = np.unique(self.codes, return_counts=True)
        return dict(zip(codes.tolist(), counts.tolist(), strict=True))


def code_name(code: object) -> str:
    """Spell an event code one way: 1, 1.0 and " +1" are all "1"."""
    text = str(code).strip()
    try:
        number = float(text)
    except ValueError:
        return text
    return str(int(number)) if number.is_integer() and "_" not in text else text


@dataclass(frozen=True, eq=False, kw_only=True)
class Source:
    """
    kinds: each channel's type, such as eeg, eog, stim or misc.
    unit: a key of MICROVOLTS for the values that `read` gives, or None if the file does not say.
    sfreq: None if the file does not say.
    read: (rows, start, stop) -> (samples, channels). Long files are read a block at a time.
    epoch: for ready-cut epochs laid end to end, their length in samples and their start in seconds.
    """

    name: str
    format: str
    ch_names: Sequence[str]
    kinds: Sequence[str]
    unit: str | None
    sfreq: float | None
    n_samples: int
    read: Callable[[Sequence[int], int, int], np.ndarray]
    events: Events
    epoch: tuple[int, float] | None = None
    notes: Sequence[str] = ()

    def rate(self) -> float:
        if self.sfreq is None:
            raise InputError(f"{self.name} does not state its sampling rate; give it with --sfreq HZ")
        return self.sfreq


def in_memory(signal: np.ndarray) -> Callable[[Sequence[int], int, int], np.ndarray]:
    return lambda rows, start, stop: signal[start:stop, rows]


def numbered(count: int) -> list[str]:
    return [f"ch{number}" for number in range(1, count + 1)]
