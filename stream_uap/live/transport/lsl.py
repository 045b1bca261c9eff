"""The only module that talks to pylsl: finding, publishing and reading streams."""

import math
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, cached_property
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import msgspec
import numpy as np

from stream_uap.core.errors import InputError, RunError
from stream_uap.live.node import BLOCK_SECONDS
from stream_uap.live.transport import discovery, liblsl
from stream_uap.live.transport.loopback import lsl_settings, refuse_other_hosts
from stream_uap.live.transport.wire import MAX_CHUNK, WINDOW, Header

if TYPE_CHECKING:
    import pylsl
else:
    pylsl = liblsl.load()

QUEUE = 4 * WINDOW
MESSAGE_QUEUE = 200  # in hundreds
CONNECT_SECONDS = 5.0
LINGER_SECONDS = 0.3
FORGET_SECONDS = 3.0

clock = pylsl.local_clock
FAILURES = pylsl.util.LostError, pylsl.util.TimeoutError
State = TypeVar("State")


class StreamLost(Exception):
    """The other end of a stream has closed it, or has died."""


@contextmanager
def _or_lost() -> Iterator[None]:
    try:
        yield
    except FAILURES:
        raise StreamLost from None


@cache
def configure(peers: tuple[str, ...]) -> None:
    """Call before any other use of LSL. These settings outrank LSLAPICFG and every lsl_api.cfg."""
    pylsl.set_config_content(lsl_settings(peers))


def version() -> str:
    return "{}.{}".format(*divmod(pylsl.library_version(), 100))


def _queue_seconds(info: pylsl.StreamInfo) -> int:
    return math.ceil(QUEUE / info.nominal_srate()) if info.nominal_srate() else MESSAGE_QUEUE


@contextmanager
def _patient_threads() -> Iterator[None]:
    """Threads that start meanwhile keep their share of the processor, but do not interrupt whoever wakes them.

    liblsl wakes each reader's sending thread at every sample, so on a shared core it would cut in ten times a chunk.
    """
    if sys.platform != "linux" or os.sched_getscheduler(0) != os.SCHED_OTHER:
        yield
        return
    with suppress(OSError):  # a sandbox may forbid it
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    try:
        yield
    finally:
        with suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))


class StreamListing(NamedTuple):
    """What any stream says of itself when it is found. `remote` is whether its clock may differ from ours."""

    name: str
    type: str
    source_id: str
    host: str
    n_channels: int
    sfreq: float
    numeric: bool
    uid: str
    remote: bool
    info: pylsl.StreamInfo

    @classmethod
    def of(cls, info: pylsl.StreamInfo, remote: bool) -> "StreamListing":
        names = info.name(), info.type(), info.source_id(), info.hostname()
        numeric = info.channel_format() != pylsl.cf_string
        return cls(*names, info.channel_count(), info.nominal_srate(), numeric, info.uid(), remote, info)

    def connect(self) -> "Inlet | None":
        try:
            return Inlet(self)
        except StreamLost:
            return None

    def is_dead(self) -> bool:
        try:
            return pylsl.StreamInlet(self.info, recover=False).info(BLOCK_SECONDS).uid() != self.uid
        except FAILURES as error:
            return isinstance(error, pylsl.util.LostError)


class StreamFinder:
    """Searches in the background, for every stream unless a `query` narrows it. Only checked names may enter that."""

    def __init__(self, peers: tuple[str, ...], query: str | None = None) -> None:
        configure(peers)
        self._peers, self._query = peers, query
        self._resolver: pylsl.ContinuousResolver | None = None
        self.streams()

    def streams(self) -> list[StreamListing]:
        if not self._resolver:
            self._resolver = pylsl.ContinuousResolver(pred=self._query, forget_after=FORGET_SECONDS)
        found = (StreamListing.of(info, bool(self._peers)) for info in self._resolver.results())
        return sorted(found, key=lambda stream: (stream.name, stream.uid))

    def rest(self) -> None:
        """Stop searching, which takes CPU. The next question starts afresh."""
        self._resolver = None


