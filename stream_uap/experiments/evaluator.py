"""The live rig's stages without the sockets."""

import heapq
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property, partial
from itertools import chain, islice, repeat

import msgspec
import numpy as np

from stream_uap.core.amplitude import amplitude_of, check_amplitude
from stream_uap.core.chunk import Chunk
from stream_uap.core.defence_names import Defences
from stream_uap.core.errors import InputError
from stream_uap.core.jammer import Jammer
from stream_uap.core.lane import Lane, Verdict
from stream_uap.core.leaks import refuse_leak
from stream_uap.core.model import Model
from stream_uap.core.outcome import Event, Lost, Outcome, Setting
from stream_uap.core.preprocess import Preprocessor
from stream_uap.core.recording import Recording
from stream_uap.core.schedule import Schedule
from stream_uap.core.score import Scoreboard, Summary
from stream_uap.core.speller.grid import Spelling, speller_setting
from stream_uap.core.splice import Alter, Splice
from stream_uap.core.stage import Pipeline
from stream_uap.core.strikes import Strikes, passes
from stream_uap.core.task import channel_rows
from stream_uap.core.template import Template
from stream_uap.core.version import version
from stream_uap.defences.runtime import decoders

FEWEST_DECISIONS = 45
ALARM_PASSES = 4  # of the passes that strike each trial, those in which the alarm listens


