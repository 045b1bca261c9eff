"""The embedded MQTT broker, run as `python -m stream_uap.live.transport.broker RIG`: loopback only, and one user's."""

import asyncio
import logging
import os
import secrets
import sys
from dataclasses import dataclass

from amqtt.adapters import StreamReaderAdapter, StreamWriterAdapter
from amqtt.broker import Broker
from amqtt.plugins.base import BaseAuthPlugin
from amqtt.session import Session

from stream_uap.live.children import follow_parent
from stream_uap.live.node import BLOCK_SECONDS, Stop, stop_on_signals
from stream_uap.live.transport.address import Address, note_path, read_note, write_note


class PasswordCheck(BaseAuthPlugin):
    @dataclass
    class Config:
        password: str

    async def authenticate(self, *, session: Session) -> bool:
        expected = self._get_config_option("password")
        return secrets.compare_digest((session.password or "").encode(), expected.encode())


async def serve(rig: str, stop: Stop) -> None:
    password = secrets.token_urlsafe()
    plugins = {"stream_uap.live.transport.broker.PasswordCheck": {"password": password}}
    broker = Broker({"listeners": {"default": {"type": "external"}}, "plugins": plugins})
    await broker.start()

    async def admit(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        await broker.external_connected(StreamReaderAdapter(reader), StreamWriterAdapter(writer), "default")

    # Our own listener, because amqtt's cannot say which free port it was given.
    server = await asyncio.start_server(admit, "127.0.0.1", 0)
    address = Address("127.0.0.1", server.sockets[0].getsockname()[1], "stream-uap", password)
    write_note(note := note_path(rig), address)
    # Of two that start together, the one whose note was overwritten gives way.
    while not stop.requested and read_note(note) in (address, None):
        await asyncio.sleep(BLOCK_SECONDS / 2)
    if read_note(note) == address:
        note.unlink(missing_ok=True)
    os._exit(0)  # amqtt's shutdown can hang, and there is nothing to save


if __name__ == "__main__":
    logging.disable()
    with stop_on_signals() as request:
        follow_parent(request)
        asyncio.run(serve(sys.argv[1], request))
