"""The classifier's pairing, stepped by hand."""

from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_uap.core.jammer import Jammer
from stream_uap.core.outcome import Decision, Lost, Outcome
from stream_uap.core.stage import Pipeline, StreamStage
from stream_uap.live.nodes.recent import HISTORY, AsrHistory
from stream_uap.live.nodes.twins import TwinLanes
from tests.live import kit

RECORDING, TASK = kit.recording(), kit.TASK
TRIALS = len(RECORDING.labels_of("test"))
TAPS = st.sampled_from([{}, {"tap": "raw", "microvolts": 20.0}])


class Drifting(StreamStage):
    """A stream defence that never forgets, so twins agree only if they share their whole past."""

    first = None

    def push(self, chunk):
        self.first = chunk.start if self.first is None else self.first
        return chunk

    def clean(self, trial, stop):
        return trial + (stop - self.first) / 1000


def decide(trial, onset):
    return Decision(int(trial[0].sum() * 10) % 3)


class Echo(StreamStage):
    """A stream defence whose every decision depends on the sample 7 s before the trial's end."""

    memory = 700

    def __init__(self):
        self.heard = np.zeros(len(RECORDING.signal))

    def push(self, chunk):
        self.heard[chunk.start : chunk.stop] = chunk.data[:, 0]
        return chunk

    def clean(self, trial, stop):
        return trial + self.heard[max(0, stop - self.memory)]


DECODERS = {"none": Pipeline(decide), "drifting": Pipeline(decide, (Drifting,))}


def run(
    template=None,
    *,
    size=50,
    joins=0,
    leaves=np.inf,
    starts=0,
    gap=(),
    jammed_gap=(),
    recording=RECORDING,
    decoders=DECODERS,
):
    twins, events = TwinLanes(TASK, decoders, TASK.ch_names), []
    jammer = template and Jammer(template, ch_names=TASK.ch_names, sfreq=TASK.sfreq)
    attached = False
    for chunk in recording.chunks("test", size):
        if chunk.start < starts or chunk.start in gap:
            continue
        if attached != (jamming := bool(template) and joins <= chunk.start < leaves):
            twins.attach(template.tap) if jamming else twins.detach()
            attached = jamming
        twins.hear_clean([chunk])
        if jamming and (jammed := jammer.push(chunk)).start not in jammed_gap:
            twins.hear_jammed([jammed])
        events += twins.events(lambda sample: None)
    return events + twins.finish(TRIALS)


def numbers(events):
    return [e.trial + k for e in events for k in range(e.count if isinstance(e, Lost) else 1)]


def scored(events):
    return [event for event in events if isinstance(event, Outcome)]


REFERENCE = run(kit.template())


@given(st.integers(20, 3000))
def test_chunking_changes_no_decision(size):
    assert run(kit.template(), size=size) == REFERENCE
    assert len(scored(REFERENCE)) == TRIALS
    assert sum(event.clean != event.attacked for event in REFERENCE) > TRIALS / 4


@given(st.integers(0, 4000), TAPS)
def test_a_zero_template_changes_nothing_however_late_it_joins(joins, tap):
    events = run(kit.template(0, **tap), joins=joins, size=100)
    paired = [event for event in events if event.attacked]
    assert len(scored(events)) == TRIALS
    assert paired and paired == events[-len(paired) :]
    assert all(event.attacked == event.clean for event in paired)


def test_a_late_jammer_is_paired_only_once_it_agrees_with_an_early_one():
    events = run(kit.template(), joins=500, leaves=5000)
    paired = [event for event in events if event.attacked]
    assert 2000 < paired[0].onset < 2400 and 4900 < paired[-1].onset < 5000
    assert all(event.attacked["none"] == REFERENCE[event.trial].attacked["none"] for event in paired)
    assert [event.clean for event in events] == [event.clean for event in REFERENCE]


