"""The node that decodes the clean stream and its jammed twin, and keeps the score."""

import math
import time
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from stream_uap.core.errors import InputError, RunError
from stream_uap.core.model import Model
from stream_uap.core.outcome import Event
from stream_uap.core.score import Summary
from stream_uap.core.stage import Pipeline
from stream_uap.live.node import BLOCK_SECONDS, POLL_SECONDS, Node, Stopped
from stream_uap.live.nodes.decisions import DecisionOutlet
from stream_uap.live.nodes.feed import DashboardFeed
from stream_uap.live.nodes.jammer_inlets import JammerInlets
from stream_uap.live.nodes.scorekeeper import BufferedLog, Scorekeeper, under
from stream_uap.live.nodes.twin_decoder import TwinDecoder
from stream_uap.live.transport import lsl, wire
from stream_uap.live.transport.rig_streams import RigStreams

FAREWELL_SECONDS = 5.0
LOOK_EVERY_SECONDS = 0.2
GRACE_SECONDS = 10.0
ALONE = "scoring the clean stream alone, until one joins"


class ClassifyNode:
    """One run of the node. `summary` holds whatever was scored, also after `run` has failed.

    grace: how many seconds the start is held for a jammer. By default a source's is held only for one in sight.
    scoring: the options of `TwinDecoder`.
    """

    def __init__(
        self,
        node: Node,
        model: Model,
        decoders: Mapping[str, Pipeline],
        feed: DashboardFeed,
        outlet: DecisionOutlet,
        *,
        grace: float | None = None,
        trials: int | None = None,
        log: Callable[[Event], None] = lambda event: None,
        **scoring: Any,
    ) -> None:
        self._node, self._model, self._feed, self._outlet = node, model, feed, outlet
        self._grace, self._limit, self._log = grace, trials, BufferedLog(log, node.say)
        self._decoder_for: Callable[[wire.Header], TwinDecoder] = partial(
            TwinDecoder, model, decoders, node.report, **scoring
        )
        self._directory = RigStreams(node)
        self._jammer: JammerInlets | None = None
        self._keeper: Scorekeeper | None = None
        self._announced: wire.Threat | None = None
        self._offset, self._resumes = 0.0, False

    @property
    def summary(self) -> Summary | None:
        if not self._keeper:
            return None
        summary = self._keeper.board.summary()
        if alarms := self._decoder.twins.first_alarm_seconds():
            summary["alarm_s"] = alarms
        return summary

    def run(self) -> None:
        with closing(self._directory.publish("acks")) as self._acks, suppress(Stopped):
            self._clean = self._node.await_replay(self._find_clean)
            farewell = wire.Ack("done")
            try:
                while not self._session():
                    self._await_return()
            except (InputError, RunError) as error:
                farewell = wire.Ack("failed", reason=str(error))
                raise
            finally:
                if self._keeper:
                    self._feed.finish(self._keeper.board)
                self._say_farewell(farewell)
        self._log.flush(insist=True)

    def _find_clean(self) -> lsl.Inlet | None:
        self._tend(time.monotonic())
        return self._directory.connect("clean")

    def _await_return(self) -> None:
        self._node.warn(f"{self._clean.header().publisher} has vanished; start it again")
        self._drop_jammer()
        self._directory.rest()
        self._resumes = bool(self._keeper)
        self._clean = self._node.wait(
            f"{self._clean.header().sender} to return", self._find_clean, quiet=math.inf
        )

    def _session(self) -> bool:
        """Score one clean stream, and say whether the run is over, rather than that stream broken off."""
        try:
            self._meet()
            self._score()
        except lsl.StreamLost:
            return False
        return True

    def _meet(self) -> None:
        """Open both streams before replay sends its first sample."""
        node, header = self._node, self._clean.header()
        node.wait(
            f"{header.sender} to answer", self._directory.as_long_as(self._clean, self._acks.is_read), quiet=2
        )
        if self._keeper:
            self._decoder.header.check_continued_by(header, "classify")
        else:
            self._decoder: TwinDecoder = self._decoder_for(header)
        self._clean.open()
        self._follow_clock()
        if not self._keeper:
            self._begin(self._await_jammer())
            return
        if self._announced:
            self._await_jammer()
        node.say(f"{header.publisher} is back: going on")

    def _begin(self, threat: wire.Threat | None) -> None:
        header, setting = self._decoder.header, self._decoder.setting
        limit = min(filter(None, (self._limit, header.trials)), default=None)
        self._feed.start(self._model, header, self._decoder.twins)
        listeners = self._outlet.add, self._log.add, self._feed.add
        setting = under(setting, threat) if threat else setting
        self._keeper = Scorekeeper(
            self._model.task, setting, listeners, limit, times_flashes=bool(header.source)
        )
        self._announced, self._outlet.board = threat, self._keeper.board
        self._node.say(f"scoring against {threat.line}" if threat else f"no jammer: {ALONE}")

    def _await_jammer(self) -> wire.Threat | None:
        node, since, grace, said = self._node, time.monotonic(), self._grace, False
        if grace is None:
            expected = not self._decoder.header.source or self._directory.all("jamming")
            grace = GRACE_SECONDS if expected else 0.0
        found = self._directory.as_long_as(self._clean, self._admit_jammer)
        while not (found() or node.stop.requested) and time.monotonic() < since + grace:
            if not said:
                limit = f" for up to {grace:g} s (--grace sets this)" if grace < math.inf else ""
                node.report(f"waiting for `stream-uap jam`{limit}", "waiting")
                said = True
            self._acks.send(wire.Ack("waiting"))
            self._tend(time.monotonic())
            if grace == math.inf:
                node.check_patience("`stream-uap jam`", time.monotonic() - since)
            time.sleep(POLL_SECONDS)
        if self._jammer:
            self._directory.rest()
            with suppress(lsl.StreamLost):
                return node.wait("`stream-uap jam` to answer", self._jammer.threat, quiet=2)
        self._drop_jammer()
        return None

    def _admit_jammer(self) -> bool:
        if jammer := JammerInlets.find(self._directory, self._model.task):
            self._decoder.attach(jammer.tap)
            self._jammer = jammer
        return bool(jammer)

    def _look_for_jammer(self) -> None:
        try:
            if self._admit_jammer():
                self._directory.rest()
                self._node.say(f"a jammer has joined; trials are paired {self._decoder.once_settled}")
        except InputError as error:
            self._node.say(f"ignoring a jammer: {error}")

    def _drop_jammer(self) -> None:
        if self._jammer:
            self._jammer = None
            self._decoder.detach()

    def _follow_clock(self) -> None:
        self._offset = self._clean.clock_offset() if self._node.peers else 0.0

    def _score(self) -> None:
        node, twins = self._node, self._decoder.twins
        heard = looked = time.monotonic()
        acknowledged = self._acknowledge()
        while not node.stop.requested:
            rows, stamps = self._clean.pull_rows(BLOCK_SECONDS)
            if self._resumes and len(rows):
                fresh = wire.unheard(rows, twins.position)
                rows, stamps = rows[fresh], list(compress(stamps, fresh))
            if len(rows):
                if not self._decide(rows, stamps):
                    return
                heard = time.monotonic()
            now = time.monotonic()
            if not len(rows):
                node.check_silence(self._decoder.header.sender, now - heard)
            if not len(rows) or twins.position - acknowledged >= wire.WINDOW // 4:
                acknowledged = self._acknowledge()
            if now - looked > LOOK_EVERY_SECONDS:
                looked = now
                self._follow_clock()
                if not self._jammer:
                    self._look_for_jammer()
            self._tend(now)

    def _decide(self, rows: np.ndarray, stamps: list[float]) -> bool:
        """Score the trials that these rows finish, and say whether the run goes on."""
        assert self._keeper
        decoder = self._decoder
        # The clean twin is decided while the jammed samples are still on their way.
        decoder.hear_clean(rows)
        self._outlet.hear(rows, stamps, self._offset)
        try:
            if self._jammer:
                self._jammer.catch_up(decoder, self._note)
        except lsl.StreamLost:
            self._drop_jammer()
            self._node.warn(f"the jammer has gone: {ALONE}")
        self._keeper.count(decoder.events(rows, lsl.clock() - self._offset), decoder.twins.position)
        return not (rows[-1, wire.LAST] or self._keeper.full)

    def _note(self, sample: int, threat: wire.Threat) -> None:
        assert self._keeper
        if threat != self._announced:
            self._keeper.change(sample, threat)
            self._announced = threat
            self._node.say(f"scoring against {threat.line}")

    def _acknowledge(self) -> int:
        position = self._decoder.twins.position
        self._acks.send(wire.Ack("running", position, self._decoder.onsets, self._resumes))
        return position

    def _tend(self, now: float) -> None:
        """Between chunks: obey the dashboards, keep them informed, and try a full disk again."""
        node, keeper = self._node, self._keeper
        while node.orders:
            order = node.orders.popleft()
            if order.reset and keeper:
                keeper.change(position := self._decoder.twins.position)
                keeper.count((), position)
            if order.quit:
                node.stop.request()
        self._log.flush()
        if keeper:
            self._feed.step(keeper.board, now, self._log.trouble)

    def _say_farewell(self, ack: wire.Ack) -> None:
        """Repeat it until replay has closed its stream: a message dies with the outlet that sent it."""
        deadline = time.monotonic() + FAREWELL_SECONDS
        with suppress(lsl.StreamLost):
            while time.monotonic() < deadline and not self._node.stop.upstream_ended:
                self._acks.send(ack)
                self._clean.pull_rows(0.0)
                time.sleep(POLL_SECONDS)