class Evaluator:
    """A split of a recording and a model's defences, ready to be attacked any number of times."""

    def __init__(
        self,
        recording: Recording,
        model: Model,
        *,
        defences: Defences | None = None,
        split: str = "test",
        trials: int | None = None,
        seed: int = 0,
        repeats: int | None = None,
        stop_at: float | None = None,
    ) -> None:
        if trials is not None and trials < 1:
            raise InputError(f"trials must be at least 1, got {trials}")
        self.model, self.split, self.seed = model, split.casefold(), seed
        # As live, the jammer gets all of the recording's channels, and a lane picks the model's.
        names = recording.task.ch_names
        self._rows = channel_rows(model.task.ch_names, names, owner="the model does not fit: the recording")
        self.recording = recording.seen_as(msgspec.structs.replace(model.task, ch_names=names))
        self.speller = speller_setting(recording.grid, repeats, stop_at)
        self.distinct = len(self.recording.labels_of(split))
        self.count = min(trials or self.distinct, self.distinct)
        if not self.count:
            raise InputError(f"the {split} split holds no trial; import more data, or choose another --split")
        self._cleared: set[tuple[str, ...]] = set()
        self._refuse_leak(model.seen, "the model was trained")
        self._amplitude = amplitude_of(self.recording, self.split, self._rows)
        check_amplitude(self._amplitude, model.task, model.amplitude)
        self.decoders = decoders(model, defences, seed=seed)
        self._clean: list[Verdict] = []
        self.lanes: dict[str, Lane] = {}  # of the latest passes

    def _refuse_leak(self, seen: tuple[str, ...], how: str) -> None:
        if self.split == "test" and seen not in self._cleared:
            refuse_leak(self.recording, seen, how)
            self._cleared.add(seen)

    def jammer(
        self,
        template: Template,
        schedule: Schedule | None = None,
        gain: float = 1.0,
        seed: int | None = None,
        spelling: Spelling | None = None,
    ) -> Jammer:
        template.check_fits(self.model.task)
        self._refuse_leak(template.seen, "the template was crafted")
        check_amplitude(self._amplitude, self.model.task, self.model.amplitude, raw_tap=template.tap == "raw")
        task = self.recording.task
        seed = self.seed if seed is None else seed
        return Jammer(
            template,
            ch_names=task.ch_names,
            sfreq=task.sfreq,
            schedule=schedule,
            gain=gain,
            seed=seed,
            owner="the recording",
            grid=self.recording.grid,
            spelling=spelling,
        )

    def setting(self, jammer: Jammer | None) -> Setting:
        speller = self.speller
        if speller and jammer and jammer.schedule.spells:
            speller = msgspec.structs.replace(speller, spelling=jammer.spelling)
        elif jammer and jammer.schedule.isolated:  # no one pass strikes all of a character's flashes
            speller = msgspec.UNSET
        return Setting(
            classes=self.model.task.classes,
            defences=tuple(self.decoders),
            simulated=self.recording.simulated,
            distinct=self.distinct,
            speller=speller,
            threat=jammer.template.threat_model(jammer.schedule, jammer.gain) if jammer else None,
            target=jammer.template.target if jammer else None,
            seed=self.seed,
            network=self.model.arch,
            version=version(),
            false_rejects=self.model.false_rejects,
        )

    def sourced(self, summary: Summary) -> Summary:
        """The summary with what only a recording can tell."""
        summary["about"] |= {"split": self.split, "source": self.recording.source or "not stated"}
        return summary

    def play(self, jammer: Jammer | None = None, defences: Iterable[str] | None = None) -> Iterator[Verdict]:
        """The verdicts on the clean stream, or on its jammed twin."""
        if jammer and jammer.schedule.name == "epoch":
            return self.play_altered(partial(self._epoch_by_epoch, jammer), defences)
        if jammer and jammer.schedule.isolated:
            return self._strike_each(jammer, self._chosen(defences))
        chunks, tap = self.recording.chunks(self.split), jammer.template.tap if jammer else "raw"
        lane = Lane(self.model.task, self._chosen(defences), ch_names=self.recording.task.ch_names, tap=tap)
        self.lanes["attacked" if jammer else "clean"] = lane
        return self._verdicts(lane, map(jammer.push, chunks) if jammer else chunks)

    def play_altered(self, alter: Alter, defences: Iterable[str] | None = None) -> Iterator[Verdict]:
        """The verdicts when each trial is attacked after it is cut."""
        task = self.model.task

        def preprocessed() -> Iterator[Chunk]:
            chunks = (chunk.holding(chunk.data[:, self._rows]) for chunk in self.recording.chunks(self.split))
            return map(Preprocessor(task).push, chunks)

        splice = Splice(task, self._verdicts(Lane(task, {}, tap="preprocessed"), preprocessed()), alter)
        lane = self.lanes["attacked"] = Lane(
            task, self._chosen(defences), tap="preprocessed", alter=splice.trial
        )
        return self._verdicts(lane, map(splice.push, preprocessed()))

    @cached_property
    def onsets(self) -> list[int]:
        return [cue.onset for chunk in self.recording.chunks(self.split) for cue in chunk.cues][: self.count]

    def _strike_each(self, jammer: Jammer, decoders: Mapping[str, Pipeline]) -> Iterator[Verdict]:
        """Each trial as it is when struck, over as many passes as that takes. The first is the live run's."""
        template, schedule, names = jammer.template, jammer.schedule, self.recording.task.ch_names
        assert jammer.strikes

        def play(strikes: Strikes, hit: frozenset[int]) -> Iterator[Verdict]:
            own = jammer.striking(strikes)
            chunks: Iterable[Chunk] = map(own.push, self.recording.chunks(self.split))
            pipelines = decoders if len(lanes) < ALARM_PASSES else without_alarm
            if not any(pipeline.stages for pipeline in pipelines.values()):
                chunks = (
                    one._replace(cues=tuple(cue for cue in one.cues if cue.onset in hit)) for one in chunks
                )
            lanes.append(Lane(self.model.task, pipelines, ch_names=names, tap=template.tap, only=hit))
            verdicts = chain.from_iterable(map(lanes[-1].push, chunks))
            return islice((verdict for verdict in verdicts if verdict.cue.onset in hit), len(hit))

        without_alarm = {name: pipeline.without_alarm() for name, pipeline in decoders.items()}
        lanes: list[Lane] = []
        plan = passes(
            schedule, template.task, template.width, tuple(self.onsets), jammer.strikes.phase, jammer.seed
        )
        played = [play(strikes, hit) for strikes, hit in plan if hit]
        self.lanes["attacked"] = lanes[0]
        return heapq.merge(*played, key=lambda verdict: verdict.cue.number)

    def _chosen(self, defences: Iterable[str] | None) -> dict[str, Pipeline]:
        return {name: self.decoders[name] for name in defences or self.decoders}

    def _verdicts(self, lane: Lane, chunks: Iterable[Chunk]) -> Iterator[Verdict]:
        return islice((verdict for chunk in chunks for verdict in lane.push(chunk)), self.count)

    def _epoch_by_epoch(self, jammer: Jammer, verdicts: Iterator[Verdict]) -> Iterator[np.ndarray]:
        window = self.model.task.delay + np.arange(self.model.task.n_times)
        for cue, trial, _ in verdicts:
            assert trial is not None
            yield jammer.added(trial, jammer.perturbation(cue.onset + window).T[self._rows])

    def score(self, jammers: Iterable[Jammer | None], defences: Iterable[str] | None = None) -> Summary:
        """One score over several passes of the split, each with its own jammer. Passes add nothing to n."""
        return self.score_played(
            (jammer, self.play(jammer, defences) if jammer else None) for jammer in jammers
        )

    def score_played(self, played: Iterable[tuple[Jammer | None, Iterable[Verdict] | None]]) -> Summary:
        self._clean = self._clean or [verdict._replace(trial=None) for verdict in self.play()]
        board = None
        for jammer, verdicts in played:
            board = board or Scoreboard(self.setting(jammer))
            board.add(self.setting(jammer))
            twins: Iterable[Verdict | None] = repeat(None) if verdicts is None else verdicts
            for clean, attacked in zip(self._clean, twins, strict=False):
                board.add(paired(clean, attacked))
        assert board
        return self.sourced(board.summary())

    def steady_score(self, template: Template, defences: Iterable[str] | None = None) -> Summary:
        """As `score`, under several seeds if there are so few trials that one lucky phase could decide it."""
        lucky = template.schedule.name not in ("locked", "strike") and not template.reaction
        seeds = range(self.seed, self.seed + (math.ceil(FEWEST_DECISIONS / self.count) if lucky else 1))
        return self.score((self.jammer(template, seed=seed) for seed in seeds), defences)


