"""What MNE does not tell of an EDF or BDF file: its units, its pauses, and BioSemi's trigger lines."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from stream_uap.data.markers import Events
from stream_uap.data.readers.source import Source
from stream_uap.data.timeline import Timeline
from stream_uap.data.units import unit_of

_TAL = re.compile(rb"([+-][\d.]+)(?:\x15([\d.]*))?\x14([^\0]*)")


class EdfHeader:
    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            head = file.read(256)
            count = int(head[252:].strip(b"\0"))
            fields = file.read(256 * count)

        def field(offset: int, width: int) -> list[bytes]:
            return [fields[offset * count + at * width :][:width].strip(b" \0") for at in range(count)]

        self._path, self._offset = path, 256 * (count + 1)
        annotating = np.array([label.endswith(b"DF Annotations") for label in field(0, 16)])
        widths = np.array([int(n) for n in field(216, 8)]) * (3 if path.suffix.lower() == ".bdf" else 2)
        self._annotating = np.repeat(annotating, widths)  # for each byte of a record
        stated = [unit for unit, own in zip(field(96, 8), annotating, strict=True) if not own]
        self.units = [unit_of(re.sub(rb"[^ -~]+", b"u", unit).decode()) for unit in stated]
        self.scaled_by_mne = [
            {b"uV": "uV", b"\xb5V": "uV", b"\x83\xcaV": "uV", b"mV": "mV"}.get(u) for u in stated
        ]

    def with_pauses(self, source: Source) -> Source:
        """MNE joins the records of EDF+D, whose annotations keep the wall clock, and so misplaces them."""
        if not self._annotating.any():
            return source
        data, size = np.memmap(self._path, np.uint8, "r", self._offset), len(self._annotating)
        records = data[: len(data) // size * size].reshape(-1, size)
        length = source.n_samples // len(records)
        # Not every program that pauses says EDF+D, so the first and the last record's times decide.
        first, last = (_TAL.match(records[at, self._annotating].tobytes()) for at in (0, -1))
        seconds = float(last[1]) - float(first[1]) if first and last else 0
        if seconds * source.rate() < source.n_samples - length + 1:
            return source
        tals = [_TAL.findall(record.tobytes()) for record in records[:, self._annotating]]
        starts = np.array([float(own[0][0]) for own in tals])
        stamps = (starts[:, None] + np.arange(length) / source.rate()).ravel()
        lost = np.rint(np.diff(stamps) * source.rate() - 1).clip(0).astype(np.int64)
        line = Timeline.of(stamps, source.rate(), lost)
        source = source.on(line)
        marks = [
            (float(time), text.decode(errors="replace"), float(lasting or 0))
            for own in tals
            for time, lasting, texts in own
            for text in filter(None, texts.split(b"\x14"))
        ]
        times, codes, durations = np.array(marks, object).reshape(-1, 3).T
        annotations = Events.at(line.locate(times.astype(float)), codes, durations)
        return replace(source, tracks={**source.tracks, "annotations": annotations})


def status_tracks(values: np.ndarray, name: str) -> dict[str, Events]:
    """BioSemi's 16 trigger lines. Those that are not connected read high, so the rest need not be 0."""
    lines = np.rint(values).astype(np.int64)
    low, high = lines & 0xFF, lines & 0xFF00
    if (rest := low.min()) > 0:
        low[: np.argmax(low == rest)] = 0
        low[low == rest] = 0
    events = Events.of_channel(low | (high ^ np.bincount(high).argmax()))
    keys = events.codes.astype(int) % 256 == 0  # often a response box
    return {name: events.only(~keys), f"{name}, upper lines": events.only(keys)}
