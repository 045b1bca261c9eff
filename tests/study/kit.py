"""A recipe small enough to run in a second or two."""

from pathlib import Path

from stream_uap.study.run import run_study

DATA = """
[data.sim]
source = "simulated"
subjects = [1, 2]
options = { paradigm = "ern", trials = 60 }
"""
QUICK = """
[train]
steps = 6
[defaults]
steps = 2
schedule = "epoch"
try_classes = false
"""
TABLE = """
[table.main]
fold = [1, 3]
method = ["none", "noise", "tlm"]
columns = ["method"]
figures = []
"""
OWN = """
[table.own]
fold = 1
subject = 1
defence = ["none", "mydef:Damp", "mydef:Damp+nullify-test"]
method = ["mine:push", "fgsm"]
against = "same"
xi = 1
figures = []
"""
MODULES = {
    "parts/factor.py": "FACTOR = 0.5",
    "mine.py": "def push(problem, rng):\n    return rng.normal(0, 9, problem.shape)",
    "mydef.py": """
from torch import nn
from parts.factor import FACTOR

class Damp(nn.Module):
    def forward(self, x):
        return x.new_tensor(x.numpy() * FACTOR)

finished = Damp()
""",
}


def own_work(folder):
    Path(folder, "parts").mkdir()
    for name, text in MODULES.items():
        Path(folder, name).write_text(text)


def recipe(folder, table=TABLE, data=DATA, name="recipe.toml"):
    (path := Path(folder, name)).write_text(data + QUICK + table, "utf-8")
    return path


def run(folder, table=TABLE, data=DATA, out="out", **options):
    return run_study(recipe(folder, table, data), Path(folder, out), device="cpu", **{"workers": 0} | options)


def cells(folder):
    return {path.name: path.read_bytes() for path in Path(folder, "cells").glob("*.json")}
