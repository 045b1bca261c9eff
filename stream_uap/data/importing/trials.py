"""Which events become trials, and why the others do not."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stream_uap.core.errors import InputError
from stream_uap.core.task import Task
from stream_uap.data.markers import Events
from stream_uap.data.readers.source import Note, Source

CLOSEST_TRIALS = 0.012  # seconds; less than a screen's frame
TWO_TRIALS = 1.75  # times the length of one
NEVER_REPEATS = 12  # so many stretches without a repeat show a design that has none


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


def with_repeats(source: Source, classes: Mapping[str, str], last: int | None, note: Note) -> Source:
    """A channel that holds each code until the next hides where two trials of a class meet, unless at one pace.

    The last code may also stay after its trials, so `last` says how many those are.
    """
    tracks = dict(source.tracks)
    for name, track in source.tracks.items():
        own, owner = track.among(classes), f"{name} in {source.name}"
        whole = own.only(np.flatnonzero(own.onsets[:-1]))  # the file's start and end may cut a stretch
        latched = np.abs(np.diff(own.onsets) - own.held[:-1]) < own.held[:-1].clip(0, 1)
        latched &= own.codes[1:] != own.codes[:-1]
        if 2 * latched.sum() <= len(latched) or not len(whole):
            continue
        by_code = {code: whole.held[whole.codes == code] for code in set(whole.codes)}
        repeats = any(held.max() >= TWO_TRIALS * held.min() for held in by_code.values())
        beyond = own.held[-1] - by_code.get(own.codes[-1], whole.held).min()
        if not repeats and (len(whole) >= NEVER_REPEATS or beyond < (TWO_TRIALS - 1) * whole.held.min()):
            continue
        single = whole.held[whole.held < 1.5 * whole.held.min()].mean()
        pace = whole.held.sum() / np.rint(whole.held / single).sum()
        counts = np.rint(track.held / pace).astype(int) * np.isin(track.onsets, own.onsets)
        even = np.abs(track.held - counts * pace) < min(1.01, pace / 20)
        if not even[np.isin(track.onsets, whole.onsets)].all():
            raise InputError(
                f"{owner} holds each code until the next, for {own.held.min():g} to {own.held.max():g} samples, "
                "which may hide trials that repeat a code; number them in a column `trial`, give their onsets "
                "with --triggers, or take each stretch as one with --onsets changes"
            )
        final, room = np.searchsorted(track.onsets, own.onsets[-1]), own.held[-1] / pace
        if last and last <= math.ceil(room):
            counts[final], even[final] = last, True
        elif room >= TWO_TRIALS and (last or not (repeats and even[final])):
            raise InputError(
                f"{owner} holds its last code for {room:.3g} trials of {pace / source.rate():.4g} s, which may be "
                f"repeats or the rest of the recording; say how many trials they are with --onsets last=N, "
                f"from 1 to {math.ceil(room)}"
                + ("" if repeats else ", or --onsets changes if no code repeats")
            )
        each = np.repeat(np.arange(len(track)), np.where(even, counts, 1).clip(1))
        onsets = track.onsets[each] + pace * (np.arange(len(each)) - np.searchsorted(each, each))
        tracks[name] = Events.at(onsets, track.codes[each], held=np.where(even, pace, track.held)[each])
        note(
            f"{owner} holds each code for whole trials of {pace / source.rate():.4g} s, so "
            f"{len(each) - len(track)} repeat(s) were added; --onsets changes takes each stretch as one trial"
        )
    return replace(source, tracks=tracks)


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
        "under way when the file starts": events.under_way(),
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
