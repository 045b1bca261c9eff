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

        self._path, self._offset, self._paused = path, 256 * (count + 1), head[195:197] == b"+D"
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
        if not self._paused or not self._annotating.any():
            return source
        data, size = np.memmap(self._path, np.uint8, "r", self._offset), len(self._annotating)
        records = data[: len(data) // size * size].reshape(-1, size)[:, self._annotating]
        tals = [_TAL.findall(record.tobytes()) for record in records]
        starts, length = np.array([float(own[0][0]) for own in tals]), source.n_samples // len(tals)
        stamps = (starts[:, None] + np.arange(length) / source.rate()).ravel()
        lost = np.rint(np.diff(stamps) * source.rate() - 1).clip(0).astype(np.int64)
        line = Timeline.of(stamps, source.rate(), lost)
        source = replace(source, timeline=line)
        marks = [
            (float(time), text.decode(errors="replace"), float(seconds or 0))
            for own in tals
            for time, seconds, texts in own
            for text in filter(None, texts.split(b"\x14"))
        ]
        times, codes, seconds = np.array(marks, object).reshape(-1, 3).T
        tracks = {name: source.placed(events) for name, events in source.tracks.items()}
        return replace(
            source,
            tracks=tracks | {"annotations": Events.at(line.locate(times.astype(float)), codes, seconds)},
        )


def status_tracks(values: np.ndarray, name: str) -> dict[str, Events]:
    """BioSemi's 16 trigger lines. Those that are not connected read high, so the rest need not be 0.

    The upper eight are part of the code only if they switch with the lower; often they hold a response box.
    """
    lines = np.rint(values).astype(np.int64) & 0xFFFF
    low, high = lines & 0xFF, lines & 0xFF00
    high ^= np.bincount(high).argmax()
    if (rest := low.min()) > 0:
        low[: np.argmax(low == rest)] = 0
        low[low == rest] = 0
    switches = np.flatnonzero(np.diff(high)) + 1
    if not len(switches) or np.mean(low[switches] != low[switches - 1]) > 0.5:
        return {name: Events.of_channel(low | high)}
    return {name: Events.of_channel(low), f"{name}, upper lines": Events.of_channel(high)}
