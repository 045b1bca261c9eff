"""How long the whole default audit takes, and whether it finds what an unhurried one does.

python benchmarks/audit.py RECORDING MODEL
"""

import json
import subprocess
import sys
import time

RUNS = {"default": [], "default, one process": ["--workers", "0"], "unhurried": ["--steps", "600"]}


def main(recording, model):
    print("| audit of none and guard | seconds | tier | none | guard |\n|---|---|---|---|---|")
    for title, options in RUNS.items():
        command = ["audit", recording, "--model", model, "--defence", "none,guard", "--json", *options]
        started = time.perf_counter()
        output = subprocess.check_output(
            [sys.executable, "-m", "stream_uap", *command], stderr=subprocess.DEVNULL
        )
        seconds = time.perf_counter() - started
        for tier, found in json.loads(output)["tiers"].items():
            left = (f"{score['attacked']['balanced_accuracy']:.3f}" for score in found["defences"].values())
            print(f"| {title} | {seconds:.1f} | {tier} | {' | '.join(left)} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
