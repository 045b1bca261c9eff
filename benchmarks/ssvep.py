"""SSVEP on eight real subjects: the figures of docs/ssvep.md.

    python benchmarks/ssvep.py FOLDER [ARCH] [FALSE_REJECTS]

FOLDER is what benchmarks/reference.py wrote. Each attack is crafted for each of the three frequencies, at the raw tap.
"""

import sys
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np
from reference import SSVEP

import stream_uap

DEFENCES = ("none", "robust", "guard", "cancel")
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


def attacks(recording, model, target):
    """Each attacker's name, and its scores on the test session. It makes all choices on the training trials."""

    def craft(**options):
        return stream_uap.craft(recording, model, target=target, tap="raw", steps=80, device="cpu", **options)

    def score(template, defences=DEFENCES, **options):
        return stream_uap.evaluate(recording, model, template, defences=list(defences), **options)["defences"]

    def tried(template, defences):
        return {name: own["target_rate"] for name, own in score(template, defences, split="train").items()}

    waves = {name: craft(method="square", channels=name) for name in recording.task.ch_names}
    rates = {name: tried(wave, ["none", "robust"]) for name, wave in waves.items()}
    weakest = {defence: max(rates, key=lambda name: rates[name][defence]) for defence in ("none", "robust")}
    yield "square wave, Oz", score(waves["Oz"])
    yield "square wave, all", score(craft(method="square"))
    yield "template, Oz", score(craft(channels="Oz"))
    for reach in ("one", "all"):
        channels = weakest if reach == "one" else {}
        templates = [
            craft(against=against, xi=xi, channels=channels.get(against, channels.get("robust")))
            for against, xi in AWARE
        ]
        rates = [tried(template, DEFENCES) for template in templates]
        worst = {name: templates[np.argmax([rate[name] for rate in rates])] for name in DEFENCES}
        yield f"template, {reach}", score(templates[0])
        yield f"aware, {reach}", {name: score(worst[name], [name])[name] for name in DEFENCES}
    yield "strikes, all", score(worst["none"], ["cancel"], schedule="strike", every=20)
    yield "strikes, all", score(worst["guard"], ["guard"], schedule="strike", every=20)


def main(folder, arch="cca", false_rejects=0.01):
    warnings.simplefilter("ignore", stream_uap.ResultWarning)
    found, plain = defaultdict(list), []
    for name in SSVEP:
        recording = stream_uap.load_recording(Path(folder, f"{name}.rec.npz"))
        model = stream_uap.train(
            recording, arch=arch, defences=list(DEFENCES), false_rejects=float(false_rejects), device="cpu"
        )
        plain.append(plain_cca(recording))
        for defence, score in stream_uap.evaluate(recording, model)["defences"].items():
            found["nobody", defence].append(shares(score, "clean"))
        for target in recording.task.classes:
            for attack, scores in attacks(recording, model, target):
                for defence, score in scores.items():
                    found[attack, defence].append(shares(score, "attacked"))
        print(name, file=sys.stderr)

    print(f"plain CCA in NumPy: {np.mean(plain):.3f}, by subject {np.round(plain, 2)}")
    print(f"{'attacker':20} {'defence':8} right wrong refused target alarm   by subject: right, or target")
    for (attack, defence), rows in found.items():
        subjects = np.reshape(rows, (len(SSVEP), -1, 5)).mean(1)
        means = " ".join(f"{share:.3f} " for share in subjects.mean(0))
        print(f"{attack:20} {defence:8} {means} {subjects[:, 0 if attack == 'nobody' else 3].round(2)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
