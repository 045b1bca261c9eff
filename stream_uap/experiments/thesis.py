"""Rebuild the ADMIT thesis's tables. Models and counts are kept as they come, so a stopped run resumes."""

import multiprocessing
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
import torch

from stream_uap.core.errors import InputError, RunError
from stream_uap.core.files import PathLike, find, written_whole
from stream_uap.core.progress import Progress, silent
from stream_uap.core.recording import SPLITS, load_recording
from stream_uap.experiments.thesis_recipe import Recipe, read_recipe
from stream_uap.experiments.thesis_work import OUTCOMES, Bench, fingerprint
from stream_uap.models.networks.architectures import architecture_for
from stream_uap.models.training.device import pick_device


@contextmanager
def _workers(count: int, progress: Progress) -> Iterator[Callable[..., None]]:
    """Yield a function that does some work for each of some items, in this process or in `count` others."""
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(count, spawn, torch.set_num_threads, (1,)) as pool:

        def each(title: str, work: Callable[..., object], items: list[Any]) -> None:
            if items:
                progress(title, 0, len(items))
            results = pool.map(work, items) if count > 1 else (work(item, progress) for item in items)
            for done, _ in enumerate(results, 1):
                progress(title, done, len(items))

        try:
            yield each
        except BrokenExecutor as error:
            raise RunError("a worker died, perhaps for lack of memory; resume with fewer --jobs") from error


def thesis(
    recipe: PathLike,
    folder: PathLike,
    *,
    recording: PathLike | None = None,
    jobs: int = 1,
    device: str = "auto",
    overwrite: bool = False,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Do the work that `folder` lacks, write the tables to results.json there, and return them.

    recording: another file than the one that the recipe names.
    jobs: how many processes work at once.
    """
    plan, folder, device = read_recipe(recipe), Path(folder).expanduser(), str(pick_device(device))
    path = _recording(recording, plan)
    data = load_recording(path)
    if not data.task.kind.image:
        raise InputError(
            f"the thesis's tables are about images, but {path} is EEG; use `stream-uap attack` on it"
        )
    key = fingerprint(
        data.runs, data.labels.tobytes(), architecture_for(data.task, plan.arch), plan.steps, plan.seed
    )
    bench, out, digest = (
        Bench(plan, path, folder, key, device),
        folder / "results.json",
        fingerprint(key, plan),
    )
    if out.is_file() and not overwrite and digest.encode() not in out.read_bytes():
        raise InputError(f"{out} is from another recipe or recording; use another --out, or --overwrite")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {folder}: {error.strerror}; use another --out") from error

    wanted = plan.jobs()
    pending = [task for task in wanted.items() if not bench.counts_file(*task).exists()]
    first = [plan.nullify] * bool(pending) + [None] * any(job.substitute for job, _ in pending)
    with _workers(jobs, progress) as each:
        for title, models in (
            ("models", first),
            ("other nullifications", {job.nullify for job, _ in pending}),
        ):
            each(title, bench.train, [one for one in models if not bench.model_file(one).exists()])
        each("attacks", bench.count, pending)

    counts = {
        job: msgspec.json.decode(bench.counts_file(job, names).read_bytes()) for job, names in wanted.items()
    }
    results = {
        "digest": digest,
        "source": data.source,
        "images": {split: len(data.labels_of(split)) for split in SPLITS[:3]},
        "arch": plan.arch,
        "seed": plan.seed,
        "attacks": plan.attacks,
        "tables": [
            {
                "title": table.title,
                "crafted_on": table.crafted_on,
                "cells": [
                    {"attack": row.attack, "nullify": list(row.nullify or plan.nullify), "defence": name}
                    | {"thesis": row.thesis[column] if row.thesis else None}
                    | _rates(counts[plan.job(table, row, name)][name])
                    for row in table.rows
                    for column, name in enumerate(table.defences)
                ],
            }
            for table in plan.tables
        ],
    }
    with written_whole(out, overwrite=True) as file:
        file.write(msgspec.json.format(msgspec.json.encode(results)) + b"\n")
    return results


def _recording(name: PathLike | None, plan: Recipe) -> Path:
    if name is None and not Path(plan.recording).exists():
        raise InputError(
            f"the recipe needs {plan.recording}; make it from the data set's four idx files with "
            f"`stream-uap import *-ubyte.gz --paradigm image --out {plan.recording}`, or give --recording"
        )
    return find(name or plan.recording)


def _rates(counts: dict[str, int]) -> dict[str, Any]:
    """The three things that the thesis's "accuracy" could mean, in percent as it gives them."""
    correct, wrong, rejected, rejected_correct = (counts[name] for name in OUTCOMES)
    readings = {
        "accepted_and_correct": correct,
        "correct_or_rejected": correct + rejected,
        "correct_ignoring_detector": correct + rejected_correct,
    }
    return counts | {
        name: round(100 * count / (correct + wrong + rejected), 2) for name, count in readings.items()
    }
