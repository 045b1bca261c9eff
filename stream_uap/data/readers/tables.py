"""Text exports with a row for each sample: muse-lsl, Mind Monitor, OpenBCI, OpenViBE, Kaggle's ERN set."""

import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from stream_uap.core.errors import InputError
from stream_uap.data.buffer import disk_buffer
from stream_uap.data.channels import behaviour, named_kind
from stream_uap.data.markers import Events, code_name
from stream_uap.data.readers.cells import CellParser
from stream_uap.data.readers.clocks import is_clock, seconds_of_day
from stream_uap.data.readers.layout import EMPTY, Layout, layout_of
from stream_uap.data.readers.source import RATE_NAMES, Hints, Source, reader_of
from stream_uap.data.units import unit_of

# A bare "rate" after another word is a heart's or a port's. OpenViBE heads its clock "Time:128Hz".
_STATED_RATE = re.compile(
    rf"(?:(?!(?<=[a-z] )rate)\b(?:{RATE_NAMES})[\W_]*(?:hz\W*|eeg_)?|time:(?=[\d.]+hz))(\d+(?:\.\d+)?) ?(khz)?",
    re.IGNORECASE,
)
_WITH_UNIT = re.compile(r"(.+?)\s*[(\[_ ]([^\s()\[\]_]+)[)\]]?")


class Cells(NamedTuple):
    """The filled cells of a column of text: their samples, and their indexes into `spellings`."""

    rows: np.ndarray
    ids: np.ndarray
    spellings: list[str]


def read(path: Path, hints: Hints) -> Source:
    layout = layout_of(path)
    names, units = _names_and_units(layout)
    asked = [name.casefold() for name in (hints.triggers, hints.labels) if name]
    marked = [at for at, name in enumerate(names) if named_kind(name) == "stim" or name.casefold() in asked]
    clocks = [at for at, name in enumerate(names) if is_clock(name) and at not in marked]
    dating = [at for at, name in enumerate(names) if name.casefold() == "event date" and clocks]  # OpenViBE's
    # A channel that is empty at the start is a channel all the same.
    empty = [
        at for at, name in enumerate(names) if at not in layout.worded and named_kind(name) in (None, "eeg")
    ]
    columns = sorted({*layout.numeric, *empty} - {*marked, *dating})
    if not (signals := set(columns) - set(clocks)) & set(layout.numeric):
        raise InputError(f"{path} has no columns of samples; a table of events goes after --triggers")
    dates = [] if set(clocks) & set(columns) else [at for at in clocks if at in layout.worded]
    signal, exact, texts = _samples(
        layout, columns, [at in signals for at in columns], marked + dates + dating
    )

    arrays = {names[columns[at]]: values for at, values in exact.items()}
    for at in dates:
        rows, ids, spellings = texts[at]
        arrays[f"{names[at]} (s)"] = _spread(rows, seconds_of_day(spellings)[ids], len(signal), np.nan)
    tracks = {}
    for at in marked:
        tracks[names[at]], arrays[names[at]] = _markers(*texts[at], len(signal))
        if dating and names[at].casefold() == "event id" and names[clocks[0]] in arrays:
            tracks[names[at]] = _dated(texts[at], texts[dating[0]], arrays[names[clocks[0]]])
    stated = next(filter(None, map(_STATED_RATE.search, layout.preamble.splitlines())), None)
    text = [names[at] for at in layout.worded if at not in texts and named_kind(names[at]) in (None, "eeg")]
    return Source(
        name=path.name,
        format="table",
        ch_names=[names[at] for at in columns],
        units=[units[at] for at in columns],
        sfreq=float(stated[1]) * (1000 if stated[2] else 1) if stated else None,
        n_samples=len(signal),
        read=reader_of(signal),
        tracks=tracks,
        arrays=arrays,
        notes=[f"passed over the columns of text {', '.join(text)}"] if text else [],
    )


def _names_and_units(layout: Layout) -> tuple[list[str], list[str | None]]:
    """Column names without their units ("C3 (µV)" is C3), and no two alike."""
    names, units, seen = [], [], Counter[str]()
    for title, below in zip(layout.titles(), [*layout.units, *[""] * layout.width], strict=False):
        parts = _WITH_UNIT.fullmatch(title)
        name, unit = (parts[1], parts[2]) if parts and unit_of(parts[2]) else (title or "unnamed", below)
        name = f"{name} ({below})" if below and is_clock(name) else name
        seen[name.casefold()] += 1
        if seen[name.casefold()] > 1 and named_kind(name) != "misc":
            raise InputError(f"{layout.path} has two columns named {name}; rename one")
        names.append(name if seen[name.casefold()] == 1 else f"{name} {seen[name.casefold()]}")
        units.append(unit_of(unit))
    return names, units


