"""The node that plays a recording as a live stream."""

import math
import time
from contextlib import closing, suppress

from stream_uap.core.amplitude import amplitude_of
from stream_uap.core.chunk import Chunk
from stream_uap.core.recording import Recording
from stream_uap.live.node import BLOCK_SECONDS, POLL_SECONDS, Node, Stopped
from stream_uap.live.nodes.flow_control import FlowControl
from stream_uap.live.transport import lsl, wire
from stream_uap.live.transport.messages import SteerReplay, merged
from stream_uap.live.transport.rig_streams import RigStreams

CHUNK_SECONDS = 0.04
# After a longer hold-up the clock is reset, since catching up would flood the readers.
MAX_CATCH_UP_SECONDS = 1.0


class Playhead:
    """A split, read from any sample on in pieces of any size. `onsets` counts those that have passed."""

    def __init__(self, recording: Recording, split: str, *, loop: bool, block: int, start: int = 0) -> None:
        self._chunks = recording.chunks(split, block, loop=loop)
        self._rest: Chunk | None = next(self._chunks)
        self.onsets = 0
        while self._rest and self._rest.start < start:
            self.take(start - self._rest.start)

    @property
    def ended(self) -> bool:
        return self._rest is None

    def take(self, most: int) -> Chunk:
        chunk = self._rest
        assert chunk
        if len(chunk.data) <= most:
            self._rest = next(self._chunks, None)
        else:
            chunk, self._rest = chunk.split(chunk.start + most)
        self.onsets += len(chunk.cues)
        return chunk


class _Pace:
    """When the next chunk is due and how long it is, as the speed and the pause are steered."""

    def __init__(self, node: Node, sfreq: float, speed: float | None, chunk: int | None) -> None:
        self._node, self._sfreq, self._chunk = node, sfreq, chunk
        self._set(SteerReplay(paused=False, speed=speed or "max"))

    def _set(self, knobs: SteerReplay) -> None:
        self._knobs, self._due = knobs, lsl.clock()
        self._rate = self._sfreq * knobs.speed if isinstance(knobs.speed, int | float) else math.inf
        self.size = self._chunk or max(1, round(min(self._rate * CHUNK_SECONDS, wire.MAX_CHUNK)))
        self._node.show(knobs)

    def describe(self) -> str:
        return "at full speed" if self._rate == math.inf else f"at {self._knobs.speed:g}x speed"

    def wait(self, flow: FlowControl) -> None:
        node = self._node
        while not (node.stop.requested or flow.done):
            while node.orders:
                self._set(merged(self._knobs, node.orders.popleft()))
                node.say("paused" if self._knobs.paused else f"playing {self.describe()}")
            if self._knobs.paused:
                flow.hear(2 * POLL_SECONDS)
            elif (early := self._due - lsl.clock()) > 0:
                time.sleep(min(early, BLOCK_SECONDS))
            else:
                if -early > MAX_CATCH_UP_SECONDS:
                    self._due -= early
                return

    def count(self, samples: int) -> None:
        self._due += samples / self._rate


def replay(
    node: Node,
    recording: Recording,
    *,
    split: str = "test",
    speed: float | None = 1.0,
    loop: bool = False,
    trials: int | None = None,
    chunk: int | None = None,
) -> None:
    """Play a split once somebody listens. A speed of None is as fast as the classifier can take it.

    After a crash it plays on from where the classifier stands, which for a new one is the start.
    """
    runs = recording.runs_of(split)
    header = wire.Header(
        task=recording.task,
        grid=recording.grid,
        simulated=recording.simulated,
        distinct=len(recording.labels_of(split)),
        trials=trials,
        speed=speed,
        amplitude=amplitude_of(recording, split),
        origin={"runs": " ".join(run.digest for run in runs)},
    )
    with closing(FlowControl(node, RigStreams(node), header)) as flow, suppress(Stopped):
        flow.await_start()
        pace = _Pace(node, recording.task.sfreq, speed, chunk)
        node.say(f"playing {header.distinct} trials {pace.describe()}")
        if not speed and not flow.ack:
            node.say("only `classify` can hold the stream back: at this speed other readers may lose samples")
        played, origin = 0, lsl.clock()
        while True:
            start, flow.resumed = flow.resumed.position if flow.resumed else 0, None
            playhead = Playhead(
                recording, split, loop=loop, block=wire.MAX_CHUNK // pace.size * pace.size, start=start
            )
            played += _play(node, playhead, pace, flow, origin + played / recording.task.sfreq)
            if not flow.resumed:
                flow.await_end()
            if not flow.resumed or flow.done:
                break
        node.say(f"played {played / recording.task.sfreq:.1f} s of signal")


def _play(node: Node, playhead: Playhead, pace: _Pace, flow: FlowControl, origin: float) -> int:
    """Until the end, or until a classifier wants another place. Gives the number of samples played."""
    header, task = flow.header, flow.header.task
    played, enough, last = 0, math.inf, playhead.ended
    while not last:
        # The work comes between the sleep and the push, when no other node needs the processor.
        pace.wait(flow)
        onsets, chunk = playhead.onsets, playhead.take(pace.size)
        flow.hold(chunk.stop)
        if flow.resumed:
            break
        rows = wire.encode(chunk, onsets, len(task.classes))
        for cue in chunk.cues:
            if cue.number + 1 == header.trials:
                enough = cue.onset + task.delay + task.n_times
        # A classifier may cut a longer window than the recording's, so it says itself when it has enough.
        finished = flow.done if flow.ack else chunk.stop >= enough
        rows[-1, wire.LAST] = last = playhead.ended or finished or node.stop.requested
        rows[:, wire.SENT] = lsl.clock()
        played += len(rows)
        flow.outlet.push(rows, origin + (played - 1) / task.sfreq)
        pace.count(len(rows))
    return played
