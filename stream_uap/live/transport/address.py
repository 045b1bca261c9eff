"""Where a rig's broker is: at a URL, or wherever the note left by its embedded broker says."""

import os
import socket
import ssl
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote, urlsplit

import msgspec
import platformdirs

from stream_uap.core.errors import InputError

PORTS = {"mqtt": 1883, "mqtts": 8883}
USER, PASSWORD, AUTHORITY = (f"STREAM_UAP_BROKER_{name}" for name in ("USER", "PASSWORD", "CA"))


class Address(msgspec.Struct, frozen=True):
    host: str
    port: int = 1883
    username: str | None = None
    password: str | None = None
    tls: bool = False

    def __repr__(self) -> str:
        return f"{self.host}:{self.port}"


def parse_url(url: str) -> Address:
    """From mqtt[s]://[USER:PASSWORD@]HOST[:PORT] and the environment. No error repeats a password."""
    try:
        parts = urlsplit(url if "://" in url else f"mqtt://{url}")
        beyond = parts.path.strip("/") or parts.query or parts.fragment
        if parts.scheme not in PORTS or not parts.hostname or beyond:
            raise ValueError
        parts.hostname.encode("idna")
        username = unquote(parts.username or "") or os.environ.get(USER) or None
        password = unquote(parts.password or "") or os.environ.get(PASSWORD) or None
        address = Address(
            parts.hostname, parts.port or PORTS[parts.scheme], username, password, parts.scheme == "mqtts"
        )
    except ValueError:
        raise InputError("--broker must look like mqtt://HOST:PORT or mqtts://HOST:PORT") from None
    if password and not username:
        raise InputError(f"the broker's password needs a user too; set {USER}")
    if os.environ.get(AUTHORITY) and not address.tls:
        raise InputError(f"{AUTHORITY} is set, but mqtt:// is not encrypted; use mqtts://")
    tls_context(address)
    return address


def tls_context(address: Address) -> ssl.SSLContext | None:
    """It checks the broker's certificate and name, against the system's authorities or the user's own."""
    try:
        return ssl.create_default_context(cafile=os.environ.get(AUTHORITY) or None) if address.tls else None
    except OSError as error:
        raise InputError(f"{AUTHORITY} must name a PEM file of certificates ({error.strerror})") from None


def rig_file(rig: str, suffix: str) -> Path:
    """A file of this user's, named by host too, because home folders are often shared between machines."""
    folder = platformdirs.user_cache_path("stream-uap") / "rigs"
    with suppress(OSError):  # a node only looks, and may have no home to write in
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder / f"{rig}@{socket.gethostname()}.{suffix}"


def note_path(rig: str) -> Path:
    return rig_file(rig, "json")


def read_note(path: Path) -> Address | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=Address)
    except (OSError, msgspec.DecodeError):
        return None


def write_note(path: Path, address: Address) -> None:
    """Only this user may read it: the password is all that admits a client to the broker."""
    with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(msgspec.json.encode(address))
