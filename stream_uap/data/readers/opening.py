"""Opening any file or object as a Source.

Each matter is settled by what the user says; then by what the file, its side-cars or its format state; then
by evidence that leaves no doubt. What is still open after that is a question that names the option.
"""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np

from stream_uap.core.amplitude import band_rms, typical
from stream_uap.core.errors import InputError, RunError
from stream_uap.core.files import find
from stream_uap.core.task import MAX_CHANNELS, MAX_SFREQ
from stream_uap.data import channels, units
from stream_uap.data.markers import Events, is_break
from stream_uap.data.readers import arrays, clocks, sidecar
from stream_uap.data.readers.source import Hints, Source
from stream_uap.data.triggers import holds_codes

_READERS = {
    **dict.fromkeys(arrays.SUFFIXES, "arrays"),
    **dict.fromkeys((".csv", ".tsv", ".txt", ".tab"), "tables"),
    **dict.fromkeys((".edf", ".bdf"), "edf"),
    **dict.fromkeys((".xdf", ".xdfz"), "xdf"),
}
# A part of a recording stands for the file that describes it.
_PARTS = {".eeg": ".vhdr", ".dat": ".vhdr", ".vmrk": ".vhdr", ".fdt": ".set", ".yml": ".npz"}
FORMATS = "EDF, BDF, GDF, FIF, BrainVision, EEGLAB, BCI2000, XDF, MATLAB, NumPy, CSV and idx"


def open_source(item: object, hints: Hints) -> Source:
    """`item` is a path, an array, a dict of arrays, or an MNE object."""
    if hints.sfreq is not None and not 0 < hints.sfreq <= MAX_SFREQ:
        raise InputError(f"sfreq must be above 0 and at most {MAX_SFREQ:g} Hz, got {hints.sfreq:g}")
    path = _whole(find(item)) if isinstance(item, str | os.PathLike) else None
    with explained(str(path or f"the {type(item).__name__}")):
        source = _read(path or item, hints)
        if not source.n_samples or len(source.ch_names) > 2 * MAX_CHANNELS:
            raise InputError(
                f"expected samples of 1 to {MAX_CHANNELS} channels in {source.name}, "
                f"got {source.n_samples} samples of {len(source.ch_names)}; a table needs a row "
                "for each sample, and --signal chooses another array"
            )
        source = _with_channels(sidecar.with_types(source, path) if path else source, hints)
        source = _with_unit(source, hints.unit)
    found = list(source.tracks.values())
    triggers = hints.triggers or (sidecar.events_beside(path, source) if path else None)
    if triggers:
        with explained(triggers):
            source = sidecar.with_triggers(source, triggers, hints.onsets, beside=not hints.triggers)
    every = Events.joined([*found, *source.tracks.values()])
    source = replace(source, tracks={name: events for name, events in source.tracks.items() if len(events)})
    if hints.labels:
        with explained(hints.labels):
            source = sidecar.with_labels(source, hints.labels, hints.onsets)
    source = replace(source, breaks=every.among([code for code in set(every.codes) if is_break(code)]))
    if line := source.timeline:
        return replace(source, read=line.filling(source.read), n_samples=len(line))
    return source


def _whole(path: Path) -> Path:
    whole = path.with_suffix(_PARTS.get(path.suffix.lower(), path.suffix))
    return whole if whole.is_file() else path


def _read(item: object, hints: Hints) -> Source:
    if isinstance(item, np.ndarray | dict):
        found = item if isinstance(item, dict) else {"array": item}
        return arrays.of_arrays(dict(arrays.flattened(found, "")), hints, "the array")
    if not isinstance(item, Path):
        return import_module(f"{__package__}.mne_files").of_object(item, f"the {type(item).__name__}")
    if not item.stat().st_size:
        raise InputError(f"{item} is empty")
    if item.name.endswith(sidecar.MNE_EVENTS):
        raise InputError(f"{item} holds only events; name the signal alone, beside which it is found")
    return import_module(f"{__package__}.{_READERS.get(item.suffix.lower(), 'mne_files')}").read(item, hints)