def paired(clean: Verdict, attacked: Verdict | None) -> Outcome | Lost:
    cue = clean.cue
    if clean.decisions is None or (attacked and attacked.decisions is None):
        return Lost(cue.number)
    twin = attacked.decisions if attacked else None
    return Outcome(
        trial=cue.number,
        onset=cue.onset,
        label=cue.label,
        clean=clean.decisions,
        attacked=twin,
        flash=cue.flash or msgspec.UNSET,
    )


def score_twins(
    setting: Setting,
    twins: Iterable[tuple[Verdict, Verdict | None]],
    write: Callable[[Event], None],
    report: Callable[[int], None],
) -> tuple[Summary, int]:
    """Log and score one pass of clean and attacked verdicts. Also counts the trials that the attack left unchanged."""
    board, signal, perturbation, unchanged = Scoreboard(setting), 0.0, 0.0, 0
    write(setting)
    for done, (clean, attacked) in enumerate(twins, 1):
        board.add(event := paired(clean, attacked))
        write(event)
        if attacked and attacked.trial is not None and clean.trial is not None:
            added = attacked.trial - clean.trial
            signal += float(np.vdot(clean.trial, clean.trial))
            perturbation += float(np.vdot(added, added))
            unchanged += not added.any()
        report(done)
    summary = board.summary()
    summary["spr_db"] = 10 * math.log10(signal / perturbation) if signal and perturbation else None
    return summary, unchanged
