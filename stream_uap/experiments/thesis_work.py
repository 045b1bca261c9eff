"""The two kinds of work behind the thesis's tables: training a model, and counting an attack's outcomes."""

import hashlib
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec

from stream_uap.core.files import written_whole
from stream_uap.core.model import Model, load_model
from stream_uap.core.progress import Progress, silent
from stream_uap.core.recording import SPLITS, Recording, load_recording
from stream_uap.defences.defended import restore
from stream_uap.defences.export import export_graph
from stream_uap.experiments.evaluate import Evaluator
from stream_uap.experiments.parts import PartTrainer
from stream_uap.experiments.per_input import Attacker, play
from stream_uap.experiments.thesis_recipe import ADMIT, CLEAN, Job, Percent, Recipe
from stream_uap.experiments.train import train
from stream_uap.models.training.device import pick_device, seeded
from stream_uap.models.training.fit import Plan
from stream_uap.models.training.trials import trials_of

OUTCOMES = ("correct", "wrong", "rejected", "rejected_correct")


def fingerprint(*values: Any) -> str:
    return hashlib.sha256(msgspec.json.encode(values)).hexdigest()[:12]


@dataclass(frozen=True)
class Bench:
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
            self.folder
            / f"counts-{fingerprint(self.key, job, defences, self.recipe.attacks.get(job.attack))}.json"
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
        rig = Evaluator(data, model, defences=defences, trials=recipe.trials(job.attack), seed=recipe.seed)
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
        for done, (cue, _, decisions) in enumerate(play(rig, attacker) if attacker else rig.play(), 1):
            for name, decision in (decisions or {}).items():
                right = decision.predicted == cue.label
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
    plan, settings = Plan.for_trials(training, model.settings["steps"]), model.settings | {"nullify": nullify}
    job = "training with nullification {:g},{:g}".format(*nullify)
    trainer = PartTrainer(
        training, validation, model.arch, plan, settings, lambda _, *steps: progress(job, *steps)
    )
    with seeded(seed, where):
        trainer.add("nullified")
    weights = {
        f"nullified.{name}": value.cpu().numpy()
        for name, value in trainer.parts["nullified"].state_dict().items()
    }
    model = replace(
        model,
        weights={**model.weights, **weights},
        settings=settings,
        validation={},
    )
    return replace(model, graphs={name: export_graph(restore(model, name), task) for name in model.defences})
