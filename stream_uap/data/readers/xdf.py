"""XDF, as LabRecorder writes it: one stream of EEG, and any number of marker streams."""

import gzip
import json
import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyxdf

from stream_uap.core.errors import InputError, choose
from stream_uap.data.buffer import DiskBuffer, disk_buffer
from stream_uap.data.markers import Events, code_name
from stream_uap.data.readers.source import Hints, Source, kind_of, numbered, reader_of, unit_of, whole_channel
from stream_uap.data.timeline import Timeline, usual_period

Stream = dict[str, Any]
MARKER_TYPES = ("stim", "marker", "markers", "trigger", "trg")


def read(path: Path, hints: Hints) -> Source:
    with _complaints() as damage:
        streams = _load(path)
    signals = [name for name, stream in streams.items() if _is_signal(stream)]
    if not signals:
        raise InputError(
            f"{path} holds no stream of regular samples; its streams are {', '.join(streams) or 'none'}"
        )
    likely = [name for name in signals if _text(streams[name]["info"], "type").casefold() == "eeg"] or signals
    name = choose("stream", hints.signal, signals) if hints.signal else likely[0]
    info, signal = streams[name]["info"], streams[name]["time_series"]

    channels = _child(_child(info, "desc"), "channels").get("channel", [])
    labels = [_text(channel or {}, "label") for channel in channels]
    if len(set(labels) - {""}) != signal.shape[1]:
        labels, channels = numbered(signal.shape[1]), [{}] * signal.shape[1]
    kinds = [
        _kind(label, _text(channel, "type").casefold())
        for label, channel in zip(labels, channels, strict=True)
    ]
    units = [_text(channel, "unit") for channel, kind in zip(channels, kinds, strict=True) if kind == "eeg"]

    stamps, sfreq = streams[name]["time_stamps"], hints.sfreq or float(_text(info, "nominal_srate"))
    notes = ["the file is cut off or damaged; read the parts that are whole"] * bool(damage)
    advice = {}
    # Our own streams number their samples and say what they hold, at whatever speed they were played.
    if ours := json.loads(_text(_child(info, "desc"), "stream_uap") or "{}"):
        numbers = whole_channel(reader_of(signal), labels.index("sample"), *signal.shape).astype(float)
        stamps = stamps[0] + (numbers - numbers[0]) / sfreq if numbers[-1] < 2**24 else stamps
        events = ",".join(f"{code}={title}" for code, title in enumerate(ours["task"]["classes"], 1))
        advice = {"paradigm": ours["task"]["paradigm"], "events": events}
    timeline = Timeline.of(stamps, sfreq)
    tracks = {
        other: _markers(stream, timeline)
        for other, stream in streams.items()
        if len(stream["time_stamps"]) and other not in signals
    }
    for row in np.flatnonzero(np.array(kinds) == "stim").tolist():
        marks = Events.of_channel(whole_channel(reader_of(signal), row, *signal.shape))
        tracks[labels[row]] = Events.at(timeline.place(marks.onsets), marks.codes)
    return Source(
        name=path.name,
        format=f"XDF, stream {name}",
        ch_names=labels,
        kinds=kinds,
        unit=unit_of(units[0]) if units else None,
        sfreq=timeline.sfreq,
        n_samples=len(timeline),
        read=timeline.filling(reader_of(signal)),
        tracks=tracks,
        notes=[*timeline.notes, *notes],
        rivals=likely if len(likely) > 1 and not hints.signal else (),
        timeline=timeline,
        advice=advice,
        simulated=ours.get("simulated", False),
    )


def _load(path: Path) -> dict[str, Stream]:
    """The streams by name. Numbers are spooled as they are read; pyxdf would hold them all twice."""
    spools: dict[int, DiskBuffer] = {}
    with gzip.open(path) if path.suffix.lower() == ".xdfz" else path.open("rb") as file, ExitStack() as stack:

        def divert(
            values: Any, stamps: np.ndarray, header: Stream, number: int
        ) -> tuple[Any, np.ndarray, Stream]:
            if isinstance(values, np.ndarray):
                if number not in spools:
                    spools[number] = stack.enter_context(disk_buffer(values.shape[1]))
                spools[number].add(values)
                values = np.empty((len(values), 0))
            return values, stamps, header

        streams, seen = {}, Counter[str]()
        for stream in pyxdf.load_xdf(file, on_chunk=divert, dejitter_timestamps=False)[0]:
            if (number := stream["info"]["stream_id"]) in spools:
                stream["time_series"] = spools[number].array()[: len(stream["time_stamps"])]
            name = _text(stream["info"], "name")
            seen[name] += 1
            streams[name if seen[name] == 1 else f"{name}#{seen[name]}"] = stream
        return streams


@contextmanager
def _complaints() -> Iterator[list[logging.LogRecord]]:
    """pyxdf logs damage and reads on. Collect that, and keep its remarks off the terminal."""
    errors: list[logging.LogRecord] = []

    def collect(record: logging.LogRecord) -> bool:
        errors.extend([record] * (record.levelno >= logging.ERROR))
        return False

    logger = logging.getLogger("pyxdf.pyxdf")
    logger.addFilter(collect)
    try:
        yield errors
    finally:
        logger.removeFilter(collect)


def _child(element: dict[str, Any], name: str) -> Any:
    return (element.get(name) or [None])[0] or {}


def _text(element: dict[str, Any], name: str) -> str:
    return str(_child(element, name) or "").strip()


def _is_signal(stream: Stream) -> bool:
    return (
        _text(stream["info"], "channel_format") != "string"
        and _text(stream["info"], "type").casefold() not in MARKER_TYPES
        and float(_text(stream["info"], "nominal_srate")) > 0
        and len(stream["time_stamps"]) > 1
        and usual_period(stream["time_stamps"]) > 0
    )


def _kind(label: str, stated: str) -> str:
    return "stim" if stated in MARKER_TYPES else kind_of(label) if stated in ("", "eeg") else stated


def _markers(stream: Stream, timeline: Timeline) -> Events:
    values, places = stream["time_series"], timeline.locate(stream["time_stamps"])
    if isinstance(values, list):
        return Events.at(places, map(",".join, values))
    if float(_text(stream["info"], "nominal_srate")) > 0:
        events = Events.of_channel(values[:, 0])
        return Events.at(places[events.onsets.astype(int)], events.codes)
    if _text(stream["info"], "type") == "annotations":  # mne-lsl: a channel for each description
        channels = _child(_child(stream["info"], "desc"), "channels")["channel"]
        return Events.at(places, [_text(channels[row], "label") for row in np.abs(values).argmax(1)])
    return Events.at(places, [",".join(map(code_name, row)) for row in values])
