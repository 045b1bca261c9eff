"""Which events become trials, and why the others do not."""

import math
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from stream_uap.core.errors import InputError
from stream_uap.core.task import Task
from stream_uap.data.markers import Events
from stream_uap.data.readers.source import Source

_BAD = re.compile(r"bad([_ ].*)?|(edge )?boundary|new segment/.*", re.IGNORECASE)


class Trials(NamedTuple):
    onsets: np.ndarray
    labels: np.ndarray
    seconds: np.ndarray

    def only(self, which: np.ndarray) -> "Trials":
        return Trials(*(column[which] for column in self))

    def extent(self, task: Task) -> tuple[np.ndarray, np.ndarray]:
        """Where each starts and stops: its onset, its window and what lies between."""
        return self.onsets + min(0, task.delay), self.onsets + max(1, task.delay + task.n_times)


def codes_in(sources: Sequence[Source], track: str | None = None) -> dict[str, int]:
    parts = [events for source in sources for name, events in source.tracks.items() if track in (None, name)]
    return Events.joined(parts).counts()


def chosen(source: Source, classes: Mapping[str, str]) -> Events:
    """The events of the classes, from whichever track has them."""
    tracks = {
        name: events.only(np.array([code in classes for code in events.codes], bool))
        for name, events in source.tracks.items()
    }
    parts: list[Events] = []
    homes: dict[str, tuple[str, np.ndarray]] = {}
    for name, events in tracks.items():
        for code in dict.fromkeys(events.codes):
            own = events.only(events.codes == code)
            home, onsets = homes.setdefault(code, (name, own.onsets))
            if home == name:
                parts.append(own)
            elif len(onsets) != len(own) or np.abs(onsets - own.onsets).max() > 1:
                raise InputError(
                    f"{source.name} has the event {code!r} in {home} and, at other times, in {name}; "
                    "choose one with --triggers"
                )
    return parts[0] if len(parts) == 1 else Events.joined(parts)


def trials_of(
    source: Source,
    classes: Mapping[str, str],
    task: Task,
    ratio: float,
    finite: np.ndarray,
    dropped: Counter[str],
) -> Trials:
    """`finite` says for each sample, after resampling by `ratio`, whether every channel has a value."""
    events = chosen(source, classes)
    labels = np.array([task.classes.index(classes[code]) for code in events.codes], np.int64)
    trials = Trials(np.rint(events.onsets * ratio).astype(np.int64), labels, events.seconds)
    starts, stops = trials.extent(task)

    missing = np.flatnonzero(~finite)
    marked = np.zeros(len(labels), bool)
    for track in source.tracks.values():
        for onset, code, seconds in zip(track.onsets * ratio, track.codes, track.seconds, strict=True):
            if code not in classes and _BAD.fullmatch(code):
                # EEGLAB's boundary lasts as long as what was cut out, which is no longer there.
                end = onset + seconds * task.sfreq * code.casefold().startswith("bad")
                marked[np.searchsorted(stops, onset, "right") : np.searchsorted(starts, end)] = True
    twice = np.diff(trials.onsets, prepend=-math.inf) == 0
    clashing = trials.onsets[twice & (labels != np.roll(labels, 1))]
    reasons = {
        "cut off by the file's start or end": (starts < 0) | (stops > len(finite)),
        "with missing samples (NaN or a gap)": np.searchsorted(missing, starts)
        < np.searchsorted(missing, stops),
        "marked bad or cut by a boundary": marked,
        "at the same sample as another class": np.isin(trials.onsets, clashing),
        "marked twice": twice,
    }
    kept = np.ones(len(labels), bool)
    for reason, which in reasons.items():
        dropped[reason] += int((kept & which).sum())
        kept &= ~which
    return trials.only(kept)


def span_of(trials: Trials, task: Task) -> tuple[float, float] | None:
    """Imagery holds for as long as its annotation lasts, to the half second, and not into the next trial."""
    if task.kind.evoked or len(trials.onsets) < 2:
        return None
    lasting = min(np.quantile(trials.seconds, 0.1), np.quantile(np.diff(trials.onsets), 0.1) / task.sfreq)
    end = math.floor(2 * lasting + 1e-6) / 2
    return (task.window[0], end) if end > task.window[1] else None


def likely_paradigm(sources: Sequence[Source], codes: Collection[str]) -> str:
    """Stimuli come fast and their epochs are short; imagery takes seconds."""
    waits = [
        np.diff(events.onsets[[code in codes for code in events.codes]]) / source.sfreq
        for source in sources
        for events in source.tracks.values()
        if source.sfreq and len(events)
    ]
    seconds = np.concatenate([[], *waits])
    return "p300" if len(seconds) and np.median(seconds) < 1.9 else "mi"
