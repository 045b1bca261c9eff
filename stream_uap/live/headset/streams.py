"""Finds another program's LSL streams, and makes sense of what they say about themselves."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

import msgspec
import numpy as np

from stream_uap.core.errors import InputError, names_in
from stream_uap.core.task import Task, channel_key
from stream_uap.data.channels import kinds_of, numbered
from stream_uap.data.markers import MarkerStream, is_marker_type
from stream_uap.data.units import unit_of
from stream_uap.live.headset.adaptor import SourceLayout
from stream_uap.live.headset.clocks import SenderClock
from stream_uap.live.node import POLL_SECONDS, Node
from stream_uap.live.transport import lsl

# Long enough for every stream to answer, so that a namesake is noticed.
SURVEY_SECONDS = 1.0


class SourceOptions(msgspec.Struct, frozen=True, omit_defaults=True):
    """The options of --source."""

    source: str
    markers: str | None = None
    events: str | None = None
    hop: float | None = None
    unit: str | None = None
    names: str | None = None


def _is_markers(stream: lsl.StreamListing) -> bool:
    return is_marker_type(stream.type) or not (stream.numeric or stream.type.casefold() == "control")


def signals_named(streams: list[lsl.StreamListing], name: str) -> list[lsl.StreamListing]:
    """A program's EEG, its other sensors and its markers often share a name and an id."""
    named = _named(streams, name)
    signals = [stream for stream in named if not _is_markers(stream)]
    return [stream for stream in signals if stream.type.casefold() == "eeg"] or signals or named


def _listed(streams: Sequence[lsl.StreamListing]) -> str:
    return ", ".join(f"{s.name!r} ({s.type}, id {s.source_id!r}, on {s.host})" for s in streams[:12])


def _only(found: list[lsl.StreamListing], what: str, option: str) -> lsl.StreamListing | None:
    if len(found) > 1:
        raise InputError(
            f"{len(found)} streams could be {what}: {_listed(found)}; give {option} a name or id of just one"
        )
    return found[0] if found else None


def _named(streams: list[lsl.StreamListing], name: str) -> list[lsl.StreamListing]:
    return (
        [stream for stream in streams if stream.name == name]
        or [stream for stream in streams if stream.source_id == name]
        or [stream for stream in streams if stream.name.casefold() == name.casefold()]
    )


class _MarkerInlet:
    def __init__(self, inlet: lsl.Inlet, signal_rate: float) -> None:
        self.inlet, stream = inlet, inlet.listing
        self._events = MarkerStream(stream.type, stream.sfreq, [label for label, _, _ in inlet.channels()])
        # mne-lsl's player stamps each annotation one sample early.
        self._early = 1 / signal_rate if stream.type == "annotations" else 0.0
        self._clock, self._said = SenderClock(), False

    def pull(self, onto: SenderClock, say: Callable[[str], None]) -> Iterator[tuple[float, str]]:
        while len((pulled := self.inlet.pull(0.0, 64))[0]):
            rows, stamps = pulled
            self._clock.hear(stamps[-1], now := lsl.clock())
            shift = self._clock.to(onto, unix=time.time() - now)
            if shift and not self._said:
                say(f"the markers' clock is {abs(shift):.4g} s from the samples'; they are moved onto that")
                self._said = True
            numeric = self.inlet.listing.numeric
            cells = rows if numeric else [[cell.decode(errors="replace") for cell in row] for row in rows]
            for stamp, code in self._events.push(cells, stamps):
                yield stamp + shift + self._early, code


