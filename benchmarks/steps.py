"""Training and TLM steps beside the same steps in layer-by-layer PyTorch.

    python benchmarks/steps.py [--channels 22 --sfreq 128 --steps 200 --threads 1]

The data is simulated, since speed does not depend on it. Our TLM times include filling the cache of stems.
"""

import argparse
import time

import numpy as np
import torch
from plain import plain_tlm, plain_training

from stream_uap.attacks.batches import VictimBatches
from stream_uap.attacks.limits import Limits
from stream_uap.attacks.request import Request, form_for
from stream_uap.attacks.universal.tlm import Descent, Search
from stream_uap.attacks.validator import Goal
from stream_uap.core.template import Budget
from stream_uap.data.simulate import simulate
from stream_uap.defences.defended import Defended
from stream_uap.models.networks.architectures import build_network
from stream_uap.models.training.fit import Plan, fit
from stream_uap.models.training.trials import trials_of


def per_step(job, steps, *args):
    """Milliseconds a step: the best of three runs, after one that warms up."""
    job(5, *args)
    times = []
    for _ in range(3):
        started = time.perf_counter()
        job(steps, *args)
        times.append(time.perf_counter() - started)
    return 1000 * min(times) / steps


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("channels", 22), ("sfreq", 128), ("steps", 200), ("threads", 1)):
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--arch", nargs="+", default=["eegnet", "shallow", "deep"])
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    recording = simulate("mi", n_channels=args.channels, sfreq=args.sfreq, trials=480)
    task, trials = (
        recording.task,
        trials_of(recording, "train", torch.device("cpu")).spread(256).take(np.arange(256)),
    )
    x, mini = trials.windows().contiguous(), (task.n_channels // 2, 64)

    def our_training(steps, arch):
        fit(build_network(task, arch), trials, trials.take(np.arange(8)), plan=Plan(steps, check_every=steps))

    def their_training(steps, arch):
        plain_training(build_network(task, arch), x, trials.labels, steps)

    def our_tlm(steps, network, kind):
        schedule = {"locked": "locked", "blind": "loop", "mini": "inside"}[kind]
        form = form_for(Request(schedule=schedule, size=mini if kind == "mini" else None), task, None)
        arena = VictimBatches([Defended(form.task, ["plain"], {"plain": network})], trials, form, size=32)
        descent = Descent(arena, Goal(0), Limits(form, Budget(0.2)), Search(), np.random.default_rng(0))
        for _ in range(steps):
            descent.step()

    def their_tlm(steps, network, kind):
        plain_tlm(network, x, steps, kind, mini if kind == "mini" else None)

    print(f"{task.n_channels} x {task.n_times}, batch 32, {args.threads} thread(s); ms a step")
    print("| network | job | plain | ours | speed-up |\n|---|---|---|---|---|")
    for arch in args.arch:
        network = build_network(task, arch).eval().requires_grad_(False)
        jobs = {"training": (their_training, our_training, arch)}
        jobs |= {f"{kind} TLM": (their_tlm, our_tlm, network, kind) for kind in ("locked", "blind", "mini")}
        for name, (theirs, ours, *rest) in jobs.items():
            slow, fast = per_step(theirs, args.steps // 10, *rest), per_step(ours, args.steps, *rest)
            print(f"| {arch} | {name} | {slow:.1f} | {fast:.2f} | {slow / fast:.1f}x |", flush=True)


if __name__ == "__main__":
    main()