class Outlet:
    """A stream of samples, or given only an LSL type, one of JSON messages."""

    def __init__(self, name: str, header: Header | str, peers: tuple[str, ...]) -> None:
        configure(peers)
        # No source id: an inlet must not silently resume on another run's stream.
        if isinstance(header, str):
            info = pylsl.StreamInfo(name, header, 1, pylsl.IRREGULAR_RATE, pylsl.cf_string, "")
        else:
            channels = header.channels()
            kind = "Image" if header.task.kind.image else "EEG"
            info = pylsl.StreamInfo(name, kind, len(channels), header.task.sfreq, pylsl.cf_double64, "")
            listing = info.desc().append_child("channels")
            for channel in channels:
                entry = listing.append_child("channel")
                for key, value in zip(("label", "type", "unit"), channel, strict=True):
                    entry.append_child_value(key, value)
            info.desc().append_child_value("stream_uap", msgspec.json.encode(header).decode())
        try:
            with _patient_threads():
                self._outlet = pylsl.StreamOutlet(info, max_buffered=_queue_seconds(info))
        except RuntimeError as error:
            raise RunError(f"cannot open the LSL stream {name}; is the loopback interface up?") from error
        if not peers:
            refuse_other_hosts()
        discovery.forward_queries()
        self.name = name
        self.push = self._outlet.push_chunk

    def send(self, message: msgspec.Struct, stamp: float = 0.0) -> None:
        self._outlet.push_sample([msgspec.json.encode(message)], stamp)

    def is_read(self) -> bool:
        return self._outlet.have_consumers()

    def close(self) -> None:
        """Give readers a moment for what is still on its way. The stream itself ends with the process.

        liblsl 1.18 crashes if an outlet is destroyed while anybody is connecting to it, so none ever is.
        """
        if self.is_read():
            time.sleep(LINGER_SECONDS)
        self._outlet.obj = None
        del self.push, self._outlet


class Inlet:
    """Until it is opened, the publisher does not count it as a reader."""

    def __init__(self, listing: StreamListing) -> None:
        self.listing, self.name, info = listing, listing.name, listing.info
        self._inlet = pylsl.StreamInlet(
            info,
            max_buflen=_queue_seconds(info),
            recover=False,
            processing_flags=pylsl.proc_clocksync if listing.remote else 0,
            as_numpy=True,
        )
        with _or_lost():
            self._info = self._inlet.info(CONNECT_SECONDS)

    @cached_property
    def _rows(self) -> np.ndarray:
        return np.empty((MAX_CHUNK, self.listing.n_channels))

    def header(self) -> Header:
        try:
            header = msgspec.json.decode(self._info.desc().child_value("stream_uap"), type=Header)
            doubles = self._info.channel_format() == pylsl.cf_double64
            if not doubles or len(header.channels()) != self.listing.n_channels:
                raise msgspec.DecodeError("it has other channels than it lists")
        except msgspec.DecodeError as error:
            raise InputError(
                f"the stream {self.name} was not made by this version of stream-uap ({error}); "
                "choose another --rig"
            ) from None
        return header

    def channels(self) -> list[tuple[str, str, str]]:
        """The label, type and unit of each channel that the stream describes."""
        described, entry = [], self._info.desc().child("channels").child("channel")
        while not entry.empty():
            label, kind, unit = (entry.child_value(key).strip() for key in ("label", "type", "unit"))
            described.append((label, kind, unit))
            entry = entry.next_sibling("channel")
        return described

    def clock_offset(self) -> float:
        """What to add to the publisher's clock to get ours. Only the first call takes time."""
        with _or_lost():
            return self._inlet.time_correction(CONNECT_SECONDS)

    def open(self) -> None:
        if self.listing.remote:
            self.clock_offset()
        with _or_lost():
            self._inlet.open_stream(CONNECT_SECONDS)

    def pull(self, timeout: float, most: int = MAX_CHUNK) -> tuple[np.ndarray, np.ndarray]:
        """Block until something comes. Gives the samples and their timestamps."""
        with _or_lost():
            return self._inlet.pull_chunk(timeout, most, min_samples=1)

    def pull_rows(self, timeout: float, most: int = MAX_CHUNK) -> tuple[np.ndarray, list[float]]:
        """The same for a rig's own stream, in a fifth less time. The rows are valid until the next pull."""
        with _or_lost():
            _, stamps = self._inlet.pull_chunk(timeout, 1, self._rows, as_numpy=False)
            if stamps and most > 1:
                stamps += self._inlet.pull_chunk(0.0, most - 1, self._rows[1:], as_numpy=False)[1]
        return self._rows[: len(stamps)], stamps

    def latest(self, kind: type[State], timeout: float) -> State | None:
        """The newest message of a stream of states."""
        rows, _ = self.pull(timeout, 16)
        while len(rows) == 16 and len(more := self.pull(0.0, 16)[0]):
            rows = more
        try:
            return msgspec.json.decode(rows[-1, 0], type=kind) if len(rows) else None
        except (msgspec.DecodeError, TypeError):
            return None
