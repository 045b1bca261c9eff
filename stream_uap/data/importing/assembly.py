"""Laying sources end to end as one recording."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from stream_uap.core.archive import check_size
from stream_uap.core.leaks import peaks_in
from stream_uap.core.progress import Progress
from stream_uap.core.recording import Recording, Run, Split
from stream_uap.core.task import Task, channel_rows
from stream_uap.data import samples
from stream_uap.data.buffer import disk_buffer
from stream_uap.data.importing.trials import CutTrials, span_of, trials_of
from stream_uap.data.readers.opening import explained
from stream_uap.data.readers.source import Source


class Part(NamedTuple):
    """What becomes one run. `origin` is the `Run`'s, in seconds."""

    source: Source
    split: Split
    origin: float | None = None


def assemble(
    parts: Sequence[Part], classes: Mapping[str, str], task: Task, dropped: Counter[str], progress: Progress
) -> Recording:
    """The runs have no digests yet, since a split in time will make others."""
    total = sum(round(part.source.n_samples * task.sfreq / part.source.rate()) for part in parts)
    check_size(4 * total * task.n_channels, "the signal")
    runs, found, landmarks = [], [], [np.empty((0, 2), np.int64)]
    picks: dict[int, tuple[list[int], np.ndarray]] = {}  # the epochs of a file share their list of names
    with disk_buffer(task.n_channels) as signal:
        for source, split, origin in parts:
            if id(source.ch_names) not in picks:
                rows = channel_rows(task.ch_names, source.ch_names, owner=source.name)
                picks[id(source.ch_names)] = rows, source.microvolts(rows)
            ratio, start, finite = samples.ratio_of(source.rate(), task.sfreq), signal.n_rows, []
            with explained(source.name):
                for block in samples.blocks(source, *picks[id(source.ch_names)], ratio):
                    signal.add(block)
                    finite.append(np.isfinite(block).all(axis=1))
                    if total * task.n_channels > 2**24:
                        progress("importing", min(signal.n_rows, total), total)
            if ratio != 1 and not source.cut and (eeg := source.eeg_rows()):
                read = partial(source.read, [eeg[len(eeg) // 2]])  # the same, whichever channels are kept
                hashes, places, _ = peaks_in(read, 0, source.n_samples, source.rate())
                landmarks.append(
                    np.column_stack((hashes.astype(np.int64), start + (places * float(ratio)).astype(int)))
                )
            trials = trials_of(source, classes, task, float(ratio), np.concatenate(finite), dropped)
            found.append(trials._replace(onsets=trials.onsets + start))
            cut_at = None if origin is None else task.samples(origin)
            runs.append(Run(source.name, start, signal.n_rows, split, "", cut_at))
        trials = CutTrials(*map(np.concatenate, zip(*found, strict=True)))
        simulated = any(part.source.simulated for part in parts)
        return Recording(
            task,
            signal.array(),
            trials.onsets,
            trials.labels,
            tuple(runs),
            simulated,
            span=span_of(trials, task),
            landmarks=np.vstack(landmarks),
        )
