"""The node that decodes the clean stream and its jammed twin, and keeps the score."""

import math
import time
from collections.abc import Callable, Mapping
from contextlib import closing, suppress

import msgspec
import numpy as np

from stream_uap.core.errors import InputError, RunError
from stream_uap.core.lane import Decoder
from stream_uap.core.outcome import Event, Lost, Setting
from stream_uap.core.recording import label_map
from stream_uap.core.score import Scoreboard, Summary
from stream_uap.core.task import Task
from stream_uap.live import lsl, wire
from stream_uap.live.feed import Feed
from stream_uap.live.node import BLOCK_SECONDS, POLL_SECONDS, Node, Stopped
from stream_uap.live.twins import Twins

STALL_SECONDS = 5.0
FAREWELL_SECONDS = 3.0
LOOK_EVERY_SECONDS = 0.2


class Classifier:
    """One run of the node. `summary` holds whatever was scored, also after `run` has failed.

    grace: how long the start is held for a jammer, in seconds.
    """

    def __init__(
        self,
        node: Node,
        task: Task,
        decoders: Mapping[str, Decoder],
        *,
        grace: float = 10.0,
        trials: int | None = None,
        seed: int = 0,
        log: Callable[[Event], None] = lambda event: None,
        feed: Feed | None = None,
    ) -> None:
        self._node, self._task, self._decoders = node, task, decoders
        self._grace, self._limit, self._log, self._feed = grace, trials, log, feed
        self._board = Scoreboard(Setting(classes=task.classes, defences=tuple(decoders), seed=seed))
        self._directory: lsl.Directory | None = lsl.Directory(node.rig)
        self._jammed: lsl.Inlet | None = None
        self._started = False

    @property
    def summary(self) -> Summary:
        return self._board.summary()

    def run(self) -> None:
        assert self._directory
        directory, node = self._directory, self._node
        with closing(directory.publish("acks")) as self._acks, suppress(Stopped):
            self._clean = node.wait("`stream-uap replay`", lambda: directory.connect("clean"))
            farewell = wire.Ack("done")
            try:
                self._meet(directory)
                self._score()
            except lsl.Gone:
                raise RunError("`replay` has vanished before the end of its recording") from None
            except (InputError, RunError) as error:
                farewell = wire.Ack("failed", reason=str(error))
                raise
            finally:
                if self._feed and self._started:
                    self._feed.finish(self._board, self._twins)
                self._say_farewell(farewell)

    def _meet(self, directory: lsl.Directory) -> None:
        """Open both streams before replay sends its first sample."""
        node, header = self._node, self._clean.header()
        node.wait(
            "`stream-uap replay` to answer",
            directory.as_long_as(self._clean, self._acks.is_read),
            quiet=2,
        )
        self._task.check_rate(header.task.sfreq, owner="the stream", user="the model")
        self._twins = Twins(self._task, self._decoders, header.task.ch_names)
        self._labels = label_map(header.task, self._task, owner="the stream", user="the model")
        self._limit = min(filter(None, (self._limit, header.trials)), default=None)
        self._change(simulated=header.simulated, distinct=header.distinct)
        self._clean.open()

        since, said = time.monotonic(), False
        found = directory.as_long_as(self._clean, self._admit_jammer)
        while not (found() or node.stop.requested) and time.monotonic() < since + self._grace:
            if not said:
                limit = f" for up to {self._grace:g} s (--grace sets this)" * (self._grace < math.inf)
                node.say(f"waiting for `stream-uap jam`{limit}")
                said = True
            self._acks.send(wire.Ack("waiting"))
            if self._grace == math.inf:
                node.check_patience("`stream-uap jam`", time.monotonic() - since)
            time.sleep(POLL_SECONDS)
        if self._jammed:
            with suppress(lsl.Gone):
                node.wait(
                    "`stream-uap jam` to answer",
                    directory.as_long_as(self._jammed, lambda: directory.all("jamming")),
                    quiet=2,
                )
            directory.close()
            self._directory = None
        else:
            node.say("no jammer: scoring the clean stream alone, until one joins")
        self._started = True
        self._log(self._board.setting)
        if self._feed:
            self._feed.start(self._task, header)

    def _admit_jammer(self) -> bool:
        assert self._directory
        if not (inlet := self._directory.connect("jammed")):
            return False
        if not (attack := inlet.header().attack):
            raise InputError(f"the stream {inlet.name} does not come from `stream-uap jam`")
        attack.check_fits(self._task)
        try:
            inlet.open()
        except lsl.Gone:
            return False
        self._jammed = inlet
        self._twins.attach(attack.tap)
        names = {name.casefold(): name for name in self._task.classes}
        self._change(threat=attack.threat, target=attack.target and names.get(attack.target.casefold()))
        self._node.say(f"scoring against {attack.threat}")
        return True

    def _change(self, **settings: object) -> None:
        self._board.add(setting := msgspec.structs.replace(self._board.setting, **settings))
        if self._started:
            self._log(setting)

    def _score(self) -> None:
        node, twins = self._node, self._twins
        heard = looked = time.monotonic()
        acknowledged = 0
        self._acks.send(wire.Ack("running"))
        while not node.stop.requested:
            rows, _ = self._clean.pull(BLOCK_SECONDS)
            if len(rows):
                # The clean twin is decided while the jammed samples are still on their way.
                twins.hear_clean(wire.decode(rows, self._labels))
                self._catch_up()
                if not self._count(rows):
                    return
            now = time.monotonic()
            if len(rows):
                heard = now
            else:
                node.check_patience("samples from `stream-uap replay`", now - heard)
            if not len(rows) or twins.position - acknowledged >= wire.WINDOW // 4:
                acknowledged = twins.position
                self._acks.send(wire.Ack("running", acknowledged))
            if not self._jammed and now - looked > LOOK_EVERY_SECONDS:
                looked = now
                self._look_for_jammer()
            if self._feed:
                self._feed.step(self._board, twins, now)

    def _catch_up(self) -> None:
        """Bring the jammed stream level with the clean one."""
        twins, waited = self._twins, 0.0
        try:
            while self._jammed and (due := twins.behind):
                patience = BLOCK_SECONDS if twins.expects_jammed else 0.0
                rows, _ = self._jammed.pull(patience, min(due, wire.MAX_CHUNK))
                if len(rows):
                    twins.hear_jammed(wire.decode(rows, self._labels))
                elif not patience:
                    return
                elif (waited := waited + patience) > STALL_SECONDS:
                    raise lsl.Gone
        except lsl.Gone:
            self._jammed = None
            twins.detach()
            self._node.say("the jammer has gone: scoring the clean stream alone, until one joins")

    def _look_for_jammer(self) -> None:
        self._directory = self._directory or lsl.Directory(self._node.rig)
        try:
            if self._admit_jammer():
                self._directory.close()
                self._directory = None
        except InputError as error:
            self._node.say(f"ignoring a jammer: {error}")

    def _count(self, rows: np.ndarray) -> bool:
        """Score the trials that these rows finished, and say whether the run goes on."""
        now, board = lsl.clock(), self._board

        def latency_ms(sample: int) -> float:
            return 1000 * (now - rows.item(rows[:, wire.SAMPLE].searchsorted(sample), wire.SENT))

        events, last = self._twins.events(latency_ms), rows[-1, wire.LAST]
        if last:
            events += self._twins.finish(int(rows[-1, wire.TRIALS]))
        for event in events:
            if self._limit and isinstance(event, Lost):
                event = Lost(event.trial, min(event.count, self._limit - board.trials - board.lost))
            self._log(event)
            board.add(event)
            if self._feed:
                self._feed.add(event)
            if board.trials + board.lost == self._limit:
                return False
        return not last

    def _say_farewell(self, ack: wire.Ack) -> None:
        """Repeat it until replay has closed its stream: a message dies with the outlet that sent it."""
        deadline = time.monotonic() + FAREWELL_SECONDS
        with suppress(lsl.Gone):
            while time.monotonic() < deadline:
                self._acks.send(ack)
                self._clean.pull(0.0)
                time.sleep(POLL_SECONDS)