@pytest.mark.parametrize("tap", [{}, {"tap": "raw", "microvolts": 20.0}])
@pytest.mark.parametrize(
    "fault", [{"joins": 500}, {"joins": 2900}, {"starts": 700}, {"jammed_gap": [400]}, {"gap": [2500]}]
)
def test_after_a_rejoin_a_defence_with_a_memory_decides_as_if_nothing_had_happened_or_not_at_all(tap, fault):
    template, decoders = kit.template(**tap), {"echo": Pipeline(decide, (Echo,))}
    truth, events = run(template, decoders=decoders), scored(run(template, decoders=decoders, **fault))
    assert all(event.attacked for event in events[-40:])
    for event in events:
        assert event.clean == truth[event.trial].clean and event.attacked in (
            None,
            truth[event.trial].attacked,
        )


@pytest.mark.parametrize("gap", [range(50, 100), range(400, 900), range(2900, 3100)])
@pytest.mark.parametrize("stream", ["gap", "jammed_gap"])
def test_after_a_gap_every_trial_is_scored_rightly_or_counted_lost(gap, stream):
    events = run(kit.template(), **{stream: gap})
    assert numbers(events) == list(range(TRIALS))
    assert 0 < len(scored(events)) < TRIALS
    for event in scored(events):
        assert event.clean["none"] == REFERENCE[event.trial].clean["none"]
        assert not event.attacked or event.attacked["none"] == REFERENCE[event.trial].attacked["none"]
    assert events[-1].attacked


def test_the_first_alarm_outlives_its_jammer():
    class Loud(StreamStage):
        alarm, first_alarm = False, None

        def push(self, chunk):
            self.first_alarm = self.first_alarm or (chunk.stop if chunk.data.max() > 50 else None)
            return chunk

    twins = TwinLanes(TASK, {"loud": Pipeline(decide, (Loud,))}, TASK.ch_names)
    for chunk in RECORDING.chunks("test", 100):
        if chunk.start in (0, 3000):
            twins.detach()
            twins.attach("preprocessed")
        twins.hear_clean([chunk])
        twins.hear_jammed([chunk.holding(chunk.data + 100)])
    assert twins.jammed.first_alarm > 3000 and twins.first_alarm_seconds()["attacked"] <= 1


def test_trials_in_a_last_gap_are_lost():
    assert numbers(run(gap=range(5500, 5950))) == list(range(TRIALS))


def test_a_late_classifier_starts_at_the_first_trial_that_it_can_get_right():
    events = run(starts=700)
    assert events == scored(events) and events[0].onset < 2500
    assert [e.clean["none"] for e in events] == [e.clean["none"] for e in REFERENCE[-len(events) :]]


def test_a_nan_costs_only_the_trials_that_hold_it():
    signal = RECORDING.signal.copy()
    signal[1000, 1] = np.nan
    events = run(kit.template(), recording=replace(RECORDING, signal=signal))
    touched = [e.trial for e in REFERENCE if e.onset + 10 <= 1000 < e.onset + 60]
    assert touched and [event.trial for event in events if isinstance(event, Lost)] == touched


def test_the_traces_cover_the_same_samples_however_each_stream_was_split():
    twins = TwinLanes(TASK, DECODERS, TASK.ch_names)
    twins.attach("raw")
    twins.hear_clean(list(islice(RECORDING.chunks("test", 30), 2)))
    twins.hear_jammed(list(islice(RECORDING.chunks("test", 4), 15)))
    clean, jammed = twins.latest_samples()
    assert clean.shape == (3, TASK.n_times) and np.array_equal(clean, jammed)


def test_the_history_of_asr_stays_small_and_right():
    history, clean = AsrHistory(), {"none": Decision(0)}
    for trial in range(4096):
        history.add(
            Outcome(trial=trial, onset=0, label=0, clean=clean, attacked={"none": Decision(trial < 1024)})
        )
    curve = history.curves["none"]
    assert HISTORY / 2 <= len(curve) < HISTORY
    assert (curve[0], curve[len(curve) // 2 - 1], curve[-1]) == (1, 0.5, 0.25)
