"""The node that relays the clean stream with a template added."""

import math
import time
from contextlib import ExitStack, closing, suppress

import msgspec
import numpy as np

from stream_uap.core.errors import InputError
from stream_uap.live.node import BLOCK_SECONDS, Node, Stopped
from stream_uap.live.nodes.steering import SteeredJammer
from stream_uap.live.transport import lsl, wire
from stream_uap.live.transport.rig_streams import RigStreams

# How long the classifier may take to answer a search, before the rig is given up as ended.
ANSWER_SECONDS = 3.0


def jam(node: Node, jammer: SteeredJammer) -> None:
    """Relay until the clean stream ends. If it only breaks off, wait for it as long as the classifier does."""
    directory = RigStreams(node)
    with ExitStack() as outlets, suppress(Stopped, lsl.StreamLost):
        # First, since it tells a classifier that a jammer is worth waiting for.
        news = outlets.enter_context(closing(directory.publish("jamming")))
        source = node.await_replay(lambda: directory.connect("clean"))
        header = source.header()
        jammer.attach(header.task, header.grid)
        jammed = msgspec.structs.replace(header, attack=jammer.attack)
        outlet = outlets.enter_context(closing(directory.publish("jammed", jammed)))

        # Reading the clean stream starts the replay, so that waits until the jammed one has a reader too.
        node.wait(
            f"`stream-uap classify`, or any other reader of {outlet.name}",
            directory.as_long_as(source, outlet.is_read),
        )
        while True:
            directory.rest()
            if _relay(node, source, jammer, outlet, news):
                break
            news.send(wire.Jamming(False, jammer.threats))
            source = _await_return(node, directory, header)
            header.check_continued_by(source.header(), "jam")
            jammer.attach(header.task, header.grid)
    node.say("stopped" if node.stop.requested else "the clean stream has ended")


def _await_return(node: Node, directory: RigStreams, header: wire.Header) -> lsl.Inlet:
    deadline, said = time.monotonic() + ANSWER_SECONDS, False

    def find() -> lsl.Inlet | None:
        nonlocal said
        if not directory.all("acks"):
            if time.monotonic() > deadline:
                raise lsl.StreamLost
        elif not said:
            said = True
            node.warn(f"{header.publisher} has vanished; start it again")
        return directory.connect("clean")

    return node.wait(f"{header.sender} to return", find, quiet=math.inf)


def _relay(
    node: Node, source: lsl.Inlet, jammer: SteeredJammer, outlet: lsl.Outlet, news: lsl.Outlet
) -> bool:
    """Gives whether the stream came to its proper end."""
    header = source.header()
    labels = range(len(header.task.classes) + 1)
    heard, told, ended = time.monotonic(), 0.0, False
    with suppress(lsl.StreamLost):
        source.open()
        node.show(jammer.knobs)
        node.say(f"jamming: {jammer.threat.line}")
        while not node.stop.requested:
            if node.orders and _obey(node, jammer):
                told = 0.0
            # A segment is announced before its first sample, and then repeated for late readers.
            if (now := time.monotonic()) - told > BLOCK_SECONDS / (1 if jammer.position else 8):
                told = now
                news.send(wire.Jamming(True, jammer.threats))
            rows, stamps = source.pull_rows(BLOCK_SECONDS / (1 if jammer.position else 5))
            if not len(rows):
                node.check_silence(header.sender, time.monotonic() - heard)
                continue
            jammed = [jammer.push(chunk).data for chunk in wire.decode(rows, labels)]
            rows[:, : wire.STIM] = jammed[0] if len(jammed) == 1 else np.concatenate(jammed)
            if jammer.spared:
                wire.spare(rows, jammer.spared)
                jammer.spared.clear()
            if jammer.segment:
                rows[:, wire.SEGMENT] = jammer.segment
            outlet.push(rows, stamps[-1])
            heard, ended = time.monotonic(), bool(rows[-1, wire.LAST])
    return ended or node.stop.requested


def _obey(node: Node, jammer: SteeredJammer) -> bool:
    before = jammer.segment
    while node.orders:
        try:
            if jammer.steer(node.orders.popleft()):
                node.say(f"jamming: {jammer.threat.line}")
        except InputError as error:
            node.report(f"not steered: {error}", "refusing")
    node.show(jammer.knobs)
    return jammer.segment != before
