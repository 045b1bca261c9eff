"""Keeps LSL on this machine. Left alone it multicasts on every interface and serves any host that asks."""

import socket
import sys
import warnings
from contextlib import suppress
from pathlib import Path

from stream_uap.core.errors import InputError, names_in

# Searches borrow ports from the same range as outlets, so the usual 32 would hold only two starting rigs.
STREAM_PORTS = range(16572, 16572 + 96)
# With no MachineAddresses, liblsl leaves the discovery port to `discovery.forward_queries`.
LSL_SETTINGS = f"""
[ports]
IPv6 = disable
PortRange = {len(STREAM_PORTS)}
[multicast]
ResolveScope = machine
MachineAddresses = {{}}
ListenAddress = 127.0.0.1
Interfaces = {{127.0.0.1}}
[lab]
KnownPeers = {{127.0.0.1}}
[tuning]
MulticastMinRTT = 0.02
UnicastMinRTT = 0.1
UnicastMaxRTT = 0.3
MulticastMaxRTT = 0.1
ContinuousResolveInterval = 0.1
[log]
level = -3
"""
MOST_PEERS = 32


def peer_addresses(names: str | None) -> tuple[str, ...]:
    """Hosts as IPv4 addresses, so that nothing but digits and dots enters the settings."""
    if len(hosts := names_in(names or "")) > MOST_PEERS:
        raise InputError(f"--peers takes at most {MOST_PEERS} hosts, got {len(hosts)}")
    addresses = []
    for host in hosts:
        try:
            addresses.append(socket.gethostbyname(host))
        except (OSError, ValueError):
            raise InputError(
                f"cannot find the peer {host!r}; give --peers host names or IPv4 addresses"
            ) from None
    return tuple(addresses)


def lsl_settings(peers: tuple[str, ...]) -> str:
    """Searches go to these hosts by name, and still to no multicast group."""
    return LSL_SETTINGS.replace("KnownPeers = {", "KnownPeers = {" + "".join(f"{peer}, " for peer in peers))


def refuse_other_hosts() -> None:
    """Tie this process's sockets on 0.0.0.0, where every outlet listens, to the loopback device."""
    if sys.platform != "linux":
        return
    for entry in filter(Path.is_socket, Path("/proc/self/fd").iterdir()):
        # Some close while we look. The probe works on a duplicate.
        with suppress(OSError), socket.fromfd(int(entry.name), socket.AF_INET, socket.SOCK_DGRAM) as probe:
            if probe.getsockopt(socket.SOL_SOCKET, socket.SO_DOMAIN) == socket.AF_INET:
                host, port = probe.getsockname()
                if host == "0.0.0.0" and port:
                    _tie(probe)


def _tie(probe: socket.socket) -> None:
    try:
        if not probe.getsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, 16):
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
    except OSError:
        warnings.warn(
            "this kernel cannot keep other hosts from pulling the streams (Linux 5.7 can); "
            "block the ports 16571-16667 in the firewall",
            stacklevel=1,
        )
