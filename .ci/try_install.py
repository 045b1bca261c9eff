"""Runs the demos and the three bare nodes with whichever stream-uap this interpreter has installed.

With --brief: one demo, and from training to a score.
"""

import json
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import stream_uap
from stream_uap.cli.demo import DEMOS

COMMAND = shutil.which("stream-uap", path=sysconfig.get_path("scripts"))
TRIALS = ["--trials", "20", "--json"]


def run(*arguments):
    return subprocess.check_output([COMMAND, *arguments], timeout=300)


def check(name, output):
    summary = json.loads(output)
    assert summary["trials"] and not summary["lost"] and summary["defences"]["none"]["asr"] > 0, summary
    print(f"installed package: {name} works")


assert Path(stream_uap.__file__).is_relative_to(sys.prefix), stream_uap.__file__
brief = "--brief" in sys.argv
for demo in ["mi"] if brief else [name for name in DEMOS if name != "physionet"]:
    check(f"demo {demo}", run("demo", demo, "--speed", "max", *TRIALS))

if brief:
    run("train", "mi.rec.npz", "--steps", "60", "--out", "own.model.npz")
    files = ["mi.rec.npz", "--model", "own.model.npz"]
    run("craft", *files, "--out", "own.npz")
    check("train, craft and evaluate", run("evaluate", *files, "--template", "own.npz", *TRIALS))
else:
    others = [
        subprocess.Popen([COMMAND, *arguments, "--timeout", "60"], stdout=subprocess.DEVNULL)
        for arguments in (["replay", "--speed", "max"], ["jam", "--template", "mi.npz"])
    ]
    check("the rig of three nodes", run("classify", "--grace", "60", *TRIALS))
    assert [node.wait(60) for node in others] == [0, 0]
