"""Wall time and peak memory of whole commands, on a usual recording and on ten times as much simulated EEG.

python benchmarks/commands.py DATA [mi] [speller] [ssvep]
"""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

from stream_uap.data.datasets.physionet import FISTS_FEET, IV_2A_CHANNELS

FILES = "{0}.rec.npz --model {0}.model.npz"
GUARDED = "{0}.rec.npz --model {0}.guard.npz"
LIVE = "demo --speed max --recording"
TRAIN = {"train": "train {0}.rec.npz"}
GUARD = {"train --defence guard": "train {0}.rec.npz --defence guard --out {0}.guard.npz"}
COMMANDS = {
    "mi": {
        **TRAIN,
        "craft": f"craft {FILES}",
        "craft --method reactive": f"craft {FILES} --method reactive --out {{0}}.reactive.npz",
        "craft --method query": f"craft {FILES} --method query --out {{0}}.query.npz",
        "evaluate": f"evaluate {FILES} --template {{0}}.npz",
        "evaluate, strikes": f"evaluate {FILES} --template {{0}}.npz --schedule strike",
        "evaluate, reactive": f"evaluate {FILES} --template {{0}}.reactive.npz",
        "demo": f"{LIVE} {FILES} --template {{0}}.npz",
        "demo, reactive": f"{LIVE} {FILES} --template {{0}}.reactive.npz",
        "offsets": f"offsets {FILES} --template {{0}}.npz",
        "margin": f"margin {FILES}",
        **GUARD,
        "audit": f"audit {GUARDED}",
    },
    "speller": {
        "train --defence witness": "train {0}.rec.npz --defence witness",
        "craft --speller": f"craft {FILES} --speller",
        "evaluate --spell": f"evaluate {FILES} --template {{0}}.npz --spell HELLO",
        "demo --spell": f"{LIVE} {FILES} --template {{0}}.npz --spell HELLO",
    },
    "ssvep": {
        **GUARD,
        "craft --against guard": f"craft {GUARDED} --against guard",
        "evaluate": f"evaluate {GUARDED} --template {{0}}.npz",
        "demo": f"{LIVE} {GUARDED} --template {{0}}.npz",
    },
}
LARGE = {
    "mi": "simulate('mi', sfreq=160, trials=1830)",
    "speller": "simulate_speller(('QUICK' * 8, 'JUMPER', 'WATER' * 4), rounds=15)",
    "ssvep": "simulate('ssvep', trials=640)",
}
SIMULATORS = """
from stream_uap.data.simulate import simulate
from stream_uap.data.simulate.speller import simulate_speller
"""


def real(data, kind):
    """The arguments of `import`."""
    if kind == "mi":
        files = [next(data.rglob(f"S001R{run:02}.edf")) for run in FISTS_FEET]
        options = f"--events T1=fists,T2=feet --channels {IV_2A_CHANNELS}"
    elif kind == "speller":
        files, options = [data / "p300_gtec" / "S1.mat"], "--events 1=target,-1=other --grid 8x8"
    else:
        files = sorted((data / "ssvep_exo" / "subject01").glob("*_raw.fif"))
        options = "--events 2=13,4=17,3=21 --split train,test"
    return f"{shlex.join(map(str, files))} --paradigm {'p300' if kind == 'speller' else kind} {options}"


def timed(line):
    started = time.perf_counter()
    command = [sys.executable, "-m", "stream_uap", *shlex.split(line)]
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"failed: {line}")
    return f"{time.perf_counter() - started:.1f} s, {usage.ru_maxrss / 1024:.0f} MB"


def main(data, kinds):
    print("| data | command | real | simulated, ten times as long |\n|---|---|---|---|")
    for kind in kinds:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            saving = f"{SIMULATORS}{LARGE[kind]}.save('large.rec.npz')"
            subprocess.run([sys.executable, "-c", saving], check=True)
            print(f"| {kind} | import | {timed(f'import {real(data, kind)} --out real.rec.npz')} | |")
            for title, line in COMMANDS[kind].items():
                times = (timed(line.format(name)) for name in ("real", "large"))
                print(f"| {kind} | {title} | {' | '.join(times)} |", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), sys.argv[2:] or COMMANDS)
