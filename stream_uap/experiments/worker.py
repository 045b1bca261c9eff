"""Another process on this machine, which runs one call at a time."""

import gc
import os
import pickle
import signal
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any

import cloudpickle
from loky.backend import get_context


class Worker:
    """It is at the end of a pipe. An executor would bring semaphores, which a parent that is killed leaves behind."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        context = get_context("loky")  # whose processes do not run the user's script again
        self._pipe, theirs = context.Pipe()
        with theirs:
            self._process = context.Process(target=_serve, args=(theirs,), env=environment)
            self._process.start()

    def run(self, call: Callable[[Any], Any], held: Any = None) -> Any:
        """`call(held)`, with what it was last given to hold. Raises EOFError or OSError if the worker has died."""
        self._pipe.send_bytes(cloudpickle.dumps((call, held)))
        return self._pipe.recv()

    def close(self) -> None:
        self._process.terminate()
        self._process.join()


def _serve(pipe: Connection) -> None:
    """Leave Ctrl-C to the parent, and end with it, even if it is killed in the middle of a call."""
    calls, held = SimpleQueue[bytes](), None

    def listen() -> None:
        with suppress(EOFError, OSError):
            while True:
                calls.put(pipe.recv_bytes())
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.set_threshold(100_000)  # importing torch makes many lasting objects
    threading.Thread(target=listen, daemon=True).start()
    while True:
        call, given = pickle.loads(calls.get())
        product = call(held := given or held)
        with suppress(OSError):
            pipe.send_bytes(cloudpickle.dumps(product))
