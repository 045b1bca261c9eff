"""The attack paper's protocols, as new splits of whole recordings.

Each stretch becomes a run of its own. Filters and scalers restart with a run and no window leaves one, so
no sample reaches two splits, even where trials overlap.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from stream_uap.core.errors import InputError
from stream_uap.core.recording import Recording, Split
from stream_uap.data.pool import pool
from stream_uap.data.splits import Stretch, runs_over
from stream_uap.study.design import BLOCKS

SETTLING_SECONDS = 1
VALIDATION_SHARE = 0.25


def within_subject(recording: Recording, fold: int) -> Recording:
    """Five blocks in time order: block `fold` (from 1) tests, the one before validates, and three train."""
    splits: list[Split] = ["train"] * BLOCKS
    splits[fold - 1], splits[fold - 2] = "test", "validation"
    return _cut(recording, [block / BLOCKS for block in range(1, BLOCKS)], splits)


def cross_subject(recordings: Sequence[Recording], tested: int) -> Recording:
    """One subject tests. Of each other, the first three quarters train and the rest validates."""
    others = [
        _cut(own, [1 - VALIDATION_SHARE], ["train", "validation"])
        for own in recordings
        if own is not recordings[tested]
    ]
    return pool([*others, recordings[tested]], ["own"] * len(others) + ["test"])


def _cut(recording: Recording, shares: Sequence[float], splits: Sequence[Split]) -> Recording:
    """Cut the runs shortly before the trials at these shares of all. A trial across a cut is left out."""
    task = recording.task
    onsets = np.concatenate([recording.onsets[recording.trials_in(run)] for run in recording.runs])
    if len(onsets) < 2 * len(splits):
        raise InputError(f"{len(onsets)} trials are too few for {len(splits)} blocks; add runs")
    lead = min(0, task.delay) - (task.samples(SETTLING_SECONDS) if task.band else 0)
    cuts = [0, *(int(onsets[round(share * len(onsets))]) + lead for share in shares), len(recording.signal)]
    stretches = [
        Stretch(run.name, max(low, run.start), min(high, run.stop), split)
        for split, (low, high) in zip(splits, pairwise(cuts), strict=True)
        for run in recording.runs
    ]
    roomy = [own for own in stretches if own.stop - own.start >= task.n_times]
    return replace(recording, runs=runs_over(recording.signal, roomy))