class Headset:
    """A source and its markers. Making one waits for both; neither is read until `open`."""

    def __init__(self, node: Node, wanted: SourceOptions, task: Task) -> None:
        self._node, self._wanted = node, wanted
        self._finder = lsl.StreamFinder(node.peers)
        self._marker_name: str | None = None
        self._markers: _MarkerInlet | None = None
        self._clock, self._has_sent = SenderClock(), False

        def find() -> lsl.Inlet | None:
            if not signals_named(self._finder.streams(), wanted.source):
                return None
            time.sleep(SURVEY_SECONDS)
            found = _only(signals_named(self._finder.streams(), wanted.source), "the source", "--source")
            return found.connect() if found else None

        what = f"the LSL stream {wanted.source!r} (`stream-uap doctor` lists those in sight)"
        self._signal = node.wait(what, find, quiet=1)
        self.stream = stream = self._signal.listing
        if not stream.numeric or not stream.sfreq:
            raise InputError(f"{stream.name!r} holds no regular samples; name the stream of the EEG")
        names, kinds, units = self._channels(task)
        needed = set(map(channel_key, task.ch_names))
        trigger = self._choose_markers(names, kinds)
        rows = [r for r, name in enumerate(names) if kinds[r] == "eeg" or channel_key(name) in needed]
        self.ch_names = tuple(names[row] for row in rows) or tuple(names)
        first = next((row for row in rows if channel_key(names[row]) in needed), 0)
        unit = unit_of(units[first], powers=True)
        self.layout = SourceLayout(stream.sfreq, len(names), rows or range(len(names)), unit, trigger)
        marked = self._marker_name or (None if trigger is None else names[trigger])
        self.hop = None if marked else wanted.hop or task.n_times / task.sfreq
        self.trials = (
            f"markers from {marked!r}" if marked else f"no markers, so a window every {self.hop:g} s"
        )

    def _channels(self, task: Task) -> tuple[list[str], list[str], list[str]]:
        count, described = self.stream.n_channels, self._signal.channels()
        described = described if len(described) == count else [("", "", "")] * count
        names = [label for label, _, _ in described]
        if self._wanted.names:
            if len(names := names_in(self._wanted.names)) != count:
                raise InputError(f"--names must name all {count} channels of the source, got {len(names)}")
        elif len(set(map(channel_key, names)) - {""}) < count:
            if count != task.n_channels and not set(task.ch_names) <= set(numbered(count)):
                raise InputError(
                    f"{self.stream.name!r} does not name its {count} channels; list them in order with --names"
                )
            names = list(task.ch_names) if count == task.n_channels else numbered(count)
            self._node.say(f"the source names no channels, so they are taken as {', '.join(names)}")
        kinds = kinds_of(names, [kind for _, kind, _ in described])
        return names, kinds, [unit for _, _, unit in described]

    def _choose_markers(self, names: list[str], kinds: list[str]) -> int | None:
        """Settle on a marker stream, or give the trigger channel; with neither, windows slide."""
        asked = self._wanted.markers
        if self._wanted.hop or (asked or "").casefold() == "none":
            return None
        if asked and channel_key(asked) in (keys := list(map(channel_key, names))):
            return keys.index(channel_key(asked))
        if not asked and _named(self._finder.streams(), own := f"{self.stream.name}-annotations"):
            asked = own
        triggers = [name for name, kind in zip(names, kinds, strict=True) if kind == "stim"]
        if triggers and not asked:
            choices = ", ".join(triggers + [f"the stream {stream.name}" for stream in self._likely_markers()])
            if len(triggers) > 1:
                raise InputError(f"the markers could be in {choices}; name one with --markers")
            if self._likely_markers():
                self._node.say(
                    f"the markers could be in {choices}; taking the first, unless --markers names another"
                )
            return names.index(triggers[0])
        self._marker_name = asked
        if asked or self._wanted.events or self._find_markers():
            what = f"the marker stream {asked!r}" if asked else "a marker stream"
            self._markers = self._node.wait(what, lambda: self._markers or self._find_markers(), quiet=1)
        return None

    def _likely_markers(self) -> list[lsl.StreamListing]:
        """Neither another player's annotations nor a rig's decisions are this source's markers."""
        return [
            stream
            for stream in self._finder.streams()
            if _is_markers(stream) and stream.type != "annotations" and not stream.name.endswith("-decisions")
        ]

    def _find_markers(self) -> _MarkerInlet | None:
        name, candidates = self._marker_name, self._likely_markers()
        if name:
            others = [stream for stream in self._finder.streams() if stream.uid != self.stream.uid]
            candidates = _named(candidates, name) or _named(others, name)
        found = _only(candidates, "the markers", "--markers")
        if found:
            self._marker_name = name or found.name
            if inlet := found.connect():
                self._markers = _MarkerInlet(inlet, self.stream.sfreq)
        return self._markers

    def open(self) -> None:
        """The markers first: a sender may start as soon as its samples have a reader."""
        if self._markers:
            with suppress(lsl.StreamLost):
                self._markers.inlet.open()
        self._signal.open()
        self._finder.rest()

    def reconnect(self) -> bool:
        """Whether the source is back, as it was."""
        time.sleep(POLL_SECONDS)
        old = self.stream
        found = signals_named(self._finder.streams(), self._wanted.source)
        for stream in found if len(found) == 1 else [one for one in found if one.source_id == old.source_id]:
            same = (stream.n_channels, stream.sfreq, stream.numeric) == (old.n_channels, old.sfreq, True)
            if same and (inlet := stream.connect()) and inlet.channels() == self._signal.channels():
                with suppress(lsl.StreamLost):
                    inlet.open()
                    self._signal, self.stream = inlet, stream
                    self._clock, self._has_sent = SenderClock(), False
                    return True
        return False

    def pull(self, timeout: float) -> tuple[np.ndarray, np.ndarray]:
        data, stamps = self._signal.pull(timeout)
        # Not from the very first sample: LSL replaces a stamp of 0 with its own clock's.
        if len(stamps) and (self._has_sent or len(stamps) > 1):
            self._clock.hear(stamps[-1], lsl.clock())
        self._has_sent |= len(stamps) > 0
        return data, stamps

    def markers(self) -> Iterator[tuple[float, object]]:
        """Those that have come, on the samples' clock. Their sender may leave and return, as between blocks."""
        try:
            if self._marker_name and not self._markers and (found := self._find_markers()):
                found.inlet.open()
                self._finder.rest()
            if self._markers and self._clock.known:
                yield from self._markers.pull(self._clock, self._node.say)
        except lsl.StreamLost:
            self._markers = None
            self._node.say(
                f"the marker stream {self._marker_name!r} has gone; no trial starts until it is back"
            )
