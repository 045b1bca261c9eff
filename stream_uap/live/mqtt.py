"""The only module that talks to the MQTT client. Its thread does all the waiting, so no node ever does."""

import asyncio
import logging
import socket
import threading
from collections.abc import Callable
from contextlib import suppress

import aiomqtt
import msgspec

from stream_uap.live.address import Address, read_note
from stream_uap.live.messages import Message, Status, topic

RETRY_SECONDS = 0.25
HEARTBEAT_SECONDS = 1.0
ANSWER_SECONDS = 2.0


class Link:
    """A connection to a rig's broker that comes and goes with it. Without an address, to the embedded one.

    `receive` is called, in the link's thread, with each valid message of the rig.
    `refusals` counts the attempts to connect that have failed in a row.
    """

    def __init__(
        self, rig: str, address: Address | None, receive: Callable[[Message], None] | None = None
    ) -> None:
        self._rig, self._address, self._receive = rig, address, receive
        self.connected = self._closing = False
        self.refusals = 0
        self._unsent: dict[str, Message] = {}
        self._heartbeat: Status | None = None
        self._wake = asyncio.Event()
        self._loop = asyncio.SelectorEventLoop()  # the client cannot use Windows' default loop
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def post(self, message: Message) -> None:
        """Never blocks. It replaces any unsent message of its topic; a status repeats as the heartbeat."""
        self._loop.call_soon_threadsafe(self._queue, message)

    def close(self) -> None:
        """Deliver what is unsent, if a broker will take it at once."""
        self._loop.call_soon_threadsafe(self._queue, None)
        self._thread.join(ANSWER_SECONDS)
        if not self._thread.is_alive():
            self._loop.close()

    def _queue(self, message: Message | None) -> None:
        if message is None:
            self._closing = True
        else:
            # To the back of the queue, so that a node's last word follows its last score.
            self._unsent.pop(name := topic(self._rig, message), None)
            self._unsent[name] = message
        if isinstance(message, Status):
            self._heartbeat = message
        self._wake.set()

    def _run(self) -> None:
        self._loop.run_until_complete(self._stay_connected())
        for task in (leftovers := asyncio.all_tasks(self._loop)):
            task.cancel()
        if leftovers:
            self._loop.run_until_complete(asyncio.wait(leftovers))

    async def _stay_connected(self) -> None:
        # The client logs what it also raises, and a missing broker is no news here.
        quiet = logging.Logger("stream_uap.mqtt", logging.CRITICAL)
        while True:
            last_try = self._closing
            if address := self._address or read_note(self._rig):
                client = aiomqtt.Client(
                    address.host,
                    address.port,
                    username=address.username,
                    password=address.password,
                    logger=quiet,
                    timeout=ANSWER_SECONDS,
                    socket_options=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],
                )
                with suppress(aiomqtt.MqttError):
                    async with client:
                        await self._converse(client)
            self.connected = False
            self.refusals += 1
            if last_try or (self._closing and not self._unsent):
                return
            await self._nap(RETRY_SECONDS)

    async def _converse(self, client: aiomqtt.Client) -> None:
        if self._receive:
            await client.subscribe(topic(self._rig))
        self.connected, self.refusals = True, 0
        listening = asyncio.create_task(self._listen(client))
        beat_due = 0.0
        try:
            while not listening.done():
                if self._heartbeat and self._loop.time() >= beat_due:
                    beat_due = self._loop.time() + HEARTBEAT_SECONDS / 2
                    self._unsent.setdefault(topic(self._rig, self._heartbeat), self._heartbeat)
                closing = self._closing
                while name := next(iter(self._unsent), None):
                    await client.publish(name, msgspec.json.encode(self._unsent.pop(name)), qos=int(closing))
                if closing:
                    return
                await self._nap(HEARTBEAT_SECONDS)
        finally:
            listening.cancel()

    async def _listen(self, client: aiomqtt.Client) -> None:
        """Ends when the connection does."""
        with suppress(aiomqtt.MqttError):
            async for packet in client.messages:
                with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
                    message = msgspec.json.decode(packet.payload, type=Message)
                    if self._receive and packet.topic.value == topic(self._rig, message):
                        self._receive(message)
        self._wake.set()

    async def _nap(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._wake.wait()
        self._wake.clear()
