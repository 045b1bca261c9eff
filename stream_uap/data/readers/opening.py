"""Opening any file or object as a Source, with the user's hints applied."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np

from stream_uap.core.errors import InputError, RunError
from stream_uap.core.files import find
from stream_uap.core.task import MAX_CHANNELS, MAX_SFREQ, channel_key
from stream_uap.data.markers import Events
from stream_uap.data.readers import arrays, sidecar
from stream_uap.data.readers.source import Hints, Source, kind_of

_READERS = {
    **dict.fromkeys(arrays.SUFFIXES, "arrays"),
    **dict.fromkeys((".csv", ".tsv", ".txt", ".tab"), "tables"),
    **dict.fromkeys((".xdf", ".xdfz"), "xdf"),
}
# A part of a recording stands for the file that describes it.
_PARTS = {".eeg": ".vhdr", ".dat": ".vhdr", ".vmrk": ".vhdr", ".fdt": ".set", ".yml": ".npz"}
FORMATS = "EDF, BDF, GDF, FIF, BrainVision, EEGLAB, XDF, MATLAB, NumPy, CSV and idx"


def open_source(item: object, hints: Hints) -> Source:
    """`item` is a path, an array, a dict of arrays, or an MNE object."""
    if hints.sfreq is not None and not 0 < hints.sfreq <= MAX_SFREQ:
        raise InputError(f"sfreq must be above 0 and at most {MAX_SFREQ:g} Hz, got {hints.sfreq:g}")
    if isinstance(item, str | os.PathLike):
        source = _of_file(find(item), hints)
    elif isinstance(item, np.ndarray | dict):
        found = item if isinstance(item, dict) else {"array": item}
        source = arrays.of_arrays(dict(arrays.flattened(found, "")), hints, "the array")
    else:
        source = import_module("stream_uap.data.readers.mne_files").of_object(
            item, f"the {type(item).__name__}"
        )
    if not source.n_samples or not source.eeg_rows() or len(source.ch_names) > 2 * MAX_CHANNELS:
        raise InputError(
            f"expected samples of 1 to {MAX_CHANNELS} channels in {source.name}, "
            f"got {source.n_samples} samples of {len(source.eeg_rows())} EEG channels"
            + f"; check that --signal {hints.signal} names the EEG"
            * bool(hints.signal)
        )
    if hints.sfreq and source.sfreq and not math.isclose(hints.sfreq, source.sfreq, rel_tol=1e-3):
        raise InputError(
            f"{source.name} is sampled at {source.sfreq:g} Hz, not {hints.sfreq:g}; --resample changes a rate"
        )
    if hints.names:
        source = _renamed(source, list(hints.names))
    with explained(hints.triggers or ""):
        source = _triggered(source, hints.triggers) if hints.triggers else source
    with explained(hints.labels or ""):
        source = sidecar.with_labels(source, hints.labels) if hints.labels else source
    return replace(source, tracks={name: events for name, events in source.tracks.items() if len(events)})


def _of_file(path: Path, hints: Hints) -> Source:
    whole = path.with_suffix(_PARTS.get(path.suffix.lower(), path.suffix))
    path = whole if whole.is_file() else path
    with explained(str(path)):
        if not path.stat().st_size:
            raise InputError(f"{path} is empty")
        reader = _READERS.get(path.suffix.lower(), "mne_files")
        source = import_module(f"stream_uap.data.readers.{reader}").read(path, hints)
    bids = path.with_name(path.name.rpartition("_eeg.")[0] + "_events.tsv")
    if "_eeg." in path.name and bids.is_file() and not hints.triggers:
        with explained(str(bids)):
            source = replace(
                source, tracks={**source.tracks, **sidecar.with_onsets(source, str(bids)).tracks}
            )
    return source


@contextmanager
def explained(name: str) -> Iterator[None]:
    """Other people's readers fail in every way there is. Make one line of it."""
    try:
        yield
    except (InputError, RunError):
        raise
    except UnicodeDecodeError as error:
        raise InputError(f"{name} is not UTF-8 text; if it is a table, save it as CSV UTF-8") from error
    except ModuleNotFoundError as error:
        raise InputError(f"reading {name} needs a package: pip install {error.name}") from error
    except Exception as error:
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        if "Unsupported file type" in cause:
            raise InputError(f"cannot read {name}: unknown kind of file; `import` reads {FORMATS}") from error
        if "pickle" in cause or "Python objects" in cause:
            raise InputError(
                f"{name} holds pickled objects, which are never loaded; save plain arrays"
            ) from error
        raise InputError(
            f"cannot read {name}: {cause}; check that it is whole and has the right suffix"
        ) from error


def _renamed(source: Source, names: list[str]) -> Source:
    """Names for all channels, or for the EEG channels alone."""
    rows = range(len(names)) if len(names) == len(source.ch_names) else source.eeg_rows()
    if len(rows) != len(names):
        raise InputError(f"{source.name} has {len(rows)} channels, but --names lists {len(names)}")
    ch_names, kinds, tracks = list(source.ch_names), list(source.kinds), dict(source.tracks)
    for row, name in zip(rows, names, strict=True):
        if ch_names[row] in tracks:
            tracks[name] = tracks.pop(ch_names[row])
        ch_names[row], kinds[row] = name, kind_of(name) if kinds[row] == "eeg" else kinds[row]
    return replace(source, ch_names=ch_names, kinds=kinds, tracks=tracks)


def _triggered(source: Source, name: str) -> Source:
    """Keep the events of one track, channel, array, side-car file or code."""
    for track, events in source.tracks.items():
        if channel_key(track) == channel_key(name):
            return replace(source, tracks={track: events})
    for row, channel in enumerate(source.ch_names):
        if channel_key(channel) == channel_key(name):
            kinds = [*source.kinds[:row], "stim", *source.kinds[row + 1 :]]
            return replace(source, kinds=kinds, tracks={channel: Events.of_channel(source.channel(row))})
    if source.cut and name in source.arrays:
        return sidecar.with_labels(source, name)
    if name in source.arrays or Path(name).expanduser().exists():
        return sidecar.with_onsets(source, name)
    every = Events.joined(list(source.tracks.values()))
    if name in every.codes:
        return replace(source, tracks={name: every.only(every.codes == name)})
    choices = [*source.tracks, *(key for key, array in source.arrays.items() if array.size > 1)]
    raise InputError(
        f"{name} is no file, and no channel, stream or array of {source.name}"
        + (
            f"; choose from {', '.join(list(dict.fromkeys(choices))[:20])}"
            if choices
            else "; see `stream-uap info`"
        )
    )
