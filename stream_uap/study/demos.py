"""Build a demo's recording, model and template from a TOML recipe."""

import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any, Literal

import msgspec

from stream_uap.core.files import PathLike, bundled, find
from stream_uap.core.model import load_model
from stream_uap.core.progress import Progress, silent
from stream_uap.core.recording import Recording, load_recording
from stream_uap.study.recipe import read_as

SUFFIXES = (".rec.npz", ".model.npz", ".npz")


class DemoData(msgspec.Struct):
    """source: a paradigm to simulate, or a public set. keep: how many images of each split the recording keeps."""

    source: Literal["mi", "p300", "ern", "ssvep", "speller", "physionet", "mnist"]
    keep: dict[str, int] | None = None


class DemoRecipe(msgspec.Struct):
    """`train` and `craft` are the keyword arguments of those functions."""

    data: DemoData
    train: dict[str, Any] = {}
    craft: dict[str, Any] = {}


def build(recipe: PathLike, folder: PathLike, *, progress: Progress = silent) -> tuple[Path, Path, Path]:
    """Make those of NAME.rec.npz, NAME.model.npz and NAME.npz that the folder lacks, and return the three paths."""
    path = find(recipe)
    steps = read_as(path, DemoRecipe)
    Path(folder).mkdir(parents=True, exist_ok=True)
    recording, model, template = (Path(folder, path.stem + suffix) for suffix in SUFFIXES)
    if recording.exists() and model.exists() and template.exists():
        return recording, model, template

    from stream_uap.data.images import subset
    from stream_uap.experiments.craft import craft
    from stream_uap.experiments.train import train

    source, keep = steps.data.source, steps.data.keep
    whole = load_recording(recording) if recording.exists() and not keep else _fetch(source, progress)
    if not recording.exists():
        (subset(whole, **keep) if keep else whole).save(recording)
    if not model.exists():
        train(whole, progress=progress, **steps.train).save(model)
    if not template.exists():
        craft(whole, load_model(model), progress=progress, **steps.craft).save(template)
    return recording, model, template


def _fetch(source: str, progress: Progress) -> Recording:
    from stream_uap.data.datasets.public import SETS, fetch
    from stream_uap.data.simulate import simulate
    from stream_uap.data.simulate.speller import simulate_speller

    if source in SETS:
        return fetch(source, progress=progress)
    return simulate_speller() if source == "speller" else simulate(source)


if __name__ == "__main__":  # `make bundle`; a demo's files are replaced once all three have been made
    for demo in sys.argv[1:]:
        print(f"rebuilding {demo}")
        with tempfile.TemporaryDirectory() as scratch:
            for made in build(bundled(f"{demo}.toml"), scratch):
                shutil.copyfile(made, bundled(made.name))