def _samples(
    layout: Layout, columns: list[int], signals: list[bool], worded: list[int]
) -> tuple[np.ndarray, dict[int, np.ndarray], dict[int, Cells]]:
    """The samples, the columns that count or keep time in full precision, and the worded columns."""
    exact: dict[int, list[np.ndarray]] = {}
    cells: dict[int, list[np.ndarray]] = {at: [np.empty((2, 0), np.int32)] for at in worded}
    spellings: dict[int, list[str]] = {at: [] for at in worded}
    parser, clocks = CellParser(layout, columns, worded), list(map(is_clock, layout.titles()))
    with disk_buffer(len(columns)) as samples:
        for block in layout.blocks():
            values, words = parser.parse(block)
            # Mind Monitor gives a marker a row of its own, which is no sample.
            sample = ~np.isnan(values[:, signals.index(True)])
            if not sample.all():
                marks = [words[at][0] >= 0 for at in worded if not (at in layout.numeric or clocks[at])]
                sample = ~(np.isnan(values[:, signals]).all(1) & np.any(marks, axis=0))
                values = values[sample]
            rows = samples.n_rows + np.cumsum(sample) - sample
            for at, (ids, spelt) in words.items():
                cells[at].append(
                    np.array([rows, ids + len(spellings[at])]).compress(ids >= 0, 1).astype(np.int32)
                )
                spellings[at] += [layout.pointed(cell.strip()) for cell in spelt]
            if not samples.n_rows:
                firsts = enumerate(values[:2000].T)
                exact = {at: [] for at, own in firsts if not signals[at] or behaviour(own) == "counts"}
            for at, parts in exact.items():
                parts.append(values[:, at].copy())
            samples.add(values)
        if samples.n_rows < 2:
            raise InputError(f"{layout.path} holds fewer than two rows of samples")
        signal = samples.array(mapped=True)
    # Without timestamps, nothing tells a stretch of missing samples from rows that a spreadsheet left empty.
    if len(hollow := parser.hollow) > 2 and not exact and not any(clocks):
        raise InputError(
            f"{layout.path} has {len(hollow)} rows of empty cells, from line {hollow[0]}; "
            "write NaN in them if samples are missing there, or remove them"
        )
    texts = {at: Cells._make([*np.hstack(cells[at]), spellings[at]]) for at in worded}
    return signal, {at: np.concatenate(parts) for at, parts in exact.items()}, texts


def _spread(rows: np.ndarray, values: np.ndarray, count: int, nothing: object) -> np.ndarray:
    column = np.full(count + 1, nothing, values.dtype)  # a marker may follow the last sample
    column[rows] = values
    return column[:count]


def _dated(codes: Cells, dates: Cells, clock: np.ndarray) -> Events:
    """OpenViBE writes events on a row near them, and their own times in another column."""
    times = {row: dates.spellings[at] for row, at in zip(dates.rows, dates.ids, strict=True)}
    known, found = np.flatnonzero(np.isfinite(clock)), list[tuple[str, str]]()
    for row, at in zip(codes.rows, codes.ids, strict=True):
        if own := [code for code in codes.spellings[at].split(":") if code]:
            found += zip(
                times[row].split(":") if times.get(row) else [clock[row]] * len(own), own, strict=True
            )
    rows = np.interp([float(time) for time, _ in found], clock[known], known, -1, len(clock))
    return Events.at(rows, [code for _, code in found])


def _parts_of(cell: str, codes: np.ndarray) -> list[str]:
    """The numbers that fell on one row, as in OpenViBE's 769:32779. A code such as 3:2 stays whole."""
    parts = re.split(r" *[:;|+ ] *", cell)
    joined = len(parts) > 1 and all(map(str.isdecimal, parts))
    return parts if joined and any(len(part) > 2 or part in codes for part in parts) else [cell]


def _markers(
    rows: np.ndarray, ids: np.ndarray, spellings: list[str], count: int
) -> tuple[Events, np.ndarray]:
    """A marker column's events, and its code at each sample. One that is mostly filled is a trigger channel."""
    codes, same = np.unique(
        [code_name(cell) if cell not in EMPTY else "" for cell in spellings] or [""], return_inverse=True
    )
    each = _spread(rows, same[ids], count, len(codes))
    filled = (codes != "")[same][ids]
    if filled.sum() > count / 2 and all(re.fullmatch(r"-?\d*\.?\d*(e-\d+)?", code) for code in codes):
        column = np.array([float(code or "nan") for code in [*codes, ""]])[each]
        return Events.of_channel(np.where(np.isnan(column), 0, column)), column
    column = np.append(np.where(codes != "", codes, "n/a"), "n/a").astype(object)[each]
    rows, ids = rows[filled], same[ids[filled]]
    fresh = np.r_[True, (np.diff(ids) != 0) | (np.diff(rows) > 1)][: len(rows)]
    if len(rows) > count / 2:
        fresh &= (codes != "0")[ids]
    parts = [_parts_of(code, codes) for code in codes]
    onsets = np.repeat(rows[fresh], [len(parts[at]) for at in ids[fresh]])
    active = _spread(rows, (codes != "0")[ids], count, False)
    return Events.of_stretches(onsets, [code for at in ids[fresh] for code in parts[at]], active), column
