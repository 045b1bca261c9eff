"""Tiny recordings, models and templates, and nodes as real processes."""

import json
import os
import re
import subprocess
import sys
import time
import uuid
from contextlib import suppress
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from stream_uap import Model, Recording, Task, Template
from stream_uap.core.recording import Run
from stream_uap.core.template import Budget
from stream_uap.live.transport.loopback import LSL_SETTINGS

PATIENCE = float(os.environ.get("STREAM_UAP_PATIENCE", 60))  # seconds for any one wait
TASK = Task.of(
    "mi", ch_names=["C3", "Cz", "C4"], sfreq=100, classes=["left", "right", "feet"], window=(0.1, 0.6)
)


def recording(seconds=30, runs=2, spacing=35, task=TASK):
    """Noise, with trials that overlap."""
    rng, length = np.random.default_rng(0), task.samples(seconds)
    onsets = np.arange(3, runs * length, spacing)
    return Recording(
        task,
        (20 * rng.standard_normal((runs * length, task.n_channels))).astype(np.float32),
        onsets,
        rng.integers(0, len(task.classes), len(onsets)),
        tuple(Run(str(at), at * length, (at + 1) * length, "test", str(at)) for at in range(runs)),
        simulated=True,
    )


def weights(task):
    shape = (task.n_channels * task.n_times, len(task.classes))
    return np.random.default_rng(1).standard_normal(shape).astype(np.float32)


def model(task=TASK, amplitude=None):
    """A random linear victim: the least change to a trial often changes its decision."""
    graph = helper.make_graph(
        [
            helper.make_node("Flatten", ["trial"], ["flat"]),
            helper.make_node("MatMul", ["flat", "weights"], ["logits"]),
            helper.make_node("Constant", [], ["excess"], value_floats=[0.0]),
        ],
        "linear",
        [helper.make_tensor_value_info("trial", TensorProto.FLOAT, [1, task.n_channels, task.n_times])],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in ("logits", "excess")],
        [numpy_helper.from_array(weights(task), "weights")],
    )
    onnx = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    return Model(
        task, "eegnet", {"none": ("plain",)}, {}, {"none": onnx.SerializeToString()}, amplitude=amplitude
    )


def template(xi=0.5, task=TASK, **own):
    values = xi * np.random.default_rng(2).choice([-1, 1], (task.n_channels, task.n_times))
    return Template(values, task, Budget(xi), **own)


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return result


def decisions(log):
    """The trials of a log, without their latencies."""
    events = map(json.loads, log.read_text().split("\n")[:-1]) if log.exists() else ()
    return [event | {"latency_ms": None} for event in events if event["type"] != "setting"]


class Process:
    def __init__(self, command, folder, environment, *, forked=False):
        self._out, self._err = (folder / f"{uuid.uuid4().hex}.txt" for _ in range(2))
        self._forgotten = 0
        with self._out.open("w") as out, self._err.open("w") as err:
            if forked and sys.platform == "linux":
                from tests.live.forked import ForkedPython

                self.popen = ForkedPython(
                    list(map(str, command[1:])), folder, environment, [out.name, err.name]
                )
                return
            self.popen = subprocess.Popen(
                list(map(str, command)),
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                cwd=folder,
                env=environment,
            )

    @property
    def out(self):
        return self._out.read_bytes()[self._forgotten :].decode(errors="replace")

    def forget(self):
        """Only what it prints from now on counts."""
        self._forgotten = self._out.stat().st_size
        return self

    @property
    def err(self):
        return self._err.read_text("utf-8")

    def says(self, text):
        with suppress(AssertionError):
            until(lambda: text in self.err + self.out or self.popen.poll() is not None)
        assert text in self.err + self.out, self.err + self.out
        return self

    def troubled_by(self, text):
        """Wait until a dashboard's present trouble holds this. It prints that once, so it may be old news."""

        def trouble():
            return re.findall(r"^(?:no )?trouble.*", self._out.read_text("utf-8", "replace"), re.MULTILINE)[
                -1:
            ]

        with suppress(AssertionError):
            until(lambda: text in "".join(trouble()))
        assert text in "".join(trouble()), self.err + self.out
        return self

    def ends(self, code=0):
        with suppress(subprocess.TimeoutExpired):
            self.popen.wait(PATIENCE)
        assert self.popen.poll() == code, self.err
        assert "Traceback" not in self.err
        return self

    def summary(self):
        return json.loads(self.ends().out)


class Rig:
    """Starts nodes in a folder that holds r.rec.npz, m.model.npz and t.npz, under a rig name of its own."""

    def __init__(self, folder):
        self.folder, self.name, self.processes = folder, f"test-{uuid.uuid4().hex[:8]}", []
        self.log = folder / "live.jsonl"
        self.environment = os.environ | {"XDG_CACHE_HOME": str(folder / "cache"), "PYTHONIOENCODING": "utf-8"}
        self.use(recording(), model(), template())
        # For programs other than our nodes, which would multicast.
        (folder / "lsl.cfg").write_text(LSL_SETTINGS)
        self.environment |= {"LSLAPICFG": str(folder / "lsl.cfg"), "MNE_LSL_LOG_LEVEL": "ERROR"}

    def use(self, *parts):
        for part in parts:
            name = {Recording: "r.rec.npz", Model: "m.model.npz", Template: "t.npz"}[type(part)]
            setattr(self, type(part).__name__.lower(), part)
            part.save(self.folder / name, overwrite=True)

    def python(self, *args):
        """Forked, unless an option of Python's own, such as -P, asks for a new interpreter."""
        forked = args[0] in ("-m", "-c") or isinstance(args[0], Path)
        self.processes.append(Process([sys.executable, *args], self.folder, self.environment, forked=forked))
        return self.processes[-1]

    def start(self, node, *args, python=()):
        usual = {
            "jam": {"--template": "t.npz"},
            "classify": {"--model": "m.model.npz", "--log": self.log},
            "demo": {"--recording": "r.rec.npz", "--model": "m.model.npz", "--template": "t.npz"},
        }.get(node, {}) | {"--rig": self.name}
        words = {"replay": ["r.rec.npz"], "classify": ["--json"]}.get(node, [])
        for option, value in usual.items():
            if option not in args or option == "--template":
                words += [option, value]
        return self.python(*python, "-m", "stream_uap", node, *words, *args)

    def offline(self, *, jammed=True, **settings):
        from stream_uap import evaluate

        log = self.folder / "offline.jsonl"
        evaluate(
            self.recording, self.model, self.template if jammed else None, log=log, overwrite=True, **settings
        )
        return decisions(log)

    def close(self):
        for process in self.processes:
            process.popen.kill()
            process.popen.wait()
