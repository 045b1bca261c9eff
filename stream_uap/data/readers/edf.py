"""EDF and BDF. MNE takes longer to import than most files to read, and joins EDF+D's records across pauses."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from stream_uap.core.archive import release
from stream_uap.data.channels import named_kind
from stream_uap.data.markers import Events
from stream_uap.data.readers.source import Hints, Source
from stream_uap.data.timeline import Timeline
from stream_uap.data.units import unit_of

_TAL = re.compile(rb"([+-][\d.]+)(?:\x15([\d.]*))?\x14([^\0]*)")


def read(path: Path, hints: Hints) -> Source:
    data, bdf = np.asarray(np.memmap(path, np.uint8, "r")), path.suffix.lower() == ".bdf"

    def cells(offset: int, width: int, count: int) -> list[str]:
        text = data[offset : offset + width * count].tobytes().decode("latin-1")
        return [text[at * width :][:width].partition("\0")[0].strip() for at in range(count)]

    def numbers(offset: int, count: int) -> np.ndarray:
        return np.array([float(cell.replace(",", ".")) for cell in cells(offset, 8, count)])

    count, width = int(*cells(252, 4, 1)), 3 if bdf else 2
    labels, units = cells(256, 16, count), cells(256 + 96 * count, 8, count)
    low, high, least, most = numbers(256 + 104 * count, 4 * count).reshape(4, -1)
    gains = np.where(high == low, 1, high - low) / np.where(most == least, 1, most - least)
    sizes = numbers(256 + 216 * count, count).astype(int)
    body, size = data[256 * (count + 1) :], width * sizes.sum()
    if len(body) < size:
        raise EOFError("it ends before its first record")
    records = body[: len(body) // size * size].reshape(-1, size)
    stored = np.split(records, width * sizes.cumsum()[:-1], axis=1)  # each signal's bytes, by record
    signals = [at for at, label in enumerate(labels) if not label.endswith("DF Annotations")]
    ports = [at for at in signals if bdf and labels[at].casefold() in ("status", "trigger")]
    (declared, seconds), length = numbers(236, 2), int(sizes[signals].max())

    def channel(at: int, first: int, last: int) -> np.ndarray:
        """These records at the file's highest rate."""
        margin = int(sizes[at] < length)
        whole = _integers(stored[at][max(0, first - margin) : last + margin], width)
        values = whole & 0xFFFF if at in ports else whole * gains[at] + (low[at] - least[at] * gains[at])
        return (
            _faster(values, sizes[at], length, labels[at])[min(first, margin) * length :]
            if margin
            else values
        )

    def samples(rows: Sequence[int], start: int, stop: int) -> np.ndarray:
        release(data)
        first, skipped = divmod(start, length)
        own = [channel(signals[row], first, -(-stop // length))[skipped:][: stop - start] for row in rows]
        return np.array(own, float).T

    names = [labels[at] for at in signals]
    source = Source(
        name=path.name,
        format="BDF" if bdf else "EDF",
        ch_names=[f"{n}-{names[:at].count(n)}" if names.count(n) > 1 else n for at, n in enumerate(names)],
        units=[unit_of(re.sub(r"[^ -~]+", "u", units[at])) for at in signals],
        sfreq=float(length / (seconds or 1)),
        n_samples=length * len(records),
        read=samples,
        regular=True,
        notes=["the file is not as long as its header says; read what is there"]
        if declared != len(records)
        else [],
    )
    for at in ports:
        source = replace(source, tracks=_status_tracks(source.columns([signals.index(at)])[0], labels[at]))
    noting, tals = [own for at, own in enumerate(stored) if at not in signals], []
    for number in range(len(records)) if noting else ():
        tals.append(_TAL.findall(b"\0".join(own[number].tobytes() for own in noting)))
        if not number % 64:
            release(data)
    return _annotated(source, tals) if tals else source


def _integers(stored: np.ndarray, width: int) -> np.ndarray:
    if width == 2:
        return stored.view("<i2").ravel()
    padded = np.zeros((stored.size // 3, 4), np.uint8)
    padded[:, 1:] = stored.reshape(-1, 3)
    return padded.view("<i4").ravel() >> 8


def _faster(values: np.ndarray, size: int, length: int, label: str) -> np.ndarray:
    """EEG is interpolated. Anything else holds its value, which keeps a trigger's codes."""
    if named_kind(label) != "eeg":
        return values[np.arange(len(values) * length // size) * size // length]
    from scipy.signal import resample_poly

    return resample_poly(values, length, size, padtype="mean")


def _annotated(source: Source, tals: list[list[tuple[bytes, bytes, bytes]]]) -> Source:
    """Each record's first entry, without a text, is its time. Not every program that pauses says EDF+D."""
    starts = np.array([float(own[0][0]) for own in tals if own and own[0][2][:1] in b"\x14"])
    rate, length = source.rate(), source.n_samples // len(tals)
    marks = [
        (float(time), text.decode(errors="replace").partition("@@")[0], float(lasting or 0))
        for own in tals
        for time, lasting, texts in own
        for text in filter(None, texts.split(b"\x14"))
    ]
    times, codes, durations = np.array(marks, object).reshape(-1, 3).T
    onsets = (times - (starts[0] if len(starts) else 0)) * rate
    if len(starts) == len(tals) and np.ptp(starts) * rate >= source.n_samples - length + 1:
        stamps = (starts[:, None] + np.arange(length) / rate).ravel()
        line = Timeline.of(stamps, rate, np.rint(np.diff(stamps) * rate - 1).clip(0).astype(np.int64))
        source, onsets = source.on(line), line.locate(times.astype(float))
    events = Events.at(onsets, codes, durations)
    # Some programs put all annotations first, so those of a truncated file go on past its end.
    events = (
        events.only(events.onsets <= source.n_samples) if source.notes and not source.timeline else events
    )
    return replace(source, tracks={"annotations": events, **source.tracks})


def _status_tracks(values: np.ndarray, name: str) -> dict[str, Events]:
    """BioSemi's 16 trigger lines. Those that are not connected read high, so the rest need not be 0."""
    lines = np.rint(values).astype(np.int64)
    low, high = lines & 0xFF, lines & 0xFF00
    if (rest := low.min()) > 0:
        low[: np.argmax(low == rest)] = 0
        low[low == rest] = 0
    events = Events.of_channel(low | (high ^ np.bincount(high).argmax()))
    keys = events.codes.astype(int) % 256 == 0  # often a response box
    return {name: events.only(~keys), f"{name}, upper lines": events.only(keys)}
