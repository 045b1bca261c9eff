"""Finds and publishes a rig's streams by their roles."""

import math
import time
from collections.abc import Callable

from stream_uap.core.errors import InputError
from stream_uap.live.node import Node
from stream_uap.live.transport import lsl
from stream_uap.live.transport.wire import Header

# A rig's streams, and the node that publishes each.
ROLES = {"clean": "replay", "jammed": "jam", "jamming": "jam", "acks": "classify"}
ROLL_CALL_SECONDS = 0.3


class RigStreams(lsl.StreamFinder):
    """The streams of one rig that are visible now."""

    def __init__(self, node: Node) -> None:
        self.rig, self._since = node.rig, time.monotonic()
        self._shunned: dict[str, float] = {}  # each stream's id, and until when
        super().__init__(node.peers, " or ".join(f"name='{self.name(role)}'" for role in ROLES))

    def name(self, role: str) -> str:
        return f"{self.rig}-{role}"

    def all(self, role: str) -> list[lsl.StreamListing]:
        return [
            stream
            for stream in self.streams()
            if stream.name == self.name(role) and self._shunned.get(stream.uid, 0) < time.monotonic()
        ]

    def connect(self, role: str) -> lsl.Inlet | None:
        """Read the description of the stream in this role, if there is one. No stream is offered twice."""
        found = self.all(role)
        if len(found) > 1:
            raise InputError(
                f"{len(found)} streams are named {self.name(role)}; stop all but one `{ROLES[role]}`, "
                "or give each rig its own --rig"
            )
        if not found:
            return None
        # Its stamps pass through the rig as they are, whatever host it is on.
        inlet = found[0]._replace(remote=False).connect()
        self._shunned[found[0].uid] = math.inf if inlet else time.monotonic() + lsl.FORGET_SECONDS
        return inlet

    def offer_again(self, inlet: lsl.Inlet) -> None:
        """For a stream that could not be opened, once it would be forgotten if it were dead."""
        self._shunned[inlet.listing.uid] = time.monotonic() + lsl.FORGET_SECONDS

    def as_long_as(self, inlet: lsl.Inlet, find: Callable[[], object]) -> Callable[[], object]:
        """Wrap a search so that it ends with this stream, whose end an idle inlet would not notice."""

        def find_or_fail() -> object:
            # A busy machine can hide a stream from the search, so only a refused connection counts.
            if all(stream.name != inlet.name for stream in self.streams()) and inlet.listing.is_dead():
                raise lsl.StreamLost
            return find()

        return find_or_fail

    def rest(self) -> None:
        super().rest()
        self._shunned.clear()

    def publish(self, role: str, header: Header | None = None) -> lsl.Outlet:
        """Open a stream of samples, or without a header one of messages, unless its name is taken."""
        time.sleep(max(0.0, self._since + ROLL_CALL_SECONDS - time.monotonic()))
        if self.all(role):
            raise InputError(
                f"the rig {self.rig} already has a `{ROLES[role]}`; stop it, or choose another --rig"
            )
        return lsl.Outlet(self.name(role), header or "Control", self._peers)
