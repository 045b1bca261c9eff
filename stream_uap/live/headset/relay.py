"""`--source`: a thread of `jam` or `classify` takes replay's place, and publishes another program's stream."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import partial

import msgspec
import numpy as np
from filelock import FileLock

from stream_uap.core.chunk import Chunk
from stream_uap.core.errors import InputError, choose
from stream_uap.core.speller.grid import Grid
from stream_uap.core.task import Task, channel_rows
from stream_uap.data import samples
from stream_uap.data.units import MICROVOLTS, unit_of
from stream_uap.live.headset.adaptor import Adaptor, MarkerLabels
from stream_uap.live.headset.flashes import FlashCounter
from stream_uap.live.headset.streams import SURVEY_SECONDS, Headset, SourceOptions
from stream_uap.live.node import BLOCK_SECONDS, Node, Stop, Stopped
from stream_uap.live.nodes.flow_control import FlowControl
from stream_uap.live.transport import lsl, wire
from stream_uap.live.transport.address import rig_file
from stream_uap.live.transport.rig_streams import RigStreams

RETURN_SECONDS = 10.0
FROZEN_SECONDS = 3.0


@contextmanager
def attached(node: Node, wanted: SourceOptions, task: Task, *, needs_channels: bool = True) -> Iterator[Node]:
    """Yield the node to run meanwhile. A signal ends the stream, and the end of the stream ends that node."""
    flashes = None
    if wanted.grid and wanted.repeats:
        flashes = FlashCounter(Grid.of(wanted.grid), wanted.repeats, task)
        if not wanted.events and wanted.markers in (None, wanted.codes):  # each code is a flash
            codes = ",".join(str(1 + code) for code in range(flashes.grid.n_codes))
            wanted = msgspec.structs.replace(wanted, markers=wanted.codes, events=codes)
    labels = MarkerLabels(task, wanted.events, node.say)
    if wanted.unit and not unit_of(wanted.unit):
        choose("unit", wanted.unit, MICROVOLTS)
    flow = None
    with suppress(Stopped):
        directory = RigStreams(node)
        headset = Headset(node, wanted, task)
        samples.ratio_of(headset.stream.sfreq, task.sfreq)
        if needs_channels:
            channel_rows(task.ch_names, headset.ch_names, owner=f"the source {headset.stream.name!r}")
        header = wire.Header(
            task=msgspec.structs.replace(task, ch_names=headset.ch_names),
            origin=msgspec.to_builtins(wanted),
            grid=flashes.grid if flashes else None,
        )
        # Both nodes may have been given --source, at the same moment.
        with FileLock(rig_file(node.rig, "lock")):
            time.sleep(SURVEY_SECONDS / 2)
            if existing := directory.connect("clean"):
                _check_same(existing.header(), wanted, node.rig)
                directory.rest()
                del headset  # it would go on searching
            else:
                flow = FlowControl(node, directory, header)
    if not flow:
        yield node
        return

    make = partial(
        Adaptor, task, headset.layout, labels, node.say, hop=headset.hop, unit=wanted.unit, flashes=flashes
    )
    inner, errors = Stop(), list[Exception]()

    def serve() -> None:
        try:
            with closing(flow), suppress(Stopped):
                _relay(node, headset, flow, make)
        except Exception as error:
            errors.append(error)
        inner.requested = inner.upstream_ended = True

    thread = threading.Thread(target=serve, daemon=True)
    thread.start()
    try:
        yield replace(node, stop=inner, feeds_itself=True)
    finally:
        node.stop.request()
        thread.join(RETURN_SECONDS / 2)
    if errors:
        raise errors[0]


def _check_same(header: wire.Header, wanted: SourceOptions, rig: str) -> None:
    if not msgspec.to_builtins(wanted).items() <= header.origin.items():
        raise InputError(
            f"the rig {rig} already has a `replay`, or a --source with other options; "
            "give --source and its options to one node only, or choose another --rig"
        )


def _relay(node: Node, headset: Headset, flow: FlowControl, make: Callable[..., Adaptor]) -> None:
    flow.await_start(quiet=math.inf)  # the node that it feeds says what is awaited
    # A classifier that has outlived an earlier adaptor goes on counting where it stopped.
    resumed = flow.resumed or wire.Ack("running")
    adaptor, stream = make(start=resumed.position, trials=resumed.trials), headset.stream
    sfreq, n_classes = flow.header.task.sfreq, len(flow.header.task.classes)
    resampled = f" resampled to {sfreq:g}" if stream.sfreq != sfreq else ""
    node.say(f"reading {stream.name!r} at {stream.sfreq:g} Hz{resampled}; {headset.trials}")

    def send(chunk: Chunk, trials: int, heard: float, *, last: bool = False) -> None:
        flow.hold(chunk.stop, for_return=False)
        rows = wire.encode(chunk, trials, n_classes)
        rows[:, wire.SENT], rows[-1, wire.LAST] = heard, last
        # The source's own time, so that other programs can still match its markers to our streams.
        flow.outlet.push(rows, adaptor.time + last / sfreq)

    try:
        trials = adaptor.trials
        for data, stamps in _packets(node, headset, flow):
            heard = lsl.clock()
            for marker in headset.markers():
                adaptor.mark(*marker)
            for chunk in adaptor.push(data, stamps):
                send(chunk, trials, heard)
                trials = adaptor.trials
    finally:
        # The end must travel in a sample, and the source may have none left.
        nothing = np.full((1, len(headset.ch_names)), np.nan, np.float32)
        send(Chunk(adaptor.stop, nothing, resumed.position), adaptor.trials, lsl.clock(), last=True)
        flow.await_end(for_return=False)


def _packets(node: Node, headset: Headset, flow: FlowControl) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The source's samples and stamps until the run ends, through its pauses and restarts."""
    with suppress(lsl.StreamLost):
        headset.open()
    sender, silence, frozen = f"the source {headset.stream.name!r}", 0.0, False
    while not (node.stop.requested or flow.done):
        try:
            data, stamps = headset.pull(BLOCK_SECONDS)
        except lsl.StreamLost:
            if not _await_return(node, headset, flow):
                return
            continue
        if len(data):
            if frozen:
                node.say(f"{sender} sends again")
            silence, frozen = 0.0, False
            yield data, stamps
            continue
        flow.hear()
        node.check_silence(sender, silence := silence + BLOCK_SECONDS)
        if silence >= FROZEN_SECONDS and not frozen:
            node.warn(
                f"{sender} is connected, but sends no samples; is its program frozen, or the headset off?"
            )
            frozen = True


def _await_return(node: Node, headset: Headset, flow: FlowControl) -> bool:
    patience = RETURN_SECONDS if node.timeout == math.inf else node.timeout
    name = headset.stream.name
    node.warn(f"the source {name!r} has gone; the run ends unless it is back within {patience:g} s")
    deadline = time.monotonic() + patience
    while time.monotonic() < deadline and not (node.stop.requested or flow.done):
        if headset.reconnect():
            node.say(f"the source {name!r} is back")
            return True
        flow.hear()
    return False
