"""Time to the flip rate of ART's UniversalPerturbation at its best, on the same victim, trials and budget.

    python benchmarks/crafting.py [RECORDING] [--arch eegnet] [--deepfool]

Both sides start from preprocessed trials and a loaded network, and have run once before they are timed.
Ours includes filling its cache and every check on validation data. Needs the extra `bench`.
"""

import argparse
import random
import statistics
import sys
import time

import numpy as np
import torch
from art.attacks.evasion import UniversalPerturbation
from art.estimators.classification import PyTorchClassifier

import stream_uap
from stream_uap.attacks.request import Request
from stream_uap.defences.restore import restore
from stream_uap.experiments.crafter import TRAINING_WINDOWS, VALIDATION_WINDOWS, Crafter
from stream_uap.models.training.trials import trials_of

XI = 0.2
SEEDS = range(3)


class LayerByLayer(torch.nn.Module):
    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, x):
        return self.network.plain_forward(x)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording", nargs="?", default="mi.rec.npz")
    parser.add_argument("--arch", default="eegnet")
    parser.add_argument("--model", help="a trained victim, instead of --arch")
    parser.add_argument("--defence", default="none", help="robust attacks the hardened network")
    parser.add_argument(
        "--deepfool", action="store_true", help="also ART's default inner attack; takes minutes"
    )
    args = parser.parse_args()
    recording = stream_uap.load_recording(args.recording)
    model = (
        stream_uap.load_model(args.model)
        if args.model
        else stream_uap.train(recording, arch=args.arch, defences=args.defence, device="cpu")
    )
    shop, network = Crafter(recording, model, "cpu"), restore(model, args.defence).network
    x = shop.train.spread(max(TRAINING_WINDOWS, len(shop.train))).windows().contiguous().numpy()
    validation = shop.validation.spread(int(np.clip(len(shop.validation), *VALIDATION_WINDOWS))).windows()
    test = trials_of(recording, "test", torch.device("cpu")).windows()

    def flips(trials, values):
        return float(
            (network(trials + torch.tensor(values)).argmax(1) != network(trials).argmax(1)).double().mean()
        )

    victim = PyTorchClassifier(
        LayerByLayer(network),
        torch.nn.CrossEntropyLoss(),
        x.shape[1:],
        len(model.task.classes),
        device_type="cpu",
    )

    def art(attacker, params, seed):
        random.seed(seed)
        attack = UniversalPerturbation(
            victim, attacker, params, max_iter=1, eps=XI, norm=np.inf, verbose=False
        )
        started = time.perf_counter()
        attack.generate(x)
        return time.perf_counter() - started, np.asarray(attack.noise, np.float32)[0]

    def ours(delta, seed):
        template = shop.craft(Request(xi=XI, schedule="epoch", against=args.defence, delta=delta, seed=seed))
        return template.seconds, template.values

    def row(name, job, *settings):
        runs = [job(*settings, seed) for seed in SEEDS]
        seconds = statistics.median(run[0] for run in runs)
        rates = [statistics.median(flips(trials, run[1]) for run in runs) for trials in (validation, test)]
        print(f"| {name} | {seconds:.3f} | {rates[0]:.3f} | {rates[1]:.3f} |", flush=True)
        return seconds, *rates

    print(
        f"{model.arch}, {len(x)} {'simulated ' if recording.simulated else ''}windows "
        f"of {x.shape[1]} x {x.shape[2]}; medians of {len(SEEDS)} seeds"
    )
    print("| attack | seconds | validation flips | test flips |\n|---|---|---|---|")
    art("fgsm", {"eps": XI}, 0)
    ours(0.1, 0)
    peers = [row(f"ART, FGSM step {step}", art, "fgsm", {"eps": step}) for step in (0.02, 0.05, 0.1, 0.2)]
    if args.deepfool:
        peers.append(row("ART, DeepFool", art, "deepfool", {"max_iter": 50, "verbose": False}))
    best = max(peers, key=lambda peer: (round(peer[1], 2), -peer[0]))
    if not best[1]:
        sys.exit("ART flips nothing here")
    tlm = row(f"TLM, delta {best[1]:.3f}", ours, best[1])
    print(f"\nTLM reaches ART's best validation flip rate {best[0] / tlm[0]:.1f}x sooner.")


if __name__ == "__main__":
    main()
