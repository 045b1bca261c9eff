"""The classifier's connection to a jammer, which may come, go, stall and be steered."""

from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np

from stream_uap.core.errors import InputError
from stream_uap.core.task import Task
from stream_uap.live.node import BLOCK_SECONDS
from stream_uap.live.nodes.twin_decoder import TwinDecoder
from stream_uap.live.transport import lsl, wire
from stream_uap.live.transport.rig_streams import RigStreams

STALL_SECONDS = 5.0


class JammerInlets:
    """Both of a jammer's streams, open. Any method may raise `lsl.StreamLost`."""

    def __init__(self, samples: lsl.Inlet, news: lsl.Inlet, task: Task) -> None:
        if not (attack := samples.header().attack):
            raise InputError(f"the stream {samples.name} does not come from `stream-uap jam`")
        attack.task.check_tap(attack.tap, task)
        self._samples, self._news, self.tap = samples, news, attack.tap
        self._state = wire.Jamming(False, {})
        self._segment = -1.0
        news.open()
        samples.open()

    @classmethod
    def find(cls, directory: RigStreams, task: Task) -> "JammerInlets | None":
        if not (directory.all("jammed") and directory.all("jamming")):
            return None
        samples, news = directory.connect("jammed"), directory.connect("jamming")
        if samples and news:
            with suppress(lsl.StreamLost):
                return cls(samples, news, task)
        for inlet in filter(None, (samples, news)):
            directory.offer_again(inlet)
        return None

    def threat(self) -> wire.Threat | None:
        """What the jammer does at present, once it reads the clean stream."""
        self._state = self._news.latest(wire.Jamming, 0.0) or self._state
        threats = self._state.threats
        return threats[max(threats)] if self._state.reading and threats else None

    def catch_up(self, decoder: TwinDecoder, note: Callable[[int, wire.Threat], None]) -> None:
        """Bring the jammed stream level with the clean one, and `note` each segment that begins."""
        twins, waited = decoder.twins, 0.0
        while due := twins.behind:
            patience = BLOCK_SECONDS if twins.expects_jammed else 0.0
            rows, _ = self._samples.pull_rows(patience, min(due, wire.MAX_CHUNK))
            if len(rows):
                for sample, threat in self._changes(rows):
                    note(sample, threat)
                decoder.hear_jammed(rows)
            elif not patience:
                return
            elif (waited := waited + patience) > STALL_SECONDS:
                raise lsl.StreamLost

    def _changes(self, rows: np.ndarray) -> Iterator[tuple[int, wire.Threat]]:
        """The samples among these at which a segment begins, each with its threat."""
        if rows[-1, wire.SEGMENT] == self._segment:
            return
        for at in np.flatnonzero(np.diff(rows[:, wire.SEGMENT], prepend=self._segment)):
            self._segment = rows[at, wire.SEGMENT]
            yield int(rows[at, wire.SAMPLE]), self._threat_of(int(self._segment))

    def _threat_of(self, segment: int) -> wire.Threat:
        for _ in range(round(STALL_SECONDS / BLOCK_SECONDS)):
            if segment in self._state.threats:
                return self._state.threats[segment]
            self._state = self._news.latest(wire.Jamming, BLOCK_SECONDS) or self._state
        raise lsl.StreamLost
