"""XDF, as LabRecorder writes it: one stream of EEG, and any number of marker streams."""

import gzip
import json
import logging
import math
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyxdf

from stream_uap.core.errors import InputError, choose
from stream_uap.data.buffer import DiskBuffer, disk_buffer
from stream_uap.data.channels import numbered
from stream_uap.data.markers import Events, MarkerStream, is_marker_type
from stream_uap.data.readers.source import Hints, Source, reader_of
from stream_uap.data.readers.xdf_clocks import UNIX_SECONDS, is_off_clock, unix_less_lsl
from stream_uap.data.timeline import Timeline, usual_period
from stream_uap.data.units import unit_of

Stream = dict[str, Any]


def read(path: Path, hints: Hints) -> Source:
    with _complaints() as damage:
        streams, started = _load(path)
    signals = [name for name, stream in streams.items() if _is_signal(stream)]
    if not signals:
        raise InputError(
            f"{path} holds no stream of regular samples; its streams are {', '.join(streams) or 'none'}"
        )
    likely = [name for name in signals if _text(streams[name]["info"], "type").casefold() == "eeg"] or signals
    name = choose("stream", hints.signal, signals) if hints.signal else likely[0]
    info, signal = streams[name]["info"], streams[name]["time_series"]

    labels = _described(info, "label")
    named = len(set(labels) - {""}) == signal.shape[1]
    stamps, nominal = streams[name]["time_stamps"], float(_text(info, "nominal_srate"))
    sfreq = hints.sfreq or nominal
    advice = {}
    # Our own streams number their samples and say what they hold, at whatever speed they were played.
    if ours := json.loads(_text(_child(info, "desc"), "stream_uap") or "{}"):
        numbers = signal[:, labels.index("sample")].astype(float)
        stamps = stamps[0] + (numbers - numbers[0]) / sfreq if numbers[-1] < 2**24 else stamps
        events = ",".join(f"{code}={title}" for code, title in enumerate(ours["task"]["classes"], 1))
        advice = {"paradigm": ours["task"]["paradigm"], "events": events}
    timeline = replace(Timeline.of(stamps, sfreq), tick=1.0)
    markers: dict[str, list[Events]] = {}  # a stimulus program that was restarted makes a second stream
    for own in (own for other, own in streams.items() if other not in signals):
        placed = _markers(own, timeline, _shift(own, streams[name], started))
        markers.setdefault(_text(own["info"], "name"), []).append(placed)
    return Source(
        name=path.name,
        format=f"XDF, stream {name}",
        ch_names=labels if named else numbered(signal.shape[1]),
        kinds=_described(info, "type") if named else (),
        units=[unit_of(unit, powers=True) for unit in _described(info, "unit")] if named else (),
        sfreq=nominal,
        n_samples=len(signal),
        read=reader_of(signal),
        tracks={title: Events.joined(parts) for title, parts in markers.items()},
        notes=["the file is cut off or damaged; read the parts that are whole"] if damage else [],
        rivals=likely if len(likely) > 1 and not hints.signal else (),
        timeline=timeline,
        advice=advice,
        simulated=ours.get("simulated", False),
    )


def _load(path: Path) -> tuple[dict[str, Stream], str]:
    """The streams by name, and the start's date. Numbers go to disk as they are read; pyxdf would hold them twice."""
    buffers: dict[int, DiskBuffer] = {}
    off_clock: dict[int, list[np.ndarray]] = {}
    with gzip.open(path) if path.suffix.lower() == ".xdfz" else path.open("rb") as file, ExitStack() as stack:

        def divert(
            values: Any, stamps: np.ndarray, header: Stream, number: int
        ) -> tuple[Any, np.ndarray, Stream]:
            if len(stamps) and is_off_clock(stamps[-1], _text(header["info"], "created_at")):
                off_clock.setdefault(number, []).append(stamps.copy())
            if isinstance(values, np.ndarray) and not is_marker_type(_text(header["info"], "type")):
                if number not in buffers:
                    buffers[number] = stack.enter_context(disk_buffer(values.shape[1]))
                buffers[number].add(values)
                values = np.empty((len(values), 0))
            return values, stamps, header

        streams, seen = {}, Counter[str]()
        loaded, head = pyxdf.load_xdf(file, on_chunk=divert, dejitter_timestamps=False)
        for stream in loaded:
            if (number := stream["info"]["stream_id"]) in buffers:
                stream["time_series"] = buffers[number].array()[: len(stream["time_stamps"])]
            if sum(map(len, off_clock.get(number, ()))) == len(stream["time_stamps"]) > 0:
                stream["time_stamps"] = np.concatenate(off_clock[number])
            name = _text(stream["info"], "name")
            seen[name] += 1
            streams[name if seen[name] == 1 else f"{name}#{seen[name]}"] = stream
        return streams, _text((head or {}).get("info") or {}, "datetime")


@contextmanager
def _complaints() -> Iterator[list[logging.LogRecord]]:
    """pyxdf logs damage and reads on. Collect that, and keep its remarks off the terminal."""
    errors: list[logging.LogRecord] = []

    def collect(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.ERROR:
            errors.append(record)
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
    """One channel that does not keep its nominal rate holds markers, whatever its type."""
    info, stamps = stream["info"], stream["time_stamps"]
    if _text(info, "channel_format") == "string" or is_marker_type(_text(info, "type")) or len(stamps) < 2:
        return False
    slowness = usual_period(stamps) * float(_text(info, "nominal_srate"))
    return 0 < slowness < (1.5 if _text(info, "channel_count") == "1" else math.inf)


def _described(info: Stream, what: str) -> list[str]:
    return [_text(own or {}, what) for own in _child(_child(info, "desc"), "channels").get("channel", [])]


def _shift(markers: Stream, signal: Stream, started: str) -> float:
    """What puts the markers on the signal's clock, where just one of the two has Unix time."""
    if not (len(markers["time_stamps"]) and len(signal["clock_times"])):
        return 0.0
    apart = signal["time_stamps"][0] - markers["time_stamps"][0]
    hosts = {_text(stream["info"], "hostname") for stream in (markers, signal)}
    if abs(apart) > UNIX_SECONDS and (ahead := unix_less_lsl(started, signal["clock_times"][0], hosts)):
        return math.copysign(ahead, apart)
    return 0.0


def _markers(stream: Stream, timeline: Timeline, shift: float) -> Events:
    info = stream["info"]
    reader = MarkerStream(_text(info, "type"), float(_text(info, "nominal_srate")), _described(info, "label"))
    found = reader.push(stream["time_series"], stream["time_stamps"] + shift)
    return Events.at(timeline.locate(np.array([time for time, _ in found])), [code for _, code in found])
