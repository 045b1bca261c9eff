"""What a dashboard knows of its rig, and the embedded broker through which it hears it."""

import math
import time
from dataclasses import dataclass, field

from stream_uap.core.errors import RunError
from stream_uap.live.children import Child
from stream_uap.live.transport.address import Address
from stream_uap.live.transport.messages import (
    Knobs,
    Message,
    Order,
    Score,
    Status,
    SteerJam,
    SteerReplay,
    View,
    merged,
)
from stream_uap.live.transport.mqtt import HEARTBEAT_SECONDS, BrokerLink

SILENT_SECONDS = 1.5
# How long an order counts as obeyed, so that quick key presses add up before the node has answered.
TRUST_SECONDS = 1.0
NOTICE_SECONDS = 3.0
FROZEN_LOOKS = 25


@dataclass
class RigState:
    """The latest message of each kind.

    statuses: also holds when each node was last heard, and `since` when it last said something new.
    heard, carried: when a node, and when anything at all, last came through the broker.
    saved: it is a log that plays, not a rig.
    """

    rig: str
    score: Score | None = None
    view: View | None = None
    statuses: dict[str, tuple[Status, float]] = field(default_factory=dict)
    since: dict[str, float] = field(default_factory=dict)
    heard: float = field(default_factory=time.monotonic)
    carried: float = field(default_factory=time.monotonic)
    trouble: str | None = None
    saved: bool = False
    _ordered: dict[type, tuple[SteerJam | SteerReplay, float]] = field(default_factory=dict)

    def receive(self, message: Message) -> None:
        self.carried = now = time.monotonic()
        if isinstance(message, Score):
            self.score = message
        elif isinstance(message, View):
            self.view = message
        elif isinstance(message, Status) and message.node != "dashboard":
            before = self.statuses.get(message.node, (None,))[0]
            if not before or before.text != message.text:
                self.since[message.node] = now
                anew = before and not message.ended and (before.ended or message.phase == "starting")
                if anew and message.node == "classify":
                    self.score = self.view = None
            self.statuses = self.statuses | {message.node: (message, now)}
        else:
            return
        self.heard = now

    def health(self, node: str) -> str:
        """One of absent, waiting, running, silent and ended."""
        if node not in self.statuses:
            return "absent"
        status, heard = self.statuses[node]
        if status.ended:
            return "ended"
        if time.monotonic() - heard > SILENT_SECONDS:
            return "silent"
        return "waiting" if status.phase in ("starting", "waiting", "troubled") else "running"

    def refusal(self) -> str | None:
        """Why the jammer has just refused an order."""
        if time.monotonic() > self.since.get("jam", -math.inf) + NOTICE_SECONDS:
            return None
        status, _ = self.statuses["jam"]
        return status.text if status.phase == "refusing" else None

    def knobs(self, kind: type[Knobs]) -> Knobs | None:
        """How the jammer or the replay is set, if there is one."""
        ordered, when = self._ordered.get(kind, (None, 0.0))
        if isinstance(ordered, kind) and time.monotonic() - when < TRUST_SECONDS:
            return ordered
        live = (status.knobs for status, _ in self.statuses.values() if not status.ended)
        return next((knobs for knobs in live if isinstance(knobs, kind)), None)

    def expect(self, order: Knobs) -> None:
        if knobs := self.knobs(type(order)):
            self._ordered[type(order)] = merged(knobs, order), time.monotonic()


class RigWatcher:
    """Listens to a rig. Given no address, it joins the rig's embedded broker, or starts one."""

    def __init__(self, rig: str, address: Address | None) -> None:
        self.state = RigState(rig)
        self._address = address
        self._broker: Child | None = None
        self._link = BrokerLink(rig, address, self.state.receive)
        # Its echo tells a frozen broker from silent nodes.
        self._link.post(Status("dashboard", "watching"))
        self._silent_looks = 0

    def steer(self, order: Order) -> None:
        self._link.post(order)

    def tend(self) -> None:
        """Call this several times a second."""
        state, link = self.state, self._link
        unreachable = not link.connected and link.refusals > 0
        silent = time.monotonic() - state.carried > SILENT_SECONDS - HEARTBEAT_SECONDS
        if self._address and unreachable:
            state.trouble = link.problem or f"no answer from the broker at {self._address}"
        elif unreachable and state.statuses:
            state.trouble = "the broker has gone; starting another"
        else:
            state.trouble = "the broker is silent" if silent and state.statuses else None
        if self._address:
            return
        if not state.trouble:
            self._silent_looks = 0
        elif link.connected:
            self._silent_looks += 1
        if self._broker and self._silent_looks > FROZEN_LOOKS:
            self._silent_looks = 0
            self._broker.kill()
        if self._broker and (code := self._broker.code) is not None:
            self._broker.close()
            if code > 0:
                raise RunError(f"the embedded broker failed ({self._broker.last_words}); try --broker")
            self._broker = None
        if unreachable and not self._broker:
            self._broker = Child("stream_uap.live.transport.broker", state.rig)

    def close(self) -> None:
        self._link.close()
        if self._broker:
            self._broker.close()
