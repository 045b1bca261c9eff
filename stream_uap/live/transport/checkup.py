"""What `doctor` finds out about LSL and the broker."""

import time
from contextlib import closing
from typing import TYPE_CHECKING, Any

from stream_uap.core.errors import RunError
from stream_uap.live.node import POLL_SECONDS
from stream_uap.live.transport import discovery
from stream_uap.live.transport.address import Address, note_path, read_note
from stream_uap.live.transport.mqtt import ANSWER_SECONDS, BrokerLink

if TYPE_CHECKING:
    from stream_uap.live.transport.lsl import StreamListing

PROBE = "stream-uap-doctor"
PATIENCE_SECONDS = 4.0
NO_DISCOVERY = (
    "LSL cannot find a stream of its own. Bring the loopback interface up, let the firewall pass UDP and TCP "
    "on the ports 16571-16667, and close other LSL programs if dozens are open."
)


def check_lsl(peers: tuple[str, ...], seconds: float) -> dict[str, Any]:
    """The streams in sight, and whether one of our own is found: if not, no other could be."""
    facts: dict[str, Any] = {
        "version": None,
        "discovery": False,
        "default_readers": False,
        "problem": NO_DISCOVERY,
        "peers": list(peers),
        "streams": [],
    }
    try:
        from stream_uap.live.transport import lsl

        facts["version"] = lsl.version()
        finder, since = lsl.StreamFinder(peers), time.monotonic()
        with closing(lsl.Outlet(PROBE, "Control", peers)):
            while time.monotonic() - since < (PATIENCE_SECONDS if facts["problem"] else seconds):
                time.sleep(POLL_SECONDS)
                if any(stream.name == PROBE for stream in finder.streams()):
                    facts |= {"discovery": True, "problem": None}
            facts["default_readers"] = discovery.answers_default_query(PROBE, ANSWER_SECONDS)
        facts["streams"] = [_described(stream) for stream in finder.streams() if stream.name != PROBE]
    except RunError as error:
        facts["problem"] = str(error)
    return facts


def _described(stream: "StreamListing") -> dict[str, Any]:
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
    if not (found := address or read_note(note_path(rig))):
        return {"embedded": True, "address": None, "connected": False, "problem": None}
    with closing(BrokerLink(rig, found)) as link:
        deadline = time.monotonic() + 3 * ANSWER_SECONDS
        while not (link.connected or link.refusals) and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
        problem = None if link.connected else link.problem or f"no answer from the broker at {found}"
        return {"embedded": not address, "address": str(found), "connected": not problem, "problem": problem}
