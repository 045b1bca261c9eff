"""Prints each dependency pinned to its lower bound, except PyTorch, of which one copy is enough to download."""

import tomllib
from pathlib import Path

from packaging.requirements import Requirement

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))["project"]
for requirement in map(Requirement, project["dependencies"]):
    (lowest,) = (bound.version for bound in requirement.specifier if bound.operator == ">=")
    if requirement.name != "torch" and (not requirement.marker or requirement.marker.evaluate()):
        print(f"{requirement.name}=={lowest}")
