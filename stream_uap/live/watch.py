"""What a dashboard knows of its rig, and the embedded broker through which it hears it."""

import time
from dataclasses import dataclass, field

from stream_uap.core.errors import RunError
from stream_uap.live.address import Address
from stream_uap.live.children import Child
from stream_uap.live.messages import Message, Score, Status, View
from stream_uap.live.mqtt import Link

SILENT_SECONDS = 2.0


@dataclass
class RigState:
    """The latest message of each kind. `statuses` also holds when each node was last heard."""

    rig: str
    score: Score | None = None
    view: View | None = None
    statuses: dict[str, tuple[Status, float]] = field(default_factory=dict)
    heard: float = field(default_factory=time.monotonic)
    trouble: str | None = None

    def receive(self, message: Message) -> None:
        self.heard = time.monotonic()
        if isinstance(message, Score):
            self.score = message
        elif isinstance(message, View):
            self.view = message
        elif isinstance(message, Status):
            if message.node == "classify" and not message.ended and self.health("classify") == "ended":
                self.score = self.view = None  # a new run
            self.statuses = self.statuses | {message.node: (message, self.heard)}

    def health(self, node: str) -> str:
        """One of absent, waiting, running, silent and ended."""
        if node not in self.statuses:
            return "absent"
        status, heard = self.statuses[node]
        if status.ended:
            return "ended"
        if time.monotonic() - heard > SILENT_SECONDS:
            return "silent"
        return "waiting" if status.text.startswith(("waiting", "starting")) else "running"


class Watch:
    """Listens to a rig. Given no address, it joins the rig's embedded broker, or starts one."""

    def __init__(self, rig: str, address: Address | None) -> None:
        self.state = RigState(rig)
        self._address = address
        self._broker: Child | None = None
        self._link = Link(rig, address, self.state.receive)

    def tend(self) -> None:
        """Call this often."""
        unreachable = not self._link.connected and self._link.refusals > 0
        if self._address:
            self.state.trouble = f"no answer from the broker at {self._address}" if unreachable else None
            return
        if self._broker and (code := self._broker.code) is not None:
            self._broker.close()
            if code > 0:
                raise RunError(f"the embedded broker failed ({self._broker.last_words}); try --broker")
            self._broker = None
        if unreachable and not self._broker:
            self._broker = Child("stream_uap.live.broker", self.state.rig)

    def close(self) -> None:
        self._link.close()
        if self._broker:
            self._broker.close()
