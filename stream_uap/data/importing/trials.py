"""Which events become trials, and why the others do not."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from stream_uap.core.errors import InputError
from stream_uap.core.task import Task
from stream_uap.data.markers import Events
from stream_uap.data.readers.source import Source

CLOSEST_TRIALS = 0.012  # seconds; less than a screen's frame


class CutTrials(NamedTuple):
    """Trials: their samples, their classes, and how many seconds each event lasts."""

    onsets: np.ndarray
    labels: np.ndarray
    seconds: np.ndarray


def codes_in(sources: Sequence[Source], track: str | None = None) -> dict[str, int]:
    parts = [events for source in sources for name, events in source.tracks.items() if track in (None, name)]
    return Events.joined(parts).counts()


def chosen(source: Source, classes: Mapping[str, str]) -> Events:
    """The events of the classes, from whichever track has them. Two that tell of one class must agree."""
    parts: list[Events] = []
    homes: dict[str, tuple[str, Events]] = {}
    for track, events in source.tracks.items():
        for name in dict.fromkeys(classes[code] for code in events.codes if code in classes):
            own = events.among({code for code in classes if classes[code] == name})
            home, first = homes.setdefault(name, (track, own))
            if home == track or not (set(own.codes) & set(first.codes) or first.near(own.onsets).any()):
                parts.append(own)
            elif len(first) != len(own) or not first.near(own.onsets).all():
                raise InputError(
                    f"{source.name} has the event {own.codes[0]!r} in {track} and, at other times, in {home}; "
                    "choose one with --triggers"
                )
    return parts[0] if len(parts) == 1 else Events.joined(parts)


def check_events(source: Source, events: Events) -> None:
    """Refuse events that cannot be this signal's trials, before any work is done on them."""
    beyond = np.abs(events.onsets - np.clip(events.onsets, 0, source.n_samples)) / source.rate()
    if len(events) and np.median(beyond) > 0:
        raise InputError(
            f"most events of {source.name} lie outside its signal, by about {np.median(beyond):.2g} s, so their "
            "clocks are apart or the signal is cut short; give onsets on the signal's clock with --triggers"
        )
    waits = np.diff(np.unique(events.onsets)) / source.rate()
    if not source.cut and len(waits) > 2 and np.median(waits) < max(CLOSEST_TRIALS, 1.5 / source.rate()):
        raise InputError(
            f"the trials of {source.name} would be {1000 * np.median(waits):.2g} ms apart; "
            "name what marks their onsets with --triggers, and check --sfreq"
        )


def trials_of(
    source: Source,
    classes: Mapping[str, str],
    task: Task,
    ratio: float,
    finite: np.ndarray,
    dropped: Counter[str],
) -> CutTrials:
    """`finite` says for each sample, after resampling by `ratio`, whether every channel has a value."""
    events = chosen(source, classes)
    labels = np.array([task.classes.index(classes[code]) for code in events.codes], np.int64)
    onsets = np.rint(events.onsets * ratio).astype(np.int64)
    starts, stops = onsets + min(0, task.delay), onsets + max(1, task.delay + task.n_times)

    missing, marked, breaks = np.flatnonzero(~finite), np.zeros(len(labels), bool), source.breaks
    for onset, code, seconds in zip(breaks.onsets * ratio, breaks.codes, breaks.seconds, strict=True):
        if code not in classes:
            # EEGLAB's boundary lasts as long as what was cut out, which is no longer there.
            end = onset + seconds * task.sfreq if code.casefold().startswith("bad") else onset
            marked[np.searchsorted(stops, onset, "right") : np.searchsorted(starts, end)] = True
    twice = np.diff(onsets, prepend=-math.inf) == 0
    reasons = {
        "cut off by the file's start or end": (starts < 0) | (stops > len(finite)),
        "with missing samples (NaN or a gap)": np.searchsorted(missing, starts)
        < np.searchsorted(missing, stops),
        "marked bad or cut by a boundary": marked,
        "at the same sample as another class": np.isin(
            onsets, onsets[twice & (labels != np.roll(labels, 1))]
        ),
        "marked twice": twice,
    }
    kept = np.ones(len(labels), bool)
    for reason, which in reasons.items():
        dropped[reason] += int((kept & which).sum())
        kept &= ~which
    return CutTrials(onsets[kept], labels[kept], events.seconds[kept])


def span_of(trials: CutTrials, task: Task) -> tuple[float, float] | None:
    """Imagery holds for as long as its annotation lasts, to the half second, and not into the next trial."""
    if task.kind.evoked or len(trials.onsets) < 2:
        return None
    lasting = min(np.quantile(trials.seconds, 0.1), np.quantile(np.diff(trials.onsets), 0.1) / task.sfreq)
    end = math.floor(2 * lasting + 1e-6) / 2
    return (task.window[0], end) if end > task.window[1] else None
