"""Wall time and peak memory of whole commands, on the reference MI task and on ten times as much simulated EEG.

python benchmarks/commands.py DATA
"""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from stream_uap.data.datasets.physionet import FISTS_FEET, IV_2A_CHANNELS

COMMANDS = (
    "train {0}.rec.npz",
    "craft {0}.rec.npz --model {0}.model.npz",
    "evaluate {0}.rec.npz --model {0}.model.npz --template {0}.npz",
    "demo --recording {0}.rec.npz --model {0}.model.npz --template {0}.npz --speed max",
    "offsets {0}.rec.npz --model {0}.model.npz --template {0}.npz",
    "margin {0}.rec.npz --model {0}.model.npz",
)
DEFENDED = (
    "train mi.rec.npz --defence guard --out guarded.npz",
    "audit mi.rec.npz --model guarded.npz",
)
LARGE = "from stream_uap.data.simulate import simulate; simulate('mi', sfreq=160, trials=1830).save('large.rec.npz')"


def timed(line):
    started = time.perf_counter()
    command = [sys.executable, "-m", "stream_uap", *shlex.split(line)]
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"failed: {line}")
    return f"{time.perf_counter() - started:.1f} s, {usage.ru_maxrss / 1024:.0f} MB"


def main(data):
    runs = shlex.join(str(next(data.rglob(f"S001R{run:02}.edf"))) for run in FISTS_FEET)
    options = f"--paradigm mi --events T1=fists,T2=feet --channels {IV_2A_CHANNELS}"
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        subprocess.run([sys.executable, "-c", LARGE], check=True)
        print("| command | reference MI | ten times as long |\n|---|---|---|")
        print(f"| import | {timed(f'import {runs} {options} --out mi.rec.npz')} | |", flush=True)
        for line in COMMANDS:
            print(
                f"| {line.split()[0]} | {timed(line.format('mi'))} | {timed(line.format('large'))} |",
                flush=True,
            )
        for line in DEFENDED:
            print(f"| {line.split()[0]}, none and guard | {timed(line)} | |", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
