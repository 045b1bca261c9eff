"""MATLAB and NumPy files: finding the signal, the rate, the names and the triggers among their arrays."""

import math
import re
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from stream_uap.core.archive import Members, check_size
from stream_uap.core.errors import InputError, choose
from stream_uap.data.markers import Events
from stream_uap.data.readers.source import (
    RATE_NAMES,
    Cut,
    Hints,
    Source,
    kind_of,
    looks_like_triggers,
    numbered,
    reader_of,
    trigger_rows,
)

SUFFIXES = (".mat", ".npz", ".npy")
Arrays = dict[str, np.ndarray]


def read(path: Path, hints: Hints) -> Source:
    found = load(path)
    for suffix in (".yml", ".yaml", ".json"):
        if (described := path.with_suffix(suffix)).is_file():
            import yaml

            found |= flattened(yaml.safe_load(described.read_bytes()), described.name)
    return of_arrays(found, hints, path.name)


def load(path: Path) -> Arrays:
    """Every array in the file; those inside structs and cells have dotted names. Nothing is unpickled."""
    if path.suffix.lower() == ".mat":
        return dict(flattened(_matlab(path), ""))
    if path.suffix.lower() == ".npy":
        return {"array": np.squeeze(np.lib.format.open_memmap(path, "r"))}
    with path.open("rb") as file, zipfile.ZipFile(file) as members:
        return dict(flattened(Members(members, file, str(path)), ""))


def _matlab(path: Path) -> Mapping[str, Any]:
    from scipy.io import matlab

    if matlab.matfile_version(path)[0] == 2:
        import pymatreader

        return pymatreader.read_mat(path)
    check_size(sum(4 * math.prod(shape) for _, shape, _ in matlab.whosmat(path)), str(path))
    return matlab.loadmat(path, simplify_cells=True)


def flattened(value: Any, name: str) -> Iterator[tuple[str, np.ndarray]]:
    if isinstance(value, list) or (isinstance(value, np.ndarray) and value.dtype.hasobject):
        items = list(value.flat if isinstance(value, np.ndarray) else value)
        if all(map(np.isscalar, items)):
            value = np.array(items)
        elif all(isinstance(item, Mapping) and np.isscalar(item.get("labels")) for item in items):
            value = np.array([item["labels"] for item in items])  # EEGLAB's chanlocs
        else:
            value = dict(enumerate(items, 1))
    if isinstance(value, Mapping):
        for key, item in value.items():
            if not str(key).startswith("__"):
                yield from flattened(item, f"{name}.{key}".lstrip("."))
    elif (array := np.squeeze(value)).dtype.kind in "fiubUS":
        yield name, array.astype({"S": str, "b": np.int8}.get(array.dtype.kind, array.dtype), copy=False)


def of_arrays(found: Arrays, hints: Hints, name: str) -> Source:
    numbers = {key: array for key, array in found.items() if array.dtype.kind != "U" and array.size > 1}
    signals = {key: array for key, array in numbers.items() if array.ndim <= 3}
    if not signals:
        raise InputError(f"{name} holds no array of samples; its arrays are {', '.join(found) or 'none'}")
    largest = max(signals.values(), key=lambda array: array.size)
    likely = [
        key for key, array in signals.items() if array.ndim == largest.ndim and 2 * array.size > largest.size
    ]
    key = choose("array", hints.signal, signals) if hints.signal else likely[0]
    signal, matlab = signals[key], name.lower().endswith(".mat")
    # In a file of several runs, those arrays belong to the signal that lie in its struct.
    folder = key.rpartition(".")[0] + "."
    others = dict(sorted(found.items(), key=lambda item: not item[0].startswith(folder)))
    del others[key]

    cut = None
    tracks: dict[str, Events] = {}
    if signal.ndim == 3:
        signal, cut, tracks = _epochs(signal, others, hints, matlab)
    else:
        signal = signal.reshape(len(signal), -1)
        signal = signal if len(signal) >= signal.shape[1] else signal.T
        for other, array in others.items():
            if other in numbers and array.shape == (len(signal),) and looks_like_triggers(array):
                tracks[other] = Events.of_channel(array)
            elif _leaf(other) == "events" and array.shape[1:] == (3,) and array.dtype.kind == "i":
                tracks[other] = Events.at(array[:, 0] - matlab, array[:, 2])

    named = _first(others, r"(ch(an(nel)?)?s?|sensors|electrodes)_?(names|labels|locs)?|clab|label", "U")
    fits = named is not None and named.shape == (signal.shape[1],)
    ch_names = (
        [str(label).strip() for label in named] if fits and named is not None else numbered(signal.shape[1])
    )
    kinds, read = list(map(kind_of, ch_names)), reader_of(signal)
    for row, events in ({} if cut else trigger_rows(read, len(signal), kinds)).items():
        kinds[row], tracks[ch_names[row]] = "stim", events
    rate = _first(others, f"(nominal_)?({RATE_NAMES})", "fiu")
    notes = []
    if named is not None and not fits and not hints.names:
        notes.append(
            f"{named.size} names are listed for {len(kinds)} channels, so these are numbered; see --names"
        )
    return Source(
        name=name,
        format=f"{'MATLAB' if matlab else 'NumPy'} array {key}",
        ch_names=ch_names,
        kinds=kinds,
        unit=None,
        sfreq=hints.sfreq or (float(rate.flat[0]) if rate is not None else None),
        n_samples=len(signal),
        read=read,
        tracks=tracks,
        notes=notes,
        rivals=likely if len(likely) > 1 and not hints.signal else (),
        arrays=others,
        first_sample=int(matlab),
        cut=cut,
    )


def _epochs(
    data: np.ndarray, others: Arrays, hints: Hints, matlab: bool
) -> tuple[np.ndarray, Cut, dict[str, Events]]:
    """The labels tell which axis counts the trials. Of the other two, the longer is time."""
    named = hints.labels or hints.triggers
    labels = others.get(named) if named else _first(others, r"y|labels?|class(es|labels?)?|targets?", "fiuU")
    axes = [
        axis
        for axis in ((2, 0, 1) if matlab else (0, 2, 1))
        if labels is None or data.shape[axis] == labels.size
    ]
    data = np.moveaxis(data, axes[0] if axes else 0, 0)
    data = data if data.shape[1] > data.shape[2] else data.transpose(0, 2, 1)
    codes = labels.ravel() if labels is not None and axes else ["epoch"] * len(data)
    tmin = _first(others, r"tmin|xmin", "fiu")
    cut = Cut(data.shape[1], None if tmin is None else float(tmin.flat[0]))
    return (
        data.reshape(-1, data.shape[2]),
        cut,
        {"epochs": Events.at(cut.n_times * np.arange(len(data)), codes)},
    )


def _leaf(name: str) -> str:
    return name.rpartition(".")[2].casefold()


def _first(arrays: Arrays, pattern: str, kinds: str) -> np.ndarray | None:
    fitting = (array for name, array in arrays.items() if re.fullmatch(pattern, _leaf(name)))
    return next((array for array in fitting if array.dtype.kind in kinds and array.size), None)
