"""In private networks of several hosts: nothing leaves a machine unasked, and a rig can span them."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from stream_uap import evaluate, load_model, load_recording, load_template
from stream_uap.core.errors import InputError
from stream_uap.live.transport.loopback import peer_addresses
from tests.live.kit import PATIENCE

NAMESPACE = ["unshare", "--map-root-user", "--net"]
ROOT = Path(__file__).parents[2]
PASSWORD = {"STREAM_UAP_BROKER_PASSWORD": "a s3cret $word"}


@pytest.fixture
def namespaces():
    if not all(map(shutil.which, ("unshare", "nsenter", "ip"))):
        pytest.skip("needs Linux network namespaces, with unshare, nsenter and ip")
    if subprocess.run([*NAMESPACE, "ip", "link", "add", "type", "veth"], capture_output=True).returncode:
        pytest.skip("this user may not make network namespaces with veth links")


def test_nothing_leaves_loopback_and_yet_a_program_with_default_settings_finds_the_rig(rig, namespaces):
    # A user's own settings, which would announce every stream to the other host.
    (rig.folder / "lsl_api.cfg").write_text(
        "[multicast]\nResolveScope = link\n[lab]\nKnownPeers = {10.9.0.2}\n"
    )
    result = subprocess.run(
        [*NAMESPACE, sys.executable, Path(__file__).with_name("two_hosts.py")],
        cwd=rig.folder,
        env=rig.environment | {"LSLAPICFG": str(rig.folder / "lsl_api.cfg")},
        capture_output=True,
        text=True,
        timeout=2 * PATIENCE,
    )
    assert result.returncode == 0, result.stderr
    seen = json.loads(result.stdout)
    assert seen["rig"]["ports"] >= 6  # five streams and the broker
    assert (seen["rig"]["packets"], seen["rig"]["open"], seen["rig"]["found"]) == (0, 0, 0)
    version, names, jammed = seen["rig"]["by default"]
    assert version >= 117 and names == ["acks", "clean", "decisions", "jammed", "jamming"] and jammed
    # The same probes must catch plain pylsl, or they prove nothing.
    assert min(seen["plain pylsl"].values()) > 0


def test_the_compose_files_services_run_on_hosts_whose_clocks_differ(rig, namespaces):
    path = f"{os.environ['PATH']}{os.pathsep}/usr/sbin"
    if not shutil.which("mosquitto", path=path) or subprocess.run([*NAMESPACE, "--time", "true"]).returncode:
        pytest.skip("needs Mosquitto and time namespaces")
    # With its own process ids, everything in it ends with it.
    isolated = [*NAMESPACE, "--pid", "--fork", "--kill-child", "--mount-proc"]
    result = subprocess.run(
        [*isolated, sys.executable, Path(__file__).with_name("compose_hosts.py")],
        cwd=rig.folder,
        env=rig.environment | PASSWORD | {"PATH": path, "PYTHONPATH": str(ROOT), "TMPDIR": str(rig.folder)},
        capture_output=True,
        text=True,
        timeout=3 * PATIENCE,
    )
    assert result.returncode == 0, result.stderr
    summary, said = json.loads(result.stdout).values()
    offline = evaluate(
        load_recording("mi.rec.npz"),
        load_model("mi.model.npz"),
        load_template("mi.npz"),
        trials=summary["trials"],
    )
    assert summary["defences"] == offline["defences"] and summary["lost"] == 0
    # The clocks are 4,100 s apart, one way or the other.
    assert 0.1 < summary["latency_ms"]["p50"] < 10_000
    assert f"{summary['trials']} trials of SIMULATED data" in said and "s3cret" not in said


def test_the_compose_file_publishes_nothing_and_runs_nothing_as_root():
    compose = yaml.safe_load((ROOT / "docker-compose.yml").read_text())
    assert compose["networks"]["rig"]["internal"]
    for service in compose["services"].values():
        assert "ports" not in service and service["user"].rstrip("}").endswith(("1000", "1883"))


def test_compose_needs_the_password_only_where_the_broker_starts(tmp_path):
    text = (ROOT / "docker-compose.yml").read_text()
    assert not re.search(r"(?<!\$)\$\{\w+:?\?", text)  # that would fail every command, `down` too
    (script,) = yaml.safe_load(text)["services"]["broker"]["command"]
    if shutil.which("sh"):
        environment = {"PATH": os.environ["PATH"], "TMPDIR": str(tmp_path), "STREAM_UAP_BROKER_PASSWORD": ""}
        command = ["sh", "-ec", script.replace("$$", "$")]
        ended = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=PATIENCE)
        assert ended.returncode and "choose a password" in ended.stderr


def test_docker_compose_accepts_the_file():
    def works(*command):
        return (
            shutil.which(command[0])
            and not subprocess.run([*command, "version"], capture_output=True).returncode
        )

    command = next((words for words in (["docker", "compose"], ["docker-compose"]) if works(*words)), None)
    if not command:
        pytest.skip("needs Docker Compose 2")
    arguments = [*command, "--profile", "gpu", "config", "--services"]
    services = subprocess.check_output(arguments, cwd=ROOT, text=True).split()
    assert sorted(services) == ["broker", "classify", "dashboard", "jam", "replay", "trainer"]


def test_a_peers_name_cannot_change_lsls_settings(monkeypatch):
    assert peer_addresses("127.0.0.2, 127.0.0.3") == ("127.0.0.2", "127.0.0.3")

    def unknown(name):
        raise OSError

    monkeypatch.setattr("socket.gethostbyname", unknown)
    with pytest.raises(InputError, match="cannot find the peer"):
        peer_addresses("x}\n[multicast]")
