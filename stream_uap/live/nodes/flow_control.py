"""The clean stream's outlet, and what its publisher knows of the classifier that reads it."""

import time

from stream_uap.core.errors import RunError
from stream_uap.live.node import BLOCK_SECONDS, POLL_SECONDS, Node, Stopped
from stream_uap.live.transport import lsl, wire
from stream_uap.live.transport.rig_streams import RigStreams


class FlowControl:
    """Without a classifier, nothing holds the stream back.

    `resumed` is set when a classifier starts after a crash, its own or the publisher's; it says where that
    classifier stands.
    """

    def __init__(self, node: Node, directory: RigStreams, header: wire.Header) -> None:
        self._node, self.header, self.outlet = node, header, directory.publish("clean", header)
        self._directory = directory
        self._inlet: lsl.Inlet | None = None
        self.ack: wire.Ack | None = None
        self.resumed: wire.Ack | None = None
        self._vanished = False
        self._joined_at, self._heard, self._look_due = 0, time.monotonic(), 0.0

    @property
    def done(self) -> bool:
        return self.ack is not None and self.ack.state in ("done", "failed")

    def hear(self, timeout: float = 0.0) -> wire.Ack | None:
        try:
            if not self._inlet and (inlet := self._directory.connect("acks")):
                inlet.open()
                self._directory.rest()
                self._inlet, self.ack, self._heard = inlet, wire.Ack("waiting"), time.monotonic()
            if not self._inlet:
                time.sleep(min(timeout, POLL_SECONDS))
            elif not self.done and (ack := self._inlet.latest(wire.Ack, timeout)):
                starts = self.ack and self.ack.state == "waiting" and ack.state == "running"
                if starts and (self._vanished or ack.resumes):
                    self.resumed, self._vanished = ack, False
                    self._node.say("the classifier is here: going on")
                self.ack, self._heard = ack, time.monotonic()
        except lsl.StreamLost:
            if self._inlet:
                self._inlet = self.ack = None
                self._vanished, self._heard = True, time.monotonic()
                self._node.warn("classify has vanished; start it again")
        return self.ack

    def await_start(self, quiet: float = 0.0) -> None:
        def has_reader() -> bool:
            # In this order: a classifier opens no stream before its acknowledgements have a reader.
            is_read = self.outlet.is_read()
            return bool(self.hear()) or is_read

        self._node.wait(
            f"`stream-uap classify`, or any other reader of {self.outlet.name}", has_reader, quiet=quiet
        )
        # It may be holding the start for a jammer, so only its silence counts against the timeout.
        while self._vanished or (self.ack and self.ack.state == "waiting"):
            if self._node.stop.requested:
                raise Stopped
            self.hear(BLOCK_SECONDS)
            self._node.check_patience("the classifier to start", time.monotonic() - self._heard)
            if self.done:
                break
        self._check()

    def hold(self, stop: int, *, for_return: bool = True) -> None:
        """Wait until the samples up to this index fit the classifier's queues, or until it is back."""
        if (since := time.monotonic()) >= self._look_due:
            self._look_due = since + BLOCK_SECONDS
            self.hear()
        while not (self._can_take(stop, for_return) or self._node.stop.requested):
            self.hear(BLOCK_SECONDS)
            waited = time.monotonic() - max(since, self._heard)
            self._node.check_patience(
                f"the classifier to {'return' if self._vanished else 'catch up'}", waited
            )

    def _can_take(self, stop: int, for_return: bool) -> bool:
        if for_return and (self.resumed or self._vanished):
            self._joined_at = 0
            return self.done or not self._vanished
        if not self.ack:
            self._joined_at = stop
        return not self.ack or self.done or stop - max(self.ack.position, self._joined_at) <= wire.WINDOW

    def await_end(self, *, for_return: bool = True) -> None:
        """The classifier is owed its last trials, so only a second request to stop ends this wait."""
        stop = self._node.stop
        for_return = for_return and not stop.requested
        asked, stop.requested = stop.requested, False

        def is_over() -> bool:
            ack = self.hear(BLOCK_SECONDS)
            return self.done or (bool(self.resumed) or not (ack or self._vanished) if for_return else not ack)

        self._node.wait("the classifier to finish", is_over, quiet=2)
        stop.requested |= asked
        self._check()

    def _check(self) -> None:
        if self.ack and self.ack.state == "failed":
            raise RunError(f"the classifier gave up: {self.ack.reason}")

    def close(self) -> None:
        self.outlet.close()
