"""The node that decodes the clean stream and its jammed twin, and keeps the score."""

import math
import time
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from itertools import compress

import numpy as np

from stream_uap.core.amplitude import check_amplitude
from stream_uap.core.errors import InputError, RunError
from stream_uap.core.model import Model
from stream_uap.core.outcome import Event, Lost, Outcome, Setting
from stream_uap.core.recording import label_map
from stream_uap.core.score import Summary
from stream_uap.core.speller.grid import speller_setting
from stream_uap.core.speller.words import warn_if_unwitnessed
from stream_uap.core.stage import Pipeline
from stream_uap.core.version import version
from stream_uap.live.amplitude_watch import AmplitudeWatch
from stream_uap.live.node import BLOCK_SECONDS, POLL_SECONDS, Node, Stopped
from stream_uap.live.nodes.decisions import DecisionOutlet
from stream_uap.live.nodes.feed import DashboardFeed
from stream_uap.live.nodes.jammer_inlets import JammerInlets
from stream_uap.live.nodes.scorekeeper import BufferedLog, Scorekeeper, under
from stream_uap.live.nodes.twins import TwinLanes
from stream_uap.live.transport import lsl, wire

FAREWELL_SECONDS = 5.0
LOOK_EVERY_SECONDS = 0.2
GRACE_SECONDS = 10.0


