"""The only module that talks to pylsl: finding, publishing and reading a rig's streams."""

import math
import time
from collections.abc import Callable
from functools import cache

import msgspec
import numpy as np
import pylsl
import pylsl.util

from stream_uap.core.errors import InputError, RunError
from stream_uap.live.loopback import LSL_SETTINGS, refuse_other_hosts
from stream_uap.live.wire import MAX_CHUNK, WINDOW, Ack, Header

# A rig's streams, and the node that publishes each.
ROLES = {"clean": "replay", "jammed": "jam", "jamming": "jam", "acks": "classify"}
QUEUE = 4 * WINDOW
CONNECT_SECONDS = 5.0
ROLL_CALL_SECONDS = 0.3
LINGER_SECONDS = 0.3

clock = pylsl.local_clock


class Gone(Exception):
    """The other end of a stream has closed it, or has died."""


@cache
def configure() -> None:
    """Call before any other use of LSL. These settings outrank LSLAPICFG and every lsl_api.cfg."""
    pylsl.set_config_content(LSL_SETTINGS)


def _queue_seconds(info: pylsl.StreamInfo) -> int:
    return math.ceil(QUEUE / info.nominal_srate()) if info.nominal_srate() else 1


class Directory:
    """The streams of one rig that are visible now. It searches in the background until it is closed."""

    def __init__(self, rig: str) -> None:
        configure()
        self.rig = rig
        self._since = time.monotonic()
        self._resolver = pylsl.ContinuousResolver(
            pred=" or ".join(f"name='{self.name(role)}'" for role in ROLES), forget_after=3.0
        )
        self._shunned: set[str] = set()

    def name(self, role: str) -> str:
        return f"{self.rig}-{role}"

    def all(self, role: str) -> list[pylsl.StreamInfo]:
        return [
            info
            for info in self._resolver.results()
            if info.name() == self.name(role) and info.uid() not in self._shunned
        ]

    def connect(self, role: str) -> "Inlet | None":
        """Read the description of the stream in this role, if there is one. No stream is offered twice."""
        found = self.all(role)
        if len(found) > 1:
            raise InputError(
                f"{len(found)} streams are named {self.name(role)}; stop all but one `{ROLES[role]}`, "
                "or give each rig its own --rig"
            )
        if not found:
            return None
        self._shunned.add(found[0].uid())
        try:
            return Inlet(found[0])
        except Gone:
            return None

    def as_long_as(self, inlet: "Inlet", find: Callable[[], object]) -> Callable[[], object]:
        """Wrap a search so that it ends with this stream, whose end an idle inlet would not notice."""

        def find_or_fail() -> object:
            if all(info.name() != inlet.name for info in self._resolver.results()):
                raise Gone
            return find()

        return find_or_fail

    def close(self) -> None:
        del self._resolver

    def publish(self, role: str, header: Header | None = None) -> "Outlet":
        """Open a stream of samples, or without a header one of messages, unless its name is taken."""
        time.sleep(max(0.0, self._since + ROLL_CALL_SECONDS - time.monotonic()))
        if self.all(role):
            raise InputError(
                f"the rig {self.rig} already has a `{ROLES[role]}`; stop it, or choose another --rig"
            )
        return Outlet(self.name(role), header)


class Outlet:
    def __init__(self, name: str, header: Header | None) -> None:
        # No source id: an inlet must not silently resume on another run's stream.
        if header is None:
            info = pylsl.StreamInfo(name, "Control", 1, pylsl.IRREGULAR_RATE, pylsl.cf_string, "")
        else:
            channels = header.channels()
            kind = "Image" if header.task.paradigm == "image" else "EEG"
            info = pylsl.StreamInfo(name, kind, len(channels), header.task.sfreq, pylsl.cf_double64, "")
            listing = info.desc().append_child("channels")
            for channel in channels:
                entry = listing.append_child("channel")
                for key, value in zip(("label", "type", "unit"), channel, strict=True):
                    entry.append_child_value(key, value)
            info.desc().append_child_value("stream_uap", msgspec.json.encode(header).decode())
        try:
            self._outlet = pylsl.StreamOutlet(info, max_buffered=_queue_seconds(info))
        except RuntimeError as error:
            raise RunError(f"cannot open the LSL stream {name}; is the loopback interface up?") from error
        refuse_other_hosts()
        self.name = name
        self.push = self._outlet.push_chunk

    def send(self, ack: Ack) -> None:
        self._outlet.push_sample([msgspec.json.encode(ack)])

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

    def __init__(self, info: pylsl.StreamInfo) -> None:
        self.name = info.name()
        numeric = info.channel_format() == pylsl.cf_double64
        self._rows = np.empty((MAX_CHUNK, info.channel_count())) if numeric else None
        self._inlet = pylsl.StreamInlet(info, max_buflen=_queue_seconds(info), recover=False, as_numpy=True)
        try:
            self._info = self._inlet.info(CONNECT_SECONDS)
        except (pylsl.util.LostError, pylsl.util.TimeoutError):
            raise Gone from None

    def header(self) -> Header:
        try:
            header = msgspec.json.decode(self._info.desc().child_value("stream_uap"), type=Header)
            if self._rows is None or len(header.channels()) != self._rows.shape[1]:
                raise msgspec.DecodeError("it has other channels than it lists")
        except msgspec.DecodeError as error:
            raise InputError(
                f"the stream {self.name} was not made by this version of stream-uap ({error}); "
                "choose another --rig"
            ) from None
        return header

    def open(self) -> None:
        try:
            self._inlet.open_stream(CONNECT_SECONDS)
        except (pylsl.util.LostError, pylsl.util.TimeoutError):
            raise Gone from None

    def pull(self, timeout: float, most: int = MAX_CHUNK) -> tuple[np.ndarray, np.ndarray]:
        """Block until something comes. Gives the rows, valid until the next pull, and their timestamps."""
        try:
            return self._inlet.pull_chunk(timeout, most, self._rows, min_samples=1)
        except pylsl.util.LostError:
            raise Gone from None

    def latest_ack(self, timeout: float) -> Ack | None:
        rows, _ = self.pull(timeout, 16)
        try:
            return msgspec.json.decode(rows[-1, 0], type=Ack) if len(rows) else None
        except (msgspec.DecodeError, TypeError):
            return None
