"""SSVEP on eight real subjects: the figures of docs/ssvep.md.

    python benchmarks/ssvep.py FOLDER [ARCH] [FALSE_REJECTS]

FOLDER is what benchmarks/reference.py wrote. Every attack is targeted, at the raw tap. Against the
defences, the subjects take the three targets in turn.
"""

import sys
from collections import defaultdict
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
from reference import SSVEP

import stream_uap
from stream_uap.attacks.request import Request
from stream_uap.core.schedule import Schedule
from stream_uap.experiments.crafter import Crafter
from stream_uap.experiments.evaluator import Evaluator

CLASSIFIERS = ("none", "robust", "guard")
DEFENCES = (*CLASSIFIERS, "cancel")
# What an aware attacker tries: the defence whose gradients it takes, and its budget.
AWARE = (("none", 0.2), ("robust", 0.2), ("robust", 0.1), ("guard", 0.2))


def plain_cca(recording):
    """The accuracy of textbook CCA in NumPy, with three harmonics, on the unfiltered test trials."""
    task, (run,) = recording.task, recording.runs_of("test")
    trials, time = recording.trials_in(run), np.arange(task.n_times)
    phases = [2 * np.pi * hz * np.outer(time / task.sfreq, (1, 2, 3)) for hz in task.frequencies.values()]
    references = np.linalg.qr([np.hstack((np.sin(each), np.cos(each))) for each in phases]).Q
    x = recording.signal[recording.onsets[trials, None] + task.delay + time].astype(float)
    channels = np.linalg.qr(x - x.mean(1, keepdims=True)).Q
    correlations = np.linalg.norm(channels.mT[:, None] @ references, 2, axis=(2, 3))
    return np.mean(correlations.argmax(1) == recording.labels[trials])


def shares(score, stream):
    counts = score[stream]["counts"]
    right, wrong, refused = np.divide(list(counts.values()), sum(counts.values()))
    return right, wrong, refused, score.get("target_rate") or 0, score[stream].get("alarm") or 0


class Attacker:
    """It makes all its choices on the training trials."""

    def __init__(self, recording, model):
        self.crafter, self.test = Crafter(recording, model, "cpu"), Evaluator(recording, model)
        self.trial = Evaluator(recording, model, defences=list(CLASSIFIERS), split="train")
        self.trial.decoders = {name: own.without_alarm() for name, own in self.trial.decoders.items()}

    def craft(self, target, **options):
        return self.crafter.craft(Request(target=target, tap="raw", steps=40, **options))

    def rate(self, template, defence):
        return self.trial.score([self.trial.jammer(template)], [defence])["defences"][defence]["target_rate"]

    def weakest_electrode(self, defence, targets):
        def harm(channel):
            return sum(
                self.rate(self.craft(one, method="square", channels=channel), defence) for one in targets
            )

        return max(self.crafter.task.ch_names, key=harm)

    def score(self, template, *defences, schedule=None):
        scores = self.test.score([self.test.jammer(template, schedule)], defences)["defences"]
        return {name: scores[name] for name in defences}

    def undefended(self, electrode):
        """Each attack's name, and its scores on the test session, for every target."""
        for target in self.crafter.task.classes:
            for where, channels in (("Oz", "Oz"), ("chosen", electrode), ("all", self.crafter.task.ch_names)):
                for method in ("square", "tlm"):
                    template = self.craft(target, method=method, channels=channels)
                    yield f"{method}, {where}", self.score(template, "none")

    def defended(self, electrode, target):
        one = {"none": electrode} | dict.fromkeys(CLASSIFIERS[1:], self.weakest_electrode("robust", [target]))
        for reach, channels in (("one", one), ("all", {})):
            templates = [
                self.craft(target, against=known, xi=xi, channels=channels.get(known)) for known, xi in AWARE
            ]
            yield f"unaware, {reach}", self.score(templates[0], *DEFENCES)
            for name in CLASSIFIERS[1:]:
                yield (
                    f"aware, {reach}",
                    self.score(max(templates, key=partial(self.rate, defence=name)), name),
                )
            yield (
                f"strikes, {reach}",
                self.score(templates[0], "cancel", schedule=Schedule("strike", every=20)),
            )


def main(folder, arch="cca", false_rejects=0.01):
    found, plain = defaultdict(list), []
    for turn, name in enumerate(SSVEP):
        recording = stream_uap.load_recording(Path(folder, f"{name}.rec.npz"))
        model = stream_uap.train(
            recording, arch=arch, defences=list(DEFENCES), false_rejects=float(false_rejects), device="cpu"
        )
        plain.append(plain_cca(recording))
        attacker = Attacker(recording, model)
        for defence, score in attacker.test.score([None])["defences"].items():
            found["nobody", defence].append(shares(score, "clean"))
        targets = recording.task.classes
        electrode = attacker.weakest_electrode("none", targets)
        for attack, scores in chain(
            attacker.undefended(electrode), attacker.defended(electrode, targets[turn % 3])
        ):
            for defence, score in scores.items():
                found[attack, defence].append(shares(score, "attacked"))
        print(name, electrode, file=sys.stderr)

    print(f"plain CCA in NumPy: {np.mean(plain):.3f}, by subject {np.round(plain, 2)}")
    print(f"{'attacker':20} {'defence':8} right wrong refused target alarm   by subject: right, or target")
    for (attack, defence), rows in found.items():
        subjects = np.reshape(rows, (len(SSVEP), -1, 5)).mean(1)
        means = " ".join(f"{share:.3f} " for share in subjects.mean(0))
        print(f"{attack:20} {defence:8} {means} {subjects[:, 0 if attack == 'nobody' else 3].round(2)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