class ClassifyNode:
    """One run of the node. `summary` holds whatever was scored, also after `run` has failed.

    grace: how many seconds the start is held for a jammer. By default a source's is held only for one in sight.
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
        seed: int = 0,
        repeats: int | None = None,
        stop_at: float | None = None,
        log: Callable[[Event], None] = lambda event: None,
    ) -> None:
        self._node, self._model, self._decoders = node, model, decoders
        self._feed, self._outlet = feed, outlet
        self._grace, self._limit, self._seed, self._log = grace, trials, seed, BufferedLog(log, node.say)
        self._reading = repeats, stop_at
        self._directory = lsl.RigStreams(node)
        self._jammer: JammerInlets | None = None
        self._keeper: Scorekeeper | None = None
        self._amplitude: AmplitudeWatch | None = None
        self._announced: wire.Threat | None = None
        self._onsets, self._offset, self._resumes = 0, 0.0, False

    @property
    def summary(self) -> Summary | None:
        if not self._keeper:
            return None
        summary = self._keeper.board.summary()
        if alarms := self._twins.first_alarm_seconds():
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
        if not self._keeper:
            self._prepare(header)
        else:
            self._header.check_continued_by(header, "classify")
        self._clean.open()
        self._follow_clock()
        if not self._keeper:
            self._begin(self._await_jammer())
            return
        if self._announced:
            self._await_jammer()
        node.say(f"{header.publisher} is back: going on")

    def _prepare(self, header: wire.Header) -> None:
        task, self._header = self._model.task, header
        task.check_rate(header.task.sfreq, owner="the stream", user="the model")
        if header.grid:
            warn_if_unwitnessed(self._model, self._decoders)
        self._twins = TwinLanes(task, self._decoders, header.task.ch_names)
        self._labels = label_map(header.task, task, owner="the stream", user="the model")
        self._check_amplitude("preprocessed")
        if header.source:
            self._amplitude = AmplitudeWatch(self._model, header.task.ch_names, header.sender, self._tell)

    def _tell(self, news: str, is_trouble: bool) -> None:
        self._node.report(news, "troubled" if is_trouble else "running")

    def _check_amplitude(self, tap: str) -> None:
        """A recording is judged whole, as `evaluate` does, and a source as it comes."""
        model, found = self._model, self._header.amplitude
        check_amplitude(
            found, model.task, model.amplitude, owner="the recording's signal", raw_tap=tap == "raw"
        )
        if self._amplitude:
            self._amplitude.raw_tap = tap == "raw"

    def _begin(self, threat: wire.Threat | None) -> None:
        task, header = self._model.task, self._header
        setting = Setting(
            classes=task.classes,
            network=self._model.arch,
            version=version(),
            false_rejects=self._model.false_rejects,
            defences=tuple(self._decoders),
            seed=self._seed,
            simulated=header.simulated,
            distinct=header.distinct,
            speller=speller_setting(header.grid, *self._reading),
        )
        limit = min(filter(None, (self._limit, header.trials)), default=None)
        self._feed.start(self._model, header, self._twins)
        listeners = self._outlet.add, self._log.add, self._feed.add
        self._keeper = Scorekeeper(task, under(setting, threat) if threat else setting, listeners, limit)
        self._announced = threat
        self._node.say(
            f"scoring against {threat.line}"
            if threat
            else "no jammer: scoring the clean stream alone, until one joins"
        )

    def _await_jammer(self) -> wire.Threat | None:
        node, since, grace, said = self._node, time.monotonic(), self._grace, False
        if grace is None:
            grace = 0.0 if self._header.source and not self._directory.all("jamming") else GRACE_SECONDS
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
            self._check_amplitude(jammer.tap)
            self._jammer = jammer
            self._twins.attach(jammer.tap)
        return bool(jammer)

    def _look_for_jammer(self) -> None:
        try:
            if self._admit_jammer():
                self._directory.rest()
                self._node.say(
                    "a jammer has joined; trials are paired once the filter and the defences have settled"
                )
        except InputError as error:
            self._node.say(f"ignoring a jammer: {error}")

    def _drop_jammer(self) -> None:
        if self._jammer:
            self._jammer = None
            self._twins.detach()
            self._check_amplitude("preprocessed")

    def _follow_clock(self) -> None:
        self._offset = self._clean.clock_offset() if self._node.peers else 0.0

    def _score(self) -> None:
        node, twins = self._node, self._twins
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
                node.check_silence(self._header.sender, now - heard)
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
        twins, chunks = self._twins, wire.decode(rows, self._labels)
        if chunks[0].start and not twins.position:
            self._node.say(
                "joined in mid-run; trials are scored once the filter and the defences have settled"
            )
        # The clean twin is decided while the jammed samples are still on their way.
        twins.hear_clean(chunks)
        if any(chunk.cues for chunk in chunks):
            self._outlet.hear(rows, stamps, self._offset)
        if self._amplitude:
            for chunk in chunks:
                self._amplitude.push(chunk)
        if self._jammer:
            self._catch_up(self._jammer)
        now = lsl.clock() - self._offset

        def latency_ms(sample: int) -> float:
            return 1000 * (now - rows.item(rows[:, wire.SAMPLE].searchsorted(sample), wire.SENT))

        events, last = [self._if_fitting(event) for event in twins.events(latency_ms)], rows[-1, wire.LAST]
        self._onsets = int(rows[-1, wire.TRIALS])
        if last:
            events += twins.finish(self._onsets)
        self._keeper.count(events, twins.position)
        return not (last or self._keeper.full)

    def _if_fitting(self, event: Outcome | Lost) -> Outcome | Lost:
        unfit = self._amplitude and isinstance(event, Outcome) and not self._amplitude.admits(event.onset)
        return Lost(event.trial) if unfit else event

    def _catch_up(self, jammer: JammerInlets) -> None:
        try:
            jammer.catch_up(self._twins, self._labels, self._note)
        except lsl.StreamLost:
            self._drop_jammer()
            self._node.warn("the jammer has gone: scoring the clean stream alone, until one joins")

    def _note(self, sample: int, threat: wire.Threat) -> None:
        assert self._keeper
        if threat != self._announced:
            self._keeper.change(sample, threat)
            self._announced = threat
            self._node.say(f"scoring against {threat.line}")

    def _acknowledge(self) -> int:
        self._acks.send(wire.Ack("running", self._twins.position, self._onsets, self._resumes))
        return self._twins.position

    def _tend(self, now: float) -> None:
        """Between chunks: obey the dashboards, keep them informed, and try a full disk again."""
        node, keeper = self._node, self._keeper
        while node.orders:
            order = node.orders.popleft()
            if order.reset and keeper:
                keeper.change(self._twins.position)
                keeper.count((), self._twins.position)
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
