"""Rebuild the ADMIT thesis's tables. Models and counts are kept as they come, so a stopped run resumes."""

import hashlib
import multiprocessing
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
import torch

from stream_uap.core.errors import InputError
from stream_uap.core.files import PathLike, find, written_whole
from stream_uap.core.model import Model, load_model
from stream_uap.core.progress import Progress, silent
from stream_uap.core.recording import SPLITS, Recording, load_recording
from stream_uap.defences.defended import restore
from stream_uap.defences.export import export_graph
from stream_uap.defences.nullify import draw_masks
from stream_uap.experiments.evaluate import Rig
from stream_uap.experiments.per_input import Attacker, Target, targets
from stream_uap.experiments.thesis_recipe import ADMIT, CLEAN, Job, Percent, Recipe, read_recipe
from stream_uap.experiments.train import train
from stream_uap.models.architectures import build_network
from stream_uap.models.device import pick_device, seeded
from stream_uap.models.fit import Plan, fit
from stream_uap.models.trials import trials_of

OUTCOMES = ("correct", "wrong", "rejected", "rejected_correct")


def _key(*values: Any) -> str:
    return hashlib.sha256(msgspec.json.encode(values)).hexdigest()[:12]


@dataclass(frozen=True)
class _Bench:
    """What each worker needs. A file's name holds a digest of the data and settings behind it."""

    recipe: Recipe
    recording: Path
    folder: Path
    key: str
    device: str

    def model_file(self, nullify: Percent | None) -> Path:
        """The model with this nullification; None is the black-box attacker's substitute."""
        name = f"nullify-{nullify[0]!r}-{nullify[1]!r}" if nullify else "substitute"
        return self.folder / f"{name}-{self.key}.model.npz"

    def counts_file(self, job: Job, defences: list[str]) -> Path:
        return (
            self.folder / f"counts-{_key(self.key, job, defences, self.recipe.attacks.get(job.attack))}.json"
        )

    def train(self, nullify: Percent | None, progress: Progress = silent) -> None:
        recipe, data = self.recipe, load_recording(self.recording)
        if nullify and nullify != recipe.nullify:
            base = load_model(self.model_file(recipe.nullify))
            model = renullified(base, data, nullify, device=self.device, progress=progress)
        else:
            model = train(
                data,
                arch=recipe.arch,
                defences=ADMIT if nullify else "none",
                nullify=recipe.nullify,
                steps=recipe.steps,
                seed=recipe.seed + (nullify is None),
                device=self.device,
                progress=progress,
            )
        model.save(self.model_file(nullify))

    def count(self, task: tuple[Job, list[str]], progress: Progress = silent) -> None:
        (job, defences), recipe = task, self.recipe
        model, attacker = load_model(self.model_file(job.nullify)), None
        data = load_recording(self.recording)
        rig = Rig(data, model, defences=defences, trials=recipe.trials(job.attack), seed=recipe.seed)
        if job.attack != CLEAN:
            attacker = Attacker(
                load_model(self.model_file(None)) if job.substitute else model,
                recipe.method(job.attack),
                against=job.against,
                classifier_only=False,
                seed=recipe.seed,
                device=self.device,
            )
        counts = {name: Counter(dict.fromkeys(OUTCOMES, 0)) for name in defences}
        for done, target in enumerate(targets(rig, attacker), 1):
            assert isinstance(target, Target)
            for name, decision in target.decisions(rig, attacked=True).items():
                right = decision.predicted == target.cue.label
                counts[name]["rejected" if not decision.accepted else "correct" if right else "wrong"] += 1
                counts[name]["rejected_correct"] += right and not decision.accepted
            progress(f"attacking with {job.attack}" if attacker else "scoring clean images", done, rig.count)
        with written_whole(self.counts_file(job, defences), overwrite=False) as file:
            file.write(msgspec.json.encode({name: dict(seen) for name, seen in counts.items()}))


def renullified(
    model: Model, recording: Recording, nullify: Percent, *, device: str = "auto", progress: Progress = silent
) -> Model:
    """What `train` would give with another nullification, for the cost of the one part that changes."""
    task, seed, where = model.task, model.settings["seed"], pick_device(device)
    training, validation = (trials_of(recording, split, where).labelled() for split in SPLITS[:2])
    masks = torch.as_tensor(
        draw_masks(len(training), (task.n_channels, task.n_times), nullify, seed), device=where
    )
    job = "training with nullification {:g},{:g}".format(*nullify)
    with seeded(seed, where):
        network = build_network(task, model.arch).to(where)
        plan = Plan.for_trials(training, model.settings["steps"])
        fit(
            network,
            training,
            validation,
            plan=plan,
            alter=lambda x, at: x * masks[at],
            job=job,
            progress=progress,
        )
    weights = {f"nullified.{name}": value.cpu().numpy() for name, value in network.state_dict().items()}
    model = replace(
        model,
        weights={**model.weights, **weights},
        settings=model.settings | {"nullify": nullify},
        validation={},
    )
    return replace(model, graphs={name: export_graph(restore(model, name), task) for name in model.defences})


@contextmanager
def _workers(count: int, progress: Progress) -> Iterator[Callable[..., None]]:
    """Yield a function that does some work for each of some items, in this process or in `count` others."""
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(count, spawn, torch.set_num_threads, (1,)) as pool:

        def each(title: str, work: Callable[..., None], items: list[Any]) -> None:
            if items:
                progress(title, 0, len(items))
            results = pool.map(work, items) if count > 1 else (work(item, progress) for item in items)
            for done, _ in enumerate(results, 1):
                progress(title, done, len(items))

        yield each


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
    if data.task.paradigm != "image":
        raise InputError(
            f"the thesis's tables are about images, but {path} is EEG; use `stream-uap attack` on it"
        )
    key = _key(data.runs, data.labels.tobytes(), plan.arch, plan.steps, plan.seed)
    bench, out, digest = _Bench(plan, path, folder, key, device), folder / "results.json", _key(key, plan)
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
