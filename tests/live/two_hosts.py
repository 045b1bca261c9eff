"""Run by test_network.py in an empty network namespace: links a second one to it, and probes from there."""

import json
import subprocess
import sys
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

HERE, THERE = "10.9.0.1", "10.9.0.2"
PROBE = f"""
import socket, sys, pylsl
pylsl.set_config_content("[ports]\\nIPv6 = disable\\n[lab]\\nKnownPeers = {{{HERE}}}")
print(sum(socket.socket().connect_ex(("{HERE}", int(port))) == 0 for port in sys.argv[1:]))
print(len(pylsl.resolve_streams(0.7)))
"""
DEFAULT_READER = """
import json, time, pylsl
resolver, deadline = pylsl.ContinuousResolver(), time.monotonic() + 30
while len(resolver.results()) < 5 and time.monotonic() < deadline:
    time.sleep(0.05)
inlet = pylsl.StreamInlet(next(info for info in resolver.results() if info.name().endswith("decisions")))
names = sorted(info.name().rpartition("-")[2] for info in resolver.results())
print(json.dumps([pylsl.library_version(), names, json.loads(inlet.pull_sample(30)[0][0])["jammed"]]))
"""
PLAIN = """
import sys, pylsl
outlet = pylsl.StreamOutlet(pylsl.StreamInfo("plain", source_id="plain"))
pylsl.resolve_streams(0.2)
print("ready", flush=True)
sys.stdin.read()
"""


@contextmanager
def started(ready, *command):
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert any(ready in line for line in process.stdout), command
            yield process
        finally:
            process.terminate()
            process.communicate()


def packets_sent():
    return psutil.net_io_counters(pernic=True)["here"].packets_sent


def found_by_default():
    """What a program on this host finds with mne-lsl's liblsl and none of our settings."""
    library = next(Path(find_spec("mne_lsl").origin).parent.glob("lsl/lib/liblsl*"))
    command = [sys.executable, "-c", DEFAULT_READER]
    with TemporaryDirectory() as empty:
        return json.loads(
            subprocess.check_output(command, cwd=empty, env={"PYLSL_LIB": library, "HOME": empty})
        )


def observe(there, ready, *command, then=dict):
    before = packets_sent()
    with started(ready, sys.executable, *command):
        packets = packets_sent() - before
        ports = [str(c.laddr.port) for c in psutil.net_connections("tcp4") if c.status == psutil.CONN_LISTEN]
        probe = subprocess.check_output([*there, sys.executable, "-c", PROBE, *ports], text=True)
        more = then()
    opened, found = map(int, probe.split())
    return {"packets": packets, "ports": len(ports), "open": opened, "found": found, **more}


def main():
    assert not any(link.isup for link in psutil.net_if_stats().values()), "run this in an empty namespace"
    with started("up", "unshare", "--net", "sh", "-c", "echo up; exec cat") as host:
        there = ["nsenter", f"--net={Path('/proc', str(host.pid), 'ns/net')}"]
        subprocess.check_call(f"ip link add here type veth peer name there netns {host.pid}".split())
        for inside, link, address in (([], "here", HERE), (there, "there", THERE)):
            # Without an IPv6 address, the kernel sends nothing of its own on the link.
            script = f"""
                ip link set {link} addrgenmode none 2>/dev/null
                ip link set lo up && ip addr add {address}/24 dev {link} && ip link set {link} up &&
                ip route add default dev {link}"""
            subprocess.check_call([*inside, "sh", "-c", script])
        files = ["--recording", "r.rec.npz", "--model", "m.model.npz", "--template", "t.npz"]
        seen = {
            "rig": observe(
                there,
                "none: ASR",
                "-m",
                "stream_uap",
                "demo",
                *files,
                "--loop",
                then=lambda: {"by default": found_by_default()},
            ),
            "plain pylsl": observe(there, "ready", "-c", PLAIN),
        }
    print(json.dumps(seen))


if __name__ == "__main__":
    main()
