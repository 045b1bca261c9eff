"""Python processes that are forked from one which has the rig imported. Importing is most of a short node's life."""

import multiprocessing
import os
import runpy
import signal
import subprocess
import sys

CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(
    [
        "pytest",
        "onnxruntime",
        "tests.live.kit",
        "stream_uap.live.headset.relay",
        "stream_uap.live.nodes.classify",
        "stream_uap.live.nodes.jam",
        "stream_uap.live.nodes.replay",
        "stream_uap.ui.dashboard.display",
    ]
)


def _run(args, folder, environment, outputs):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    for number, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY), number)
    sys.argv = args[1:] if args[0] in ("-m", "-c") else args
    if args[0] == "-m":
        runpy.run_module(args[1], run_name="__main__")
    elif args[0] == "-c":
        exec(args[1], {"__name__": "__main__"})
    else:
        runpy.run_path(args[0], run_name="__main__")


class ForkedPython:
    """As much of a `Popen` of `python ARGS` as the tests use."""

    def __init__(self, args, folder, environment, outputs):
        self._process = CONTEXT.Process(target=_run, args=(args, folder, environment, outputs))
        self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired("python", timeout)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)
