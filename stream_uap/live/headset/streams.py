"""Finds another program's LSL streams, and makes sense of what they say about themselves."""

import time
from collections.abc import Iterator
from contextlib import suppress

import msgspec
import numpy as np

from stream_uap.core.errors import InputError, names_in
from stream_uap.core.task import Task, channel_key
from stream_uap.data.channels import kinds_of, numbered
from stream_uap.data.units import unit_of
from stream_uap.live.headset.adaptor import SourceLayout
from stream_uap.live.headset.clocks import SenderClock
from stream_uap.live.headset.listings import likely_markers, named, only, signals_named
from stream_uap.live.headset.marker_reader import MarkerReader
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
    grid: str | None = None
    codes: str | None = None
    repeats: int | None = None


class Headset:
    """A source and its markers. Making one waits for both; neither is read until `open`."""

    def __init__(self, node: Node, wanted: SourceOptions, task: Task) -> None:
        self._node, self._wanted = node, wanted
        self._finder = lsl.StreamFinder(node.peers)
        self._readers: dict[str, MarkerReader] = {}  # by option; both may have the same
        self._clock, self._has_sent = SenderClock(), False

        def find() -> lsl.Inlet | None:
            if not signals_named(self._finder.streams(), wanted.source):
                return None
            time.sleep(SURVEY_SECONDS)
            found = only(signals_named(self._finder.streams(), wanted.source), "source")
            return found.connect() if found else None

        what = f"the LSL stream {wanted.source!r} (`stream-uap doctor` lists those in sight)"
        self._signal = node.wait(what, find, quiet=1)
        self.stream = stream = self._signal.listing
        if not stream.numeric or not stream.sfreq:
            raise InputError(f"{stream.name!r} holds no regular samples; name the stream of the EEG")
        names, kinds, units = self._channels(task)
        needed = set(map(channel_key, task.ch_names))
        trigger = self._choose_markers(names, kinds)
        codes = self._track("codes", wanted.codes, names) if wanted.codes else None
        rows = [r for r, name in enumerate(names) if kinds[r] == "eeg" or channel_key(name) in needed]
        self.ch_names = tuple(names[row] for row in rows) or tuple(names)
        first = next((row for row in rows if channel_key(names[row]) in needed), 0)
        unit = unit_of(units[first], powers=True)
        self.layout = SourceLayout(stream.sfreq, len(names), rows or range(len(names)), unit, trigger, codes)
        reader = self._readers.get("markers")
        marked = names[trigger] if trigger is not None else reader and reader.name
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
        asked, streams = self._wanted.markers, self._finder.streams()
        if self._wanted.hop or (asked or "").casefold() == "none":
            return None
        if not asked and named(streams, own := f"{self.stream.name}-annotations"):
            asked = own
        triggers = [name for name, kind in zip(names, kinds, strict=True) if kind == "stim"]
        likely = [f"the stream {stream.name}" for stream in likely_markers(streams)]
        if triggers and not asked:
            asked, choices = triggers[0], f"the markers could be in {', '.join(triggers + likely)}"
            if len(triggers) > 1:
                raise InputError(f"{choices}; name one with --markers")
            if likely:
                self._node.say(f"{choices}; taking the first, unless --markers names another")
        return self._track("markers", asked, names) if asked or likely or self._wanted.events else None

    def _track(self, option: str, asked: str | None, names: list[str]) -> int | None:
        """The channel of this name, or else None once its marker stream has been found."""
        if asked and channel_key(asked) in (keys := list(map(channel_key, names))):
            return keys.index(channel_key(asked))
        same = next((reader for reader in self._readers.values() if reader.name == asked), None)
        self._readers[option] = same or MarkerReader(self._node, self._finder, self.stream, option, asked)
        self._readers[option].wait()
        return None

    def open(self) -> None:
        """The markers first: a sender may start as soon as its samples have a reader."""
        for reader in set(self._readers.values()):
            reader.open()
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
                    self._finder.rest()
                    return True
        return False

    def pull(self, timeout: float) -> tuple[np.ndarray, np.ndarray]:
        data, stamps = self._signal.pull(timeout)
        # Not from the very first sample: LSL replaces a stamp of 0 with its own clock's.
        if len(stamps) and (self._has_sent or len(stamps) > 1):
            self._clock.hear(stamps[-1], lsl.clock())
        self._has_sent |= len(stamps) > 0
        return data, stamps

    def markers(self) -> Iterator[tuple[float, str, bool]]:
        """Those that have come: each one's time by the samples' clock, itself, and whether it is of --codes."""
        pulled = {reader: list(reader.pull(self._clock)) for reader in set(self._readers.values())}
        for option, reader in self._readers.items():
            for stamp, marker in pulled[reader]:
                yield stamp, marker, option == "codes"
