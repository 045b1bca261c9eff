"""Run by test_network.py in empty namespaces: docker-compose.yml's services, each on a host with its own clock."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import psutil
import yaml

from tests.live.kit import Process, until

SERVICES = yaml.safe_load((Path(__file__).parents[2] / "docker-compose.yml").read_text())["services"]
CLOCKS = {"replay": 5000, "jam": 70, "classify": 900}


def expanded(text):
    return re.sub(r"(?<!\$)\$\{(\w+).*?}", lambda match: os.environ[match[1]], text).replace("$$", "$")


def start(name):
    service = SERVICES[name]
    networks = service["networks"]
    address = networks["rig"]["ipv4_address"] if isinstance(networks, dict) else "172.29.71.130"
    subprocess.check_call(["ip", "netns", "add", name])
    for line in (
        f"link add to-{name} type veth peer name eth0 netns {name}",
        f"link set to-{name} master bridge0 up",
        f"-n {name} addr add {address}/24 dev eth0",
        f"-n {name} link set eth0 up",
        f"-n {name} link set lo up",
    ):
        subprocess.check_call(["ip", *line.split()])
    inside = ["nsenter", f"--net=/run/netns/{name}", "unshare", f"--map-user={service['user']}"]
    inside += ["--time", f"--monotonic={CLOCKS.get(name, 0)}", "--fork"]
    command = [
        *service.get("entrypoint", [sys.executable, "-m", "stream_uap"]),
        *map(expanded, service["command"]),
    ]
    environment = {key: expanded(value) for key, value in service["environment"].items()}
    return Process([*inside, *command], Path.cwd(), os.environ | environment)


def main():
    assert not any(link.isup for link in psutil.net_if_stats().values()), "run this in an empty namespace"
    subprocess.check_call(["mount", "-t", "tmpfs", "tmpfs", "/run"])
    subprocess.check_call(["ip", "link", "add", "name", "bridge0", "up", "type", "bridge"])
    nodes = {name: start(name) for name, service in SERVICES.items() if "profiles" not in service}
    until(lambda: re.search(r"^\d+ SIMULATED trials", nodes["dashboard"].out, re.MULTILINE))
    psutil.Process(nodes["classify"].popen.pid).children()[0].terminate()
    summary = nodes["classify"].summary()
    said = [node.ends().out + node.err for name, node in nodes.items() if name != "broker"]
    print(json.dumps({"summary": summary, "said": "".join(said) + nodes["broker"].err}))


if __name__ == "__main__":
    main()
