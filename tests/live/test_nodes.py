"""The three nodes as processes, over real LSL."""

import json
import re
import socket
import sys
from contextlib import ExitStack
from dataclasses import replace

import msgspec
import numpy as np
import psutil
import pytest

from stream_uap.core.reactive import LockedReaction, Reaction, block_of
from stream_uap.core.schedule import Schedule
from stream_uap.live.transport.wire import BOOKKEEPING, WINDOW
from tests.live import kit
from tests.live.kit import decisions, until

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")


def test_full_speed_loses_nothing_and_equals_evaluate_with_no_torch_and_no_broker(rig):
    rig.use(kit.recording(seconds=500, runs=3, spacing=140))
    assert len(rig.recording.signal) > 8 * WINDOW
    traced = {"python": ["-X", "importtime"]}
    replay = rig.start("replay", "--speed", "max", **traced).says("waiting for")
    errors = ("--gain-error", 0.2, "--clock-error", 0.01, "--missing", 0.25)
    jam = rig.start("jam", "--seed", 7, *errors, **traced).says("waiting for `stream-uap classify`")
    classify = rig.start("classify", "--seed", 7, "--grace", 60, **traced)
    summary = classify.summary()
    assert decisions(rig.log) == rig.offline(seed=7, gain_error=0.2, clock_error=0.01, missing=0.25)
    assert summary["lost"] == 0 and summary["defences"]["none"]["asr"] > 0.1
    for node in (replay, jam, classify):
        imported = re.findall(r"\| +([\w.]+)$", node.ends().err, re.MULTILINE)
        assert "pylsl" in imported and "torch" not in imported


def test_real_time_with_the_jammer_last_equals_evaluate_and_trials_ends_the_rig(rig):
    rig.use(kit.template(tap="raw", microvolts=20.0, schedule=Schedule("locked")))
    classify = rig.start("classify", "--grace", 60).says("waiting for `stream-uap replay`")
    replay = rig.start("replay", "--trials", 4)
    classify.says("waiting for `stream-uap jam`")
    jam = rig.start("jam", "--offset", 0.05)
    summary = classify.summary()
    assert decisions(rig.log) == rig.offline(trials=4, offset=0.05)
    assert summary["trials"] == 4 and 0 < summary["latency_ms"]["p50"] <= summary["latency_ms"]["p99"]
    replay.ends()
    jam.ends()


@posix
@pytest.mark.parametrize("schedule", ["loop", "locked"])
def test_a_reactive_jammer_equals_evaluate_with_no_torch(rig, schedule):
    template, draw = kit.template(tap="raw", microvolts=20.0), np.random.default_rng(0).normal
    blocks = template.width // block_of(template.width)
    kind, *shapes = {
        "loop": (Reaction, (4, 3), (4, 9), (2, 5, 3), (2, 3), (2, 7), (5, 2)),
        "locked": (
            LockedReaction,
            (2, 3),
            (blocks + 1, 2, 2, blocks),
            (blocks + 1, 2),
            (2, 3, template.width),
        ),
    }[schedule]
    reaction = kind(0.04, *(draw(size=shape) for shape in shapes))
    rig.use(replace(template, schedule=Schedule(schedule), reaction=reaction))
    rig.start("replay", "--speed", "max").says("waiting for")
    jam = rig.start("jam", python=["-X", "importtime"]).says("waiting for `stream-uap classify`")
    assert rig.start("classify", "--grace", 60).summary()["defences"]["none"]["asr"] > 0.1
    assert decisions(rig.log) == rig.offline()
    assert "torch" not in re.findall(r"\| +([\w.]+)$", jam.ends().err, re.MULTILINE)


def test_a_jammer_may_join_late_and_leave_and_a_signal_ends_the_rig(rig):
    rig.use(kit.template(0))
    replay = rig.start("replay", "--speed", 40, "--loop")
    classify = rig.start("classify", "--grace", 0).says("no jammer")
    jam = rig.start("jam")
    classify.says("s of signal")
    until(lambda: sum(event["attacked"] is not None for event in decisions(rig.log)) > 30)
    jam.popen.terminate()
    classify.says("the jammer has gone")
    until(lambda: decisions(rig.log)[-1]["attacked"] is None)
    replay.popen.terminate()
    summary = classify.summary()
    assert (summary["lost"], summary["defences"]["none"]["asr"]) == (0, 0)
    assert [event["trial"] for event in decisions(rig.log)] == list(range(summary["trials"]))
    replay.ends()
    jam.ends()


