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
from stream_uap.data.readers.source import Cut, Hints, Source, reader_of
from stream_uap.data.units import MICROVOLTS

# The formats that store each channel's type. For the others, "eeg" is only MNE's default.
_TYPED = ("FIF", "Array")
_UNITS = {"EEGLAB": "uV", "GDF": "uV", "BCI2k": None}
_BY_RANGE = {1e-6: "uV", 1e-3: "mV", 1e-9: "nV"}
_READ_WHOLE = (".dat", ".nedf")  # MNE cannot read any part of these


def read(path: Path, hints: Hints) -> Source:
    if re.search(r"[-_]epo\.fif(\.gz)?$", path.name.lower()):
        return of_object(mne.read_epochs(path, verbose="error"), path.name)
    suffix = path.suffix.lower()
    with warnings.catch_warnings(record=True) as caught, redirect_stdout(io.StringIO()):
        warnings.simplefilter("always")
        try:
            found = mne.io.read_raw(path, preload=suffix in _READ_WHOLE, verbose="warning")
        except FileNotFoundError:
            if suffix == ".vhdr":
                _refuse_renamed(path)
            raise
        except TypeError:
            if suffix != ".set":
                raise
            found = mne.read_epochs_eeglab(path, verbose="error")  # EEGLAB has one suffix for both
    cropped = any("that were outside data range" in str(warning.message) for warning in caught)
    notes = ["some of its events lie outside the signal, and are left out"] if cropped else []
    return replace(of_object(found, path.name), notes=notes)


def _refuse_renamed(path: Path) -> None:
    named = re.findall(r"(?m)^(?:Data|Marker)File=(.+?)\s*$", path.read_text("latin-1"))
    missing = [name for name in named if not (path.parent / name).exists()]
    raise InputError(
        f"the header {path} names other files, which are not beside it: {', '.join(missing)}; "
        "give them those names again, or mend its lines DataFile and MarkerFile"
    )


def of_object(found: object, name: str) -> Source:
    if isinstance(found, mne.io.BaseRaw):
        return _of_raw(found, name)
    if isinstance(found, mne.BaseEpochs):
        return _of_epochs(found, name)
    raise InputError(f"expected a file, an array, an mne.io.Raw or mne.Epochs, got a {type(found).__name__}")


def _kinds(info: mne.Info, typed: bool) -> list[str]:
    return [
        "bad" if name in info["bads"] else kind if typed or kind != "eeg" else ""
        for name, kind in zip(info["ch_names"], info.get_channel_types(), strict=True)
    ]


def _of_raw(raw: mne.io.BaseRaw, name: str) -> Source:
    """MNE turns all into volts. That is undone, since --unit and a trigger's codes mean the file's numbers."""
    kind, sfreq = type(raw).__name__.removeprefix("Raw") or "FIF", raw.info["sfreq"]
    units: list[str | None] = [
        _BY_RANGE.get(float(own["range"]), "V") if kind == "BrainVision" else _UNITS.get(kind, "V")
        for own in raw.info["chs"]
    ]
    factors = np.array([MICROVOLTS["V"] / MICROVOLTS[unit or "V"] for unit in units])
    factors[np.array(raw.get_channel_types()) == "stim"] = 1

    def read(rows: Sequence[int], start: int, stop: int) -> np.ndarray:
        block = raw.get_data(np.array(rows), start, stop, verbose="error").T
        return np.multiply(block, factors[list(rows)], out=block)

    marks = raw.annotations
    return Source(
        name=name,
        format=kind,
        ch_names=raw.ch_names,
        kinds=_kinds(raw.info, kind in _TYPED),
        units=units,
        sfreq=sfreq,
        n_samples=int(raw.n_times),
        read=read,
        tracks={
            "annotations": Events.at(
                (marks.onset - raw.first_time) * sfreq, marks.description, marks.duration
            )
        },
        regular=True,
        first_sample=int(raw.first_samp),
    )


def _of_epochs(epochs: mne.BaseEpochs, name: str) -> Source:
    with mne.use_log_level("error"):
        # Loading drops the bad epochs, which is not ours to do to the caller's object.
        epochs = epochs if epochs.preload else epochs.copy().load_data()
        data = epochs.get_data(copy=False)
    names = {number: name for name, number in epochs.event_id.items()}
    n_times, sfreq, eeglab = data.shape[2], epochs.info["sfreq"], "EEGLAB" in type(epochs).__name__
    # The events of decimated epochs count the raw's samples, whose rate MNE keeps under no public name.
    origins = epochs.events[:, 0] * sfreq / float(np.squeeze(getattr(epochs, "_raw_sfreq", sfreq)))
    # Epochs made of an array number their events 0, 1, 2, and EEGLAB's lie end to end: neither are samples.
    known = len(origins) > 1 and np.median(np.diff(np.sort(epochs.events[:, 0]))) > 1 and not eeglab
    return Source(
        name=name,
        format="epochs",
        ch_names=epochs.ch_names,
        kinds=_kinds(epochs.info, not eeglab),
        units=["V"] * data.shape[1],
        sfreq=sfreq,
        n_samples=len(data) * n_times,
        read=reader_of(data.transpose(0, 2, 1).reshape(-1, data.shape[1])),
        tracks={"epochs": Events.at(n_times * np.arange(len(data)), map(names.get, epochs.events[:, 2]))},
        regular=True,
        cut=Cut(n_times, float(epochs.tmin), origins if known else None),
    )
