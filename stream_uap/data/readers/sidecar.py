"""What is kept apart from the signal, in a file or in another array: events, labels and channel types."""

import csv
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from stream_uap.core.errors import InputError
from stream_uap.core.files import find
from stream_uap.core.task import channel_key
from stream_uap.data.markers import Events, is_break
from stream_uap.data.readers import arrays
from stream_uap.data.readers.event_tables import EventTable
from stream_uap.data.readers.onsets import placed
from stream_uap.data.readers.source import Source
from stream_uap.data.units import unit_of

MNE_EVENTS = ("-eve.fif", "_eve.fif", ".eve")


def _bids(path: Path, kind: str) -> Path | None:
    """The nearest that applies: a side-car may leave out the run or the subject, and then lie further up."""
    stem, found, _ = path.name.rpartition("_eeg.")
    for folder in path.absolute().parents[:4] if found else ():
        parts = {beside: set(beside.name.split("_")[:-1]) for beside in folder.glob(f"*_{kind}.tsv")}
        if fitting := [beside for beside in parts if parts[beside] <= set(stem.split("_"))]:
            return max(fitting, key=lambda beside: len(parts[beside]))
    return None


def with_types(source: Source, path: Path) -> Source:
    """BIDS keeps the types in `_channels.tsv`, with the bad channels and the units that a format may lack."""
    if not (beside := _bids(path, "channels")):
        return source
    titles, *lines = beside.read_text("utf-8-sig").splitlines()
    rows = csv.DictReader(lines, titles.casefold().split("\t"), delimiter="\t", restval="")
    listed = {channel_key(row["name"]): row for row in rows}
    said = [listed.get(channel_key(name), {}) for name in source.ch_names]
    nothing = [""] * len(said)
    kinds = [_kind(own) or kind for own, kind in zip(said, source.kinds or nothing, strict=True)]
    units = [
        unit or unit_of(own.get("units", "")) for own, unit in zip(said, source.units or nothing, strict=True)
    ]
    return replace(source, kinds=kinds, units=units)


def _kind(row: dict[str, str]) -> str:
    is_bad = row.get("status", "").strip().casefold() == "bad"
    return "bad" if is_bad else row.get("type", "").replace("n/a", "")


def events_beside(path: Path, source: Source) -> str | None:
    """The file of events that BIDS or MNE name after the signal's."""
    stem = re.sub(r"([-_.]raw)?\.\w+(\.gz)?$", "", path.name)
    ours = (path.with_name(own + ending) for own in (stem, path.stem) for ending in MNE_EVENTS)
    found = _bids(path, "events") or next(filter(Path.is_file, ours), None)
    return str(found) if found and not source.cut else None


def with_triggers(source: Source, name: str, how: str | None, *, beside: bool = False) -> Source:
    """Keep the events of one track, channel, array, file or code. A file `beside` the signal may be empty."""
    track = next((track for track in source.tracks if channel_key(track) == channel_key(name)), None)
    every, found = Events.joined(list(source.tracks.values())), None if track else source.named(name)
    if (row := source.row_of(name)) is not None:
        source = replace(source, kinds=[*source.kinds[:row], "stim", *source.kinds[row + 1 :]])
    if track:
        return replace(source, tracks={track: source.tracks[track]})
    if found is not None and source.cut:
        return with_labels(source, name, how)
    if found is not None and found.shape == (source.n_samples,):
        return replace(source, tracks={name: source.placed(Events.of_channel(found))})
    if found is None and not Path(name).expanduser().exists():
        if name in every.codes:
            return replace(source, tracks={name: every.among([name])})
        choices = [*source.tracks, *(key for key, array in source.arrays.items() if array.size > 1)]
        listed = ", ".join(list(dict.fromkeys(choices))[:20])
        advice = f"choose from {listed}" if listed else "see `stream-uap info`"
        raise InputError(f"{name} is no file, and no channel, stream or array of {source.name}; {advice}")

    held = _load(find(name), source) if found is None else found
    if not isinstance(held, EventTable):
        events = _of_array(np.atleast_1d(held), source, name, how)
    elif held.timed or not len(held):
        events, notes = held.events(source, how)
        source = replace(source, notes=[*source.notes, *notes])
    elif len(every) and not held.rises():
        return with_labels(source, name, how)
    else:
        raise InputError(f"{name} has no column of onsets; head one `onset` for seconds, or `sample`")
    if not beside:
        return replace(source, tracks={Path(name).name: events})
    # The side-car is the last word on its codes, and on the events that it lists under other codes.
    others = {
        track: own.only(~np.isin(own.codes, events.codes) & ~events.near(own.onsets))
        for track, own in source.tracks.items()
    }
    return replace(source, tracks={Path(name).name: events, **others})


