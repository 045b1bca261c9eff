"""Which samples train, validate and test. Splits are made before trials are cut, so none straddles one."""

from collections.abc import Sequence
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np

from stream_uap.core.archive import digest
from stream_uap.core.errors import InputError
from stream_uap.core.recording import Run, Split

IN_ORDER: tuple[Split, ...] = ("train", "validation", "test")
SHARES = (0.6, 0.7)


class Stretch(NamedTuple):
    name: str
    start: int
    stop: int
    split: Split


def by_run(count: int) -> list[Split]:
    """The last 30% of three or more runs test, and the one before them validates."""
    tests = max(1, (3 * count + 5) // 10)
    return [IN_ORDER[0]] * (count - tests - 1) + [IN_ORDER[1]] + [IN_ORDER[2]] * tests


def by_time(
    files: Sequence[Stretch], starts: np.ndarray, stops: np.ndarray, gap: int
) -> tuple[list[Stretch], np.ndarray]:
    """Split trials, which cover starts:stops, 60/10/30 in order; gives the stretches and the trials kept.

    A later split begins `gap` samples before its first trial, which also lets its filter settle.
    The trials of the earlier split that reach into that gap are left out.
    """
    firsts = [0, *(round(share * len(starts)) for share in SHARES), len(starts)]
    kept, stretches = np.ones(len(starts), bool), []
    for split, (low, high) in zip(IN_ORDER, pairwise(firsts), strict=True):
        for file in files:
            own = low + np.flatnonzero((starts[low:high] >= file.start) & (starts[low:high] < file.stop))
            start, stop = file.start, file.stop
            if low and starts[low - 1] >= start and low < high:
                start = max(start, int(starts[low]) - gap)
            if high < len(starts) and starts[high] < stop:
                kept[own] = stops[own] <= starts[high] - gap
                stop = int(stops[own][kept[own]].max(initial=0))
            if kept[own].any():
                stretches.append(Stretch(file.name, start, stop, split))
    return stretches, kept


def by_epoch(labels: np.ndarray) -> np.ndarray:
    """Each epoch's index into IN_ORDER: 60/10/30 in order, or within each class if sorted by class."""

    def in_order(count: int) -> np.ndarray:
        return np.searchsorted(np.rint(np.multiply(SHARES, count)), np.arange(count), "right")

    roles, counts = in_order(len(labels)), np.bincount(labels)
    if np.count_nonzero(np.diff(labels)) < 2 * len(counts):
        for label, count in enumerate(counts):
            roles[labels == label] = in_order(count)
    return roles


def overlapping(roles: np.ndarray, origins: np.ndarray, length: int) -> np.ndarray:
    """The epochs that share samples with one of a later split; `origins` says where each was cut."""
    shared = np.zeros(len(roles), bool)
    for role in (0, 1):
        later, own = np.sort(origins[roles > role]), origins[roles == role]
        shared[roles == role] = np.searchsorted(later, own - length, "right") < np.searchsorted(
            later, own + length
        )
    return shared


def runs_over(signal: np.ndarray, stretches: Sequence[Stretch]) -> tuple[Run, ...]:
    return tuple(Run(*stretch, digest(signal[stretch.start : stretch.stop])) for stretch in stretches)


def check_distinct(signal: np.ndarray, files: Sequence[Stretch]) -> None:
    """Refuse a file and its copy before a split in time, whose pieces `check_apart` would not recognise."""
    for one, other in combinations(files, 2):
        if one.stop - one.start == other.stop - other.start:
            first, second = runs_over(signal, (one, other))
            if first.digest == second.digest:
                raise InputError(f"{one.name} and {other.name} are the same samples; drop one")


def check_apart(runs: Sequence[Run]) -> None:
    """Refuse the same samples in two splits: the score would measure memory."""
    first: dict[str, Run] = {}
    for run in runs:
        if (twin := first.setdefault(run.digest, run)).split != run.split:
            raise InputError(
                f"{twin.name} ({twin.split}) and {run.name} ({run.split}) are the same samples; drop one"
            )
