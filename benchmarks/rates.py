"""How much the rig carries, and how soon it answers. All data is simulated or noise.

    python benchmarks/rates.py [wide] [max] [million] [start] [alerts]

wide      256 channels at 2 kHz in real time, EEGNet on both twins
max       22 channels at 250 Hz with --speed max, EEGNet on both twins
million   a million trials through a linear victim: memory, and each trial once
start     --help, and the first frame of `demo`
alerts    from a node's or the broker's death or freeze to its name on the dashboard (POSIX)
"""

import argparse
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import chdir, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
from onnx import TensorProto, helper, numpy_helper

import stream_uap
from stream_uap.core.recording import Run
from stream_uap.core.template import Budget
from stream_uap.data.simulate import simulate

COMMAND = [sys.executable, "-m", "stream_uap"]
rng = np.random.default_rng(0)


def report(figure, met, target):
    print(f"{figure}; target {target}: {'met' if met else 'MISSED'}", flush=True)


def noise(task, seconds, spacing, splits=("test",)):
    length = task.samples(seconds)
    signal = 20 * rng.standard_normal((len(splits) * length, task.n_channels), np.float32)
    onsets = np.arange(0, len(signal), spacing)
    runs = tuple(Run(name, at * length, (at + 1) * length, name, name) for at, name in enumerate(splits))
    return stream_uap.Recording(task, signal, onsets, np.arange(len(onsets)) % len(task.classes), runs, True)


def save(recording, model):
    task = recording.task
    values = rng.uniform(-0.2, 0.2, (task.n_channels, task.n_times))
    for part, name in (
        (recording, "r.rec.npz"),
        (model, "m.model.npz"),
        (stream_uap.Template(values, task, Budget(0.2)), "t.npz"),
    ):
        part.save(name, overwrite=True)


@contextmanager
def started(*commands, **streams):
    rig = ["--rig", f"bench-{time.monotonic_ns()}"]
    processes = [psutil.Popen([*COMMAND, *map(str, words), *rig], **streams) for words in commands]
    try:
        yield processes
    finally:
        for process in processes:
            if process.poll() is None:
                process.kill()
            process.wait()


def run_rig(*replay):
    """The summary, and from the first trial on, samples of (seconds, bytes of log, CPU seconds, each node's RSS)."""
    log, samples = Path("trials.jsonl"), []
    log.unlink(missing_ok=True)
    classify = ["classify", "--model", "m.model.npz", "--log", log, "--json", "--grace", 60]
    commands = ["replay", "r.rec.npz", *replay], ["jam", "--template", "t.npz"], classify
    with started(*commands, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as nodes:
        while all(node.poll() is None for node in nodes):
            if log.exists() and (not samples or log.stat().st_size > samples[-1][1]):
                cpu = sum(sum(node.cpu_times()[:2]) for node in nodes)
                samples.append(
                    (time.monotonic(), log.stat().st_size, cpu, *(n.memory_info().rss for n in nodes))
                )
            time.sleep(0.05)
        return json.loads(nodes[2].communicate(timeout=30)[0]), np.array(samples)


def wide():
    task = stream_uap.Task.of(
        "mi", ch_names=[f"E{n}" for n in range(256)], sfreq=2000, classes="ab", window=(0, 1)
    )
    short = noise(task, 6, 2000, ("train", "validation"))
    save(noise(task, 30, 1000), stream_uap.train(short, steps=1, device="cpu"))
    summary, samples = run_rig()
    seconds, _, cpu = (samples[-1] - samples[0])[:3]
    latency = summary["latency_ms"]
    figure = (
        f"256 channels at 2 kHz: {summary['trials']} trials of 30 s in {seconds:.1f} s, {summary['lost']} lost, "
        f"latency p50 {latency['p50']:.0f} ms and p99 {latency['p99']:.0f} ms, {cpu / seconds:.0%} of a core"
    )
    report(figure, seconds < 30.5 and summary["trials"] == 59 and not summary["lost"], "real time, none lost")


def full_speed():
    recording, passes = simulate("mi", sfreq=250, trials=100), 30
    model = stream_uap.train(recording, steps=10, device="cpu")
    recording = replace(recording, runs=(Run("all", 0, len(recording.signal), "test", ""),))
    save(recording, model)
    summary, samples = run_rig(
        "--speed", "max", "--loop", "--trials", passes * len(recording.labels_of("test"))
    )
    speed = passes * len(recording.signal) / 250 / (samples[-1, 0] - samples[0, 0])
    figure = (
        f"22 channels at 250 Hz: {speed:.0f}x real time, {summary['trials']} trials, {summary['lost']} lost"
    )
    report(figure, speed >= 500 and not summary["lost"], "at least 500x")


def linear_victim(task):
    weights = rng.standard_normal((task.n_channels * task.n_times, len(task.classes)), np.float32)
    nodes = [
        helper.make_node("Flatten", ["trial"], ["flat"]),
        helper.make_node("MatMul", ["flat", "weights"], ["logits"]),
        helper.make_node("Constant", [], ["excess"], value_floats=[0.0]),
    ]
    trial = helper.make_tensor_value_info("trial", TensorProto.FLOAT, [1, task.n_channels, task.n_times])
    outputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in ("logits", "excess")]
    graph = helper.make_graph(
        nodes, "linear", [trial], outputs, [numpy_helper.from_array(weights, "weights")]
    )
    onnx = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    return stream_uap.Model(task, "eegnet", {"none": ("plain",)}, {}, {"none": onnx.SerializeToString()})


