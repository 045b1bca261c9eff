"""Which samples train, validate and test. Each stretch is a run of its own, so no trial straddles two."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise

import msgspec
import numpy as np

from stream_uap.core.archive import digest
from stream_uap.core.recording import Recording, Run, Split
from stream_uap.core.speller.words import character_lengths

IN_ORDER: tuple[Split, ...] = ("train", "validation", "test")
SHARES = (0.6, 0.7)
GAP_SECONDS = 1.0
KEPT_FOR_TRAINING = 0.8


def by_run(count: int) -> list[Split]:
    """The last 30% of three or more runs test, and the one before them validates."""
    tests = max(1, (3 * count + 5) // 10)
    return [IN_ORDER[0]] * (count - tests - 1) + [IN_ORDER[1]] + [IN_ORDER[2]] * tests


def by_time(
    recording: Recording, shares: Sequence[float] = SHARES, splits: Sequence[Split] = IN_ORDER
) -> Recording:
    """Cut the trials at these shares of all into blocks, and give each block its split.

    A block begins a gap before its first trial, which also lets its filter settle. The trials of the block
    before that reach into the gap are left out.
    """
    task, spans = recording.task, [recording.trials_in(run) for run in recording.runs]
    trials = np.concatenate([np.arange(span.start, span.stop) for span in spans])
    blocks, kept = np.zeros_like(recording.onsets), np.zeros(len(recording.onsets), bool)
    blocks[trials], kept[trials] = _blocks(recording.labels[trials], shares), True
    starts = recording.onsets + min(0, task.delay) - (0 if task.kind.image else task.samples(GAP_SECONDS))
    stops = recording.onsets + max(1, task.delay + task.n_times)
    pieces = []
    for run, span in zip(recording.runs, spans, strict=True):
        for low, high in pairwise(
            [span.start, *span.start + 1 + np.flatnonzero(np.diff(blocks[span])), span.stop]
        ):
            start, stop = run.start if low == span.start else max(run.start, int(starts[low])), run.stop
            if high < span.stop:
                kept[low:high] = stops[low:high] <= starts[high]
                stop = int(stops[low:high][kept[low:high]].max(initial=0))
            if kept[low:high].any():
                pieces.append(msgspec.structs.replace(run, start=start, stop=stop, split=splits[blocks[low]]))
    runs = runs_over(recording.signal, pieces)
    return replace(recording, runs=runs, onsets=recording.onsets[kept], labels=recording.labels[kept])


def between_characters(recording: Recording, share: float) -> float:
    """For a speller, the nearest share of the trials at which a character begins."""
    lengths = character_lengths(recording, "all") if recording.speller else []
    starts = np.cumsum(lengths[:-1]) / max(1, sum(lengths))
    return min(starts.tolist(), key=lambda start: abs(start - share), default=share)


def with_validation(recording: Recording) -> Recording:
    """Where some runs train and all others test, the end of the training trials validates."""
    if {run.split for run in recording.runs} != {"train", "test"}:
        return recording
    training = replace(recording, runs=tuple(recording.runs_of("train")))
    fitted = by_time(training, (between_characters(training, KEPT_FOR_TRAINING),), IN_ORDER[:2])
    tests, kept = recording.runs_of("test"), np.isin(recording.onsets, fitted.onsets)
    for run in tests:
        kept[recording.trials_in(run)] = True
    runs = tuple(sorted((*fitted.runs, *tests), key=lambda run: run.start))
    return replace(recording, runs=runs, onsets=recording.onsets[kept], labels=recording.labels[kept])


def _blocks(labels: np.ndarray, shares: Sequence[float]) -> np.ndarray:
    """Each trial's block: in order, or in order within each class if a block would miss its share of one."""

    def in_order(count: int) -> np.ndarray:
        return np.searchsorted(np.rint(np.multiply(shares, count)), np.arange(count), "right")

    blocks, classes = in_order(len(labels)), [labels == label for label in np.unique(labels)]
    due = np.diff([0, *shares, 1]) + 1e-9
    for own in classes:
        count = np.bincount(blocks[own], minlength=len(due))
        if np.any((count <= due * own.sum() / 10) & (due * own.sum() >= 1)):
            for each in classes:
                blocks[each] = in_order(each.sum())
            break
    return blocks


def runs_over(signal: np.ndarray, runs: Iterable[Run]) -> tuple[Run, ...]:
    """The runs with their digests."""
    return tuple(msgspec.structs.replace(run, digest=digest(signal[run.start : run.stop])) for run in runs)
