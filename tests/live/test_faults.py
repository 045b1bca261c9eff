"""Nodes, brokers, disks and terminals that fail, as real processes. benchmarks/rates.py times the alerts."""

import json
import os
import signal
import subprocess
import sys
import time
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

from tests.live import kit
from tests.live.kit import decisions, until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux signals and limits")
REPLAY = ("--speed", 40)


@pytest.fixture
def running(rig):
    """A long run under way, with a dashboard. It has one run of signal, so nothing heals by starting afresh."""
    rig.use(kit.recording(seconds=9000, runs=1, spacing=170))
    rig.dashboard = rig.start("dashboard")
    rig.nodes = {"replay": rig.start("replay", *REPLAY), "jam": rig.start("jam")}
    rig.nodes["classify"] = rig.start("classify", "--grace", 60)
    # Each node finds the broker by itself, and one that was never heard cannot be missed.
    for words in ("replay: playing", "jam: jamming", "SIMULATED trials"):
        rig.dashboard.says(words)
    return rig


def goes_on(rig):
    """Wait for new trials with their jammed twins."""
    before = len(decisions(rig.log))
    until(lambda: sum(bool(event.get("attacked")) for event in decisions(rig.log)[before:]) > 5)


def ends_rightly(rig):
    """Stop the rig. Every trial must be counted once, and every decision be that of `evaluate`."""
    rig.nodes["classify"].popen.terminate()
    summary, events = json.loads(rig.nodes["classify"].ends().out), decisions(rig.log)
    numbers = [event["trial"] + at for event in events for at in range(event.get("count", 1))]
    assert numbers == list(range(summary["trials"] + summary["lost"]))
    truth = {event["trial"]: event for event in rig.offline(trials=len(numbers))}
    for event in events:
        assert event["type"] == "lost" or event in (
            truth[event["trial"]],
            truth[event["trial"]] | {"attacked": None},
        )
    rig.nodes["replay"].ends()
    rig.nodes["jam"].ends()
    return summary


def test_each_node_may_freeze_and_thaw(running):
    for name, node in running.nodes.items():
        node.popen.send_signal(signal.SIGSTOP)
        running.dashboard.troubled_by(f"{name} silent")
        if name == "jam":
            running.nodes["classify"].says("the jammer has gone")
        node.popen.send_signal(signal.SIGCONT)
        goes_on(running)
    assert ends_rightly(running)["lost"] == 0


def test_each_node_may_be_killed_and_started_again(running):
    again = [
        ("classify", ("--overwrite", "--grace", 60), "scoring"),
        ("jam", (), "jamming"),
        ("replay", REPLAY, "playing"),
    ]
    for name, args, started in again:
        running.nodes[name].popen.kill()
        running.dashboard.troubled_by(f"{name} silent")
        running.nodes[name] = running.start(name, *args).says(started)
        goes_on(running)
    summary = ends_rightly(running)
    assert summary["lost"] == 0 and "segments" not in summary
    assert f"{summary['trials']} trials of SIMULATED data" in running.dashboard.ends().out


def test_a_replay_that_returns_with_another_recording_is_refused(running):
    running.nodes["replay"].popen.kill()
    other = running.recording.runs[0]
    running.use(replace(running.recording, runs=(type(other)("0", 0, other.stop, "test", "other"),)))
    running.start("replay")
    assert "another recording" in running.nodes["classify"].ends(2).err
    assert json.loads(running.nodes["classify"].out)["trials"] == len(decisions(running.log))


def test_the_embedded_broker_may_be_killed_or_frozen_and_is_replaced(running):
    for fault in (signal.SIGKILL, signal.SIGSTOP):
        (broker,) = psutil.Process(running.dashboard.popen.pid).children()
        broker.send_signal(fault)
        if fault == signal.SIGSTOP:
            running.dashboard.troubled_by("the broker is silent")
        until(lambda: not broker.is_running())  # noqa: B023
        running.dashboard.forget().says("SIMULATED trials")
    assert ends_rightly(running)["lost"] == 0


