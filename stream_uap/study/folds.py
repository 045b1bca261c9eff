"""The attack paper's protocols, as new splits of whole recordings.

Each stretch becomes a run of its own. Filters and scalers restart with a run and no window leaves one, so
no sample reaches two splits, even where trials overlap.
"""

from collections.abc import Sequence

import numpy as np

from stream_uap.core import amplitude, leaks
from stream_uap.core.errors import InputError
from stream_uap.core.recording import Recording, Split
from stream_uap.data.pool import pool
from stream_uap.data.splits import between_characters, by_time
from stream_uap.study.design import BLOCKS

VALIDATION_SHARE = 0.25


def within_subject(recording: Recording, fold: int) -> Recording:
    """Five blocks in time order: block `fold` (from 1) tests, the one before validates, and three train."""
    splits: list[Split] = ["train"] * BLOCKS
    splits[fold - 1], splits[fold - 2] = "test", "validation"
    return amplitude.remeasured(_cut(recording, [block / BLOCKS for block in range(1, BLOCKS)], splits))


def cross_subject(recordings: Sequence[Recording], tested: int) -> Recording:
    """One subject tests. Of each other, the first three quarters train and the rest validates."""
    others = [
        _cut(own, [1 - VALIDATION_SHARE], ["train", "validation"])
        for own in recordings
        if own is not recordings[tested]
    ]
    return pool([*others, recordings[tested]], ["own"] * len(others) + ["test"])


def _cut(recording: Recording, shares: Sequence[float], splits: Sequence[Split]) -> Recording:
    """Classes that were recorded in blocks are cut one by one, so that every split holds them all.

    A speller is cut between characters.
    """
    labels = recording.labels_of("all")
    if len(labels) < 2 * len(splits):
        raise InputError(f"{len(labels)} trials are too few for {len(splits)} blocks; add runs")
    cut = leaks.kept_apart(by_time(recording, [between_characters(recording, own) for own in shares], splits))
    for split in sorted(set(splits)):
        present = cut.labels_of(split) if any(run.split == split for run in cut.runs) else ()
        if len(absent := np.setdiff1d(labels[labels >= 0], present)):
            raise InputError(
                f"a fold's {split} split would have no trial of {recording.task.classes[absent[0]]}, since those "
                "are too few or overlap the other splits; add runs, or leave the class out"
            )
    return cut
