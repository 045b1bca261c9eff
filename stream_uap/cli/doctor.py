import json
import os
import platform
import sys
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

import click

from stream_uap.cli import live_options, options

PACKAGES = (
    "stream-uap",
    "numpy",
    "scipy",
    "torch",
    "onnxruntime",
    "mne",
    "pylsl",
    "aiomqtt",
    "amqtt",
)
HIDDEN = (
    "programs with LSL's default settings may miss the rig's streams, as another holds the port 16571. The cure:",
    "printf '[lab]\\nKnownPeers = {127.0.0.1}\\n' >> lsl_api.cfg   # in the folder where that program starts",
)
NOT_LISTED = (
    "Is your stream missing? Start its program first. If that runs on another host, add --peers HOST here and to "
    "the nodes, and open the ports 16571-16667 (UDP and TCP) on both. A SessionID or BasePort in its "
    "lsl_api.cfg also hides it."
)


@click.command("doctor", short_help="Check versions, devices, LSL streams and the broker.")
@options.as_json
@live_options.rig(timeout=False)
@live_options.peers
def command(as_json: bool, rig: str, broker: str | None, peers: str | None) -> None:
    """Say what is installed, which LSL streams are in sight, and whether the broker answers.

    It exits with 1 if discovery does not work, or if a --broker cannot be used.
    """
    from stream_uap.live.transport import checkup
    from stream_uap.live.transport.address import parse_url
    from stream_uap.live.transport.loopback import peer_addresses

    address = parse_url(broker) if broker else None
    facts = {
        "lsl": checkup.check_lsl(peer_addresses(peers), 1.0),
        "broker": checkup.check_broker(rig, address),
    }
    facts = {"versions": _versions() | {"liblsl": facts["lsl"]["version"]}, "devices": _devices()} | facts
    if as_json:
        print(json.dumps(facts))
    else:
        for title, lines in _sections(facts, rig).items():
            for heading, line in zip_longest([title], lines, fillvalue=""):
                options.tell(f"{heading:11}{line}")
        click.echo("\n" + click.wrap_text(facts["lsl"]["problem"] or NOT_LISTED))
    sys.exit(not facts["lsl"]["discovery"] or bool(address and facts["broker"]["problem"]))


def _versions() -> dict[str, Any]:
    from importlib.metadata import PackageNotFoundError, version

    versions: dict[str, Any] = {"python": platform.python_version()}
    for name in PACKAGES:
        try:
            versions[name] = version(name)
        except PackageNotFoundError:
            versions[name] = None
    return versions


def _devices() -> dict[str, Any]:
    devices = {"system": f"{platform.system()} {platform.machine()}", "cores": os.cpu_count()}
    try:
        import torch

        gpus = [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]
    except Exception as error:  # a broken install or driver fails in many ways
        return devices | {"gpus": [], "problem": f"PyTorch fails, so nothing can be trained: {error}"}
    return devices | {"gpus": gpus, "problem": None}


def _sections(facts: dict[str, Any], rig: str) -> dict[str, list[str]]:
    devices, lsl = facts["devices"], facts["lsl"]
    versions = [f"{name} {version or 'MISSING'}" for name, version in facts["versions"].items()]
    gpus = ", ".join(devices["gpus"]) or devices["problem"] or "no GPU"
    discovery = ["FAILS"]
    if lsl["discovery"]:
        discovery = [f"works, on {', '.join(['this machine', *lsl['peers']])}"]
        discovery += (
            ["programs with LSL's default settings find the rig"] if lsl["default_readers"] else HIDDEN
        )
    return {
        "versions": [", ".join(versions[at : at + 4]) for at in range(0, len(versions), 4)],
        "devices": [f"{devices['system']}, {devices['cores']} cores, {gpus}"],
        "discovery": discovery,
        "streams": [line for stream in lsl["streams"] for line in _stream_lines(stream)] or ["none"],
        "broker": [_broker_line(facts["broker"], rig)],
    }


def _stream_lines(stream: dict[str, Any]) -> Iterator[str]:
    rate = f"{stream['sfreq']:g} Hz" if stream["sfreq"] else "irregular"
    about = [stream["type"], f"{stream['n_channels']} ch", rate, stream["unit"], f"on {stream['host']}"]
    if stream["source_id"]:
        about.append(f"id {stream['source_id']}")
    yield f"{stream['name']}: {', '.join(filter(None, about))}"
    if not stream["reachable"]:
        yield "  found, but it refuses a connection; open its TCP ports in the firewall"
    elif any(names := stream["ch_names"]):
        yield "  " + " ".join(names if len(names) <= 16 else [*names[:16], "..."])


def _broker_line(broker: dict[str, Any], rig: str) -> str:
    if broker["connected"]:
        return f"{'the embedded one' if broker['embedded'] else 'it'} answers at {broker['address']}"
    if broker["embedded"]:
        return f"none runs for the rig {rig}; `stream-uap dashboard` starts one, and the nodes need none"
    return broker["problem"]
