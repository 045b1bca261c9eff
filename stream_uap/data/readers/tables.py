"""Text exports with a row for each sample: muse-lsl, Mind Monitor, OpenBCI, OpenViBE, Kaggle's ERN set."""

import re
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from stream_uap.core.errors import InputError
from stream_uap.data.buffer import disk_buffer
from stream_uap.data.markers import Events, code_name
from stream_uap.data.readers.layout import Layout, layout_of
from stream_uap.data.readers.source import (
    RATE_NAMES,
    Hints,
    Source,
    kind_of,
    reader_of,
    trigger_rows,
    unit_of,
    whole_channel,
)
from stream_uap.data.timeline import Timeline, usual_period

_TIME = re.compile(r"(lsl|unix)?[ _]?time.*|t|seconds|ms", re.IGNORECASE)
_COUNTER = re.compile(r"sample[ _]?(index|counter|number)|(packet[ _]?)?counter", re.IGNORECASE)
_STATED_RATE = re.compile(
    rf"(?:\b(?:{RATE_NAMES})\b[^\w\n]*(?:hz[^\w\n]*)?|time:)(\d+(?:\.\d+)?)", re.IGNORECASE
)
_WITH_UNIT = re.compile(r"(.+?)\s*[(\[_ ]([^\s()\[\]_]+)[)\]]?")


def read(path: Path, hints: Hints) -> Source:
    layout = layout_of(path)
    names, unit = _names_and_unit(layout)
    clocks = [column for column, name in enumerate(names) if _TIME.fullmatch(name)]
    clock = min(clocks, key=lambda column: column not in layout.numeric, default=None)
    asked = (hints.triggers or "").casefold()
    marked = [at for at, name in enumerate(names) if kind_of(name) == "stim" or name.casefold() == asked]
    # A channel that is empty at the start is a channel all the same.
    columns = [
        at
        for at, name in enumerate(names)
        if at not in (clock, *marked)
        and (at in layout.numeric or (kind_of(name) == "eeg" and at not in layout.worded))
    ]
    if not set(columns) & set(layout.numeric):
        raise InputError(f"{path} has no columns of samples; a table of events goes after --triggers")
    signal, stamps, marks = _rows(layout, columns, clock, marked)

    ch_names = [names[column] for column in columns]
    kinds, read = list(map(kind_of, ch_names)), reader_of(signal)
    tracks = {names[column]: _events(marks[column], len(signal)) for column in marked}
    for row, events in trigger_rows(read, len(signal), kinds).items():
        kinds[row], tracks[ch_names[row]] = "stim", events

    stated = _STATED_RATE.search(layout.preamble)
    sfreq = hints.sfreq or (float(stated[1]) if stated else None)
    text = [names[at] for at in layout.worded if at not in (clock, *marked) and kind_of(names[at]) == "eeg"]
    timeline, notes = None, [f"passed over the columns of text {', '.join(text)}"] * bool(text)
    if clock is not None and (seconds := _seconds(stamps, layout.titles()[clock], sfreq, path)) is not None:
        counters = [
            whole_channel(read, row, *signal.shape)
            for row, name in enumerate(ch_names)
            if _COUNTER.fullmatch(name)
        ]
        timeline = Timeline.of(seconds, sfreq, *counters[:1])
        sfreq, read, notes = timeline.sfreq, timeline.filling(read), [*notes, *timeline.notes]
        tracks = {
            name: Events.at(timeline.place(events.onsets), events.codes) for name, events in tracks.items()
        }
    return Source(
        name=path.name,
        format="table",
        ch_names=ch_names,
        kinds=kinds,
        unit=unit,
        sfreq=sfreq,
        n_samples=len(timeline or signal),
        read=read,
        tracks=tracks,
        notes=notes,
        timeline=timeline,
    )


def _names_and_unit(layout: Layout) -> tuple[list[str], str | None]:
    """Column names without their units ("C3 (µV)" is C3), and no two alike."""
    names, units, seen = [], list(map(unit_of, layout.units)), Counter[str]()
    for title in layout.titles():
        parts = _WITH_UNIT.fullmatch(title)
        if parts and unit_of(parts[2]):
            title = parts[1]
            units.append(unit_of(parts[2]))
        name = title or "unnamed"
        seen[name.casefold()] += 1
        if seen[name.casefold()] > 1 and kind_of(name) != "misc":
            raise InputError(f"{layout.path} has two columns named {name}; rename one")
        names.append(name if seen[name.casefold()] == 1 else f"{name} {seen[name.casefold()]}")
    stated = set(units) - {None}
    if len(stated) > 1:
        raise InputError(f"{layout.path} mixes the units {' and '.join(map(str, stated))}; convert it to one")
    return names, stated.pop() if stated else None


