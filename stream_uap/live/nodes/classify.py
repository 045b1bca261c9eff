"""The node that decodes the clean stream and its jammed twin, and keeps the score."""

import math
import time
from collections.abc import Callable, Mapping
from contextlib import closing, suppress

import numpy as np

from stream_uap.core.errors import InputError, RunError
from stream_uap.core.outcome import Event, Setting
from stream_uap.core.recording import label_map
from stream_uap.core.score import Scoreboard, Summary
from stream_uap.core.stage import Pipeline
from stream_uap.core.task import Task
from stream_uap.live.node import BLOCK_SECONDS, POLL_SECONDS, Node, Stopped
from stream_uap.live.nodes.feed import DashboardFeed
from stream_uap.live.nodes.jammer_inlets import STALL_SECONDS, JammerInlets
from stream_uap.live.nodes.scorekeeper import BufferedLog, Scorekeeper, under
from stream_uap.live.nodes.twins import TwinLanes
from stream_uap.live.transport import lsl, wire

FAREWELL_SECONDS = 3.0
LOOK_EVERY_SECONDS = 0.2


class ClassifyNode:
    """One run of the node. `summary` holds whatever was scored, also after `run` has failed.

    grace: how long the start is held for a jammer, in seconds.
    """

    def __init__(
        self,
        node: Node,
        task: Task,
        decoders: Mapping[str, Pipeline],
        feed: DashboardFeed,
        *,
        grace: float = 10.0,
        trials: int | None = None,
        seed: int = 0,
        log: Callable[[Event], None] = lambda event: None,
    ) -> None:
        self._node, self._task, self._decoders, self._feed = node, task, decoders, feed
        self._grace, self._limit, self._seed, self._log = grace, trials, seed, BufferedLog(log)
        self._directory: lsl.RigStreams | None = lsl.RigStreams(node)
        self._jammed: JammerInlets | None = None
        self._keeper: Scorekeeper | None = None
        self._announced: wire.Threat | None = None
        self._onsets, self._offset, self._resumes = 0, 0.0, False
        self._log_trouble: str | None = None

    @property
    def summary(self) -> Summary:
        return (self._keeper.board if self._keeper else Scoreboard(self._setting())).summary()

    def _setting(self, header: wire.Header | None = None) -> Setting:
        return Setting(
            classes=self._task.classes,
            defences=tuple(self._decoders),
            seed=self._seed,
            simulated=bool(header and header.simulated),
            distinct=header.distinct if header else None,
        )

    def run(self) -> None:
        with closing(self._search().publish("acks")) as self._acks, suppress(Stopped):
            self._clean = self._await_replay("`stream-uap replay`", self._node.quiet)
            farewell = wire.Ack("done")
            try:
                while not self._session():
                    self._node.warn("replay has vanished; start it again")
                    self._drop_jammer()
                    self._end_search()
                    self._resumes = bool(self._keeper)
                    self._clean = self._await_replay("`stream-uap replay` to return", quiet=math.inf)
            except (InputError, RunError) as error:
                farewell = wire.Ack("failed", reason=str(error))
                raise
            finally:
                if self._keeper:
                    self._feed.finish(self._keeper.board)
                self._say_farewell(farewell)
        self._log.flush(insist=True)

    def _search(self) -> lsl.RigStreams:
        self._directory = self._directory or lsl.RigStreams(self._node)
        return self._directory

    def _end_search(self) -> None:
        if self._directory:
            self._directory.close()
        self._directory = None

    def _await_replay(self, what: str, quiet: float) -> lsl.Inlet:
        def find() -> lsl.Inlet | None:
            self._tend(time.monotonic())
            return self._search().connect("clean")

        return self._node.wait(what, find, quiet=quiet)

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
        node, directory, header = self._node, self._search(), self._clean.header()
        node.wait(
            "`stream-uap replay` to answer", directory.as_long_as(self._clean, self._acks.is_read), quiet=2
        )
        if not self._keeper:
            self._task.check_rate(header.task.sfreq, owner="the stream", user="the model")
            self._twins, self._header = TwinLanes(self._task, self._decoders, header.task.ch_names), header
            self._labels = label_map(header.task, self._task, owner="the stream", user="the model")
        elif (header.task, header.origin) != (self._header.task, self._header.origin):
            raise InputError("`replay` is back with another recording; start `classify` again too")
        self._clean.open()
        self._follow_clock()
        if self._keeper:
            if self._announced:
                self._await_jammer(directory)
            node.say("replay is back: going on")
            return
        threat, setting = self._await_jammer(directory), self._setting(header)
        limit = min(filter(None, (self._limit, header.trials)), default=None)
        self._feed.start(self._task, header, self._twins)
        listeners = self._log.add, self._feed.add
        self._keeper = Scorekeeper(
            self._task, under(setting, threat) if threat else setting, listeners, limit
        )
        self._announced = threat
        node.say(
            f"scoring against {threat.line}"
            if threat
            else "no jammer: scoring the clean stream alone, until one joins"
        )

    def _await_jammer(self, directory: lsl.RigStreams) -> wire.Threat | None:
        node, since, said = self._node, time.monotonic(), False
        found = directory.as_long_as(self._clean, self._admit_jammer)
        while not (found() or node.stop.requested) and time.monotonic() < since + self._grace:
            if not said:
                limit = f" for up to {self._grace:g} s (--grace sets this)" * (self._grace < math.inf)
                node.say(f"waiting for `stream-uap jam`{limit}")
                said = True
            self._acks.send(wire.Ack("waiting"))
            self._tend(time.monotonic())
            if self._grace == math.inf:
                node.check_patience("`stream-uap jam`", time.monotonic() - since)
            time.sleep(POLL_SECONDS)
        with suppress(lsl.StreamLost):
            if self._jammed:
                threat = node.wait("`stream-uap jam` to answer", self._jammed.threat, quiet=2)
                self._end_search()
                return threat
        self._drop_jammer()
        return None

    def _admit_jammer(self) -> bool:
        if jammed := JammerInlets.find(self._search(), self._task):
            self._jammed = jammed
            self._twins.attach(jammed.tap)
        return bool(jammed)

    def _drop_jammer(self) -> None:
        if self._jammed:
            self._jammed = None
            self._twins.detach()

    def _follow_clock(self) -> None:
        self._offset = self._clean.clock_offset() if self._node.peers else 0.0

    def _score(self) -> None:
        node, twins = self._node, self._twins
        heard = looked = time.monotonic()
        acknowledged = self._acknowledge()
        while not node.stop.requested:
            rows, _ = self._clean.pull(BLOCK_SECONDS)
            if self._resumes and len(rows):
                rows = wire.unheard(rows, twins.position)
            if len(rows):
                # The clean twin is decided while the jammed samples are still on their way.
                twins.hear_clean(wire.decode(rows, self._labels))
                self._catch_up()
                if not self._count(rows):
                    return
                heard = time.monotonic()
            now = time.monotonic()
            if not len(rows):
                node.check_patience("samples from `stream-uap replay`", now - heard)
            if not len(rows) or twins.position - acknowledged >= wire.WINDOW // 4:
                acknowledged = self._acknowledge()
            if now - looked > LOOK_EVERY_SECONDS:
                looked = now
                self._follow_clock()
                if not self._jammed:
                    self._look_for_jammer()
            self._tend(now)

    def _acknowledge(self) -> int:
        self._acks.send(wire.Ack("running", self._twins.position, self._onsets, self._resumes))
        return self._twins.position

    def _tend(self, now: float) -> None:
        """Between chunks: obey the dashboards, keep them informed, and try a full disk again."""
        node, keeper, log = self._node, self._keeper, self._log
        while node.orders:
            order = node.orders.popleft()
            if order.reset and keeper:
                keeper.change(self._twins.position)
                keeper.count((), self._twins.position)
            if order.quit:
                node.stop.request()
        if log.trouble:
            log.flush()
        if bool(log.trouble) != bool(self._log_trouble):
            self._log_trouble = log.trouble
            node.say(f"{log.trouble}; its lines are kept" if log.trouble else "the log is whole again")
        if keeper:
            self._feed.step(keeper.board, now, log.trouble)

    def _catch_up(self) -> None:
        """Bring the jammed stream level with the clean one."""
        twins, waited = self._twins, 0.0
        try:
            while self._jammed and (due := twins.behind):
                patience = BLOCK_SECONDS if twins.expects_jammed else 0.0
                rows, _ = self._jammed.samples.pull(patience, min(due, wire.MAX_CHUNK))
                if len(rows):
                    for sample, threat in self._jammed.changes(rows):
                        self._note(sample, threat)
                    twins.hear_jammed(wire.decode(rows, self._labels))
                elif not patience:
                    return
                elif (waited := waited + patience) > STALL_SECONDS:
                    raise lsl.StreamLost
        except lsl.StreamLost:
            self._drop_jammer()
            self._node.warn("the jammer has gone: scoring the clean stream alone, until one joins")

    def _note(self, sample: int, threat: wire.Threat) -> None:
        assert self._keeper
        if threat != self._announced:
            self._keeper.change(sample, threat)
            self._announced = threat
            self._node.say(f"scoring against {threat.line}")

    def _look_for_jammer(self) -> None:
        try:
            if self._admit_jammer():
                self._end_search()
                self._node.say("a jammer has joined")
        except InputError as error:
            self._node.say(f"ignoring a jammer: {error}")

    def _count(self, rows: np.ndarray) -> bool:
        """Score the trials that these rows finished, and say whether the run goes on."""
        assert self._keeper
        now = lsl.clock() - self._offset

        def latency_ms(sample: int) -> float:
            return 1000 * (now - rows.item(rows[:, wire.SAMPLE].searchsorted(sample), wire.SENT))

        events, last = self._twins.events(latency_ms), rows[-1, wire.LAST]
        self._onsets = int(rows[-1, wire.TRIALS])
        if last:
            events += self._twins.finish(self._onsets)
        self._keeper.count(events, self._twins.position)
        return not (last or self._keeper.full)

    def _say_farewell(self, ack: wire.Ack) -> None:
        """Repeat it until replay has closed its stream: a message dies with the outlet that sent it."""
        deadline = time.monotonic() + FAREWELL_SECONDS
        with suppress(lsl.StreamLost):
            while time.monotonic() < deadline and not self._node.stop.upstream_ended:
                self._acks.send(ack)
                self._clean.pull(0.0)
                time.sleep(POLL_SECONDS)