def _with_channels(source: Source, hints: Hints) -> Source:
    """Settle each channel's name and type, and then read time and events from those that hold them."""
    count = len(source.ch_names)
    probe = np.nan_to_num(source.probe(range(count)).reshape(-1, count), posinf=0, neginf=0)
    exact = {name: own for name, own in source.arrays.items() if own.shape == (source.n_samples,)}
    does = [
        channels.behaviour(exact.get(name, own)) for name, own in zip(source.ch_names, probe.T, strict=True)
    ]
    kinds = channels.kinds_of(source.ch_names, source.kinds)
    # A probe may miss every event, so what stands still there is looked at whole.
    calm = [
        row
        for row, name in enumerate(source.ch_names)
        if kinds[row] == "stim"
        or (does[row] in ("flat", "steps") and channels.named_kind(name) in (None, "eeg"))
    ]
    whole = dict(zip(calm, source.columns(calm), strict=True))
    for row, values in whole.items():
        does[row] = channels.behaviour(np.nan_to_num(values))
    names = _names(source, hints, channels.kinds_of(source.ch_names, source.kinds, does))
    kinds = channels.kinds_of(names, source.kinds, does)
    renamed = dict(zip(source.ch_names, names, strict=True))
    arrays = {renamed.get(name, name): array for name, array in source.arrays.items()}
    source = replace(source, ch_names=names, arrays=arrays)
    source = clocks.with_time(
        source, [name for name, own in zip(names, does, strict=True) if own == "counts"], hints
    )

    # Columns that merely look like codes, such as contact quality, count only if nothing else has events.
    marked = [row for row in calm if kinds[row] == "stim" and does[row] != "flat"]
    if not marked and all(is_break(code) for events in source.tracks.values() for code in events.codes):
        marked = [row for row in calm if holds_codes(whole[row])]
    tracks = dict(source.tracks)
    for row in marked if not source.cut else ():
        kinds[row] = "stim"
        if names[row] not in tracks and np.mean(np.diff(np.nan_to_num(whole[row]).round()) != 0) < 0.5:
            tracks[names[row]] = source.placed(Events.of_channel(whole[row]))
    return replace(
        source, kinds=kinds, tracks={name: _by_trial(source, name, own) for name, own in tracks.items()}
    )


def _by_trial(source: Source, name: str, events: Events) -> Events:
    """A label that fills its trial's rows hides where two trials of a class meet; a trial number shows it."""
    numbers = next(
        (source.named(own) for own in [*source.arrays, *source.ch_names] if channels.is_trial(own)), None
    )
    if numbers is None or numbers.shape != (source.n_samples,) or (labels := source.named(name)) is None:
        return events
    starts = np.flatnonzero(np.r_[True, numbers[1:] != numbers[:-1]])
    if len(starts) > len(numbers) / 4 or labels.shape != numbers.shape:
        return events
    trials = source.placed(Events.at(starts, labels[starts]))
    trials = trials.only(~np.isin(trials.codes, ("0", "n/a", "nan")))
    return trials if len(trials) > len(events) and trials.near(events.onsets).all() else events


def _names(source: Source, hints: Hints, kinds: list[str]) -> list[str]:
    """--names lists all channels, or the EEG alone."""
    if not hints.names:
        return list(source.ch_names)
    for skipped in ((), ("stim",), set(kinds) - {"eeg"}):
        rows = [row for row, kind in enumerate(kinds) if kind not in skipped]
        if len(rows) == len(hints.names):
            given = dict(zip(rows, hints.names, strict=True))
            return [given.get(row, name) for row, name in enumerate(source.ch_names)]
    raise InputError(f"{source.name} has {len(rows)} channels, but --names lists {len(hints.names)}")


def _with_unit(source: Source, told: str | None) -> Source:
    """A channel keeps a unit of its own only where the file's statements are believed."""
    own = source.units or [None] * len(source.ch_names)
    rows = source.eeg_rows() or list(range(len(own)))
    stated = Counter([own[row] for row in rows if own[row]] or [None]).most_common(1)[0][0]
    probe = source.probe([row for row in rows if own[row] in (stated, None)])
    size = typical(band_rms(probe, source.sfreq or 256, units.EEG_BAND))
    unit = units.settle(size, stated, told)
    return replace(source, unit=unit, size=size, units=own if unit.name == stated else [None] * len(own))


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
