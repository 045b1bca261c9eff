"""From files and MNE objects to a Recording."""

import logging
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from stream_uap.core.errors import names_in
from stream_uap.core.files import find
from stream_uap.core.recording import Recording, Split
from stream_uap.core.task import Task, channel_rows
from stream_uap.data import images, splits
from stream_uap.data.events import Wanted, parse
from stream_uap.data.source import MICROVOLTS, Hints, Note, Source


def open_source(item: Any, hints: Hints) -> Source:
    from stream_uap.data import arrays, mne_files

    if not isinstance(item, Path):
        return mne_files.of_raw(item, hints, "Raw")
    return (arrays if item.suffix in (".mat", ".npz") else mne_files).read(item, hints)


def import_recording(
    files: Any,
    *,
    paradigm: str = "mi",
    events: Wanted = (),
    channels: str | Sequence[str] | None = None,
    window: tuple[float, float] | None = None,
    signal: str | None = None,
    triggers: str | None = None,
    sfreq: float | None = None,
    split: Sequence[Split] | None = None,
    source: str = "",
    note: Note = logging.getLogger("stream_uap").warning,
) -> Recording:
    """Make a recording of files or MNE objects, which are its runs, in order."""
    items = files if isinstance(files, list | tuple) else [files]
    items = [find(item) if isinstance(item, str | Path) else item for item in items]
    if isinstance(items[0], Path) and images.is_idx(items[0]):
        return images.from_idx(items, source=source)
    sources = [open_source(item, Hints(signal=signal, triggers=triggers, sfreq=sfreq)) for item in items]
    names = names_in(channels) if channels else [name.strip(" .") for name in sources[0].ch_names]
    classes = parse(events, [code for one in sources for code in one.events.counts()])
    known = list(dict.fromkeys(classes.values()))
    own = {"window": window} if window else {}
    task = Task.of(paradigm, ch_names=names, sfreq=sources[0].rate(), classes=known, **own)
    parts, stretches, found, start = [], [], [], 0
    for one, role in zip(sources, split or splits.by_run(max(3, len(sources))), strict=False):
        rows = channel_rows(names, one.ch_names, owner=one.name)
        parts.append((one.read(rows, 0, one.n_samples) * MICROVOLTS[one.unit or "uV"]).astype(np.float32))
        stretches.append(splits.Stretch(one.name, start, start + one.n_samples, role))
        for onset, code, seconds in zip(one.events.onsets, one.events.codes, one.events.seconds, strict=True):
            if code in classes and onset + task.delay + task.n_times <= one.n_samples:
                found.append((start + onset, known.index(classes[code]), seconds))
        start += one.n_samples
    data = np.ascontiguousarray(np.concatenate(parts))
    onsets, labels, seconds = map(np.array, zip(*found, strict=True))
    end = math.floor(2 * seconds.min()) / 2
    span = (task.window[0], end) if task.paradigm == "mi" and end > task.window[1] else None
    if split is None and len(sources) < 3:
        stops = onsets + task.delay + task.n_times
        stretches, kept = splits.by_time(stretches, onsets + min(0, task.delay), stops, task.samples(1))
        onsets, labels = onsets[kept], labels[kept]
    runs = splits.runs_over(data, stretches)
    return Recording(task, data, onsets, labels, runs, source=source or sources[0].name, span=span)
