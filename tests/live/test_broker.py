"""Steering and hostile messages, over a Mosquitto with a user, a password and TLS."""

import getpass
import os
import shutil
import signal
import socket
import subprocess
from contextlib import closing

import paho.mqtt.publish
import pytest

from stream_uap.live.transport.address import Address
from stream_uap.live.transport.messages import SteerClassify, SteerJam, SteerReplay
from stream_uap.ui.dashboard.watch import RigWatcher
from tests.live import kit
from tests.live.kit import Process, Rig, decisions, until

MOSQUITTO = shutil.which("mosquitto", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
pytestmark = pytest.mark.skipif(
    not (MOSQUITTO and shutil.which("openssl")), reason="needs Mosquitto and openssl"
)
SECRET = "s3cret p@ss/word"


class Mosquitto:
    def __init__(self, rig):
        self._rig, self.certificate = rig, str(rig.folder / "broker.pem")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        certify = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=broker "
        certify += "-addext subjectAltName=IP:127.0.0.1 -keyout broker.key -out broker.pem"
        for command in (certify.split(), ["mosquitto_passwd", "-c", "-b", "passwords", "lab", SECRET]):
            subprocess.run(command, cwd=rig.folder, check=True, capture_output=True)
        (rig.folder / "mosquitto.conf").write_text(
            f"user {getpass.getuser()}\nlistener {self.port} 127.0.0.1\nallow_anonymous false\n"
            "password_file passwords\ncertfile broker.pem\nkeyfile broker.key\n"
        )
        self.environment = {
            "STREAM_UAP_BROKER": f"mqtts://127.0.0.1:{self.port}",
            "STREAM_UAP_BROKER_USER": "lab",
            "STREAM_UAP_BROKER_PASSWORD": SECRET,
            "STREAM_UAP_BROKER_CA": self.certificate,
        }
        rig.environment |= self.environment
        self.start()

    def start(self):
        self.process = Process([MOSQUITTO, "-c", "mosquitto.conf"], self._rig.folder, os.environ)
        self._rig.processes.append(self.process)
        self.process.says(" running")

    def watch(self):
        return closing(RigWatcher(self._rig.name, Address("127.0.0.1", self.port, "lab", SECRET, tls=True)))

    def publish(self, messages, *, retain=False):
        paho.mqtt.publish.multiple(
            [(f"stream-uap/{self._rig.name}/{leaf}", payload, 1, retain) for leaf, payload in messages],
            "127.0.0.1",
            self.port,
            auth={"username": "lab", "password": SECRET},
            tls={"ca_certs": self.certificate},
        )


@pytest.fixture
def broker(rig, monkeypatch):
    broker = Mosquitto(rig)
    monkeypatch.setenv("STREAM_UAP_BROKER_CA", broker.certificate)
    return broker


HOSTILE = [
    *((leaf, b"\xff\x00{") for leaf in ("steer/jam", "steer/replay", "steer/classify", "score", "view")),
    ("steer/jam", '{"type": "steer/jam", "template": "other.npz"}'),
    ("steer/jam", '{"type": "steer/jam", "gain": 0, "file": "other.npz"}'),
    ("steer/jam", '{"type": "steer/jam", "gain": 1e999}'),
    ("steer/jam", '{"type": "steer/jam", "gain": 0, "schedule": "epoch"}'),
    ("steer/jam", '{"type": "steer/jam", "gain": 0, "schedule": "nonsense"}'),
    ("steer/jam", '{"type": "steer/classify", "quit": true}'),
    ("steer/replay", '{"type": "steer/replay", "speed": 0}'),
    ("steer/classify", '{"type": "steer/classify", "quit": "yes"}'),
    ("steer/classify", "[" * 100_000),
    ("steer/classify", " " * 2**21 + '{"type": "steer/classify", "quit": true}'),
    ("steer/classify/more", '{"type": "steer/classify", "quit": true}'),
]


def test_each_change_is_scored_from_its_sample_and_hostile_messages_change_nothing(rig, broker):
    rig.use(kit.recording(seconds=6000, runs=1, spacing=90))
    templates = [rig.template, kit.template(0.25, target="feet")]
    templates[1].save(rig.folder / "other.npz")
    broker.publish([("steer/classify", '{"type": "steer/classify", "quit": true}')], retain=True)
    nodes = [rig.start("replay", "--speed", 30), rig.start("jam", "--template", "other.npz")]
    nodes.append(rig.start("classify", "--grace", 60))
    # Each order, and how `evaluate` plays what follows it.
    steps = [
        (None, 0, {}),
        (SteerJam(gain=2.0), 0, {"gain": 2.0}),
        (SteerJam(on=False), 0, {"gain": 0.0}),
        (
            SteerJam(on=True, schedule="next", offset=0.1),
            0,
            {"gain": 2.0, "schedule": "bursts", "offset": 0.1},
        ),
        (SteerJam(template=1, gain=1.0), 1, {}),
        (SteerClassify(reset=True), 1, {}),
    ]
    with broker.watch() as watch:
        state = watch.state

        def segment():
            summary = state.score.summary if state.score else {"defences": {"none": {"n": 0}}}
            return len(summary.get("segments", [0])) - 1 if summary["defences"]["none"]["n"] > 8 else None

        until(lambda: state.knobs(SteerJam) and state.knobs(SteerReplay) and segment() == 0)
        broker.publish(HOSTILE)
        nodes[1].says("not steered: unknown schedule")
        for number, (order, _, _) in enumerate(steps[1:], 1):
            watch.steer(order)
            until(lambda: segment() == number)  # noqa: B023
        watch.steer(SteerReplay(paused=True, speed=7.0))
        until(lambda: state.knobs(SteerReplay) == SteerReplay(True, 7.0))
        with broker.watch() as late:
            until(lambda: late.state.score and late.state.score.summary["trials"] == len(decisions(rig.log)))
        watch.steer(SteerReplay(paused=False))
        nodes[0].says("playing at 7x")
        watch.steer(SteerClassify(quit=True))
        summary = nodes[2].summary()
    assert not any(SECRET in node.ends().out + node.err + rig.log.read_text() for node in nodes)

    segments, events = summary["segments"], decisions(rig.log)
    assert len(segments) == len(steps) and summary["lost"] == 0
    assert "OVER BUDGET" in segments[1]["threat"] and segments[2]["defences"]["none"]["asr"] == 0
    assert segments[4]["target"] == "feet" and segments[4]["threat"].startswith("template 2 of 2")
    first = 0
    for number, (segment, (_, which, settings)) in enumerate(zip(segments, steps, strict=True)):
        rig.template, own = templates[which], slice(first, first + segment["trials"])
        for event, truth in zip(events[own], rig.offline(trials=own.stop, **settings)[own], strict=True):
            cut = number < 5 and event["onset"] + 10 < segment["start"]
            assert event == (truth | {"attacked": None} if cut else truth)
            assert event["onset"] + 60 > segment["start"]
        first = own.stop
    assert first == len(events)
    assert rig.start("dashboard", "--log", rig.log, "--json").summary() == summary


def test_a_wrong_password_or_certificate_is_named_and_never_shown(rig, broker):
    wrong = {
        "refuses the user or password": {"STREAM_UAP_BROKER_PASSWORD": "not the s3cret"},
        "certificate that is not trusted": {"STREAM_UAP_BROKER_CA": ""},
    }
    for cause, change in wrong.items():
        rig.environment |= broker.environment | change
        for process in [rig.start("dashboard"), rig.start("replay")]:
            process.says(cause).popen.terminate()
            assert "s3cret" not in process.ends().out + process.err


def test_two_rigs_on_one_broker_never_mix_and_outlive_its_freeze_and_its_restart(rig, broker):
    (rig.folder / "other").mkdir()
    with closing(Rig(rig.folder / "other")) as other:
        other.name, other.environment = f"{rig.name}-clean", rig.environment
        other.use(kit.recording(spacing=61), kit.template(0))
        demos = [one.start("demo", "--loop", "--speed", 5, "--log", one.log) for one in (rig, other)]
        for demo in demos:
            demo.says("SIMULATED trials")
        for fault, trouble in (
            (signal.SIGSTOP, "the broker is silent"),
            (signal.SIGKILL, "no answer from the broker"),
        ):
            demos[0].forget()
            broker.process.popen.send_signal(fault)
            demos[0].says(trouble)
        broker.start()
        demos[0].forget().says("SIMULATED trials")
        with broker.watch() as watch:
            until(lambda: watch.state.score)
            watch.steer(SteerClassify(quit=True))
            demos[0].ends()
        demos[1].forget().says("SIMULATED trials").popen.terminate()
        assert "none: ASR 0.0%" in demos[1].ends().out
        for one in (rig, other):
            played, truth = decisions(one.log), one.offline()
            assert played and played[: len(truth)] == truth[: len(played)]
