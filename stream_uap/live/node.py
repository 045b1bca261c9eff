"""What every node shares: its rig, its voice, its patience and the request to stop."""

import math
import re
import signal
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, TypeVar

from stream_uap.core.errors import InputError, RunError

Found = TypeVar("Found")
Phase = Literal["starting", "waiting", "running", "refusing", "troubled", "failed", "finished"]

POLL_SECONDS = 0.02
# The longest that a node blocks before it looks for a request to stop.
BLOCK_SECONDS = 0.25
MIN_SPEED, MAX_SPEED = 0.01, 100_000


class Stopped(Exception):
    """The node was asked to stop while it was waiting."""


def check_rig(name: str) -> str:
    """The name goes into LSL queries, MQTT topics and a file name, so nothing in it may be special."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}", name):
        raise InputError(f"a rig's name must be 1 to 64 letters, digits, '_', '.' or '-', got {name!r}")
    return name


@dataclass
class Stop:
    """A request that loops look at between steps, so that no trial is ever half scored.

    upstream_ended: the clean stream came from this very process, and needs no farewell any more.
    """

    requested: bool = False
    upstream_ended: bool = False

    def request(self, *_: object) -> None:
        self.requested = True


@contextmanager
def stop_on_signals() -> Iterator[Stop]:
    """Ctrl-C, SIGTERM and a closed terminal all ask for a clean end."""
    stop = Stop()
    numbers = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
    # Under nohup the hang-up is ignored, and should stay so.
    numbers = [n for n in numbers if n.name != "SIGHUP" or signal.getsignal(n) != signal.SIG_IGN]
    before = [signal.signal(number, stop.request) for number in numbers]
    try:
        yield stop
    finally:
        for number, handler in zip(numbers, before, strict=True):
            signal.signal(number, handler)


@dataclass(frozen=True)
class Node:
    """
    report: tells people what the node is doing; the phase holds until it next says something.
    show: tells dashboards how the node is set.
    timeout: bounds each wait for another node, in seconds.
    peers: the addresses of the rig's other hosts.
    orders: the steering that has come and is not yet obeyed.
    feeds_itself: the clean stream comes from a thread of its own, which does the waiting and the complaining.
    """

    rig: str
    report: Callable[[str, Phase], None]
    show: Callable[[Any], None]
    timeout: float = math.inf
    peers: tuple[str, ...] = ()
    stop: Stop = field(default_factory=Stop)
    orders: deque[Any] = field(default_factory=partial(deque, maxlen=64))
    feeds_itself: bool = False

    def say(self, text: str) -> None:
        self.report(text, "running")

    def warn(self, text: str) -> None:
        self.report(text, "troubled")

    def wait(self, what: str, find: Callable[[], Found | None], *, quiet: float = 0.0) -> Found:
        """Call `find` until it gives something. After `quiet` seconds, say what is awaited."""
        since, said = time.monotonic(), False
        while not (found := find()):
            waited = time.monotonic() - since
            if self.stop.requested:
                raise Stopped
            if waited >= quiet and not said:
                self.report(f"waiting for {what}", "waiting")
                said = True
            self.check_patience(what, waited)
            time.sleep(POLL_SECONDS)
        return found

    def await_replay(self, find: Callable[[], Found | None]) -> Found:
        return self.wait("`stream-uap replay`", find, quiet=math.inf if self.feeds_itself else 0.0)

    def check_silence(self, sender: str, waited: float) -> None:
        if waited > self.timeout and not self.feeds_itself:
            raise RunError(
                f"{sender} has sent no sample for {self.timeout:g} s; check it, or raise --timeout"
            )

    def check_patience(self, what: str, waited: float) -> None:
        if waited > self.timeout:
            raise RunError(
                f"gave up after {self.timeout:g} s of waiting for {what} in the rig {self.rig}; "
                "start it (a node needs the same --rig), or raise --timeout"
            )
