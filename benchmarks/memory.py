"""Peak memory of `stream-uap craft` on 26,000 training trials of 32 x 256. The signal is simulated noise.

python benchmarks/memory.py
"""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

ARCHS = ("eegnet", "shallow", "deep")
SPLITS = {"train": 26_000, "validation": 2_000, "test": 100}


def prepare(folder):
    import stream_uap
    from stream_uap.core.recording import Run

    task = stream_uap.Task.of(
        "p300", ch_names=[f"E{n}" for n in range(32)], sfreq=256, classes=["other", "target"]
    )
    edges, rng = 256 * np.cumsum([0, *SPLITS.values()]), np.random.default_rng(0)
    signal = rng.standard_normal((edges[-1], 32), np.float32)
    signal *= 10
    runs = tuple(Run(split, int(edges[n]), int(edges[n + 1]), split, split) for n, split in enumerate(SPLITS))
    onsets = np.arange(0, edges[-1], 256)
    recording = stream_uap.Recording(
        task, signal, onsets, rng.integers(2, size=len(onsets)), runs, simulated=True
    )
    recording.save(folder / "large.rec.npz")
    short = replace(
        recording, runs=tuple(Run(r.name, r.start, r.start + 25_600, r.split, r.digest) for r in runs)
    )
    for arch in ARCHS:
        stream_uap.train(short, arch=arch, steps=20).save(folder / f"{arch}.npz")


def main():
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.executable, __file__, folder], check=True)
        print("| network | options | seconds | peak GB |\n|---|---|---|---|")
        for arch, options in zip(ARCHS, ("--tap raw", "--schedule locked", "--schedule loop"), strict=True):
            command = f"-m stream_uap craft large.rec.npz --model {arch}.npz --overwrite {options}".split()
            started = time.perf_counter()
            child = subprocess.Popen(
                [sys.executable, *command], cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
            )
            _, status, usage = os.wait4(child.pid, 0)
            if status:
                sys.exit(f"craft failed on {arch}")
            print(
                f"| {arch} | {options} | {time.perf_counter() - started:.1f} | {usage.ru_maxrss * 1024 / 1e9:.2f} |"
            )


if __name__ == "__main__":
    prepare(Path(sys.argv[1])) if sys.argv[1:] else main()