SLOW_READER = """
import sys, time, pylsl
inlet = pylsl.StreamInlet(pylsl.resolve_byprop("name", sys.argv[1])[0], max_buflen=1)
inlet.open_stream()
print("reading", flush=True)
time.sleep(600)
"""


def test_slow_consumers_cost_no_trial(running):
    reader = running.python("-c", SLOW_READER, f"{running.name}-clean").says("reading")
    reader.popen.send_signal(signal.SIGSTOP)
    classify = running.nodes["classify"].popen

    def crawl():
        classify.send_signal(signal.SIGSTOP)
        time.sleep(1.1)
        classify.send_signal(signal.SIGCONT)
        return "classify is over a second behind" in running.dashboard.out

    running.dashboard.forget()
    until(crawl)
    goes_on(running)
    assert ends_rightly(running)["lost"] == 0


def test_a_full_disk_stops_neither_the_score_nor_the_log(running):
    classify = psutil.Process(running.nodes["classify"].popen.pid)
    until(lambda: running.log.stat().st_size > 5000)  # the limit also binds the node's own output
    room = classify.rlimit(psutil.RLIMIT_FSIZE)
    classify.rlimit(psutil.RLIMIT_FSIZE, (running.log.stat().st_size + 2001, room[1]))
    running.dashboard.says("trouble: cannot write the log").forget().says("SIMULATED trials")
    classify.rlimit(psutil.RLIMIT_FSIZE, room)
    running.nodes["classify"].says("the log is whole again")
    goes_on(running)
    assert ends_rightly(running)["lost"] == 0


def test_a_disk_that_stays_full_ends_with_the_score_and_an_error(rig):
    rig.start("replay", "--speed", "max")
    classify = rig.start("classify", "--grace", 0, "--log", "/dev/full", "--overwrite").ends(1)
    assert json.loads(classify.out)["trials"] > 100 and "it lacks the last" in classify.err.splitlines()[-1]


def test_nan_samples_cost_only_their_trials_and_are_named(rig):
    recording = kit.recording(seconds=3000, runs=1, spacing=170)
    recording.signal[1000::2000, 1] = np.nan
    rig.use(recording)
    dashboard = rig.start("dashboard")
    rig.nodes = {name: rig.start(name, *args) for name, args in (("replay", REPLAY), ("jam", ()))}
    rig.nodes["classify"] = rig.start("classify", "--grace", 60)
    dashboard.says("samples are missing or NaN")
    until(lambda: any(event["type"] == "lost" for event in decisions(rig.log)))
    goes_on(rig)
    summary = ends_rightly(rig)
    assert decisions(rig.log) == rig.offline(trials=summary["trials"] + summary["lost"])


def test_closed_terminals_end_only_what_they_should(rig):
    def in_terminal(*args):
        screen, terminal = os.openpty()
        command = [sys.executable, "-m", "stream_uap", *map(str, args), "--rig", rig.name]
        environment = rig.environment | {"TERM": "xterm", "COLUMNS": "80", "LINES": "24"}

        def log_in():
            signal.signal(signal.SIGHUP, signal.SIG_DFL)  # the tests may run under nohup
            os.login_tty(terminal)

        popen = subprocess.Popen(command, cwd=rig.folder, env=environment, preexec_fn=log_in)
        os.close(terminal)
        rig.processes.append(SimpleNamespace(popen=popen))
        return screen, popen

    replay = rig.start("replay", *REPLAY, "--loop")
    jam = in_terminal("jam", "--template", "t.npz")
    classify = in_terminal("classify", "--model", "m.model.npz", "--log", rig.log, "--grace", 60)
    dashboard, drawn = in_terminal("dashboard"), bytearray()
    until(lambda: drawn.extend(os.read(dashboard[0], 1 << 16)) or b"added" in drawn)
    second = rig.start("dashboard")
    for screen, popen in (dashboard, jam):
        os.close(screen)
        assert popen.wait(kit.PATIENCE) == 0
    second.says("the jammer has gone").forget().says("SIMULATED trials")
    os.close(classify[0])
    assert classify[1].wait(kit.PATIENCE) == 0
    replay.ends()
    assert f"{len(decisions(rig.log))} trials of SIMULATED data, 0 lost" in second.ends().out
