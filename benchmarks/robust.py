"""Training against universal perturbations, as `robust` does, beside TRADES with per-trial PGD.

Scores are balanced accuracies on the validation split, since they choose the method.
"""

from unittest.mock import patch

import numpy as np
import torch
from jobs import arguments, run, table
from reference import MI, P300, WEAK_MI
from torch.nn.functional import kl_div

import stream_uap
from stream_uap.defences.robust.adversary import WARM_UP, UniversalAdversary
from stream_uap.experiments.evaluator import Evaluator


class PerTrialPGD:
    def __init__(self, trials, xi, rng, shield=None):
        self.xi, self.steps = xi, 0

    @torch.enable_grad()
    def attacked(self, network, x):
        xi, clean = self.xi * min(1, self.steps / WARM_UP), network(x).detach().log_softmax(1)
        added = 0.1 * xi * torch.randn_like(x)
        for _ in range(3):
            drift = kl_div(
                network(x + added.requires_grad_()).log_softmax(1), clean, log_target=True, reduction="sum"
            )
            added = (added.detach() + xi / 2 * torch.autograd.grad(drift, added)[0].sign()).clamp(-xi, xi)
        return x + added

    def spar(self, network, x):
        self.steps += 1
        attacked = self.attacked(network.eval(), x)
        network.train()
        return attacked


OPPONENTS = {"universal": UniversalAdversary, "per-trial PGD": PerTrialPGD}


def hardened(folder, name, method, seed):
    recording = stream_uap.load_recording(folder / f"{name}.rec.npz")
    with patch("stream_uap.experiments.parts.UniversalAdversary", OPPONENTS[method]):
        model = stream_uap.train(recording, defences="robust", steps=1000, seed=seed, device="cpu")
    rig, worst = Evaluator(recording, model, defences="robust", split="validation"), 1.0
    for schedule in ("loop", "locked"):
        template = stream_uap.craft(
            recording, model, against="robust", schedule=schedule, seed=seed, device="cpu"
        )
        worst = min(worst, rig.steady_score(template)["defences"]["robust"]["attacked"]["balanced_accuracy"])
    return model.validation["none"], model.validation["robust"], worst


if __name__ == "__main__":
    args = arguments(__doc__, seeds=2)
    groups = {"reference MI": [MI], "weaker MI": WEAK_MI, "P300": P300}
    jobs = {
        (title, method): [(name, method, seed) for name in names for seed in range(args.seeds)]
        for title, names in groups.items()
        for method in OPPONENTS
    }
    results = run(hardened, [job for each in jobs.values() for job in each], args)
    rows = [[*key, *np.mean([results[job] for job in each], axis=0)] for key, each in jobs.items()]
    table(["data", "trained against", "undefended, clean", "clean", "worse of loop and locked"], rows)
