"""Where a rig's broker is: at a URL, or wherever the note left by its embedded broker says."""

import os
import socket
from pathlib import Path
from urllib.parse import unquote, urlsplit

import msgspec
import platformdirs

from stream_uap.core.errors import InputError


class Address(msgspec.Struct, frozen=True):
    host: str
    port: int = 1883
    username: str | None = None
    password: str | None = None

    def __repr__(self) -> str:
        return f"{self.host}:{self.port}"


def parse_url(url: str) -> Address:
    """From mqtt://[USER:PASSWORD@]HOST[:PORT]. The error does not repeat it, as it may hold a password."""
    try:
        parts = urlsplit(url if "://" in url else f"mqtt://{url}")
        if parts.scheme != "mqtt" or not parts.hostname:
            raise ValueError
        secrets = (part and unquote(part) for part in (parts.username, parts.password))
        return Address(parts.hostname, parts.port or 1883, *secrets)
    except ValueError:
        raise InputError("--broker must look like mqtt://HOST:PORT") from None


def note_path(rig: str) -> Path:
    # Named by host, because home folders are often shared between machines.
    return platformdirs.user_cache_path("stream-uap") / "brokers" / f"{rig}@{socket.gethostname()}.json"


def read_note(rig: str) -> Address | None:
    try:
        return msgspec.json.decode(note_path(rig).read_bytes(), type=Address)
    except (OSError, msgspec.DecodeError):
        return None


def write_note(rig: str, address: Address) -> None:
    """Only this user may read it: the password is all that admits a client to the broker."""
    path = note_path(rig)
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(msgspec.json.encode(address))
