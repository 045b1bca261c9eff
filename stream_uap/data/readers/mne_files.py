"""Everything that MNE reads, and its Raw and Epochs objects."""

import io
import re
import warnings
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path

import mne
import numpy as np

from stream_uap.core.errors import InputError
from stream_uap.data.markers import Events
from stream_uap.data.readers.source import (
    MICROVOLTS,
    Cut,
    Hints,
    Source,
    kind_of,
    reader_of,
    unit_of,
    whole_channel,
)

BDF_TRIGGER_BITS = 0xFFFF  # the higher bits of BioSemi's Status report on the amplifier


def read(path: Path, hints: Hints) -> Source:
    if re.search(r"[-_]epo\.fif(\.gz)?$", path.name.lower()):
        return of_object(mne.read_epochs(path, verbose="error"), path.name)
    with warnings.catch_warnings(record=True) as caught, redirect_stdout(io.StringIO()):
        warnings.simplefilter("always")
        try:
            found = mne.io.read_raw(path, verbose="warning")
        except TypeError:
            if path.suffix.lower() != ".set":
                raise
            found = mne.read_epochs_eeglab(path, verbose="error")  # EEGLAB has one suffix for both
    source = of_object(found, path.name)
    if any("does not match the file size" in str(warning.message) for warning in caught):
        return replace(source, notes=["the file is not as long as its header says; read what is there"])
    return source


def of_object(found: object, name: str) -> Source:
    if isinstance(found, mne.io.BaseRaw):
        return _of_raw(found, name)
    if isinstance(found, mne.BaseEpochs):
        return _of_epochs(found, name)
    raise InputError(f"expected a file, an array, an mne.io.Raw or mne.Epochs, got a {type(found).__name__}")


def _kinds(info: mne.Info) -> list[str]:
    return [
        "bad" if name in info["bads"] else kind_of(name) if kind == "eeg" else kind
        for name, kind in zip(info["ch_names"], info.get_channel_types(), strict=True)
    ]


def _of_raw(raw: mne.io.BaseRaw, name: str) -> Source:
    def read(rows: Sequence[int], start: int, stop: int) -> np.ndarray:
        return raw.get_data(np.array(rows), start, stop, verbose="error").T

    marks, sfreq, n_samples = raw.annotations, raw.info["sfreq"], int(raw.n_times)
    kind = type(raw).__name__.removeprefix("Raw") or "FIF"
    tracks = {
        "annotations": Events.at((marks.onset - raw.first_time) * sfreq, marks.description, marks.duration)
    }
    kinds = _kinds(raw.info)
    for row in np.flatnonzero(np.array(kinds) == "stim").tolist():
        values = whole_channel(read, row, n_samples, len(kinds))
        if raw.get_channel_types([row]) == ["eeg"] and 0 < np.abs(values).max() < 0.1:
            values *= 1e6  # taken for EEG, and so turned from microvolts into volts
        values = np.rint(values)
        if kind == "BDF":
            values = values.astype(np.int64) & BDF_TRIGGER_BITS
            # Unconnected trigger lines read high, so the channel may rest above 0.
            if (rest := values.min()) > 0:
                values[: np.argmax(values == rest)] = rest
                values[values == rest] = 0
        tracks[raw.ch_names[row]] = Events.of_channel(values)
    stated = raw._orig_units.get(raw.ch_names[kinds.index("eeg") if "eeg" in kinds else 0], "")
    unit = unit_of(stated) or ("uV" if kind in ("EEGLAB", "GDF") else "V")
    return Source(
        name=name,
        format=kind,
        ch_names=raw.ch_names,
        kinds=kinds,
        unit=unit,
        scale=MICROVOLTS["V"] / MICROVOLTS[unit],
        sfreq=sfreq,
        n_samples=n_samples,
        read=read,
        tracks=tracks,
        first_sample=int(raw.first_samp),
    )


def _of_epochs(epochs: mne.BaseEpochs, name: str) -> Source:
    with mne.use_log_level("error"):
        # Loading drops the bad epochs, which is not ours to do to the caller's object.
        epochs = epochs if epochs.preload else epochs.copy().load_data()
        data = epochs.get_data(copy=False)
    names = {number: name for name, number in epochs.event_id.items()}
    n_times, sfreq = data.shape[2], epochs.info["sfreq"]
    # Epochs made of an array number their events 0, 1, 2, and EEGLAB's lie end to end: neither are samples.
    origins = epochs.events[:, 0] * sfreq / float(np.squeeze(epochs._raw_sfreq))
    known = (
        len(origins) > 1 and np.diff(epochs.events[:, 0]).min() > 1 and "EEGLAB" not in type(epochs).__name__
    )
    return Source(
        name=name,
        format="epochs",
        ch_names=epochs.ch_names,
        kinds=_kinds(epochs.info),
        unit="V",
        sfreq=sfreq,
        n_samples=len(data) * n_times,
        read=reader_of(data.transpose(0, 2, 1).reshape(-1, data.shape[1])),
        tracks={"epochs": Events.at(n_times * np.arange(len(data)), map(names.get, epochs.events[:, 2]))},
        cut=Cut(n_times, float(epochs.tmin), origins if known else None),
    )
