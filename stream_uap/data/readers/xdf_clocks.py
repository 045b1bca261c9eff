"""Streams that are not stamped with LSL's clock: muse-lsl and BlueMuse use Unix time, and OpenViBE starts at 0."""

import socket
import sys
import time
from contextlib import suppress
from datetime import datetime

UNIX_SECONDS = 1e9  # no machine has been up so long
EARLY_SECONDS = 3600
FIRST_OFFSET_SECONDS = 8  # LabRecorder measures its first clock offset within this of its start


def is_off_clock(stamp: float, created_at: str) -> bool:
    """Such stamps must be left as they are: a drift that is carried that far comes to minutes."""
    return bool(created_at) and not -EARLY_SECONDS < stamp - float(created_at) < UNIX_SECONDS


def unix_less_lsl(started: str, first_offset_at: float, hosts: set[str]) -> float | None:
    """How far Unix time was ahead of LSL's clock in a recording, if this machine can still tell.

    The file gives that to a few seconds. Linux keeps it constant until it restarts or sleeps.
    """
    if sys.platform == "linux" and hosts == {socket.gethostname()}:
        ahead = time.time() - time.monotonic()
        with suppress(ValueError):
            wait = first_offset_at + ahead - datetime.fromisoformat(started).timestamp()
            return ahead if 0 < wait < FIRST_OFFSET_SECONDS else None
    return None
