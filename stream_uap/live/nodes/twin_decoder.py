"""From the rows of a rig's two streams to each trial's outcome, as long as they fit the model. No sockets."""

from collections.abc import Callable, Mapping

import numpy as np

from stream_uap.core.amplitude import check_amplitude
from stream_uap.core.model import Model
from stream_uap.core.outcome import Lost, Outcome, Setting
from stream_uap.core.preprocess import settling_samples
from stream_uap.core.recording import label_map
from stream_uap.core.speller.grid import speller_setting
from stream_uap.core.speller.words import warn_if_unwitnessed
from stream_uap.core.stage import Pipeline
from stream_uap.core.version import version
from stream_uap.live.amplitude_watch import AmplitudeWatch
from stream_uap.live.node import Phase
from stream_uap.live.nodes.twins import TwinLanes
from stream_uap.live.transport import wire


class TwinDecoder:
    """Step by step: `hear_clean`, then `hear_jammed` while `twins` are behind, then `events`.

    `setting` is the run's without a jammer, and `onsets` counts those of the clean stream.
    """

    def __init__(
        self,
        model: Model,
        decoders: Mapping[str, Pipeline],
        report: Callable[[str, Phase], None],
        header: wire.Header,
        *,
        seed: int = 0,
        repeats: int | None = None,
        stop_at: float | None = None,
    ) -> None:
        self._model, self.header, self._report, task = model, header, report, model.task
        task.check_rate(header.task.sfreq, owner="the stream", user="the model")
        if header.grid:
            warn_if_unwitnessed(model, decoders)
        self.twins, self.onsets = TwinLanes(task, decoders, header.task.ch_names), 0
        seconds = (settling_samples(task) + self.twins.clean.memory) / task.sfreq
        self.once_settled = (
            f"once the filter and the defences have settled, in up to {seconds:.0f} s of signal"
        )
        self._labels = label_map(header.task, task, owner="the stream", user="the model")
        self._amplitude = (
            AmplitudeWatch(model, header.task.ch_names, header.sender, self._tell) if header.source else None
        )
        self._check_amplitude(raw_tap=False)
        self.setting = Setting(
            classes=task.classes,
            network=model.arch,
            version=version(),
            false_rejects=model.false_rejects,
            defences=tuple(decoders),
            seed=seed,
            simulated=header.simulated,
            distinct=header.distinct,
            speller=speller_setting(header.grid, repeats, stop_at),
        )

    def _tell(self, news: str, is_trouble: bool = False) -> None:
        self._report(news, "troubled" if is_trouble else "running")

    def _check_amplitude(self, *, raw_tap: bool) -> None:
        """A recording is judged whole, as `evaluate` does, and a source as it comes."""
        model, found = self._model, self.header.amplitude
        check_amplitude(found, model.task, model.amplitude, owner="the recording's signal", raw_tap=raw_tap)
        if self._amplitude:
            self._amplitude.raw_tap = raw_tap

    def attach(self, tap: str) -> None:
        """A jammer joins, unless its template would be out of scale with the stream."""
        self._check_amplitude(raw_tap=tap == "raw")
        self.twins.attach(tap)

    def detach(self) -> None:
        self.twins.detach()
        self._check_amplitude(raw_tap=False)

    def hear_clean(self, rows: np.ndarray) -> None:
        chunks = wire.decode(rows, self._labels)
        if chunks[0].start and not self.twins.position:
            self._tell(f"joined in mid-run; trials are scored {self.once_settled}")
        self.twins.hear_clean(chunks)
        self.onsets = int(rows[-1, wire.TRIALS])
        if self._amplitude:
            for chunk in chunks:
                self._amplitude.push(chunk)

    def hear_jammed(self, rows: np.ndarray) -> None:
        chunks = wire.decode(rows, self._labels)
        self.twins.hear_jammed(chunks, wire.spared(rows) if any(chunk.cues for chunk in chunks) else ())

    def events(self, rows: np.ndarray, now: float) -> list[Outcome | Lost]:
        """What became of the trials that these clean rows finish. `now` is by the clock of their publisher."""

        def latency_ms(sample: int) -> float:
            return 1000 * (now - rows.item(rows[:, wire.SAMPLE].searchsorted(sample), wire.SENT))

        events = [self._if_fitting(event) for event in self.twins.events(latency_ms)]
        return [*events, *self.twins.finish(self.onsets)] if rows[-1, wire.LAST] else events

    def _if_fitting(self, event: Outcome | Lost) -> Outcome | Lost:
        unfit = self._amplitude and isinstance(event, Outcome) and not self._amplitude.admits(event.onset)
        return Lost(event.trial) if unfit else event
