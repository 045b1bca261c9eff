"""MATLAB and NumPy files: finding the signal, the rate, the names and the triggers among their arrays."""

import math
import re
import zipfile
from collections.abc import Iterator, Mapping, Sized
from pathlib import Path
from typing import Any

import numpy as np

from stream_uap.core.archive import Members, check_size
from stream_uap.core.errors import InputError, choose
from stream_uap.data.channels import numbered
from stream_uap.data.markers import Events
from stream_uap.data.readers.source import RATE_NAMES, Cut, Hints, Source, reader_of
from stream_uap.data.triggers import holds_codes
from stream_uap.data.units import unit_of

MOST_ALIASES = 16  # of a YAML file; nested ones multiply its size
SUFFIXES = (".mat", ".npz", ".npy")
Arrays = dict[str, np.ndarray]


def read(path: Path, hints: Hints) -> Source:
    found = load(path)
    for suffix in (".yml", ".yaml", ".json"):
        if (described := path.with_suffix(suffix)).is_file():
            import yaml

            text = described.read_bytes()
            if sum(isinstance(event, yaml.AliasEvent) for event in yaml.parse(text)) > MOST_ALIASES:
                raise InputError(
                    f"{described} has over {MOST_ALIASES} aliases; write it without, or move it away"
                )
            found |= flattened(yaml.safe_load(text), described.name)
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
        elif _leaf(name) in ("trial", "time") and all(isinstance(item, np.ndarray) for item in items):
            starts = [item.flat[0] for item in items] if _leaf(name) == "time" else [0]
            if len({item.shape for item in items}) > 1 or not np.allclose(starts, starts[0], atol=1e-3):
                raise InputError(
                    f"the trials in {name} differ in length or start; cut them alike, as ft_redefinetrial does"
                )
            value = np.stack(items, axis=-1)  # FieldTrip's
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
    others = dict(
        sorted(found.items(), key=lambda item: (not item[0].startswith(folder), item[0].count(".")))
    )
    del others[key]

    listed = _first(others, r"(ch(an(nel)?)?s?|sensors|electrodes)_?(names|labels|locs)?|clab|label", "U")
    tracks, cut = {}, None
    if signal.ndim == 3:
        signal, cut, tracks["epochs"] = _epochs(signal, others, hints, matlab, hints.names or listed)
    else:
        signal = signal.reshape(len(signal), -1)
        signal = signal if len(signal) >= signal.shape[1] else signal.T
        for other, array in others.items():
            if other in numbers and array.shape == (len(signal),) and holds_codes(array):
                tracks[other] = Events.of_channel(array)
            elif _leaf(other) == "events" and array.shape[1:] == (3,) and array.dtype.kind == "i":
                tracks[other] = Events.at(array[:, 0] - matlab, array[:, 2])

    ch_names, notes = numbered(signal.shape[1]), []
    if listed is not None and listed.shape == (len(ch_names),):
        ch_names = [str(label).strip() for label in listed]
    elif listed is not None and not hints.names and not (cut and listed.size == len(tracks["epochs"])):
        notes.append(
            f"{listed.size} names are listed for {len(ch_names)} channels, so these are numbered; see --names"
        )
    rate, unit = _first(others, f"(nominal_)?({RATE_NAMES})", "fiu"), _first(others, "y?units?", "U")
    return Source(
        name=name,
        format=f"{'MATLAB' if matlab else 'NumPy'} array {key}",
        ch_names=ch_names,
        units=[None if unit is None else unit_of(unit.flat[0])] * len(ch_names),
        sfreq=None if rate is None else float(rate.flat[0]),
        n_samples=len(signal),
        read=reader_of(signal),
        tracks=tracks,
        notes=notes,
        rivals=likely if len(likely) > 1 and not hints.signal else (),
        arrays=others,
        first_sample=int(matlab),
        cut=cut,
    )


def _epochs(
    data: np.ndarray, others: Arrays, hints: Hints, matlab: bool, names: Sized | None
) -> tuple[np.ndarray, Cut, Events]:
    """The labels tell which axis counts the trials, and the names or the times which counts the channels."""
    if (info := next((key for key in others if _leaf(key) == "trialinfo"), None)) and others[info].ndim == 2:
        columns = {f"{info}.{at}": column for at, column in enumerate(others.pop(info).T, 1)}
        classes = [own for own in columns.values() if 1 < len(set(own)) <= len(own) / 2]
        others |= columns | ({info: classes[0]} if len(classes) == 1 else {})
    named, times = hints.labels or hints.triggers, _first(others, r"times?|t", "f")
    labels = others.get(named or "")
    if labels is None:
        usual = {key: array for key, array in others.items() if array is not names and array.ndim == 1}
        labels = _first(usual, r"y|labels?|class(es|labels?)?|targets?|trialinfo", "fiuU")
    facts = (
        labels is not None and labels.ndim == 1 and len(labels),
        times is not None and times.ndim and len(times),
        names is not None and np.size(np.asarray(names)),
    )
    # As (trials, time, channels), the usual orders first. Where nothing else tells, time is the longer axis.
    orders = [(2, 1, 0), (2, 0, 1), (0, 2, 1), (0, 1, 2), (1, 2, 0), (1, 0, 2)]
    orders = orders if matlab else orders[2:4] + orders[:2] + orders[4:]
    scores = [
        sum(data.shape[axis] == fact for axis, fact in zip(order, facts, strict=True)) for order in orders
    ]
    first, *rest = (order for order, score in zip(orders, scores, strict=True) if score == max(scores))
    data, swapped = data.transpose(first), (first[0], first[2], first[1])
    if swapped in rest and data.shape[1] < data.shape[2]:
        if data.shape[2] < 2 * data.shape[1]:
            raise InputError(
                f"the epochs may have {data.shape[2]} channels of {data.shape[1]} samples, or the reverse; "
                "list the channels with --names"
            )
        data = data.transpose(0, 2, 1)
    codes = labels if labels is not None and labels.shape == (len(data),) else ["epoch"] * len(data)
    tmin = _first(others, r"tmin|xmin", "fiu")
    if tmin is None and times is not None and times.ndim and np.ptp(times) < data.shape[1] / 16:  # in seconds
        tmin = times
    bounds = _first(others, "sampleinfo", "fiu")
    origins = bounds[:, 0] if bounds is not None and bounds.shape == (len(data), 2) else None
    cut = Cut(data.shape[1], None if tmin is None else float(tmin.flat[0]), origins)
    return data.reshape(-1, data.shape[2]), cut, Events.at(cut.n_times * np.arange(len(data)), codes)


def _leaf(name: str) -> str:
    return name.rpartition(".")[2].casefold()


def _first(arrays: Arrays, pattern: str, kinds: str) -> np.ndarray | None:
    fitting = (array for name, array in arrays.items() if re.fullmatch(pattern, _leaf(name)))
    return next((array for array in fitting if array.dtype.kind in kinds and array.size), None)
