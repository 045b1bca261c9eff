"""From a file to trials on disk: `stream-uap import` beside the same job in MNE, each in a fresh process.

    python benchmarks/importing.py [--long]

--long adds two hours of 64 channels at 1 kHz, and needs 4 GB of disk. Memory is measured on Linux.
"""

import argparse
import compileall
import os
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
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
MNE_WORDS = """
import sys, mne, pandas
table = pandas.read_csv(sys.argv[1], index_col=0, dtype={"Marker": "category"})
marks = table.pop("Marker").dropna()
raw = mne.io.RawArray(table.to_numpy().T, mne.create_info(list(table), 256, "eeg"))
raw.apply_function(lambda x: x * 1e-6).set_annotations(mne.Annotations(marks.index, 0, marks.astype(str)))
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


def write_csv(
    path: Path, n_channels: int, sfreq: int, seconds: int, codes: tuple[str, ...] = ("0", "1", "2")
) -> None:
    """`codes` are the marker column's cells for no event, and for each class."""
    rng, row = np.random.default_rng(0), "%.3f," * (n_channels + 1) + "%s\n"
    with path.open("w") as file:
        print("timestamps", *(f"E{row}" for row in range(n_channels)), "Marker", sep=",", file=file)
        for second in range(seconds):
            marks = [codes[1 + second // 4 % 2 if second % 4 == 1 else 0], *[codes[0]] * (sfreq - 1)]
            rows = np.column_stack(
                (second + np.arange(sfreq) / sfreq, rng.normal(0, 20, (sfreq, n_channels)))
            )
            file.writelines(row % (*values, mark) for values, mark in zip(rows.tolist(), marks, strict=True))


def write_words(path: Path, n_channels: int, sfreq: int, seconds: int) -> None:
    write_csv(path, n_channels, sfreq, seconds, ("", "cue/1", "cue/2"))


KINDS = {
    "EDF": ("edf", write_edf, MNE_EDF),
    "CSV": ("csv", write_csv, MNE_CSV),
    "CSV with markers in words": ("csv", write_words, MNE_WORDS),
}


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
    cases = [("EDF", 64, 160, 2), ("EDF", 64, 1000, 15), ("CSV", 5, 256, 2), ("CSV", 32, 256, 30)]
    cases.append(("CSV with markers in words", 32, 256, 30))
    if parser.parse_args().long:
        cases.append(("EDF", 64, 1000, 120))
    # As pip does, and has done for the peer; a checkout may hold no byte code.
    compileall.compile_dir(Path(find_spec("stream_uap").origin).parent, quiet=1)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for kind, n_channels, sfreq, minutes in cases:
            suffix, write, peer = KINDS[kind]
            write(path := folder / f"input.{suffix}", n_channels, sfreq, 60 * minutes)
            ours = ["-m", "stream_uap", "import", path, "--paradigm", "mi", "--events", "1,2", "--overwrite"]
            jobs = {"import": ours, "MNE": ["-c", peer, path]}
            if sfreq == 1000:
                jobs["import --resample 1000"] = [*ours, "--resample", 1000]
                jobs["play that"] = ["-c", PLAY, "input.rec.npz"]
            print(f"{kind}, {n_channels} channels, {sfreq} Hz, {minutes} min")
            turns = [[cost(folder, *job) for job in jobs.values()] for _ in range(5 if minutes < 60 else 1)]
            for name, (seconds, cpu, megabytes) in zip(jobs, np.min(turns, axis=0), strict=True):
                print(f"  {name:24}{seconds:6.2f} s{cpu:6.2f} s of CPU{megabytes:7.0f} MB", flush=True)


if __name__ == "__main__":
    main()
