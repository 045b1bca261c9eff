"""Child processes that end with their parent, however that ends."""

import os
import subprocess
import sys
import tempfile
import threading
import time

from stream_uap.live.node import Stop

LIFELINE = "STREAM_UAP_LIFELINE"
END_SECONDS = 8.0


class Child:
    """A Python module in a process of its own. Its stdin is a lifeline: when that closes, it stops."""

    def __init__(self, module: str, *args: object, **environment: str) -> None:
        # Files rather than pipes, so that a child never blocks on output that nobody reads yet.
        self._stdout, self._stderr = tempfile.TemporaryFile(), tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            # -P: a stray numpy.py in the user's folder must not be imported.
            [sys.executable, "-P", "-m", module, *map(str, args)],
            stdin=subprocess.PIPE,
            stdout=self._stdout,
            stderr=self._stderr,
            env=os.environ | environment | {LIFELINE: "1", "PYTHONIOENCODING": "utf-8"},
            # Ctrl-C is for the parent alone, which ends its children in order.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        self.stdout = self.last_words = ""

    @property
    def code(self) -> int | None:
        return self._process.poll()

    def ask_to_stop(self) -> None:
        assert self._process.stdin
        self._process.stdin.close()

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> None:
        """End it, by force if need be, and collect what it wrote."""
        if self._stdout.closed:
            return
        self.ask_to_stop()
        try:
            self._process.wait(END_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        with self._stdout, self._stderr:
            self._stdout.seek(0)
            self._stderr.seek(0)
            self.stdout = self._stdout.read().decode()
            self.last_words = self._stderr.read().decode(errors="replace").strip().rpartition("\n")[2]


def follow_parent(stop: Stop) -> None:
    """In a `Child`, ask for a stop when the lifeline closes. Elsewhere do nothing."""
    if not os.environ.pop(LIFELINE, None):
        return
    # Off descriptor 0: on Windows a pending read there blocks every library that is loaded meanwhile.
    lifeline = os.dup(0)
    with open(os.devnull) as nothing:  # noqa: PTH123
        os.dup2(nothing.fileno(), 0)

    def watch() -> None:
        os.read(lifeline, 1)
        stop.request()
        time.sleep(END_SECONDS)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
