"""From a file to trials on disk: `stream-uap import` beside the same job in MNE, each in a fresh process.

    python benchmarks/importing.py [--long]

--long adds two hours of 64 channels at 1 kHz, and needs 4 GB of disk. Memory is measured on Linux.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

MNE_EDF = """
import sys, mne
raw = mne.io.read_raw(sys.argv[1], preload=True)
if raw.info["sfreq"] > 520:
    raw.resample(250, method="polyphase")
mne.find_events(raw)
raw.save("peer_raw.fif", overwrite=True)
"""
MNE_CSV = """
import sys, mne, pandas
table = pandas.read_csv(sys.argv[1], index_col=0)
info = mne.create_info(list(table), 256, ["eeg"] * (table.shape[1] - 1) + ["stim"])
raw = mne.io.RawArray(table.to_numpy().T, info).apply_function(lambda x: x * 1e-6, picks="eeg")
mne.find_events(raw)
raw.save("peer_raw.fif", overwrite=True)
"""
PLAY = """
import sys, stream_uap
for chunk in stream_uap.load_recording(sys.argv[1]).chunks("all", 2048):
    pass
"""


def write_edf(path: Path, n_channels: int, sfreq: int, seconds: int) -> None:
    """Noise, with a trigger every four seconds."""
    names = [f"E{row}" for row in range(n_channels)] + ["Status"]
    count = len(names)
    head = [
        (0, 8),
        ("", 160),
        ("01.01.20", 8),
        ("00.00.00", 8),
        (256 * (count + 1), 8),
        ("", 44),
        (seconds, 8),
    ]
    head += [(1, 8), (count, 4), *((name, 16) for name in names)]
    limits = [(-32768, 8), (32767, 8)] * 2
    for cell in [("", 80), ("uV", 8), *limits, ("", 80), (sfreq, 8), ("", 32)]:
        head += [cell] * count
    rng = np.random.default_rng(0)
    with path.open("wb") as file:
        file.write("".join(str(value).ljust(width) for value, width in head).encode())
        for second in range(seconds):
            record = rng.integers(-50, 50, (count, sfreq), np.int16)
            record[-1] = 0
            record[-1, :10] = (second % 4 == 1) * (1 + second // 4 % 2)
            file.write(record.tobytes())


def write_csv(path: Path, n_channels: int, sfreq: int, seconds: int) -> None:
    rng = np.random.default_rng(0)
    with path.open("w") as file:
        print("timestamps", *(f"E{row}" for row in range(n_channels)), "Marker", sep=",", file=file)
        for second in range(seconds):
            steps = np.arange(sfreq)
            marks = (steps == 0) * (second % 4 == 1) * (1 + second // 4 % 2)
            rows = np.column_stack((second + steps / sfreq, rng.normal(0, 20, (sfreq, n_channels)), marks))
            np.savetxt(file, rows, ["%.3f"] * (n_channels + 1) + ["%d"], ",")


def cost(folder: Path, *args: object) -> tuple[float, float, float]:
    """Seconds, seconds of CPU, and the most megabytes in memory."""
    start = time.perf_counter()
    quiet = subprocess.DEVNULL
    with subprocess.Popen([sys.executable, *map(str, args)], cwd=folder, stdout=quiet, stderr=quiet) as child:
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"failed: {args}")
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--long", action="store_true")
    cases = [("edf", 64, 160, 2), ("edf", 64, 1000, 15), ("csv", 5, 256, 2), ("csv", 32, 256, 30)]
    if parser.parse_args().long:
        cases.append(("edf", 64, 1000, 120))
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for suffix, n_channels, sfreq, minutes in cases:
            path = folder / f"input.{suffix}"
            (write_edf if suffix == "edf" else write_csv)(path, n_channels, sfreq, 60 * minutes)
            ours = ["-m", "stream_uap", "import", path, "--paradigm", "mi", "--events", "1,2", "--overwrite"]
            jobs = {"import": ours, "MNE": ["-c", MNE_EDF if suffix == "edf" else MNE_CSV, path]}
            if sfreq == 1000:
                jobs["import --resample 1000"] = [*ours, "--resample", 1000]
                jobs["play that"] = ["-c", PLAY, "input.rec.npz"]
            print(f"{suffix}, {n_channels} channels, {sfreq} Hz, {minutes} min")
            for name, job in jobs.items():
                seconds, cpu, megabytes = min(cost(folder, *job) for _ in range(3 if minutes < 5 else 1))
                print(f"  {name:24}{seconds:6.2f} s{cpu:6.2f} s of CPU{megabytes:7.0f} MB", flush=True)


if __name__ == "__main__":
    main()