def test_a_template_that_does_not_fit_the_stream_is_refused_and_the_rig_runs_clean(rig):
    rig.use(kit.template(task=msgspec.structs.replace(kit.TASK, ch_names=("C3", "Cz", "Oz"))))
    replay = rig.start("replay", "--speed", "max")
    assert "has no channel Oz" in rig.start("jam").ends(2).err
    classify = rig.start("classify", "--grace", 0, "--trials", 20)
    assert classify.summary()["defences"]["none"]["asr"] is None
    assert decisions(rig.log) == rig.offline(jammed=False, trials=20)
    replay.ends()


@pytest.mark.parametrize(
    ("change", "cause"), [({"sfreq": 128.0}, "sampled at 100 Hz"), ({"scaling": 900.0}, "times smaller")]
)
def test_a_model_that_does_not_fit_the_stream_ends_the_rig(rig, change, cause):
    rig.use(kit.model(msgspec.structs.replace(kit.TASK, **change), amplitude=900.0))
    replay, classify = rig.start("replay"), rig.start("classify").ends(2)
    assert cause in classify.err and not classify.out and not rig.log.exists()
    assert cause in replay.ends(1).err


def test_a_model_that_does_not_fit_the_jammers_tap_ends_every_node(rig):
    rig.use(kit.model(msgspec.structs.replace(kit.TASK, band=(8.0, 30.0))))
    replay, jam = rig.start("replay"), rig.start("jam").says("waiting for `stream-uap classify`")
    assert "preprocessed tap" in rig.start("classify", "--grace", 60).ends(2).err
    replay.ends(1)
    jam.ends()


def test_a_run_that_scores_nothing_fails(rig):
    rig.recording.signal[::40] = np.nan
    rig.use(rig.recording)
    rig.start("replay", "--speed", "max")
    classify = rig.start("classify", "--grace", 0).ends(1)
    assert json.loads(classify.out)["trials"] == 0 and "trials of the stream were lost" in classify.err


def test_a_second_replay_is_refused_and_one_that_never_returns_leaves_a_score_and_an_error(rig):
    replay = rig.start("replay", "--speed", 10, "--loop").says("waiting for")
    assert "already has a `replay`" in rig.start("replay").ends(2).err
    classify = rig.start("classify", "--grace", 0, "--timeout", 3)
    until(lambda: decisions(rig.log))
    replay.popen.kill()
    assert "`stream-uap replay` to return" in classify.ends(1).err
    assert json.loads(classify.out)["trials"] == len(decisions(rig.log))


def test_each_node_says_what_it_waited_for_when_it_gives_up(rig):
    awaited = {"replay": "stream-uap classify", "jam": "stream-uap replay", "dashboard": "heard nothing"}
    nodes = {name: rig.start(name, "--timeout", 0.2, "--rig", f"{rig.name}-{name}") for name in awaited}
    for name, node in nodes.items():
        assert awaited[name] in node.ends(1).err.splitlines()[-1]


def test_a_node_ends_cleanly_while_somebody_is_still_connecting_to_it(rig):
    replay = rig.start("replay", "--timeout", 1, python=["-P"]).says("waiting for")
    listening = [c.laddr.port for c in psutil.Process(replay.popen.pid).net_connections("tcp4")]
    with ExitStack() as callers:
        for _ in range(8):
            callers.enter_context(socket.create_connection(("127.0.0.1", listening[0])))
        assert "gave up" in replay.ends(1).err


def test_the_offline_schedule_is_refused(rig):
    assert "use --schedule locked" in rig.start("jam", "--schedule", "epoch").ends(2).err


READER = """
import json, os, sys, time
from mne_lsl.stream import EpochsStream, StreamLSL
stream = StreamLSL(60, name=sys.argv[1]).connect(timeout=60)
classes = dict(left=1, right=2, feet=3)
epochs = EpochsStream(stream, 9, classes, "STI", tmin=0, tmax=0.2, baseline=None, picks="eeg")
epochs.connect()
while epochs.n_new_epochs < 9:
    time.sleep(0.01)
print(json.dumps([stream.ch_names, stream.get_channel_types(), stream.get_channel_units("eeg"),
                  epochs.get_data()[0, :, 0].tolist()]), flush=True)
os._exit(0)
"""


def test_mne_lsl_reads_names_units_and_trials_without_a_classifier(rig):
    rig.use(replace(kit.template(0), tap="raw", microvolts=1.0))
    rig.start("replay", "--speed", 4, "--loop")
    rig.start("jam")
    reader = rig.python("-c", READER, f"{rig.name}-jammed")
    names, types, units, first_sample = reader.summary()
    assert names == [*kit.TASK.ch_names, *BOOKKEEPING]
    assert types[:4] == ["eeg", "eeg", "eeg", "stim"]
    assert units == [[107, -6]] * 3  # volts, micro
    assert first_sample in rig.recording.signal[rig.recording.onsets].tolist()
