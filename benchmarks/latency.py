"""From the push of a trial's last sample to its decision, and the CPU of the three processes that do it.

    python benchmarks/latency.py [--seconds 45] [--rounds 2]

22 channels at 250 Hz in chunks of 10, in real time; EEGNet decides the clean trial and its jammed twin.
Trials overlap, five a second, so that a short run has enough of them for a 99th percentile.
The four defences are none, admit, admit-random and guard.
"""

import argparse
import json
import os
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil

import stream_uap
from stream_uap.core.template import Budget
from stream_uap.data.simulate import simulate
from stream_uap.live.transport.loopback import LSL_SETTINGS

SPACING = 50  # samples between onsets
WARM_UP_TRIALS = 10
RIGS = {
    "floor": "bare pylsl relay",
    "peer": "mne-lsl + eager PyTorch",
    "tuned": "the same, tuned",
    "ours": "stream-uap",
    "four": "ours, four defences",
}
AGAINST_PEERS = {"p50": 0.25, "p99": 0.5, "CPU": 0.1}
TARGETS = {"floor": {"p50": 3}, "peer": AGAINST_PEERS, "tuned": AGAINST_PEERS}


def prepare(folder):
    recording = simulate("mi", sfreq=250, trials=100)
    stream_uap.train(recording, steps=10, device="cpu").save(folder / "bench.model.npz")
    several = stream_uap.train(recording, defences="admit,admit-random,guard", steps=10, device="cpu")
    several.save(folder / "four.model.npz")
    task = recording.task
    values = np.random.default_rng(0).uniform(-0.2, 0.2, (task.n_channels, task.n_times))
    stream_uap.Template(values, task, Budget(0.2)).save(folder / "bench.npz")
    onsets = np.arange(SPACING, len(recording.signal) - task.delay - task.n_times, SPACING)
    whole = type(recording.runs[0])("all", 0, len(recording.signal), "test", "")
    replace(recording, onsets=onsets, labels=onsets % 4, runs=(whole,)).save(folder / "bench.rec.npz")
    (folder / "lsl_api.cfg").write_text(LSL_SETTINGS)


def commands(rig, folder):
    if rig in TARGETS:
        script = Path(__file__).with_name("latency_peers.py")
        return [[script, rig, role, folder] for role in ("replay", "jam", "classify")]
    model = folder / ("bench.model.npz" if rig == "ours" else "four.model.npz")
    ours = (
        ["replay", folder / "bench.rec.npz", "--chunk", "10"],
        ["jam", "--template", folder / "bench.npz"],
        ["classify", "--model", model, "--log", folder / "trials.jsonl", "--overwrite"],
    )
    return [["-m", "stream_uap", *arguments, "--rig", "bench"] for arguments in ours]


def measure(rig, folder, seconds):
    """The latencies in ms, and the share of one core that the rig took, once it is warm."""
    log = folder / "trials.jsonl"
    quiet = {"LSLAPICFG": str(folder / "lsl_api.cfg"), "OMP_NUM_THREADS": "1", "MNE_LSL_LOG_LEVEL": "ERROR"}

    def latencies():
        events = (json.loads(line) for line in log.read_text().split("\n")[:-1] if line.startswith("{"))
        return [event["latency_ms"] for event in events if "latency_ms" in event]

    def cpu():
        return sum(sum(process.cpu_times()[:2]) for process in processes)

    with log.open("w") as output, tempfile.TemporaryFile("w+") as errors:
        processes = [
            psutil.Popen([sys.executable, *command], stdout=output, stderr=errors, env=os.environ | quiet)
            for command in commands(rig, folder)
        ]
        try:
            deadline = time.monotonic() + 60
            while len(latencies()) < WARM_UP_TRIALS:
                if time.monotonic() > deadline or any(process.poll() is not None for process in processes):
                    errors.seek(0)
                    sys.exit(f"the rig {rig} did not start:\n{errors.read()}")
                time.sleep(0.2)
            skipped, before = len(latencies()), cpu()
            time.sleep(seconds)
            return latencies()[skipped:], (cpu() - before) / seconds
        finally:
            for process in processes:
                process.kill()
                process.wait()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seconds", type=float, default=45, help="of each rig in each round")
    parser.add_argument(
        "--rounds", type=int, default=2, help="the rigs take turns, so all meet the same noise"
    )
    arguments = parser.parse_args()
    runs = {rig: [] for rig in RIGS}
    with tempfile.TemporaryDirectory() as name:
        prepare(folder := Path(name))
        for _ in range(arguments.rounds):
            for rig in RIGS:
                runs[rig].append(measure(rig, folder, arguments.seconds))

    print(f"{'':26}{'trials':>7}{'p50 ms':>9}{'p99 ms':>9}{'CPU':>8}")
    figures = {}
    for rig, title in RIGS.items():
        latencies = np.concatenate([latencies for latencies, _ in runs[rig]])
        (p50, p99), cpu = np.percentile(latencies, (50, 99)), np.mean([cpu for _, cpu in runs[rig]])
        figures[rig] = {"p50": p50, "p99": p99, "CPU": cpu}
        print(f"{title:26}{len(latencies):7}{p50:9.2f}{p99:9.2f}{cpu:8.1%}")
    for rig, targets in TARGETS.items():
        for figure, most in targets.items():
            ratio = figures["ours"][figure] / figures[rig][figure]
            verdict = "met" if ratio <= most else "MISSED"
            print(f"{figure} against {rig}: {ratio:.2f}x, target at most {most}x: {verdict}")


if __name__ == "__main__":
    main()
