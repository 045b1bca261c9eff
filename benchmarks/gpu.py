"""A cross-subject study of the attack paper's size on one GPU, beside a plain PyTorch loop on the same GPU.

    python benchmarks/gpu.py [--folds 9]

Nine simulated subjects of 576 trials of 22 x 256. In each fold, each of the three networks is trained on eight of
them, and gets an untargeted template and one for each class. Both sides take the same number of steps at the same
batch size and check as often on as many validation trials; neither stops early. Preprocessing is not timed.
"""

import argparse
import time
from collections import Counter
from dataclasses import replace

import numpy as np
import torch
from plain import plain_tlm, plain_training

from stream_uap.attacks.batches import VictimBatches
from stream_uap.attacks.limits import Limits
from stream_uap.attacks.request import Request, form_for
from stream_uap.attacks.universal.tlm import CHECK_EVERY, Descent, Search
from stream_uap.attacks.validator import Goal, Validator
from stream_uap.core.template import Budget
from stream_uap.data.pool import pool
from stream_uap.data.simulate import simulate
from stream_uap.defences.defended import Defended
from stream_uap.models.networks.architectures import build_network
from stream_uap.models.training.device import pick_device, seeded
from stream_uap.models.training.fit import Plan, fit
from stream_uap.models.training.trials import trials_of

TLM_STEPS = 100


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folds", type=int, default=9)
    parser.add_argument("--steps", type=int, help="of training; by default what `train` allows")
    parser.add_argument("--device", default="cuda")
    args = parser.parse_args()
    device, seconds = pick_device(args.device), Counter()
    subjects = [simulate("mi", trials=576, subject=subject) for subject in range(9)]
    task, rng = subjects[0].task, np.random.default_rng(0)
    form = form_for(Request(schedule="epoch"), task, None)

    def timed(key, job, *arguments, **options):
        started = time.perf_counter()
        job(*arguments, **options)
        if device.type == "cuda":
            torch.cuda.synchronize()
        seconds[key] += time.perf_counter() - started

    def our_templates(network, train, validation, steps):
        victims = [Defended(form.task, ["plain"], {"plain": network})]
        for target in (None, 0, 1, 2, 3):
            arena = VictimBatches(victims, train.take(np.arange(len(train) // 32 * 32)), form, size=32)
            judge = Validator(VictimBatches(victims, validation, form, size=512), target, rng)
            descent = Descent(arena, Goal(target), Limits(form, Budget(0.2)), Search(steps), rng)
            for step in range(1, steps + 1):
                descent.step()
                if step % CHECK_EVERY == 0:
                    descent.check(judge)

    def their_templates(network, x, validation, steps):
        for _ in range(5):
            plain_tlm(network, x, steps, validation=validation)

    for fold in range(-1, args.folds):  # the first pass only warms both sides up
        recording = pool(subjects, ["test" if subject == fold % 9 else "fit" for subject in range(9)])
        train, validation = (trials_of(recording, split, device) for split in ("train", "validation"))
        validation = validation.spread(512)
        x, checked = train.windows().contiguous(), validation.windows().contiguous()
        plan = Plan.for_trials(train, 10 if fold < 0 else args.steps)
        plan, steps = replace(plan, patience=plan.steps), 10 if fold < 0 else TLM_STEPS
        for arch in ("eegnet", "deep", "shallow"):
            ours, theirs = (build_network(task, arch).to(device) for _ in range(2))
            with seeded(0, device):
                timed(("ours", "training"), fit, ours, train, validation, plan=plan)
                timed(("ours", "templates"), our_templates, ours, train, validation, steps)
            checks = {"validation": (checked, validation.labels), "check_every": plan.check_every}
            timed(
                ("plain", "training"),
                plain_training,
                theirs,
                x,
                train.labels,
                plan.steps,
                plan.batch,
                **checks,
            )
            timed(("plain", "templates"), their_templates, theirs, x, checked, steps)
        if fold < 0:
            seconds.clear()

    print(f"{args.folds} folds of {len(train)} simulated trials, {plan.steps} training steps of {plan.batch}")
    print("| job | plain, s | ours, s | speed-up |\n|---|---|---|---|")
    for jobs in (["training"], ["templates"], ["training", "templates"]):
        plain, ours = (sum(seconds[side, job] for job in jobs) for side in ("plain", "ours"))
        print(f"| {' and '.join(jobs)} | {plain:.1f} | {ours:.1f} | {plain / ours:.1f}x |")


if __name__ == "__main__":
    main()
