"""Recognising samples that were seen before, so that no score measures memory.

A landmark is a peak of one channel, named by a hash of the shape around it. It survives another channel
list, a crop, a new split, a pooling, and another unit or offset. Resampling changes the shapes, so
`import` takes some before it, and the recording keeps those. Filtered copies are left to `core.spectra`.
"""

import base64
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from stream_uap.core import archive, spectra
from stream_uap.core.errors import InputError
from stream_uap.core.recording import Recording, Run

# Stored files hold hashes that were made with these numbers, so they must never change.
REACH_SECONDS = 0.1
POINTS = 16
LEVELS = 1000.37  # not whole, so that whole samples never lie on the edge between two
PREFIX = "landmarks:"

LEAST_LEVELS = 6  # a shape of fewer is too plain to tell one peak from another
COMPARED_CHANNELS, STORED_CHANNELS = 8, 2
ONE_IMAGE_IN = 16
BLOCK_SAMPLES = 2**15
_IN_TURN = ((("train",), "validation"), (("train", "validation"), "test"))
KEPT = -1  # stands for the channel of the landmarks that a recording keeps


class Landmarks(NamedTuple):
    """In the order of time. `runs` index the runs that were searched."""

    hashes: np.ndarray
    places: np.ndarray
    channels: np.ndarray
    runs: np.ndarray


_found: WeakKeyDictionary[Recording, dict[object, Landmarks]] = WeakKeyDictionary()


def seen_in(recording: Recording, splits: Sequence[str] = ("train", "validation")) -> tuple[str, ...]:
    """What a model or a template keeps of its data: each run's digest, and strings of spectra and landmarks."""
    runs = _runs(recording, splits)
    marks = _landmarks(recording, splits, COMPARED_CHANNELS)
    counts = np.bincount(marks.channels[marks.channels != KEPT])
    richest = np.argsort(-counts, kind="stable")[:STORED_CHANNELS]
    hashes = np.unique(marks.hashes[np.isin(marks.channels, [KEPT, *richest])]).astype("<u8")
    trials = [] if recording.task.kind.image else [one.entry() for one in spectra.of(recording, runs)]
    return (*(run.digest for run in runs), *trials, PREFIX + base64.b64encode(hashes.tobytes()).decode())


def first_seen(recording: Recording, splits: Sequence[str], seen: Sequence[str]) -> Run | None:
    """A run of these splits that holds samples of `seen`. Version 1 files hold only the digests."""
    runs, digests = _runs(recording, splits), set(seen)
    twin = next((run for run in runs if run.digest in digests), None)
    packed = b"".join(base64.b64decode(one.removeprefix(PREFIX)) for one in seen if one.startswith(PREFIX))
    if twin or not packed:
        return twin
    marks = _landmarks(recording, splits, recording.task.n_channels)
    holding = _holding(recording, marks, np.frombuffer(packed, "<u8"))
    return runs[holding[0]] if holding else spectra.first_copy(recording, runs, spectra.stored_in(seen))


def refuse_leak(recording: Recording, seen: Sequence[str], how: str) -> None:
    """`how` is such as "the model was trained"."""
    if run := first_seen(recording, ["test"], seen):
        raise InputError(
            f"{how} on samples of {run.name}, which is in this test split, so the score would flatter it; "
            "test on other runs, or use --split all to see it anyway"
        )


def leaking(recording: Recording) -> dict[Run, str]:
    """The runs that share samples with a later split, and that split."""
    found: dict[Run, str] = {}
    for earlier, later in _IN_TURN:
        ours, theirs = _runs(recording, earlier), _runs(recording, [later])
        digests = {run.digest for run in theirs}
        marks, known = (_landmarks(recording, own, COMPARED_CHANNELS) for own in (earlier, [later]))
        shared = [run for run in ours if run.digest in digests] + _overlapping(ours, theirs)
        shared += [ours[at] for at in _holding(recording, marks, known.hashes)]
        found |= dict.fromkeys(shared, later)
    return found


def check_apart(recording: Recording) -> None:
    for run, later in leaking(recording).items():
        raise InputError(
            f"{run.name} ({run.split}) and the {later} split hold the same samples; leave out one of the copies"
        )
    check_copies(recording)


def check_copies(recording: Recording) -> None:
    for earlier, later in () if recording.task.kind.image else _IN_TURN:
        stored = spectra.of(recording, _runs(recording, earlier))
        if run := spectra.first_copy(recording, _runs(recording, [later]), stored):
            raise InputError(
                f"{run.name} ({later}) holds trials of an earlier split, though filtered or re-referenced; "
                "leave out one of the copies"
            )


def kept_apart(recording: Recording) -> Recording:
    """The recording without the runs that leak, such as the epochs that overlap one of a later split."""
    if not (gone := leaking(recording)):
        return recording
    kept = np.ones(len(recording.onsets), bool)
    for run in gone:
        kept[recording.trials_in(run)] = False
    runs = tuple(run for run in recording.runs if run not in gone)
    return replace(recording, runs=runs, onsets=recording.onsets[kept], labels=recording.labels[kept])


def _runs(recording: Recording, splits: Sequence[str]) -> list[Run]:
    return sorted((run for run in recording.runs if run.split in splits), key=lambda run: run.start)


def _overlapping(ours: Sequence[Run], theirs: Sequence[Run]) -> list[Run]:
    """By where the epochs were cut, which shows an overlap however short."""
    others = np.sort([run.origin for run in theirs if run.origin is not None])

    def count_near(origin: int, length: int) -> int:
        return int(np.searchsorted(others, origin + length) - np.searchsorted(others, origin - length + 1))

    return [run for run in ours if run.origin is not None and count_near(run.origin, run.stop - run.start)]