def with_labels(source: Source, name: str, how: str | None) -> Source:
    """New codes for the source's events, whose onsets stay. Only a source without any takes a table's."""
    found = source.named(name)
    held = _load(find(name), source) if found is None else found
    tracks = {track: own for track, own in source.tracks.items() if not all(map(is_break, own.codes))}
    if not tracks and (held.timed if isinstance(held, EventTable) else held.ndim > 1):
        return with_triggers(source, name, how)
    labels = held.labels() if isinstance(held, EventTable) else np.atleast_1d(held)
    if labels.shape == (source.n_samples,):
        if len(tracks) != 1:
            raise InputError(
                f"{name} has a value for each sample, and is read at each onset; say with --triggers which of "
                f"{', '.join(tracks) or 'its arrays'} marks the onsets"
            )
        (events,) = tracks.values()
        labels = values_at(source, labels, events)
    else:
        labels = _one_column(labels, name)
        events, labels = _labelled(tracks, labels, f"{name} has {len(labels)} labels", source.name)
    return replace(
        source, tracks={Path(name).name: Events.at(events.onsets, labels, events.seconds, events.held)}
    )


def values_at(source: Source, values: np.ndarray, events: Events) -> np.ndarray:
    """An array with a value for each stored sample, at the onsets of these events."""
    rows = np.rint(events.onsets)
    rows = np.searchsorted(source.timeline.places, rows) if source.timeline else rows.astype(int)
    return values[np.clip(rows, 0, len(values) - 1)]


def _one_column(labels: np.ndarray, name: str) -> np.ndarray:
    """Of one-hot rows, the place of the 1; of MNE's events, the code."""
    if labels.ndim == 1:
        return labels
    table = labels if len(labels) > labels.shape[1] else labels.T
    if table.ndim == 2 and np.isin(table, (0, 1)).all() and np.all(table.sum(1) == 1):
        return table.argmax(1)
    if table.ndim == 2 and table.shape[1] <= 3 and np.all(table[1:, 0] > table[:-1, 0]):
        return table[:, -1]
    raise InputError(f"expected one label for each event in {name}, got an array of {labels.shape}")


def _labelled(
    tracks: dict[str, Events], labels: np.ndarray, have: str, owner: str
) -> tuple[Events, np.ndarray]:
    """The labels go to all events of a track, or to those of the one code that occurs as often."""
    whole = {track: own.only(~np.vectorize(is_break)(own.codes)) for track, own in tracks.items()}
    by_code = [
        (code, own.among([code])) for own in whole.values() for code, n in own.counts().items() if n > 1
    ]
    begun = [(title, own.only(~own.under_way())) for title, own in [*whole.items(), *by_code]]
    headed = len(labels) > 2 and labels[0] not in labels[1:] and len(set(labels)) < len(labels) / 2
    for own in (labels, labels[1:]) if headed else (labels,):  # a word that never comes again is a title
        for groups in (list(whole.items()), by_code, begun):
            if fitting := [(title, events) for title, events in groups if len(events) == len(own)]:
                if any(not events.near(fitting[0][1].onsets).all() for _, events in fitting):
                    titles = " and ".join(title for title, _ in fitting)
                    raise InputError(f"{have}, which fit {titles} alike; choose one with --triggers")
                return fitting[0][1], own
    counts = Events.joined(list(whole.values())).counts()
    found = ", ".join(f"{code} x{count}" for code, count in list(counts.items())[:12]) or "none"
    advice = "a table of onsets goes after --triggers"
    lengths = (*counts.values(), *map(len, whole.values()))
    if list(map(str, labels[:1])) == ["0"] and len(labels) - 1 in lengths:
        advice = "if its first line, 0, is the header that pandas writes, change that to `label`"
    raise InputError(f"{have}, but the events of {owner} are: {found}; {advice}")


def _load(path: Path, source: Source) -> EventTable | np.ndarray:
    if path.name.lower().endswith((".fif", ".fif.gz", ".eve")):
        import mne

        return mne.read_events(path, verbose="error")
    if path.suffix.lower() not in arrays.SUFFIXES:
        return EventTable(path, source.name)
    found = arrays.load(path)
    if len(found) != 1:
        raise InputError(
            f"expected one array of labels or events in {path}, got {', '.join(found) or 'none'}"
        )
    return np.array(*found.values())


def _of_array(found: np.ndarray, source: Source, name: str, how: str | None) -> Events:
    """Sample numbers, alone or in the first column with codes in the last, as in MNE's events."""
    table = found.reshape(len(found), -1)
    if table.dtype.kind == "U" or table.shape[1] > 3 or np.any(table[1:, 0] < table[:-1, 0]):
        raise InputError(f"expected ascending sample numbers in {name}; labels go after --labels")
    codes = table[:, -1] if table.shape[1] > 1 else ["event"] * len(table)
    title = "onset" if np.any(table[:, 0] % 1) else "sample"
    return Events.at(placed(table[:, 0].astype(float), title, source, name, how, source.first_sample), codes)
