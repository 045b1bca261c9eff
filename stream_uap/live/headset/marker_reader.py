"""Reads another program's marker stream. Its sender may leave and return, as between blocks."""

import time
from collections.abc import Iterator
from contextlib import suppress

from stream_uap.data.markers import MarkerStream
from stream_uap.live.headset.clocks import SenderClock
from stream_uap.live.headset.listings import likely_markers, named, only
from stream_uap.live.node import Node
from stream_uap.live.transport import lsl


class MarkerReader:
    """The stream that the option --`option` names, or without a `name` the only marker stream in sight."""

    def __init__(
        self, node: Node, finder: lsl.StreamFinder, signal: lsl.StreamListing, option: str, name: str | None
    ) -> None:
        self._node, self._finder, self._signal, self._option, self.name = node, finder, signal, option, name
        self._inlet: lsl.Inlet | None = None

    def _find(self) -> lsl.Inlet | None:
        if self._inlet:
            return self._inlet
        streams, signal = self._finder.streams(), self._signal
        candidates = likely_markers(streams)
        if self.name:
            others = [one for one in streams if (one.name, one.type) != (signal.name, signal.type)]
            candidates = named(candidates, self.name) or named(others, self.name)
        if found := only(candidates, self._option):
            self.name, self._inlet = self.name or found.name, found.connect()
        if found and self._inlet:
            self._events = MarkerStream(found.type, found.sfreq, [one[0] for one in self._inlet.channels()])
            # mne-lsl's player stamps each annotation one sample early.
            self._early = 1 / signal.sfreq if found.type == "annotations" else 0.0
            self._clock, self._said = SenderClock(), False
        return self._inlet

    def wait(self) -> None:
        what = f"the marker stream {self.name!r}" if self.name else "a marker stream"
        self._node.wait(what, self._find, quiet=1)

    def open(self) -> None:
        if self._inlet:
            with suppress(lsl.StreamLost):
                self._inlet.open()

    def pull(self, onto: SenderClock) -> Iterator[tuple[float, str]]:
        """The markers that have come, each with its time by the clock `onto`."""
        try:
            if not self._inlet and (inlet := self._find()):
                inlet.open()
                self._finder.rest()
            if self._inlet and onto.known:
                yield from self._pulled(self._inlet, onto)
        except lsl.StreamLost:
            self._inlet = None
            self._node.say(f"the marker stream {self.name!r} has gone; no trial starts until it is back")

    def _pulled(self, inlet: lsl.Inlet, onto: SenderClock) -> Iterator[tuple[float, str]]:
        while len((pulled := inlet.pull(0.0, 64))[0]):
            rows, stamps = pulled
            self._clock.hear(stamps[-1], now := lsl.clock())
            shift = self._clock.to(onto, unix=time.time() - now)
            if shift and not self._said:
                self._node.say(
                    f"the markers' clock is {abs(shift):.4g} s from the samples'; they are moved onto that"
                )
                self._said = True
            numeric = inlet.listing.numeric
            cells = rows if numeric else [[cell.decode(errors="replace") for cell in row] for row in rows]
            for stamp, code in self._events.push(cells, stamps):
                yield stamp + shift + self._early, code
