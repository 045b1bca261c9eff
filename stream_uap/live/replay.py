"""The node that plays a recording as a live stream."""

import math
import time
from collections.abc import Iterator
from contextlib import closing, suppress

from stream_uap.core.chunk import Chunk
from stream_uap.core.errors import RunError
from stream_uap.core.recording import Recording
from stream_uap.live import lsl, wire
from stream_uap.live.node import BLOCK_SECONDS, Node, Stopped

CHUNK_SECONDS = 0.04
# After a longer hold-up the clock is reset, since catching up would flood the readers.
MAX_CATCH_UP_SECONDS = 1.0


class _Classifier:
    """What replay knows of the classifier. Without one, nothing holds the stream back."""

    def __init__(self, directory: lsl.Directory) -> None:
        self._directory: lsl.Directory | None = directory
        self._inlet: lsl.Inlet | None = None
        self.ack: wire.Ack | None = None
        self._joined_at, self._heard = 0, 0.0

    def hear(self, timeout: float = 0.0) -> wire.Ack | None:
        try:
            if self._directory and (inlet := self._directory.connect("acks")):
                inlet.open()
                self._directory.close()
                self._directory, self._inlet, self.ack = None, inlet, wire.Ack("waiting")
                self._heard = time.monotonic()
            if self._inlet and not self.done and (ack := self._inlet.latest_ack(timeout)):
                self.ack, self._heard = ack, time.monotonic()
        except lsl.Gone:
            raise RunError("the classifier has vanished; start the rig again") from None
        if self.ack and self.ack.state == "failed":
            raise RunError(f"the classifier gave up: {self.ack.reason}")
        return self.ack

    @property
    def done(self) -> bool:
        return self.ack is not None and self.ack.state == "done"

    def await_start(self, node: Node) -> None:
        """It may be holding the start for a jammer, so only its silence counts against the timeout."""
        while self.ack and self.ack.state == "waiting":
            if node.stop.requested:
                raise Stopped
            self.hear(BLOCK_SECONDS)
            node.check_patience("the classifier to start", time.monotonic() - self._heard)

    def can_take(self, stop: int) -> bool:
        """Whether the samples up to this index fit its queues."""
        if not self.ack:
            self._joined_at = stop
        return not self.ack or self.done or stop - max(self.ack.position, self._joined_at) <= wire.WINDOW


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
    """Play a split once somebody listens. A speed of None is as fast as the classifier can take it."""
    header = wire.Header(
        task=recording.task,
        simulated=recording.simulated,
        distinct=len(recording.labels_of(split)),
        trials=trials,
        speed=speed,
    )
    paced = max(1, round(recording.task.sfreq * speed * CHUNK_SECONDS)) if speed else wire.MAX_CHUNK
    directory = lsl.Directory(node.rig)
    outlet, classifier = directory.publish("clean", header), _Classifier(directory)

    def has_audience() -> bool:
        # In this order: a classifier opens no stream before replay has subscribed to its acknowledgements.
        is_read = outlet.is_read()
        return bool(classifier.hear()) or is_read

    with closing(outlet), suppress(Stopped):
        node.wait(f"`stream-uap classify`, or any other reader of {outlet.name}", has_audience)
        classifier.await_start(node)
        node.say(f"playing {header.distinct} trials at {f'{speed:g}x' if speed else 'full'} speed")
        if not speed and not classifier.ack:
            node.say("only `classify` can hold the stream back: at this speed other readers may lose samples")
        chunks = recording.chunks(split, min(chunk or paced, wire.MAX_CHUNK), loop=loop)
        played = _play(node, chunks, header, outlet, classifier)
        node.stop.requested = False  # the classifier is owed its last trials; a second request ends the wait
        node.wait(
            "the classifier to finish", lambda: not classifier.hear(BLOCK_SECONDS) or classifier.done, quiet=2
        )
        node.say(f"played {played / recording.task.sfreq:.1f} s of signal")


def _play(
    node: Node, chunks: Iterator[Chunk], header: wire.Header, outlet: lsl.Outlet, classifier: _Classifier
) -> int:
    task, speed = header.task, header.speed
    chunk, onsets, enough = next(chunks), 0, math.inf
    origin = due = lsl.clock()
    while True:
        # The work comes between the sleep and the push, when no other node needs the processor.
        if speed:
            while (early := due - lsl.clock()) > 0 and not node.stop.requested:
                time.sleep(min(early, BLOCK_SECONDS))
            if -early > MAX_CATCH_UP_SECONDS:
                origin, due = origin - early, due - early
            due += len(chunk.data) / (task.sfreq * speed)
        _hold(node, classifier, chunk.stop)
        rows, following = wire.encode(chunk, onsets, len(task.classes)), next(chunks, None)
        onsets += len(chunk.cues)
        for cue in chunk.cues:
            if cue.number + 1 == header.trials:
                enough = cue.onset + task.delay + task.n_times
        # A classifier may cut a longer window than the recording's, so it says itself when it has enough.
        finished = classifier.done if classifier.ack else chunk.stop >= enough
        rows[-1, wire.LAST] = last = following is None or finished or node.stop.requested
        rows[:, wire.SENT] = lsl.clock()
        outlet.push(rows, origin + (chunk.stop - 1) / task.sfreq)
        if last or following is None:
            return chunk.stop
        chunk = following


def _hold(node: Node, classifier: _Classifier, stop: int) -> None:
    """Wait until the classifier has room. One that joins in mid-run gets the time to open its streams."""
    since = time.monotonic()
    classifier.hear()
    while not (classifier.can_take(stop) or node.stop.requested):
        classifier.hear(BLOCK_SECONDS)
        node.check_patience("the classifier to catch up", time.monotonic() - since)