def _rows(
    layout: Layout, columns: list[int], clock: int | None, marked: list[int]
) -> tuple[np.ndarray, np.ndarray, dict[int, list[pd.Series]]]:
    """The samples, their timestamps, and each marker column's filled cells by sample number."""
    stamps = []
    hollow: list[int] = []
    marks: dict[int, list[pd.Series]] = {column: [] for column in marked}
    with disk_buffer(len(columns)) as samples:
        for frame in layout.blocks(hollow):
            values = np.column_stack([layout.numbers(frame[column]) for column in columns])
            # Mind Monitor gives a marker a row of its own, which is no sample.
            worded = frame[[column for column in marked if column not in layout.numeric]].notna().any(axis=1)
            sample = ~(np.isnan(values).all(1) & worded.to_numpy(bool))
            for column in marked:
                cells = frame[column].set_axis(samples.n_rows + np.cumsum(sample) - sample)
                marks[column].append(cells.dropna())
            if clock is not None:
                stamps.append(_stamps(layout, frame[clock][sample]))
            samples.add(values[sample])
        if samples.n_rows < 2:
            raise InputError(f"{layout.path} holds fewer than two rows of samples")
        signal = samples.array(mapped=True)
    # Without timestamps, nothing tells a stretch of missing samples from rows that a spreadsheet left empty.
    if clock is None and len(amid := [line for line in hollow if line < frame.index[-1]]) > 2:
        raise InputError(
            f"{layout.path} has {len(amid)} rows of empty cells, from line {amid[0]}; "
            "write NaN in them if samples are missing there, or remove them"
        )
    if layout.decimal == ",":
        marks = {column: [_pointed(part) for part in parts] for column, parts in marks.items()}
    return signal, np.concatenate([[], *stamps]), marks


def _pointed(cells: pd.Series) -> pd.Series:
    return cells if cells.dtype.kind in "fiu" else cells.str.replace(r"^(-?\d+),0+$", r"\1", regex=True)


def _stamps(layout: Layout, cells: pd.Series) -> np.ndarray:
    if cells.name in layout.numeric:
        return layout.numbers(cells)
    # Only the time of day is read, so the order of day and month does not matter.
    parts = cells.astype(str).str.extract(r"(\d+):(\d\d):(\d\d(?:[.,]\d+)?)")
    return parts.replace(",", ".", regex=True).to_numpy(float) @ (3600, 60, 1)


def _events(parts: list[pd.Series], n_rows: int) -> Events:
    """An event wherever a marker column takes a new value. In a column that is mostly filled, 0 is none."""
    cells = pd.concat(parts)
    numbers, spellings = pd.factorize(cells)
    codes, rows = np.array([code_name(cell) for cell in spellings], object), cells.index.to_numpy()
    same = pd.factorize(codes)[0][numbers]
    fresh = np.r_[True, (np.diff(same) != 0) | (np.diff(rows) > 1)][: len(rows)]
    if len(rows) > n_rows / 2:
        fresh &= (codes != "0")[numbers]
    return Events.at(rows[fresh], codes[numbers[fresh]])


def _seconds(stamps: np.ndarray, title: str, sfreq: float | None, path: Path) -> np.ndarray | None:
    """Timestamps in seconds, or None if they say nothing that is sure."""
    known = np.flatnonzero(np.isfinite(stamps))
    if len(known) < max(2, len(stamps) / 2):
        return None
    stamps = np.interp(np.arange(len(stamps)), known, stamps[known])
    if stamps.max() < 86400 and np.diff(stamps).min() < -86000:
        stamps = np.unwrap(stamps, period=86400)  # midnight
    period = usual_period(stamps)
    if period < 0:
        raise InputError(f"{path} runs backwards in time; sort its rows by {title}")
    if np.mean(np.diff(stamps) < 0) > 0.05 and np.std(np.diff(stamps)) > np.ptp(stamps) / 10:
        raise InputError(f"{path} is not in the order of time; sort its rows by {title}")
    # Stamps rounded to whole seconds, or further, hold neither the rate nor the gaps.
    if period == 0 or np.mean(np.diff(stamps) > 0) < 0.02:
        return None
    if sfreq:
        return stamps / 1000 ** round(np.log10(period * sfreq) / 3)
    if stamps[0] > 1e11:  # Unix time in milli-, micro- or nanoseconds
        return stamps / 1000 ** round(np.log10(stamps[0] / 1.5e9) / 3)
    if re.search(r"(\b|_)ms\b|milli", title, re.IGNORECASE):
        return stamps / 1000
    # Whole numbers that count up by one may be samples as well as milliseconds.
    return None if period == 1 else stamps / 1000 if period > 1.5 and stamps[0] < 1e9 else stamps
