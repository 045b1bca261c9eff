"""Runs the demos and the three bare nodes with whichever stream-uap this interpreter has installed."""

import json
import subprocess
import sys
from pathlib import Path

import stream_uap

COMMAND = str(Path(sys.executable).with_name("stream-uap"))
TRIALS = ["--trials", "20", "--json"]


def check(name, output):
    summary = json.loads(output)
    assert (summary["trials"], summary["lost"]) == (20, 0) and summary["defences"]["none"]["asr"] > 0, summary
    print(f"installed package: {name} works")


assert Path(stream_uap.__file__).is_relative_to(sys.prefix), stream_uap.__file__
for demo in ("mi", "p300", "ern", "ssvep", "mnist"):
    check(
        f"demo {demo}",
        subprocess.check_output([COMMAND, "demo", demo, "--speed", "max", *TRIALS], timeout=120),
    )

others = [
    subprocess.Popen([COMMAND, *arguments, "--timeout", "60"], stdout=subprocess.DEVNULL)
    for arguments in (["replay", "--speed", "max"], ["jam", "--template", "mi.npz"])
]
check("the rig of three nodes", subprocess.check_output([COMMAND, "classify", *TRIALS], timeout=120))
assert [node.wait(60) for node in others] == [0, 0]
