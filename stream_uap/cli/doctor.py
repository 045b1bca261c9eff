import json
import os
import platform
import sys
from collections.abc import Iterator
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
    "mne-lsl",
    "pylsl",
    "aiomqtt",
    "amqtt",
)
NO_DISCOVERY = (
    "LSL cannot find a stream of its own. Bring the loopback interface up, let the firewall pass UDP and TCP "
    "on the ports 16571-16667, and close other LSL programs if dozens are open."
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
    from stream_uap.live.transport import checkup, lsl
    from stream_uap.live.transport.address import parse_url
    from stream_uap.live.transport.loopback import peer_addresses

    address = parse_url(broker) if broker else None
    facts = {
        "lsl": checkup.check_lsl(peer_addresses(peers), 1.0),
        "broker": checkup.check_broker(rig, address),
    }
    facts = {"versions": _versions() | {"liblsl": lsl.version()}, "devices": _devices()} | facts
    if as_json:
        print(json.dumps(facts))
    else:
        for title, text in _lines(facts, rig):
            options.tell(f"{title:11}{text}")
        click.echo("\n" + click.wrap_text(NOT_LISTED if facts["lsl"]["discovery"] else NO_DISCOVERY))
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
    import torch

    gpus = [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]
    return {"system": f"{platform.system()} {platform.machine()}", "cores": os.cpu_count(), "gpus": gpus}


def _lines(facts: dict[str, Any], rig: str) -> Iterator[tuple[str, str]]:
    versions = [f"{name} {version or 'MISSING'}" for name, version in facts["versions"].items()]
    for at in range(0, len(versions), 4):
        yield "versions" * (at == 0), ", ".join(versions[at : at + 4])
    devices, lsl, broker = facts["devices"], facts["lsl"], facts["broker"]
    yield (
        "devices",
        f"{devices['system']}, {devices['cores']} cores, {', '.join(devices['gpus']) or 'no GPU'}",
    )
    where = ", ".join(["this machine", *lsl["peers"]])
    yield "discovery", f"works, on {where}" if lsl["discovery"] else "FAILS"
    if not lsl["streams"]:
        yield "streams", "none"
    for at, stream in enumerate(lsl["streams"]):
        rate = f"{stream['sfreq']:g} Hz" if stream["sfreq"] else "irregular"
        about = [stream["type"], f"{stream['n_channels']} ch", rate, stream["unit"], f"on {stream['host']}"]
        about += [f"id {stream['source_id']}"] * bool(stream["source_id"])
        yield "streams" * (at == 0), f"{stream['name']}: {', '.join(filter(None, about))}"
        if not stream["reachable"]:
            yield "", "  found, but it refuses a connection; open its TCP ports in the firewall"
        elif any(names := stream["ch_names"]):
            yield "", "  " + " ".join(names[:16]) + " ..." * (len(names) > 16)
    if broker["connected"]:
        yield "broker", f"{'the embedded one ' * broker['embedded']}answers at {broker['address']}"
    elif broker["embedded"]:
        yield (
            "broker",
            f"none runs for the rig {rig}; `stream-uap dashboard` starts one, and the nodes need none",
        )
    else:
        yield "broker", broker["problem"]
