"""The dashboard, its embedded broker and the launcher, as processes over real MQTT."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import closing

import psutil
import pytest

from stream_uap.live.transport.address import Address, note_path, read_note
from stream_uap.live.transport.mqtt import BrokerLink
from tests.live.kit import decisions, until

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")


def are_gone(processes):
    def is_gone(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(is_gone, processes))


@posix
@pytest.mark.parametrize("name", ["SIGINT", "SIGKILL"])
def test_demo_leaves_no_process_behind(rig, name):
    demo = rig.start("demo", "--loop").says("none: ASR")
    children = psutil.Process(demo.popen.pid).children(recursive=True)
    assert len(children) == 4
    demo.popen.send_signal(getattr(signal, name))
    if name == "SIGINT":
        assert "95% CI" in demo.ends().out and "\x1b" not in demo.out
        assert are_gone(children)
    until(lambda: are_gone(children))


@posix
def test_demo_draws_in_a_terminal_hears_its_keys_and_ends_when_that_is_closed(rig):
    screen, terminal = os.openpty()
    files = ["--recording", "r.rec.npz", "--model", "m.model.npz", "--template", "t.npz"]
    demo = subprocess.Popen(
        [sys.executable, "-m", "stream_uap", "demo", *files, "--loop"],
        cwd=rig.folder,
        env=rig.environment | {"TERM": "xterm-256color", "COLUMNS": "80", "LINES": "24"},
        preexec_fn=lambda: os.login_tty(terminal),
    )
    try:
        os.close(terminal)
        drawn = bytearray()
        until(lambda: drawn.extend(os.read(screen, 1 << 16)) or b"added" in drawn)
        assert b"SIMULATED" in drawn
        os.write(screen, b"\x1b[A")
        until(lambda: drawn.extend(os.read(screen, 1 << 16)) or b"OVER" in drawn)
        family = [psutil.Process(demo.pid), *psutil.Process(demo.pid).children()]
        os.close(screen)
        until(lambda: are_gone(family))
    finally:
        demo.kill()
        demo.wait()


def test_demo_passes_on_a_nodes_refusal(rig):
    demo = rig.start("demo", "--schedule", "epoch").ends(2)
    assert demo.err.splitlines()[-1].startswith("error: jam: the schedule epoch")


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["nonsense"], "unknown demo"),
        (["--recording", "r.rec.npz"], "needs a --model"),
        (["--recording", "r.rec.npz", "--model", "t.npz"], "template"),
        (["--recording", "r.rec.npz", "--model", "m.model.npz", "--defence", "admit"], "no defence"),
        (["--log", "t.npz"], "exists"),
        (["--speed", "nan"], "expected max or a number"),
    ],
)
def test_demo_refuses_wrong_input_before_it_starts(rig, cli, args, cause):
    code, out, err = cli("demo", *args)
    assert (code, out) == (2, "") and cause in err.splitlines()[-1]


@posix
def test_a_late_dashboard_is_found_and_shows_the_whole_score(rig, monkeypatch):
    rig.start("replay", "--speed", 10, "--loop")
    classify = rig.start("classify", "--grace", 0)
    until(lambda: len(decisions(rig.log)) > 5)
    lines = rig.start("dashboard", python=["-X", "importtime"]).says("SIMULATED trials, 0 lost")
    second = rig.start("dashboard")
    second.says("SIMULATED trials")
    assert not psutil.Process(second.popen.pid).children()

    monkeypatch.setenv("XDG_CACHE_HOME", rig.environment["XDG_CACHE_HOME"])
    address = read_note(note_path(rig.name))
    assert sys.platform == "win32" or note_path(rig.name).stat().st_mode & 0o077 == 0
    with closing(
        BrokerLink(rig.name, Address(address.host, address.port, address.username, "wrong"))
    ) as stranger:
        until(lambda: stranger.refusals or stranger.connected)
        assert not stranger.connected

    classify.popen.terminate()
    total = json.loads(classify.ends().out)["trials"]
    assert f"{total} trials of SIMULATED data" in lines.ends().out
    assert "aiomqtt" in lines.err and " torch" not in lines.err
    assert read_note(note_path(rig.name)) != address


def test_a_demo_without_a_dashboard_says_that_its_broker_does_not_answer(rig):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"mqtt://127.0.0.1:{unheard.getsockname()[1]}"
        demo = rig.start("demo", "--speed", "max", "--json", "--trials", 3, "--broker", url).ends()
    assert json.loads(demo.out)["trials"] == 3 and "warning: no answer from the broker" in demo.err