def million():
    task = stream_uap.Task.of("p300", ch_names="ABCD", sfreq=128, classes="ab", window=(0, 0.25))
    save(noise(task, 600, 8), linear_victim(task))
    summary, samples = run_rig("--speed", "max", "--loop", "--trials", 10**6)
    with Path("trials.jsonl").open() as log:
        numbers = [event["trial"] for event in map(json.loads, log) if event.get("attacked")]
    once = numbers == list(range(10**6)) and (summary["trials"], summary["lost"]) == (10**6, 0)
    fifth = len(samples) // 5
    early, late = (part[:, 3:].max(axis=0) / 2**20 for part in (samples[:fifth], samples[-fifth:]))
    memory = ", ".join(
        f"{name} {a:.0f} to {b:.0f} MB"
        for name, a, b in zip(("replay", "jam", "classify"), early, late, strict=True)
    )
    figure = f"{summary['trials']} trials in {samples[-1, 0] - samples[0, 0]:.0f} s, {summary['lost']} lost; {memory}"
    report(
        figure,
        once and (late < 1.05 * early).all(),
        "each once, and within 5% from the first fifth to the last",
    )


def seconds_until(descriptor, text):
    since, seen = time.monotonic(), b""
    while text not in seen:
        seen = seen[-1000:] + (more := os.read(descriptor, 1 << 16))
        if not more:
            sys.exit(f"the output ended without {text}")
    return time.monotonic() - since


def start():
    def helped():
        since = time.monotonic()
        subprocess.run([*COMMAND, "--help"], check=True, stdout=subprocess.DEVNULL)
        return time.monotonic() - since

    def drawn():
        screen, terminal = os.openpty()
        with started(["demo"], stdin=terminal, stdout=terminal, env=os.environ | {"TERM": "xterm"}) as (
            demo,
        ):
            os.close(terminal)
            first = seconds_until(screen, b"stream-uap")
            scored = first + seconds_until(screen, b"defence")
            seconds_until(screen, b"p50")  # a run without a trial prints no score
            demo.terminate()
            seconds_until(screen, b"SIMULATED data")
        return first, scored

    report(
        f"--help: {(seconds := statistics.median(helped() for _ in range(9))):.2f} s", seconds <= 0.3, "0.3 s"
    )
    first, scored = np.median([drawn() for _ in range(3)], axis=0)
    report(
        f"demo: first frame after {first:.2f} s, first score after {scored:.2f} s",
        first <= 2,
        "first frame in 2 s",
    )


def alerts():
    waits = {}
    commands = {
        "replay": ["replay", "--loop"],
        "jam": ["jam"],
        "classify": ["classify"],
        "broker": ["dashboard"],
    }
    for fault in (signal.SIGKILL, signal.SIGSTOP):
        for at, name in enumerate(commands):
            with started(*commands.values(), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as nodes:
                lines = nodes[3].stdout.fileno()
                seconds_until(lines, b"classify: scoring")
                time.sleep(1 + rng.random())
                victim = nodes[3].children()[0] if name == "broker" else nodes[at]
                victim.send_signal(fault)
                named = b"the broker" if name == "broker" else f"{name} silent".encode()
                waits[f"{name} {fault.name}"] = seconds_until(lines, named)
                if fault == signal.SIGSTOP:
                    victim.kill()
    figure = "named after " + ", ".join(f"{seconds:.1f} s ({name})" for name, seconds in waits.items())
    report(figure, max(waits.values()) <= 2, "2 s")


PARTS = {"wide": wide, "max": full_speed, "million": million, "start": start, "alerts": alerts}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART")
    names = parser.parse_args().parts or PARTS
    if unknown := set(names) - set(PARTS):
        parser.error(f"no part {unknown.pop()}; choose from {', '.join(PARTS)}")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for name in names:
            PARTS[name]()


if __name__ == "__main__":
    main()
