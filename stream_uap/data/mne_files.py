"""Everything that MNE reads, and its Raw objects."""

from pathlib import Path

import mne
import numpy as np

from stream_uap.data.source import Events, Hints, Source


def read(path: Path, hints: Hints) -> Source:
    return of_raw(mne.io.read_raw(path, verbose="error"), hints, path.name)


def of_raw(raw: mne.io.BaseRaw, hints: Hints, name: str) -> Source:
    marks = raw.annotations
    onsets = (marks.onset - raw.first_time) * raw.info["sfreq"]
    return Source(
        name=name,
        format=type(raw).__name__.removeprefix("Raw") or "FIF",
        ch_names=raw.ch_names,
        kinds=raw.get_channel_types(),
        unit="V",
        sfreq=raw.info["sfreq"],
        n_samples=int(raw.n_times),
        read=lambda rows, start, stop: raw.get_data(np.array(rows), start, stop, verbose="error").T,
        events=Events.at(onsets, marks.description, marks.duration),
    )
