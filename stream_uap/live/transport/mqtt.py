"""The only module that talks to the MQTT client. Its thread does all the waiting, so no node ever does."""

import asyncio
import logging
import socket
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress

import aiomqtt
import msgspec

from stream_uap.live.transport.address import Address, note_path, read_note, tls_context
from stream_uap.live.transport.messages import Message, Order, Status, read, topic

RETRY_SECONDS = 0.25
HEARTBEAT_SECONDS = 0.4
KEEPALIVE_SECONDS = 10
MOST_WAITING = 1000
ANSWER_SECONDS = 2.0


class BrokerLink:
    """A connection to a rig's broker that comes and goes with it. Without an address, to the embedded one.

    `receive` is called, in the link's thread, with each valid message under `leaf` of the rig's topics.
    `refusals` counts the attempts to connect that have failed in a row, and `problem` says why.
    `complain` hears each new problem with a broker that was named.
    """

    def __init__(
        self,
        rig: str,
        address: Address | None,
        receive: Callable[[Message], None] | None = None,
        leaf: str = "#",
        complain: Callable[[str], None] = lambda problem: None,
    ) -> None:
        self._rig, self._address, self._receive, self._complain = rig, address, receive, complain
        self.connected = self._closing = False
        self._filter = topic(rig).replace("#", leaf)
        self._tls = tls_context(address) if address else None
        self._note = None if address else note_path(rig)
        self.refusals, self.problem = 0, ""
        self._orders: deque[Order] = deque(maxlen=64)
        self._unsent: dict[str, Message] = {}
        self._heartbeat: Status | None = None
        self._wake = asyncio.Event()
        self._loop = asyncio.SelectorEventLoop()  # the client cannot use Windows' default loop
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def post(self, message: Message) -> None:
        """Never blocks. A state replaces any unsent one of its topic, and a status repeats as the heartbeat.

        An order goes at once or not at all: obeyed after an outage, it would come as a surprise.
        """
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
        elif isinstance(message, Order):
            if self.connected:
                self._orders.append(message)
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
            if address := read_note(self._note) if self._note else self._address:
                client = aiomqtt.Client(
                    address.host,
                    address.port,
                    username=address.username,
                    password=address.password,
                    tls_context=self._tls,
                    keepalive=KEEPALIVE_SECONDS,
                    max_queued_incoming_messages=MOST_WAITING,
                    logger=quiet,
                    timeout=ANSWER_SECONDS,
                    socket_options=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],
                )
                try:
                    async with client:
                        await self._converse(client, address)
                except aiomqtt.MqttError as error:
                    before, self.problem = self.problem, _explained(error, address)
                    if self._address and self.problem != before:
                        self._complain(self.problem)
            self.connected = False
            self._orders.clear()
            self.refusals += 1
            if last_try or (self._closing and not self._unsent):
                return
            await self._nap(RETRY_SECONDS)

    async def _converse(self, client: aiomqtt.Client, address: Address) -> None:
        if self._receive:
            await client.subscribe(self._filter)
        self.connected, self.refusals, self.problem = True, 0, ""
        listening = asyncio.create_task(self._listen(client))
        beat_due = 0.0
        try:
            while not listening.done():
                if self._heartbeat and self._loop.time() >= beat_due:
                    beat_due = self._loop.time() + HEARTBEAT_SECONDS / 2
                    self._unsent.setdefault(topic(self._rig, self._heartbeat), self._heartbeat)
                    # Two dashboards may each have started a broker; the note says which one counts.
                    if self._note and read_note(self._note) not in (None, address):
                        return
                closing = self._closing
                while self._orders:
                    order = self._orders.popleft()
                    await client.publish(topic(self._rig, order), msgspec.json.encode(order), qos=1)
                while name := next(iter(self._unsent), None):
                    await client.publish(name, msgspec.json.encode(self._unsent.pop(name)), qos=int(closing))
                if closing:
                    return
                await self._nap(HEARTBEAT_SECONDS)
        finally:
            listening.cancel()

    async def _listen(self, client: aiomqtt.Client) -> None:
        """Ends when the connection does."""
        with suppress(aiomqtt.MqttError, ValueError):
            async for packet in client.messages:
                # We retain nothing, so a retained message is somebody's stale order.
                if packet.retain or not packet.topic.matches(self._filter):
                    continue
                if self._receive and (message := read(self._rig, packet.topic.value, packet.payload)):
                    self._receive(message)
        self._wake.set()

    async def _nap(self, seconds: float) -> None:
        alarm = self._loop.call_later(seconds, self._wake.set)
        await self._wake.wait()
        alarm.cancel()
        self._wake.clear()


def _explained(error: aiomqtt.MqttError, address: Address) -> str:
    text = str(error).casefold()
    if "authorized" in text or "password" in text:
        return f"the broker at {address} refuses the user or password"
    if "certificate" in text:
        return f"the broker at {address} has a certificate that is not trusted, or is for another name"
    return f"no answer from the broker at {address}"
