"""What `doctor` finds out about LSL and the broker."""

import time
from contextlib import closing
from typing import Any

from stream_uap.core.errors import RunError
from stream_uap.live.node import POLL_SECONDS
from stream_uap.live.transport import lsl
from stream_uap.live.transport.address import Address, read_note
from stream_uap.live.transport.loopback import refuse_other_hosts
from stream_uap.live.transport.mqtt import ANSWER_SECONDS, BrokerLink

PROBE = "stream-uap-doctor"
PATIENCE_SECONDS = 4.0


def check_lsl(peers: tuple[str, ...], seconds: float) -> dict[str, Any]:
    """The streams in sight, and whether one of our own is found: if not, no other could be."""
    finder, since = lsl.StreamFinder(peers), time.monotonic()
    works, streams = False, []
    try:
        with closing(lsl.Outlet(PROBE, None)):
            if not peers:
                refuse_other_hosts()
            while time.monotonic() - since < (seconds if works else max(seconds, PATIENCE_SECONDS)):
                time.sleep(POLL_SECONDS)
                streams = finder.streams()
                works = any(stream.name == PROBE for stream in streams)
    except RunError:
        pass
    listed = [_described(stream) for stream in streams if stream.name != PROBE]
    return {"discovery": works, "peers": list(peers), "streams": listed}


def _described(stream: lsl.StreamListing) -> dict[str, Any]:
    inlet = stream.connect()
    channels = inlet.channels() if inlet else []
    facts = {
        key: getattr(stream, key) for key in ("name", "type", "source_id", "host", "n_channels", "sfreq")
    }
    return facts | {
        "reachable": bool(inlet),
        "ch_names": [label for label, _, _ in channels],
        "unit": channels[0][2] if channels else "",
    }


def check_broker(rig: str, address: Address | None) -> dict[str, Any]:
    if not (found := address or read_note(rig)):
        return {"embedded": True, "address": None, "connected": False, "problem": None}
    with closing(BrokerLink(rig, found)) as link:
        deadline = time.monotonic() + 3 * ANSWER_SECONDS
        while not (link.connected or link.refusals) and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
        problem = None if link.connected else link.problem or f"no answer from the broker at {found}"
        return {"embedded": not address, "address": str(found), "connected": not problem, "problem": problem}
