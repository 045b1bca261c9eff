"""Knobs, segments and the log, without sockets."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from stream_uap.core.errors import InputError
from stream_uap.core.jammer import Jammer
from stream_uap.core.log import logging_to, read_log
from stream_uap.core.outcome import Decision, Lost, Outcome, Setting
from stream_uap.core.preprocess import Preprocessor
from stream_uap.core.score import KEPT_SEGMENTS
from stream_uap.live.nodes.replay import Playhead
from stream_uap.live.nodes.scorekeeper import Scorekeeper
from stream_uap.live.nodes.steering import SteeredJammer
from stream_uap.live.transport.messages import SteerJam
from stream_uap.live.transport.wire import Threat
from tests.live import kit
from tests.live.kit import TASK
from tests.live.test_wire import by_sample

RECORDING = kit.recording(seconds=4)
SETTING = Setting(classes=TASK.classes, defences=("none",), threat="first")


def trial(number, fooled=True):
    decided = {"clean": {"none": Decision(0)}, "attacked": {"none": Decision(int(fooled))}}
    return Outcome(trial=number, onset=100 * number, label=0, **decided)


def test_a_change_takes_effect_at_the_next_sample_and_keeps_the_filters_past():
    jammer, chunks = SteeredJammer([kit.template()]), list(RECORDING.chunks("test", 33))
    jammer.attach(TASK)
    plain = [Jammer(kit.template(), ch_names=TASK.ch_names, sfreq=100, gain=gain) for gain in (1.0, 0.5)]
    for at, chunk in enumerate(chunks):
        assert jammer.steer(SteerJam(gain=0.5 if at >= 5 else 1.0)) == (at == 5)
        expected = [jammer.push(chunk).data for jammer in plain]
        assert (jammer.push(chunk).data == expected[at >= 5]).all()


def test_the_jammed_stream_has_the_units_of_the_task_that_is_announced():
    tasks = [replace(TASK, scaling=unit, measured=True) for unit in (20.0, 40.0)]
    jammer, chunk = SteeredJammer([kit.template(0, task) for task in tasks]), next(RECORDING.chunks("test"))
    jammer.attach(TASK)
    assert (jammer.push(chunk).data == Preprocessor(jammer.attack.task).push(chunk).data).all()


def test_one_order_strikes_the_next_trial_and_no_other():
    jammer = SteeredJammer([kit.template()])
    jammer.attach(TASK)
    assert jammer.steer(SteerJam(strike=True)) and not jammer.steer(SteerJam(strike=True))
    onsets = [cue.onset for chunk in RECORDING.chunks("test", 33) for cue in jammer.push(chunk).cues]
    assert (
        jammer.spared == onsets[1:] and jammer.knobs.strike is None and "strike every" in jammer.threat.line
    )


def test_next_goes_round_the_schedules_that_can_play_and_a_refused_order_changes_nothing():
    jammer, seen = SteeredJammer([kit.template()]), []
    jammer.attach(TASK)
    for _ in range(7):
        jammer.steer(SteerJam(schedule="next"))
        seen.append(jammer.knobs.schedule)
    assert seen == ["bursts", "flip", "drift", "locked", "inside", "strike", "blind-strike"]
    before = jammer.knobs, jammer.segment
    for order in (SteerJam(gain=3.0, schedule="epoch"), SteerJam(on=False, template=1)):
        with pytest.raises(InputError):
            jammer.steer(order)
    assert (jammer.knobs, jammer.segment) == before
    with pytest.raises(InputError, match="share a tap"):
        SteeredJammer([kit.template(), kit.template(tap="raw", microvolts=1.0)])


@given(st.integers(1, 10))
def test_a_trial_counts_in_the_segment_where_it_ends_and_a_cut_one_has_no_twin(step):
    events, trials = [], [trial(number, fooled=number < 4) for number in range(10)]
    keeper = Scorekeeper(TASK, SETTING, [events.append], None)
    keeper.change(330, Threat("second"))  # inside trial 3, whose window is 310:360
    keeper.change(760)
    for low in range(0, 10, step):
        keeper.count(trials[low : low + step], trials[low : low + step][-1].onset + 60)
    segments = keeper.board.summary()["segments"]
    rates = [
        (s["start"], s["trials"], s["defences"]["none"]["n"], s["defences"]["none"]["asr"]) for s in segments
    ]
    assert rates == [(0, 3, 3, 1), (330, 5, 4, 0), (760, 2, 2, 0)]
    assert [s["threat"] for s in segments] == ["first", "second", "second"] and len(events) == 13


def test_endless_steering_keeps_the_totals_in_bounded_memory():
    keeper = Scorekeeper(TASK, SETTING, [], None)
    for number in range(KEPT_SEGMENTS + 50):
        keeper.change(100 * number)
        keeper.count([trial(number)], 100 * number + 60)
    summary = keeper.board.summary()
    assert (summary["trials"], len(summary["segments"])) == (KEPT_SEGMENTS + 50, KEPT_SEGMENTS + 1)


@given(st.integers(0, 799), st.integers(1, 300))
def test_a_tape_plays_on_from_any_sample(start, size):
    playhead, heard = Playhead(RECORDING, "test", loop=False, block=128, start=start), []
    whole = list(RECORDING.chunks("test"))
    assert playhead.onsets == sum(cue.onset < start for chunk in whole for cue in chunk.cues)
    while not playhead.ended:
        heard.append(playhead.take(size))
    assert by_sample(heard) == {index: it for index, it in by_sample(whole).items() if index >= start}


def test_a_log_is_read_as_people_save_it_or_refused_by_its_line(tmp_path):
    path, events = tmp_path / "run.jsonl", [SETTING, trial(0), Lost(1)]
    with logging_to(path) as write:
        for event in events:
            write(event)
    text = path.read_text()
    for saved in (text, "\ufeff" + text.replace("\n", "\r\n\r\n"), text.strip(), text + '{"type":"tri'):
        path.write_text(saved, "utf-8", newline="")
        assert list(read_log(path)) == events
    for saved, cause in (
        ("", "no event"),
        (text.partition("\n")[2], "line 1"),
        (text.replace('"predicted":1', '"predicted":7'), "line 2"),
        (text + "nonsense\n", "line 4"),
    ):
        path.write_text(saved)
        with pytest.raises(InputError, match=cause):
            list(read_log(path))
