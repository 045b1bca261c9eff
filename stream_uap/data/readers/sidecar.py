"""Events that are kept apart from the signal: in a table, or in another array of the same file."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from stream_uap.core.errors import InputError
from stream_uap.core.files import find
from stream_uap.data.markers import Events
from stream_uap.data.readers import arrays
from stream_uap.data.readers.source import Source

# By priority, as a BIDS table may have both trial_type and value.
_CODES = (
    r"trial[ _]?type",
    r"labels?|class(es|label)?|prediction|y",
    r"description|condition|marker|type|name|(event|trigger|stim).*|code|value",
)
_SECONDS = r"(onset|start|time(stamp)?)s?([ _(\[]*(s|sec|seconds)[)\]]?)?|seconds"
_MILLISECONDS = r"(onset|start|time|latency)s?[ _(\[]*ms[)\]]?"
_SAMPLES = r"(onset[ _])?samples?([ _](index|number))?|latency|pos(ition)?"
_TITLE_ROWS = 5


def with_onsets(source: Source, name: str) -> Source:
    """The source with the events of a file or array in place of its own. A list of labels relabels those."""
    if name in source.arrays:
        found = source.arrays[name]
        if found.shape == (source.n_samples,):
            return replace(source, tracks={name: Events.of_channel(found)})
        return replace(source, tracks={name: _of_array(np.atleast_1d(found), source, name)})
    return with_labels(source, name)


def with_labels(source: Source, name: str) -> Source:
    """The source with a label for each event, in order. A table that has onsets replaces the events."""
    found = source.arrays[name] if name in source.arrays else _read(find(name), source)
    if isinstance(found, np.ndarray) and found.ndim > 1:
        found = _of_array(found, source, name)
    if isinstance(found, np.ndarray):
        found = _relabelled(source, np.atleast_1d(found), name)
    return replace(source, tracks={Path(name).name: found})


def _read(path: Path, source: Source) -> Events | np.ndarray:
    if path.suffix.lower() not in arrays.SUFFIXES:
        return _of_table(path, source)
    found = arrays.load(path)
    if len(found) != 1:
        raise InputError(
            f"expected one array of labels or events in {path}, got {', '.join(found) or 'none'}"
        )
    return np.array(*found.values())


def _of_array(found: np.ndarray, source: Source, name: str) -> Events:
    """Sample numbers, alone or in the first column with codes in the last, as in MNE's events."""
    table = found.reshape(len(found), -1)
    if (
        table.dtype.kind == "U"
        or table.shape[1] > 3
        or np.any(table[:, 0] % 1)
        or np.any(np.diff(table[:, 0]) < 0)
    ):
        raise InputError(f"expected ascending sample numbers in {name}; labels go after --labels")
    codes = table[:, -1] if table.shape[1] > 1 else ["event"] * len(table)
    return Events.at(_of_samples(table[:, 0] - source.first_sample, source), codes)


def _of_samples(samples: np.ndarray, source: Source) -> np.ndarray:
    return source.timeline.place(samples) if source.timeline else samples


def _of_table(path: Path, source: Source) -> Events | np.ndarray:
    import pandas as pd

    from stream_uap.data.readers.layout import layout_of

    layout = layout_of(path)
    table = pd.concat([pd.DataFrame(columns=range(layout.width)), *layout.blocks()]).infer_objects()
    titles = layout.names or []
    # A table without numbers does not show its header, so that is found by its words.
    for row, cells in enumerate([] if titles else table[:_TITLE_ROWS].to_numpy()):
        words = [str(cell).strip().casefold() for cell in cells]
        if any(re.fullmatch(p, word) for p in _CODES[:2] for word in words if word != "y" or not row):
            titles, table = words, table[row + 1 :]
            break

    def column(*patterns: str) -> int | None:
        matches = (
            at for p in patterns for at, title in enumerate(titles) if re.fullmatch(p, str(title).casefold())
        )
        return next(matches, None)

    timed = column(_SECONDS, _MILLISECONDS, _SAMPLES)
    if not titles and layout.width == 3 and len(layout.numeric) == 3 and not layout.numbers(table[1]).any():
        return _of_array(np.column_stack([layout.numbers(table[at]) for at in range(3)]), source, str(path))
    if not titles and layout.width > 1 and 0 in layout.numeric:
        timed = 0
    coded = column(*_CODES)
    if coded is None and timed != layout.width - 1 != column("duration"):
        coded = layout.width - 1
    # One table may serve many files, as Kaggle's does: S02_Sess01_FB001 is in Data_S02_Sess01.csv.
    for at in set(layout.worded) - {coded}:
        owners = (
            table[at].astype(str).str.strip().str.casefold().str.replace(r"(_fb\d+|\.\w+)$", "", regex=True)
        )
        own = owners.isin([stem := Path(source.name).stem.casefold(), stem.removeprefix("data_")])
        table = table[own] if own.any() else table
    codes = np.full(len(table), "event") if coded is None else table[coded].fillna("n/a").to_numpy()
    if timed is None:
        return codes

    if not len(table):
        raise InputError(f"{path} holds no events below its header")
    times = layout.numbers(table[timed])
    if not np.isfinite(times).all():
        raise InputError(f"{path}, line {table.index[np.isfinite(times).argmin()]}: the onset is missing")
    scale = 1e-3 if timed == column(_MILLISECONDS) else 1.0
    if timed == column(_SAMPLES):
        onsets = _of_samples(times - (timed == column("latency")), source)  # EEGLAB counts from 1
    elif clock := source.timeline:
        absolute = clock.stamps[0] <= np.median(times * scale) <= clock.stamps[-1]
        onsets = clock.locate(times * scale + (0 if absolute else clock.stamps[0]))
    else:
        onsets = times * scale * source.rate()
    if 2 * np.sum(onsets > source.n_samples) > len(onsets):
        raise InputError(
            f"most onsets in {path} lie past the end of {source.name}; head their column `onset` for "
            "seconds, `onset_ms` for milliseconds or `sample` for sample numbers"
        )
    lasting = column("duration")
    in_seconds = lasting is not None and timed == column(_SECONDS)
    return Events.at(onsets, codes, np.nan_to_num(layout.numbers(table[lasting])) if in_seconds else 0)


def _relabelled(source: Source, labels: np.ndarray, name: str) -> Events:
    """The labels go to all events of a track, or to those of the one code that occurs as often."""
    fitting = [events for events in source.tracks.values() if len(events) == len(labels)] or [
        events.only(events.codes == code)
        for events in source.tracks.values()
        for code, count in events.counts().items()
        if count == len(labels)
    ]
    if not fitting:
        counts = Events.joined(list(source.tracks.values())).counts()
        found = ", ".join(f"{code} x{count}" for code, count in list(counts.items())[:12]) or "none"
        raise InputError(f"{name} has {len(labels)} labels, but the events of {source.name} are: {found}")
    if len(fitting) > 1:
        codes = " and ".join(events.codes[0] for events in fitting)
        raise InputError(f"the labels of {name} fit the events {codes} alike; choose one with --triggers")
    return Events.at(fitting[0].onsets, labels, fitting[0].seconds)
