"""Lets programs with LSL's default settings find streams that listen on loopback only.

Up to liblsl 1.17 such a program sends its query to 127.0.0.1:16571, where one socket gets it, and to
multicast groups, which we do not join. So we hold that port, and pass each query to every stream's own port.
The streams answer the asker directly.
"""

import socket
import threading
from contextlib import suppress
from functools import cache

from stream_uap.live.transport.loopback import STREAM_PORTS

LOOPBACK, DISCOVERY_PORT = "127.0.0.1", 16571
QUERY = b"LSL:shortinfo\r\n"
MOST_BYTES = 65536


def _loopback_socket(port: int = 0) -> socket.socket:
    udp = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    if port:  # other nodes and other programs hold it too
        udp.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        if hasattr(socket, "SO_REUSEPORT"):
            udp.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
    udp.bind((LOOPBACK, port))
    return udp


@cache
def forward_queries() -> None:
    """From now until this process ends. If the port cannot be had, `doctor` says what to do."""
    threading.Thread(target=_forward, daemon=True).start()


def _forward() -> None:
    # Two sockets, since Windows reports each closed port as an error of the sender's next read.
    with suppress(OSError), _loopback_socket(DISCOVERY_PORT) as listener, _loopback_socket() as sender:
        while True:
            query = listener.recv(MOST_BYTES)
            for port in STREAM_PORTS if query.startswith(QUERY) else ():
                with suppress(OSError):
                    sender.sendto(query, (LOOPBACK, port))


def answers_default_query(name: str, seconds: float) -> bool:
    """Whether a stream of our own is found in the way in which liblsl 1.17 searches by default."""
    try:
        with _loopback_socket() as asker:
            asker.settimeout(seconds)
            query = f"name='{name}'\r\n{asker.getsockname()[1]} 0\r\n"
            asker.sendto(QUERY + query.encode(), (LOOPBACK, DISCOVERY_PORT))
            return name.encode() in asker.recv(MOST_BYTES)
    except OSError:
        return False