def _holding(recording: Recording, marks: Landmarks, known: np.ndarray) -> list[int]:
    """The runs with two known landmarks close together. One alone may be chance."""
    task, hits = recording.task, np.flatnonzero(np.isin(marks.hashes, known))
    near = task.n_times * 4 * ONE_IMAGE_IN if task.kind.image else task.samples(10 * REACH_SECONDS)
    close = np.diff(marks.places[hits]) <= near
    return np.unique(marks.runs[np.r_[hits[:-1][close], hits[1:][close]]]).tolist()


def _landmarks(recording: Recording, splits: Sequence[str], most_channels: int) -> Landmarks:
    """Kept for as long as the recording, since an audit asks for every template."""
    count, cache = recording.task.n_channels, _found.setdefault(recording, {})
    rows = np.linspace(0, count - 1, min(count, most_channels)).astype(int)
    if (key := (tuple(splits), len(rows))) not in cache:
        runs = _runs(recording, splits)
        image = recording.task.kind.image
        cache[key] = _of_images(recording, runs) if image else _of_peaks(recording, runs, rows)
    return cache[key]


def _of_images(recording: Recording, runs: Sequence[Run]) -> Landmarks:
    parts, width = [np.empty((4, 0), np.uint64)], recording.task.n_times
    for number, run in enumerate(runs):
        onsets = recording.onsets[recording.trials_in(run)]
        onsets = onsets[recording.signal[onsets + width // 2].sum(1) % ONE_IMAGE_IN == 1]
        pixels = recording.signal[onsets[:, None] + np.arange(width)]
        hashes = _hashed(pixels.reshape(len(onsets), width * pixels.shape[2]))
        parts.append(np.array([hashes, onsets, 0 * onsets, 0 * onsets + number], np.uint64))
    hashes, *others = np.hstack(parts)
    return Landmarks(hashes, *(column.astype(np.int64) for column in others))


def peaks_in(
    read: Callable[[int, int], np.ndarray], start: int, stop: int, sfreq: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The hashes, samples and channels of the landmarks in what `read(start, stop)` gives, a block at a time."""
    reach, parts = _reach(sfreq), [(np.empty(0, np.uint64), *np.empty((2, 0), np.int64))]
    for low in range(start, stop - 2 * reach, BLOCK_SAMPLES):
        hashes, places, channels = _peaks(read(low, min(low + BLOCK_SAMPLES + 2 * reach, stop)), reach)
        parts.append((hashes, low + places, channels))
    hashes, places, channels = map(np.concatenate, zip(*parts, strict=True))
    return hashes, places, channels


def _reach(sfreq: float) -> int:
    return int(np.clip(round(REACH_SECONDS * sfreq), POINTS // 2, 64))


def _of_peaks(recording: Recording, runs: Sequence[Run], rows: np.ndarray) -> Landmarks:
    """Goes through the signal by blocks and not by runs, of which ready-cut epochs make thousands."""

    def read(start: int, stop: int) -> np.ndarray:
        archive.release(recording.signal)
        return recording.signal[start:stop, rows]

    if not runs:
        return Landmarks(np.empty(0, np.uint64), *np.empty((3, 0), np.int64))
    starts, stops = np.array([(run.start, run.stop) for run in runs]).T
    reach, found = _reach(recording.task.sfreq), peaks_in(read, starts[0], stops[-1], recording.task.sfreq)
    own = recording.landmarks.T
    more = own[0].astype(np.uint64), own[1], np.full_like(own[1], KEPT)
    hashes, places, channels = map(np.concatenate, zip(found, more, strict=True))
    owners = np.searchsorted(starts, places - reach, "right") - 1
    # A shape that comes back within a run is a property of the channel, such as a test tone.
    keys = hashes + _hashed(np.column_stack((owners, channels)))
    _, kinds, counts = np.unique(keys, return_inverse=True, return_counts=True)
    kept = np.flatnonzero((counts[kinds] == 1) & (owners >= 0) & (places + reach < stops[owners]))
    kept = kept[np.argsort(places[kept], kind="stable")]
    return Landmarks(hashes[kept], places[kept], channels[kept], owners[kept])


def _peaks(block: np.ndarray, reach: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The hash, sample and channel of each value that is the highest within `reach`."""
    highest, covered = block, 1  # of the `covered` samples from each on
    while covered < reach:
        shift = min(covered, reach - covered)
        highest, covered = np.maximum(highest[:-shift], highest[shift:]), covered + shift
    middle = block[reach:-reach]
    places, channels = np.nonzero((middle > highest[: len(middle)]) & (middle >= highest[reach + 1 :]))
    points = np.linspace(0, 2 * reach, POINTS).astype(int)
    depths = middle[places, channels, None] - block[places[:, None] + points, channels[:, None]].astype(float)
    with np.errstate(invalid="ignore"):
        levels = np.nan_to_num(depths / depths.max(1, keepdims=True) * LEVELS).astype(np.int64)
    rich = np.count_nonzero(np.diff(np.sort(levels)), axis=1) >= LEAST_LEVELS - 1
    return _hashed(levels[rich]), places[rich] + reach, channels[rich]


def _hashed(rows: np.ndarray) -> np.ndarray:
    powers = np.full(rows.shape[1], 0x9E3779B97F4A7C15, np.uint64).cumprod()
    return rows.astype(np.uint64) @ powers
