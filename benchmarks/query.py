"""The query attacker on an EEGNet that it meets as an ONNX file, beside TLM with that network's gradients."""

import tempfile
import time
from itertools import product
from pathlib import Path

import numpy as np
import torch
from jobs import arguments, run, table
from reference import MI, P300

import stream_uap
from stream_uap.attacks.request import Request
from stream_uap.defences.restore import restore
from stream_uap.experiments.crafter import Crafter
from stream_uap.experiments.evaluator import Evaluator

PLAYS = list(product(("preprocessed", "raw"), ("loop", "locked")))
PHASES = 5
QUERIES = (3000, 20_000)


def attacked(folder, name, seed):
    """For each play and attacker, the balanced accuracy that is left, and the CPU seconds of crafting."""
    recording = stream_uap.load_recording(folder / f"{name}.rec.npz")
    model, task = stream_uap.train(recording, seed=seed, device="cpu"), recording.task
    with tempfile.TemporaryDirectory() as scratch:
        path, example = Path(scratch) / "net.onnx", torch.zeros(1, task.n_channels, task.n_times)
        torch.onnx.export(restore(model).network, (example,), path, dynamo=False)
        sealed = stream_uap.adopt(recording, path)
    crafter, evaluator = Crafter(recording, model, "cpu"), Evaluator(recording, sealed, seed=seed)

    def score(victim, **options):
        started = time.process_time()
        template = crafter.facing(victim).craft(Request(seed=seed, **options))
        seconds = time.process_time() - started
        jammers = (
            evaluator.jammer(template, seed=phase)
            for phase in range(PHASES if template.schedule.blind else 1)
        )
        return evaluator.score(jammers)["defences"]["none"]["attacked"]["balanced_accuracy"], seconds

    attackers = [(model, {}), *((sealed, {"method": "query", "queries": count}) for count in QUERIES)]
    return [
        [score(victim, tap=tap, schedule=schedule, **options) for victim, options in attackers]
        for tap, schedule in PLAYS
    ]


if __name__ == "__main__":
    args = arguments(__doc__, seeds=3)
    results = run(attacked, [(name, seed) for seed in range(args.seeds) for name in (P300[0], MI)], args)
    rows = []
    for name in (MI, P300[0]):
        means = np.mean([results[name, seed] for seed in range(args.seeds)], axis=0)
        for play, cells in zip(PLAYS, means, strict=True):
            rows.append([", ".join((name, *play)), *("{:.2f} ({:.1f} s)".format(*cell) for cell in cells)])
    table(["balanced accuracy", "TLM", *(f"{count:,} queries" for count in QUERIES)], rows)
